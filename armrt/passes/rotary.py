"""Finds the rotary embedding in the slices, maps and concatenations that exporters write for it."""

from __future__ import annotations

import math

from armrt._support.records import NamedTuple
from armrt.ir.graph import Node, Value
from armrt.ir.primitives import Concat, Map, Reshape, Rotary, Slice, Transpose
from armrt.ir.primitives.creation import Range
from armrt.ir.primitives.expression import Expr, operand
from armrt.ir.primitives.movement import broadcast_steps
from armrt.ir.tensor import FLOAT32, INT32
from armrt.passes.patterns import match, replace_part
from armrt.passes.rewrite import Uses, only_input, rule
from armrt.passes.view import inverse, reshape

_A, _B, _C, _D = map(operand, range(4))


class _Part(NamedTuple):
    """`size` elements of each row of `base`, `step` apart."""

    base: Value
    start: int
    step: int
    size: int


def _part(x: Value) -> _Part:
    source, op = only_input(x, Slice), x.op
    if source and isinstance(op, Slice):
        axes = zip(op.starts[:-1], op.steps, op.shape, source.shape, strict=False)
        if all((start, step, size) == (0, 1, whole) for start, step, size, whole in axes):
            return _Part(source, op.starts[-1], op.steps[-1], x.shape[-1])
    return _Part(x, 0, 1, x.shape[-1])


def _without_last_axis(x: Value) -> Value:
    """What `x` was before it gained a last axis of 1."""
    source = only_input(x, Reshape)
    return source if source and x.shape == (*source.shape, 1) else x


def _negated(x: Value) -> Value | None:
    x = _without_last_axis(x)
    return _without_last_axis(x.node.inputs[0]) if x.node and x.op == Map(-_A) else None


def _is_interleaved(x: Value, swapped: Value) -> bool | None:
    """How `swapped` pairs the elements of `x`, if it holds (-b, a) in the places of each pair (a, b)."""
    joined = only_input(swapped, Reshape) or swapped
    if joined.node is None or joined.op != Concat(joined.rank - 1) or len(joined.node.inputs) != 2:
        return None
    negated, (base, start, step, size) = _negated(joined.node.inputs[0]), _part(x)
    if negated is None or (start, step) != (0, 1) or swapped.shape != x.shape:
        return None
    parts, half = (_part(_without_last_axis(joined.node.inputs[1])), _part(negated)), size // 2
    if joined is swapped and parts == ((base, 0, 1, half), (base, half, 1, half)):
        return False
    return True if joined.shape[-2:] == (half, 2) and parts == ((base, 0, 2, half), (base, 1, 2, half)) else None


def _rotated(x: Value, cosines: Value, sines: Value, interleaved: bool) -> Value | None:
    """`Rotary` of the whole of `x`, by tables that broadcast to its rows."""
    own = (1,) * (x.rank - cosines.rank) + cosines.shape[:-1]
    if any(part.dtype != FLOAT32 for part in (x, cosines, sines)) or cosines.shape != sines.shape or x.rank < 2:
        return None
    if cosines.rank > x.rank or cosines.shape[-1:] not in (x.shape[-1:], (x.shape[-1] // 2,)):
        return None
    if not all(size in (1, wanted) for size, wanted in zip(own, x.shape, strict=False)):
        return None
    steps = broadcast_steps(own, x.shape[:-1])
    rows = math.prod(own)
    positions = Slice((0,) * len(own), steps, x.shape[:-1])(reshape(Range(0, 1, rows, INT32)(), own))
    tables = (reshape(table, (rows, table.shape[-1])) for table in (cosines, sines))
    return Rotary(x.shape[-1], interleaved)(x, *tables, positions)


def _inputs_for(pattern: Expr, expr: Expr, node: Node) -> list[Value] | None:
    """The inputs of a map that stand for those of a pattern."""
    found = match(pattern, expr)
    if found is None or any(part.name != "input" for part in found.values()):
        return None
    return [node.inputs[int(found[index].value)] for index in sorted(found)]


@rule(Map)
def _with_swapped_halves(op: Map, node: Node, uses: Uses) -> Value | None:
    """`x * cos + rotate_half(x) * sin`, and perhaps the scale of the queries, which has merged into it."""
    is_scaled = op.expr.name in ("mul", "div") and op.expr.operands[1].name == "number"
    expr = op.expr.operands[0] if is_scaled else op.expr
    found = _inputs_for(_A * _B + _C * _D, expr, node) if len(node.inputs) == 4 and op.dtype == FLOAT32 else None
    if found is None or not all(x.rank for x in found):
        return None
    a, b, c, d = found
    products = [(a, b), (b, a)], [(c, d), (d, c)]
    for first, second in (products, products[::-1]):
        for (x, cosines), (swapped, sines) in ((one, other) for one in first for other in second):
            interleaved = _is_interleaved(x, swapped)
            if interleaved is not None and cosines.shape[-1] == x.shape[-1]:
                result = _rotated(x, cosines, sines, interleaved)
                return Map(replace_part(op.expr, expr, _A))(result) if result and is_scaled else result
    return None


@rule(Concat)
def _half_by_half(op: Concat, node: Node, uses: Uses) -> Value | None:
    """`concat(a * cos - b * sin, b * cos + a * sin)`, where a and b are the halves of each row."""
    left, right = (x.node for x in (node.inputs[0], node.inputs[-1]))
    if len(node.inputs) != 2 or op.axis != node.outputs[0].rank - 1 or left is None or right is None:
        return None
    if not isinstance(left.op, Map) or not isinstance(right.op, Map) or node.outputs[0].dtype != FLOAT32:
        return None
    first, second = (
        _inputs_for(_A * _B - _C * _D, left.op.expr, left),
        _inputs_for(_A * _B + _C * _D, right.op.expr, right),
    )
    if first is None or second is None or not all(x.rank for x in first):
        return None
    for a, cosines in (first[:2], first[1::-1]):
        for b, sines in (first[2:], first[:1:-1]):
            x, half = _part(a).base, a.shape[-1]
            are_halves = (_part(a), _part(b)) == ((x, 0, 1, half), (x, half, 1, half)) and x.shape[-1] == 2 * half
            products = {frozenset(second[:2]), frozenset(second[2:])}
            if are_halves and products == {frozenset((b, cosines)), frozenset((a, sines))}:
                return _rotated(x, cosines, sines, interleaved=False)
    return None


@rule(Concat)
def _with_the_rest(op: Concat, node: Node, uses: Uses) -> Value | None:
    """Matches a partial rotary embedding: the start of each row is rotated, and the rest is joined to it again."""
    rotated, shape = node.inputs[0].node, node.outputs[0].shape
    if len(node.inputs) != 2 or rotated is None or not isinstance(rotated.op, Rotary) or op.axis != len(shape) - 1:
        return None
    head, rest = _part(rotated.inputs[0]), _part(node.inputs[1])
    is_whole = head[1:3] == (0, 1) and rest == (head.base, head.size, 1, shape[-1] - head.size)
    return rotated.op(head.base, *rotated.inputs[1:]) if is_whole and head.base.shape == shape else None


@rule(Rotary)
def before_transpose(op: Rotary, node: Node, uses: Uses) -> Value | None:
    """Moves the rotation before a transpose, which can then cancel with that of attention's queries."""
    x, cosines, sines, positions = node.inputs
    source, move = only_input(x, Transpose), x.op
    if source is None or not isinstance(move, Transpose) or move.axes[-1] != x.rank - 1:
        return None
    return move(op(source, cosines, sines, Transpose(inverse(move.axes[:-1]))(positions)))


RULES = (_with_swapped_halves, _half_by_half, _with_the_rest)
