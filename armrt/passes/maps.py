"""Merges chains of maps into one, and keeps each map in its plainest form."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from armrt._support.collector import memoized
from armrt.ir.graph import Node, Value
from armrt.ir.primitives import Conv, Map, Transpose
from armrt.ir.primitives.elementwise import broadcast_shapes, kind_of
from armrt.ir.primitives.expression import Expr, call, literal, number, operand, substitute, walk
from armrt.ir.sizes import typical
from armrt.ir.tensor import BOOL, FLOAT32, FLOAT64, INT64, TensorType
from armrt.passes.algebra import simplify
from armrt.passes.rewrite import Uses, only_input, rule
from armrt.passes.view import moves_freely, reshape

MOST_INPUTS = 6
MOST_PARTS = 48
_UNREAD = number(0)


def tidy_map(op: Map, expr: Expr, inputs: Sequence[Value]) -> tuple[Map, list[Value]]:
    """`op` computing `expr`, with scalar constants as literals and each input once, in order of use.

    An input that is not read stays only if the shape needs it.
    """
    kept: dict[Value, int] = {}
    terms = [_UNREAD] * len(inputs)
    for part in _reads(expr):
        value = inputs[int(part.value)]
        if value.constant and value.type.size == 1:
            terms[int(part.value)] = literal(value.type.decode(value.array()).item(), part.kind)
        else:
            terms[int(part.value)] = operand(kept.setdefault(value, len(kept)), part.kind)
    for value in inputs:
        if value not in kept and value.type.size != 1:
            shapes = [x.shape for x in kept]
            if broadcast_shapes(shapes) != broadcast_shapes([*shapes, value.shape]):
                kept[value] = len(kept)
    return Map(_with_terms(expr, tuple(terms)), op.dtype, op.quant), list(kept)


# A network repeats a few expressions many times over, and each map is looked at in every sweep.
@memoized
def _reads(expr: Expr) -> tuple[Expr, ...]:
    return tuple(part for part in walk(expr) if part.name == "input")


@memoized
def _with_terms(expr: Expr, terms: tuple[Expr, ...]) -> Expr:
    return simplify(substitute(expr, terms))


@memoized
def _is_tidy(expr: Expr, inputs: int) -> bool:
    """Whether it is in its plainest form, and reads so many inputs in their order."""
    return [part.value for part in _reads(expr)] == list(range(inputs)) and _with_terms(expr, _reads(expr)) is expr


def rebuild(node: Node, op: Map, expr: Expr, inputs: Sequence[Value]) -> Value:
    """What replaces the result of a map's `node`, once it computes `expr` from these inputs."""
    op, inputs = tidy_map(op, expr, inputs)
    return reshape(op(*inputs), node.outputs[0].shape)


def is_per_channel(x: Value) -> bool:
    """Whether `x` is a constant that varies along the last axis at most."""
    return x.constant is not None and all(size == 1 for size in x.shape[:-1])


@rule(Map)
def tidy(op: Map, node: Node, uses: Uses) -> Value | None:
    output = node.outputs[0]
    if op.expr is operand(0, op.expr.kind) and node.inputs[0].type == output.type:
        return node.inputs[0]
    distinct = {x for x in node.inputs if not x.constant or x.type.size != 1}
    if len(distinct) == len(node.inputs) and _is_tidy(op.expr, len(distinct)):
        return None
    tidied, inputs = tidy_map(op, op.expr, node.inputs)
    return None if (tidied, inputs) == (op, list(node.inputs)) else reshape(tidied(*inputs), output.shape)


def _as_stored(result: Expr, tensor: TensorType) -> Expr:
    """The expression for `result` after a round trip through the storage of `tensor`."""
    if tensor.dtype == BOOL and result.name not in ("equal", "less", "less_equal"):
        return call("select", result, 1.0, 0.0)
    if tensor.quant is None:
        return result
    scale, limits = float(tensor.quant.scale), np.iinfo(tensor.dtype)
    low, high = (float(limit - int(tensor.quant.zero_point)) for limit in (limits.min, limits.max))
    steps = call("round", result / scale)
    return call("select", steps > low, call("min", steps, high), low) * scale + 0.0  # NaN is lowest, and -0 is 0


def _is_byte(x: Value) -> bool:
    return x.dtype.itemsize == 1 and x.quant is not None and moves_freely(x)


def _share_a_table(node: Node, inner: Node) -> bool:
    """Whether two maps that pass on 8-bit stored values both follow from one 8-bit tensor."""
    source, between = inner.inputs[0], inner.outputs[0]
    return _is_byte(source) and _is_byte(between) and {*inner.inputs, *node.inputs} == {source, between}


def _is_residual_sum(node: Node, uses: Uses) -> bool:
    """A convolution does such a sum for nothing. Merged with further tensors it could not, and all would stay alive."""
    is_sum = isinstance(node.op, Map) and node.op.expr is operand(0) + operand(1)
    return is_sum and any(isinstance((only_input(x, Transpose) or x).op, Conv) and uses[x] == 1 for x in node.inputs)


@rule(Map)
def merge(op: Map, node: Node, uses: Uses) -> Value | None:
    """Takes in a map that feeds only this one, where storing its result would have changed nothing.

    It also does where the two make one table of 256 entries, in which their rounding costs nothing.
    """
    for value in node.inputs:
        inner = value.op
        if not isinstance(inner, Map) or value.node is None or uses[value] > node.inputs.count(value):
            continue
        is_exact = value.dtype in (FLOAT32, FLOAT64, INT64, BOOL) and not value.quant
        if value.type.size != node.outputs[0].type.size or not (is_exact or _share_a_table(node, value.node)):
            continue
        inputs = [*node.inputs, *value.node.inputs]
        terms = [operand(index, kind_of(x.type)) for index, x in enumerate(inputs)]
        result = _as_stored(_with_terms(inner.expr, tuple(terms[len(node.inputs) :])), value.type)
        expr = _with_terms(op.expr, tuple(result if x is value else t for x, t in zip(inputs, terms, strict=True)))
        largest = max(value.node.inputs, key=lambda x: typical(x.type.size))
        merged, inputs = tidy_map(op, expr, [largest if x is value else x for x in inputs])
        if sum(x.shape == value.shape for x in inputs) > 2 and _is_residual_sum(value.node, uses):
            continue
        if len(inputs) <= MOST_INPUTS and len(walk(merged.expr)) <= MOST_PARTS:
            return reshape(merged(*inputs), node.outputs[0].shape)
    return None
