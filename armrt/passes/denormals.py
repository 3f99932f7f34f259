"""Decides whether a program may flush denormal numbers to zero, as all but a few do for speed."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from armrt._support.collector import memoized
from armrt.ir.graph import Graph, Node
from armrt.ir.primitives import If, Map, Normalize, While
from armrt.ir.primitives.expression import Expr, walk
from armrt.ir.tensor import FLOAT32, FLOAT64, Array

_LARGEST_READ = 1 << 12  # elements. Only a map's larger constants are read, since reading weights would slow a load.
_LEAST_NORMAL = {FLOAT32: 1 << 23, FLOAT64: 1 << 52}  # as bits


def _constants(node: Node) -> Iterator[Array]:
    op = node.op
    if isinstance(op, Normalize):
        yield np.array(min(op.epsilon, 1), node.outputs[0].dtype)
    for x in node.inputs:
        if x.constant and x.dtype in _LEAST_NORMAL and (isinstance(op, Map) or x.type.size <= _LARGEST_READ):
            yield x.array()


@memoized
def _has_denormal_literal(expr: Expr) -> bool:
    return any(_is_denormal(np.array(x.value, x.kind.dtype)) for x in walk(expr) if x.name == "number" and x.is_real)


def _is_denormal(numbers: Array) -> bool:
    """Whether the largest magnitude is denormal. A few denormals among larger numbers come from pruned channels."""
    bits = numbers.view(f"i{numbers.itemsize}")  # on 32-bit Arm, NumPy's own float loops flush denormals
    least_normal, magnitude = _LEAST_NORMAL[numbers.dtype], (1 << 8 * numbers.itemsize - 1) - 1
    if not bits.size or int(bits.flat[0]) & magnitude >= least_normal:  # which spares reading the rest
        return False
    return 0 < int((bits & magnitude).max()) < least_normal


def has_denormal_constant(node: Node) -> bool:
    """Whether a constant of the node, such as an epsilon of 1e-38, would become 0 if denormals were flushed."""
    if isinstance(node.op, Map) and _has_denormal_literal(node.op.expr):
        return True
    inner = node.op.graphs if isinstance(node.op, If | While) else ()
    return any(map(_is_denormal, _constants(node))) or any(map(needs_denormals, inner))


def needs_denormals(graph: Graph) -> bool:
    return any(map(has_denormal_constant, graph.nodes()))
