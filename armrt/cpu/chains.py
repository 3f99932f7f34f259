"""Finds chains of layers with large tensors between them, and computes any rows of one layer."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence

from armrt._support.records import replace
from armrt.cpu.machine import Machine
from armrt.ir.graph import Graph, Node, Op, Value, label
from armrt.ir.primitives import Conv, Fused, Map, Pool, Reshape, Slice
from armrt.ir.primitives.elementwise import anchor_of
from armrt.ir.sizes import is_dynamic, maximum, minimum, typical
from armrt.passes.rewrite import Rule, Uses, count_uses, rewrite

_LARGEST_WHOLE_BYTES = 1 << 20  # more than the cache of any board that is short of memory
_LONGEST_CHAIN = 16

Chain = Sequence[Node]


def band_bytes(machine: Machine) -> int:
    """What a band of a chain's largest tensor should take."""
    return min(machine.l2_bytes * machine.threads, _LARGEST_WHOLE_BYTES) // 2


def _with_anchor(op: Op, anchor: Op) -> Op:
    return replace(op, anchor=_with_anchor(op.anchor, anchor)) if isinstance(op, Fused) else anchor


def part(x: Value, axis: int, first: int, end: int) -> Value:
    starts = tuple(first * (index == axis) for index in range(x.rank))
    shape = (*x.shape[:axis], end - first, *x.shape[axis + 1 :])
    return x if shape == x.shape else Slice(starts, (1,) * x.rank, shape)(x)


def _beside(x: Value, image: int, first: int, end: int) -> Value:
    """The part of a map's further input that goes with a band. It stays whole along an axis that it repeats on."""
    x = Reshape((1,) * (4 - x.rank) + x.shape)(x)
    x = part(x, 0, image, image + 1) if x.shape[0] != 1 else x
    return part(x, 1, first, end) if x.shape[1] != 1 else x


def _largest_pad(op: Conv | Pool) -> float:
    """A bound on the pad above or below. With a stride, "same" pads are dynamic, but vary by less than that stride."""
    pads, stride = op.pads[0], op.strides[0]
    if not is_dynamic(pads):
        return max(pads)
    return int(max(typical(pads))) + stride - 1 if stride > 1 else math.inf


class Link:
    """A layer of a chain. It reads rows of its first input, and computes the rows that it is asked for."""

    def __init__(self, node: Node) -> None:
        self.node = node
        self.window = anchor if isinstance(anchor := anchor_of(node.op), Conv | Pool) else None
        self.stride, self.span, self.top = 1, 1, 0
        if self.window is not None:
            size = self.window.window if isinstance(self.window, Pool) else node.inputs[1].shape[1:-1]
            self.stride, self.span = self.window.strides[0], self.window.spans(size)[0]
            self.top = self.window.pads[0][0]

    @staticmethod
    def suits(node: Node, machine: Machine) -> bool:
        op, output = anchor_of(node.op), node.outputs[0]
        if not isinstance(op, Conv | Pool | Map) or output.rank != 4 or output.type.size == 0:
            return False
        if any(x.quant and x.quant.axis is not None for x in (output, *node.inputs) if not x.constant):
            return False
        if is_dynamic(output.shape[3]) or (isinstance(op, Pool) and is_dynamic(op.window)):
            return False
        if isinstance(op, Map):
            return node.inputs[0].shape == output.shape
        if isinstance(op, Conv) and node.inputs[1].constant is None:
            return False
        if _largest_pad(op) >= Link(node).span or op.dilations[0] > 1:  # a band of nothing but padding or overlap
            return False
        if isinstance(op, Pool):
            return not op.counted
        # Weights must stay in cache from band to band, and Winograd's tiles want tall bands.
        weights = node.inputs[1]
        is_tiled = weights.shape[1:3] == (3, 3) and weights.shape[3] >= 8 and op.strides == (1, 1) and not weights.quant
        return weights.type.nbytes <= machine.l2_bytes // 2 and not is_tiled

    def reach(self, first: int, end: int) -> tuple[int, int]:
        """The input rows under these output rows. They run past the image where there is padding."""
        return first * self.stride - self.top, (end - 1) * self.stride - self.top + self.span

    def rows_under(self, first: int, end: int) -> tuple[int, int]:
        """`reach`, without the padding."""
        top, bottom = self.reach(first, end)
        return maximum(top, 0), minimum(bottom, self.node.inputs[0].shape[1])

    def compute(self, rows: Value, image: int, first: int, end: int) -> Value:
        op, (x, *others) = self.node.op, self.node.inputs
        own = 0
        if self.window is not None:
            top, bottom = self.reach(first, end)
            pads = ((maximum(top, 0) - top, bottom - minimum(bottom, x.shape[1])), self.window.pads[1])
            op, own = _with_anchor(op, replace(self.window, pads=pads)), _own_inputs(self.node) - 1
        band = op(rows, *others[:own], *(_beside(other, image, first, end) for other in others[own:]))
        label([band], self.node.layers)
        return band


def _own_inputs(node: Node) -> int:
    """How many inputs the anchor has. The rest belong to its epilogues."""
    op, count = node.op, len(node.inputs)
    while isinstance(op, Fused):
        count, op = op.anchor_inputs, op.anchor
    return count


def find_chains(graph: Graph, machine: Machine, takes: Callable[[Value], bool]) -> list[Chain]:
    """Layers that follow one another through large tensors, which have no other reader and which `takes` accepts."""
    nodes = graph.nodes()
    uses = count_uses(graph, nodes)
    chains: dict[Node, list[Node]] = {}  # by their last node
    for node in nodes:
        link = node.inputs[0] if node.inputs else None
        if link is None or link.node is None or uses[link] > 1 or link.rank != 4 or not takes(link):
            continue
        is_large = typical(link.type.nbytes) > _LARGEST_WHOLE_BYTES
        has_room = len(chains.get(link.node, ())) < _LONGEST_CHAIN
        if is_large and has_room and Link.suits(link.node, machine) and Link.suits(node, machine):
            chains[node] = [*chains.pop(link.node, [link.node]), node]
    return list(chains.values())


def replace_chains(graph: Graph, chains: Iterable[Chain], rebuilt: Callable[[Chain], Value]) -> None:
    by_last = {chain[-1]: chain for chain in chains}

    def replace_last(op: Op, node: Node, uses: Uses) -> Value | None:
        return rebuilt(by_last[node]) if node in by_last else None

    if by_last:
        rewrite(graph, [Rule(kind, replace_last) for kind in (Conv, Pool, Map, Fused)], once=True)
