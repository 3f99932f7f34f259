"""The operators that move no data, if their operands are placed well."""

from __future__ import annotations

import math

from armrt.core import Concat, Reinterpret, Reshape, Slice
from armrt.graph import Node


def view_offset(node: Node) -> int | None:
    """If the output is a dense run of the input's bytes, where that run starts."""
    op = node.op
    if isinstance(op, Reshape | Reinterpret):
        return 0
    if not isinstance(op, Slice):
        return None
    source = node.inputs[0]
    offset, stride, run = 0, source.dtype.itemsize, source.dtype.itemsize
    for start, step, count, size in reversed(list(zip(op.starts, op.steps, op.shape, source.shape, strict=True))):
        if count > 1 and step * stride != run:
            return None
        offset, stride, run = offset + start * stride, stride * size, run * count
    return offset if run else 0


def is_end_to_end(node: Node) -> bool:
    """Whether the node is a concatenation whose inputs lie one after another in its output."""
    return isinstance(node.op, Concat) and math.prod(node.outputs[0].shape[: node.op.axis]) <= 1


def needs_no_kernel(node: Node) -> bool:
    return view_offset(node) is not None or is_end_to_end(node)
