"""Merges chains of maps into one, and keeps each map in its plainest form."""

from __future__ import annotations

from collections.abc import Sequence

from armrt.core import Map, Reshape
from armrt.core.elementwise import broadcast_shapes, reads_as_real
from armrt.core.expression import Expr, call, number, operand, substitute, walk
from armrt.graph import Node, Value
from armrt.passes.rewrite import Uses, rule
from armrt.tensor import BOOL, FLOAT32, INT64

MOST_INPUTS = 6
MOST_PARTS = 48


def tidy_map(op: Map, expr: Expr, inputs: Sequence[Value]) -> tuple[Map, list[Value]]:
    """`op` computing `expr`, with scalar constants as literals and each input once, in order of use.

    An input that is not read stays only if the shape needs it.
    """
    kept: dict[Value, int] = {}
    terms = [number(0)] * len(inputs)
    for part in walk(expr):
        if part.name == "input":
            value = inputs[int(part.value)]
            if value.constant and value.type.size == 1:
                terms[int(part.value)] = number(value.type.decode(value.array()).item())
            else:
                terms[int(part.value)] = operand(kept.setdefault(value, len(kept)), part.is_real)
    shape = broadcast_shapes([value.shape for value in inputs])
    for value in inputs:
        if value.type.size != 1 and broadcast_shapes([x.shape for x in kept]) != shape:
            kept.setdefault(value, len(kept))
    return Map(substitute(expr, terms), op.dtype, op.quant), list(kept)


def _rebuilt(op: Map, inputs: Sequence[Value], node: Node) -> Value:
    result, shape = op(*inputs), node.outputs[0].shape
    return result if result.shape == shape else Reshape(shape)(result)


@rule(Map)
def tidy(op: Map, node: Node, uses: Uses) -> Value | None:
    first, output = node.inputs[0], node.outputs[0]
    if op.expr is operand(0, op.expr.is_real) and first.type == output.type:
        return first
    tidied, inputs = tidy_map(op, op.expr, node.inputs)
    return None if (tidied, inputs) == (op, list(node.inputs)) else _rebuilt(tidied, inputs, node)


@rule(Map)
def merge(op: Map, node: Node, uses: Uses) -> Value | None:
    """Takes in a map that feeds only this one, where storing its result would have changed nothing."""
    for value in node.inputs:
        inner = value.op
        if not isinstance(inner, Map) or value.node is None or uses[value] > node.inputs.count(value):
            continue
        if value.dtype not in (FLOAT32, INT64, BOOL) or value.quant or value.type.size != node.outputs[0].type.size:
            continue
        inputs = [*node.inputs, *value.node.inputs]
        terms = [operand(index, reads_as_real(x.type)) for index, x in enumerate(inputs)]
        result = substitute(inner.expr, terms[len(node.inputs) :])
        if value.dtype == BOOL and result.name not in ("equal", "less", "less_equal"):
            result = call("select", result, 1, 0)
        expr = substitute(op.expr, [result if x is value else term for x, term in zip(inputs, terms, strict=True)])
        largest = max(value.node.inputs, key=lambda x: x.type.size)
        merged, inputs = tidy_map(op, expr, [largest if x is value else x for x in inputs])
        if len(inputs) <= MOST_INPUTS and len(walk(merged.expr)) <= MOST_PARTS:
            return _rebuilt(merged, inputs, node)
    return None


RULES = (tidy, merge)
