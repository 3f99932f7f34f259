"""Keeps a carried cache in the order that it is stored in, with its steps first, so that it grows at its end."""

from __future__ import annotations

from armrt._support.records import replace
from armrt.ir.graph import Node, Value, constant
from armrt.ir.primitives import Concat, Gather, Scatter, Transpose
from armrt.ir.tensor import INT32, Shape
from armrt.passes.rewrite import Uses, only_input, rule
from armrt.passes.view import inverse, moves_freely


def _transposed(x: Value) -> tuple[Value, Shape] | None:
    source, op = only_input(x, Transpose), x.op
    return (source, op.axes) if source and isinstance(op, Transpose) and moves_freely(x) else None


@rule(Concat)
def _append(op: Concat, node: Node, uses: Uses) -> Value | None:
    found = _transposed(node.inputs[0])
    if found is None or found[0].node is not None or found[1][op.axis] != 0:
        return None
    past, axes = found
    return Transpose(axes)(replace(op, axis=0)(past, *map(Transpose(inverse(axes)), node.inputs[1:])))


@rule(Scatter)
def _write(op: Scatter, node: Node, uses: Uses) -> Value | None:
    x, indices, updates = node.inputs
    found, count = _transposed(x), indices.shape[-1]
    if found is None or not isinstance(found[0].op, Concat) or found[1][count:] != tuple(range(count, x.rank)):
        return None
    cache, axes = found
    reordered = Gather(indices.rank - 1)(indices, constant([[axis] for axis in inverse(axes[:count])], INT32))
    return Transpose(axes)(op(cache, reordered, updates))


@rule(Transpose)
def _store(op: Transpose, node: Node, uses: Uses) -> Value | None:
    """Cancels a transpose and its inverse here. The layout pass might instead transpose the whole cache."""
    found = _transposed(node.inputs[0])
    return found[0] if found and op.axes == inverse(found[1]) else None


RULES = (_append, _write, _store)
