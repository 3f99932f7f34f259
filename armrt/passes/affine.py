"""Folds a scale and a shift for each channel into the float weights and bias that come before them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from armrt._support.collector import memoized
from armrt.ir.graph import Node, Value, constant
from armrt.ir.primitives import Map, MatMul, Reshape, Slice, elementwise
from armrt.ir.primitives.expression import Expr, Kind, call, number, operand, walk
from armrt.ir.tensor import FLOAT32, FLOATS, Array
from armrt.passes.maps import is_per_channel, rebuild, tidy_map
from armrt.passes.patterns import replace_part
from armrt.passes.rewrite import Uses, rule
from armrt.passes.rounding import PRODUCTS, are_short_fractions

_ORDINARY_SCALE = 2.0**16
_ORDINARY_WEIGHT = 2.0**40  # a third of float32's exponents, which leaves the rest to the inputs
_ROUNDING_SHIFT = 2.0**22  # adding a number this large, and taking it away again, is a way to round


def _has_float_weights(node: Node) -> bool:
    if not isinstance(node.op, PRODUCTS):
        return False
    return all(x.constant and x.dtype in FLOATS for x in node.inputs[1:])


@memoized
def _meets_arithmetic(expr: Expr, index: int) -> bool:
    """A quick test that most maps after a product, such as its activation, fail."""
    return any(operand(index) in part.operands for part in walk(expr) if part.name in ("add", "div", "mul", "sub"))


def _affine_part(expr: Expr, index: int, inputs: Sequence[Value]) -> tuple[Expr, Expr, Expr]:
    """Finds the part of `expr` that only scales and shifts input `index`, by an amount for each channel.

    Returns that part, the scale and the shift. The rest of `expr` reads the input only through that part.
    """
    parts = walk(expr)
    fixed: set[Expr] = set()
    for part in parts:
        if is_per_channel(inputs[int(part.value)]) if part.name == "input" else fixed.issuperset(part.operands):
            fixed.add(part)
    found, scale, shift = operand(index), number(1.0), number(0.0)
    while len(readers := [part for part in parts if found in part.operands]) == 1:
        name, operands = readers[0].name, readers[0].operands
        other = operands[-1] if operands[0] is found else operands[0]
        if other not in fixed or readers[0].kind != Kind.FLOAT32:
            break
        if other.name == "number" and abs(other.value) >= _ROUNDING_SHIFT:
            break
        if name == "mul" or (name == "div" and operands[0] is found):
            scale, shift = call(name, scale, other), call(name, shift, other)
        elif name == "add" or (name == "sub" and operands[0] is found):
            shift = call(name, shift, other)
        elif name == "sub":
            scale, shift = -scale, other - shift
        else:
            break
        found = readers[0]
    return found, scale, shift


def _per_channel(expr: Expr, inputs: Sequence[Value], channels: int) -> Value:
    """The values of an expression of constants, as a vector."""
    op, operands = tidy_map(Map(expr), expr, [x if is_per_channel(x) else constant(0, x.dtype) for x in inputs])
    values = op(*operands)
    return Slice((0,), (int(values.type.size > 1),), (channels,))(Reshape((values.type.size,))(values))


def _is_within(numbers: Array, limit: float) -> bool:
    """Whether the largest magnitude is from 1 / `limit` to `limit`. A pruned channel may be far smaller."""
    return 1 / limit <= max(float(numbers.max(initial=0)), -float(numbers.min(initial=0))) <= limit


def _can_scale(anchor: Node, scales: Array) -> bool:
    """Whether scaled weights give the same sums: they neither overflow nor vanish, nor make exact sums round."""
    if not _is_within(scales, _ORDINARY_SCALE):
        return False
    weights = anchor.inputs[1].type.decode(anchor.inputs[1].array())
    are_powers_of_two = (np.abs(np.frexp(scales)[0]) == 0.5).all()
    return _is_within(weights, _ORDINARY_WEIGHT) and (are_powers_of_two or not are_short_fractions(weights))


def _folded(anchor: Node, scale: Value | None, shift: Value) -> Value:
    x, weights, *bias = anchor.inputs
    if scale is not None:
        along = (1,) * (weights.rank - 1)
        shape = (*along, *scale.shape) if isinstance(anchor.op, MatMul) else (*scale.shape, *along)
        weights = elementwise(lambda w, s: w * s, weights, Reshape(shape)(scale))
    if bias:
        shift = elementwise(lambda b, s, t: b * s + t, bias[0], scale or constant(1, FLOAT32), shift)
    return anchor.op(x, weights, shift)


@rule(Map)
def fold_scale_and_shift(op: Map, node: Node, uses: Uses) -> Value | None:
    for index, value in enumerate(node.inputs):
        anchor = value.node
        if anchor is None or uses[value] > 1 or not _has_float_weights(anchor):
            continue
        if value.shape != node.outputs[0].shape or not value.type.size or not _meets_arithmetic(op.expr, index):
            continue
        part, scale, shift = _affine_part(op.expr, index, node.inputs)
        if part is operand(index):
            continue
        channels = value.shape[-1]
        scales = None if scale is number(1.0) else _per_channel(scale, node.inputs, channels)
        if scales is not None and not _can_scale(anchor, scales.array()):
            continue
        inputs = list(node.inputs)
        inputs[index] = folded = _folded(anchor, scales, _per_channel(shift, node.inputs, channels))
        if folded.node and not np.isfinite(folded.node.inputs[2].array()).all():
            continue
        return rebuild(node, op, replace_part(op.expr, part, operand(index)), inputs)
    return None


RULES = (fold_scale_and_shift,)
