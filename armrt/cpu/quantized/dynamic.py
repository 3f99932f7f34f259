"""Folds into a `DynamicMatMul` the scale and the bias that a model applies to its sums afterwards."""

from __future__ import annotations

import numpy as np

from armrt.ir.graph import Node, Value
from armrt.ir.primitives import DynamicMatMul, Map, Reinterpret, Reshape
from armrt.ir.primitives.expression import operand, walk
from armrt.ir.tensor import FLOAT32, Quant
from armrt.passes.maps import rebuild
from armrt.passes.patterns import match, replace_part
from armrt.passes.rewrite import Uses, rule

_SCALED = operand(0) * operand(1)


def _is_constant_row(x: Value, columns: int) -> bool:
    return x.constant is not None and x.dtype == FLOAT32 and x.shape[-1:] == (columns,) == (x.type.size,)


def _is_always(x: Value, number: float) -> bool:
    return x.constant is not None and bool((x.array() == number).all())


def _split_scale(scale: Value, weights: Value) -> tuple[Value, Value]:
    """If `scale` is the input's scale times a constant for each column, moves those constants into the weights."""
    assert weights.quant is not None
    if scale.node and scale.op == Map(_SCALED) and len(scale.node.inputs) == 2 and (weights.quant.scale == 1).all():
        for single, row in (scale.node.inputs, scale.node.inputs[::-1]):
            if weights.quant.axis != 0 and _is_constant_row(row, weights.shape[1]):
                scales = row.array().ravel()
                if ((scales > 0) & (scales < np.inf)).all():
                    return single, Reinterpret(weights.dtype, Quant(scales, weights.quant.zero_point, 1))(weights)
    return scale, weights


def _folded(product: Node, scale: Value, bias: Value | None = None) -> Value | None:
    a, weights, no_bias, no_scale, zero_point = product.inputs
    if not (_is_always(no_scale, 1) and _is_always(no_bias, 0)):
        return None
    scale, weights = _split_scale(scale, weights)
    if (scale.dtype, scale.type.size) != (FLOAT32, 1) or (bias and not _is_constant_row(bias, weights.shape[1])):
        return None
    return product.op(a, weights, Reshape(no_bias.shape)(bias or no_bias), Reshape(())(scale), zero_point)


@rule(Map)
def fold_scale_and_bias(op: Map, node: Node, uses: Uses) -> Value | None:
    """Takes `product * scale + bias` or `product * scale` out of a map, and leaves what else the map does."""
    for index, product in enumerate(node.inputs):
        if product.node is None or not isinstance(product.op, DynamicMatMul):
            continue
        if uses[product] > 1 or product.shape != node.outputs[0].shape:
            continue
        known = {0: operand(index)}
        for part in reversed(walk(op.expr)):
            bound = match(_SCALED + operand(2), part, known) or match(_SCALED, part, known)
            if not bound or any(x.name != "input" for x in bound.values()):
                continue
            if operand(index) in walk(replace_part(op.expr, part, operand(len(node.inputs)))):
                continue  # the map also reads the bare sums
            if result := _folded(product.node, *(node.inputs[int(bound[i].value)] for i in range(1, len(bound)))):
                inputs = [result if x is product else x for x in node.inputs]
                rest = replace_part(op.expr, part, operand(index))
                is_all = rest is operand(index) and result.type == node.outputs[0].type
                return result if is_all else rebuild(node, op, rest, inputs)
    return None
