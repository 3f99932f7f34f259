"""The operators that move no data, if their operands are placed well."""

from __future__ import annotations

import math
from collections.abc import Sequence

from armrt.ir.graph import Node, Op, Value
from armrt.ir.primitives import Concat, Reinterpret, Reshape, Slice
from armrt.ir.tensor import TensorType

RENAMINGS = (Reshape, Reinterpret)
"""Operators whose output has the same bytes as their input."""


class View(Op):
    """A dense run of the input's bytes."""

    offset: int


class Join(Op):
    """The bytes of the inputs, one after another."""


def _view(op: Slice, source: TensorType) -> View | None:
    offset, stride, run = 0, source.dtype.itemsize, source.dtype.itemsize
    for start, step, count, size in reversed(list(zip(op.starts, op.steps, op.shape, source.shape, strict=True))):
        if count not in (0, 1) and step * stride != run:
            return None
        offset, stride, run = offset + start * stride, stride * size, run * count
    return View(offset if run else 0)


def placing(node: Node) -> View | Join | None:
    """The `View` or `Join` that replaces a slice or a concatenation, if that needs no kernel."""
    op = node.op
    if isinstance(op, Concat):
        return Join() if math.prod(node.outputs[0].shape[: op.axis]) in (0, 1) else None
    return _view(op, node.inputs[0].type) if isinstance(op, Slice) else None


def hosts_of(nodes: Sequence[Node]) -> dict[Value, Value]:
    """For each value that lies inside another, that other: a view's source, or the first join that takes it."""
    hosts = {}
    for node in nodes:
        if isinstance(node.op, View):
            hosts[node.outputs[0]] = node.inputs[0]
        elif isinstance(node.op, Join):
            hosts.update({x: node.outputs[0] for x in node.inputs if x.node and x not in hosts})
    return hosts
