"""Finds layer and RMS normalization where an exporter has spelled them out in means and maps."""

from __future__ import annotations

import math

from armrt._support.records import NamedTuple
from armrt.ir.graph import Node, Value
from armrt.ir.primitives import Map, Normalize, Reduce
from armrt.ir.primitives.expression import Expr, call, operand, substitute, walk
from armrt.ir.tensor import FLOAT32, Shape
from armrt.passes.maps import rebuild
from armrt.passes.patterns import match, replace_part
from armrt.passes.rewrite import Uses, only_input, rule

_A, _B, _MEAN, _GAIN, _SHIFT = map(operand, range(5))
_ROOT = call("sqrt", _A + _B)
_SPREADS = ((_ROOT, False), (1 / _ROOT, True), (call("pow", _A + _B, -0.5), True))

# Each spelling reads the tensor as _A and its spread as _B. What it equals reads the normalized tensor as _A.
_SPELLINGS = {
    (False, False): [(_A / _B, _A)],
    (False, True): [(_A * _B, _A)],
    (True, False): [((_A - _MEAN) / _B, _A)],
    (True, True): [
        ((_A - _MEAN) * _B, _A),
        (_A * (_B * _GAIN) + (_SHIFT - _MEAN * (_B * _GAIN)), _A * _GAIN + _SHIFT),
    ],
}
"""By whether the mean is taken out, and whether the spread is a reciprocal."""


class _Spread(NamedTuple):
    """`sqrt(mean((x - mean)²) + epsilon)`, or its reciprocal. Without a `mean`, x is taken as it is."""

    x: Value
    mean: Value | None
    op: Normalize
    is_reciprocal: bool


def _float_map(x: Value, pattern: Expr) -> list[Value | float] | None:
    """The inputs and literals that the wildcards stand for, if `x` is a float32 map of this pattern."""
    op = x.op
    if not isinstance(op, Map) or x.node is None or x.dtype != FLOAT32 or not (bound := match(pattern, op.expr)):
        return None
    leaves = [bound[index] for index in sorted(bound)]
    if any(leaf.operands for leaf in leaves):
        return None
    return [x.node.inputs[int(leaf.value)] if leaf.name == "input" else leaf.value for leaf in leaves]


def _mean_axes(x: Value) -> Shape | None:
    op = x.op
    return op.axes if isinstance(op, Reduce) and op.kind == "mean" and x.dtype == FLOAT32 else None


def _centered(x: Value, pattern: Expr, axes: Shape) -> tuple[Value, Value] | None:
    """The two inputs of a map of this pattern, if the second is the mean of the first."""
    match _float_map(x, pattern):
        case [Value() as source, Value() as mean] if _mean_axes(mean) == axes and only_input(mean, Reduce) is source:
            return source, mean
    return None


def _spread(value: Value) -> _Spread | None:
    variance = only_input(value, Map)
    if variance is None or _mean_axes(variance) is None:
        return None
    for pattern, is_reciprocal in _SPREADS:
        match _float_map(value, pattern):
            case [Value() as variance, float() as epsilon]:
                axes, squares = _mean_axes(variance), only_input(variance, Reduce)
                if axes is None or squares is None:
                    return None
                if found := _centered(squares, (_A - _B) * (_A - _B), axes):
                    return _Spread(*found, Normalize(axes, epsilon), is_reciprocal)
                match _float_map(squares, _A * _A):
                    case [Value() as x] if x.type.is_real:
                        return _Spread(x, None, Normalize(axes, epsilon, center=False), is_reciprocal)
    return None


@rule(Map)
def fuse_normalization(op: Map, node: Node, uses: Uses) -> Value | None:
    for value in node.inputs if len(node.inputs) > 1 else ():
        spread = _spread(value)
        if spread is None or spread.x not in node.inputs:
            continue
        roles = {0: spread.x, 1: value, 2: spread.mean}
        known = {role: operand(node.inputs.index(x)) for role, x in roles.items() if x in node.inputs}
        for spelling, meaning in _SPELLINGS[spread.mean is not None, spread.is_reciprocal]:
            for part in walk(op.expr):
                bound = match(spelling, part, known)
                if bound and (spread.mean is None or 2 in known):
                    terms = {**bound, 0: operand(len(node.inputs))}
                    expr = replace_part(op.expr, part, substitute(meaning, [terms.get(i, _A) for i in range(5)]))
                    return rebuild(node, op, expr, [*node.inputs, spread.op(spread.x)])
    return None


@rule(Normalize)
def center(op: Normalize, node: Node, uses: Uses) -> Value | None:
    found = _centered(node.inputs[0], _A - _B, op.axes)
    return Normalize(op.axes, op.epsilon)(found[0]) if found else None


@rule(Map)
def mean_of_squares(op: Map, node: Node, uses: Uses) -> Value | None:
    """LiteRT's converter writes the mean under the root as a sum and a factor."""
    total = node.inputs[0] if len(node.inputs) == 1 else None
    squares = total and only_input(total, Reduce)
    if not total or not squares or not isinstance(summing := total.op, Reduce) or summing.kind != "sum":
        return None
    count = math.prod(squares.shape[axis] for axis in summing.axes)
    if not isinstance(count, int) or not count or total.dtype != FLOAT32:
        return None
    for pattern, _ in _SPREADS:
        for mean in (_A * (1 / count), _A / float(count)):
            if bound := match(substitute(pattern, [mean, _B]), op.expr, {0: _A}):
                spread = Map(substitute(pattern, [_A, bound[1]]), op.dtype, op.quant)
                return spread(Reduce("mean", summing.axes)(squares)) if bound[1].name == "number" else None
    return None


RULES = (fuse_normalization, center, mean_of_squares)
