"""Lowers a whole graph to kernel launches over untyped bytes.

Networks repeat their layers, so a node is lowered on stand-ins for its inputs, and the routine that
results serves every node like it.
"""

# ruff: noqa: PLC0415 - a load imports only the stages that its model needs

from __future__ import annotations

from collections.abc import Hashable, Sequence

import numpy as np

from armrt._support.records import NamedTuple, replace
from armrt.backend import Step
from armrt.cpu.depth_first import run_depth_first
from armrt.cpu.lowering import ABSENT, Launch, lowered, takes_epilogue
from armrt.cpu.machine import Machine
from armrt.cpu.simplify import simplify
from armrt.cpu.views import RENAMINGS, View, placing
from armrt.ir.graph import Graph, Node, Op, Value, constant, graph_of, nodes_between
from armrt.ir.primitives import If, While
from armrt.ir.primitives.effects import Check, ReadSizes
from armrt.ir.sizes import is_dynamic
from armrt.ir.tensor import TensorType
from armrt.passes.epilogues import fuse_epilogues

_FINAL = (Launch, If, While, Check, ReadSizes)


def lower(graph: Graph, machine: Machine) -> Graph:
    """A graph of `Launch`, `View`, `Join`, `If` and `While`, in which only the size of a value counts.

    It may change the given graph.
    """
    simplify(graph)
    fuse_epilogues(graph, lambda fused, inputs: takes_epilogue(fused))
    if graph.is_dynamic:
        from armrt.cpu.band_loops import loop_over_bands

        loop_over_bands(graph, machine)
    if machine.uses_half:
        from armrt.cpu.half import use_half_precision

        use_half_precision(graph)
    run_depth_first(graph, machine)
    library = _Library(machine)
    outputs = library.translate(graph.nodes(), graph.outputs)
    return graph_of(graph.inputs, outputs, map(library.copies.__getitem__, graph.effects))


class _Routine(NamedTuple):
    inputs: Sequence[Value]
    nodes: Sequence[Node]
    outputs: Sequence[Value]

    def inline(self, arguments: Sequence[Value], layers: tuple[str, ...]) -> list[Value]:
        new = dict(zip(self.inputs, arguments, strict=True))
        for node in self.nodes:
            copy = _like(node, node.op, [new.get(x, x) for x in node.inputs], layers)
            new.update(zip(node.outputs, copy, strict=True))
        return [new.get(x, x) for x in self.outputs]


class _Library:
    """The routines of one graph, by operator, types and constant operands."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self.copies: dict[Node, Node] = {}
        """The copy of each node that needs no lowering."""
        self._routines: dict[Hashable, _Routine] = {}

    def translate(self, nodes: Sequence[Node], outputs: Sequence[Value]) -> list[Value]:
        """Lowers `nodes`, and returns the new values that stand for `outputs`."""
        new: dict[Value, Value] = {}
        for node in nodes:
            results = self._results(node, [new.get(x, x) for x in node.inputs])
            new.update(zip(node.outputs, results, strict=True))
        return [new.get(x, x) for x in outputs]

    def _results(self, node: Node, arguments: Sequence[Value]) -> Sequence[Value]:
        if isinstance(node.op, RENAMINGS):
            return arguments
        if isinstance(node.op, While):  # the sizes that it changes start as those of its inputs
            changing = {index for _, index, _ in node.op.changing}
            arguments = [
                Node(View(0), [x], [original.type]).outputs[0] if index in changing else x
                for index, (x, original) in enumerate(zip(arguments, node.inputs, strict=True))
            ]
        if isinstance(node.op, _FINAL):
            self.copies[node] = Node(node.op, arguments, [x.type for x in node.outputs], node.layers)
            return self.copies[node].outputs
        if op := placing(node):
            return _like(node, op, arguments, node.layers)
        return self._routine(node).inline(arguments, node.layers)

    def _routine(self, node: Node) -> _Routine:
        key = (node.op, *[(x.type, x.constant) for x in node.inputs])
        routine = self._routines.get(key)
        if routine is None:
            inputs = [x if x.constant else Value(x.type) for x in node.inputs]
            results = self._rebuilt(Node(node.op, inputs, [x.type for x in node.outputs]))
            parts = nodes_between(inputs, results)
            _describe_launches(parts, results, node)
            outputs = self.translate(parts, results)
            routine = self._routines[key] = _Routine(inputs, nodes_between(inputs, outputs), outputs)
        return routine

    def _rebuilt(self, node: Node) -> Sequence[Value]:
        if not any(x.type.size for x in node.outputs):
            return [ABSENT] * len(node.outputs)
        is_static = not (node.op.is_dynamic or any(is_dynamic(x.shape) for x in node.inputs))
        if is_static and node.op.folds and all(x.constant or not x.type.size for x in node.inputs):
            return node.op.apply(*(x if x.constant else _nothing(x.type) for x in node.inputs))
        return lowered(node, self._machine)


def _like(node: Node, op: Op, inputs: Sequence[Value], layers: tuple[str, ...]) -> Sequence[Value]:
    """The outputs of a new node, with the types that those of `node` have."""
    return Node(op, inputs, [x.type for x in node.outputs], layers).outputs


def _nothing(tensor: TensorType) -> Value:
    return constant(np.empty(tensor.shape, tensor.dtype), quant=tensor.quant)


def _describe_launches(parts: Sequence[Node], results: Sequence[Value], origin: Node) -> None:
    """The launch that finishes `origin` stands for its work; earlier ones share its name."""
    finished = set(results)
    for part in reversed(parts):
        is_last = not finished.isdisjoint(part.outputs)
        if isinstance(launch := part.op, Launch):
            step = Step.of(origin, launch.description)
            part.op = replace(launch, step=step if is_last else Step.of(part, step.kernel)._replace(op=step.op))
        elif is_last:
            finished.update(part.inputs)
