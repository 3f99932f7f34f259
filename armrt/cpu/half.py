"""Moves a float32 graph to half precision where that pays: in and between convolutions, matmuls and attention.

Means, norms, softmax and the like still read and write float32, so their sums cannot overflow.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

from armrt._support.records import replace
from armrt.ir.graph import Graph, Node, Op, Value, label
from armrt.ir.primitives import (
    Attention,
    Concat,
    Conv,
    Fused,
    Map,
    MatMul,
    Pad,
    Pool,
    Reshape,
    Resize,
    Slice,
    Transpose,
    convert,
)
from armrt.ir.primitives.elementwise import anchor_of
from armrt.ir.primitives.expression import operand
from armrt.ir.tensor import FLOAT16, FLOAT32

_KEEPS_RANGE = (Reshape, Transpose, Slice, Concat, Pad, Pool, Resize)
"""These never enlarge a number, so if half precision can hold their inputs it can hold their results."""


def _is_float(node: Node) -> bool:
    return all(x.dtype in (FLOAT32, FLOAT16) for x in (*node.inputs, *node.outputs))


def _is_float_product(node: Node) -> bool:
    return isinstance(anchor_of(node.op), Conv | MatMul) and _is_float(node)


def _keeps_range(node: Node) -> bool:
    return isinstance(node.op, _KEEPS_RANGE) and _is_float(node)


def _multiplied(nodes: Sequence[Node]) -> set[Value]:
    """What reaches a product unscaled, and so would be rounded to half precision in any case."""
    found: set[Value] = set()
    for node in reversed(nodes):
        if _is_float_product(node) or (_keeps_range(node) and node.outputs[0] in found):
            found.update(node.inputs)
    return found


def _storing_half(op: Op, inputs: Sequence[Value]) -> Op:
    if isinstance(op, Fused):
        return replace(op, epilogue=replace(op.epilogue, dtype=FLOAT16))
    if isinstance(op, Map):
        return replace(op, dtype=FLOAT16)
    keeps_type = op.output_types(inputs)[0].dtype == FLOAT16
    return op if keeps_type else Fused(op, Map(operand(0), FLOAT16), len(inputs))


def use_half_precision(graph: Graph) -> None:
    """Changes a graph whose epilogues are fused already. Its inputs and outputs keep their types."""
    nodes = graph.nodes()
    multiplied = _multiplied(nodes)
    new: dict[Value, Value] = {}
    converted = cache(convert)

    def restored(x: Value) -> Value:
        return converted(new.get(x, x), x.dtype, x.quant)

    def moves_halves(node: Node) -> bool:
        """Whether to run it in half precision: all its inputs are halves, or some are and a product follows."""
        are_half = [new.get(x, x).dtype == FLOAT16 for x in node.inputs]
        return _keeps_range(node) and (any if node.outputs[0] in multiplied else all)(are_half)

    for node in nodes:
        op, inputs = node.op, [new.get(x, x) for x in node.inputs]
        if op.has_effects:
            node.inputs = tuple(map(restored, node.inputs))
            continue
        if _is_float_product(node) or moves_halves(node):
            inputs = [converted(x, FLOAT16, None) for x in inputs]
            op = _storing_half(op, inputs)
        elif isinstance(op, Attention) and all(x.dtype == FLOAT16 for x in inputs[:3]):  # a cache stays as it is
            inputs[3:] = map(restored, node.inputs[3:])
            op = _storing_half(op, inputs)
        elif isinstance(op, Map):
            op = _storing_half(op, inputs) if op.dtype == FLOAT32 and node.outputs[0] in multiplied else op
        else:
            inputs = [restored(x) for x in node.inputs]
        results = op.apply(*inputs)
        label(results, node.layers)
        new.update(zip(node.outputs, results, strict=True))
    graph.outputs = [restored(x) for x in graph.outputs]
    label(graph.outputs, ("output",))
