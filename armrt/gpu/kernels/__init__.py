"""A template for each kind of operator. Each takes the builder, the operator, its inputs and its destination."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from armrt import core
from armrt.gpu.builder import Builder
from armrt.gpu.kernels import convolution, elementwise, indexing, reduction, sliding
from armrt.gpu.results import Result
from armrt.gpu.views import View
from armrt.graph import Node, Op, Value

ANCHORS: dict[type[Op], Callable[[Builder, Any, Sequence[Value], Result], None]] = {
    core.ArgReduce: reduction.arg_reduce,
    core.Conv: convolution.conv,
    core.ConvTranspose: convolution.conv_transpose,
    core.CumSum: reduction.cum_sum,
    core.Map: elementwise.map_,
    core.MatMul: convolution.matmul,
    core.Normalize: reduction.normalize,
    core.Pool: sliding.pool,
    core.Reduce: reduction.reduce,
    core.Resize: elementwise.resize,
    core.Softmax: reduction.softmax,
}
"""Those that compute numbers, and so take epilogues."""

PLAIN: dict[type[Op], Callable[[Builder, Any, Sequence[Value], Sequence[View]], None]] = {
    core.Gather: indexing.gather,
    core.Scatter: indexing.scatter,
    core.TopK: indexing.top_k,
}


def refusal(node: Node) -> str | None:
    """The limits of single templates."""
    if isinstance(node.op, core.TopK) and node.inputs[0].shape[-1] > indexing.LONGEST_RANKING:
        return f"it ranks more than {indexing.LONGEST_RANKING} elements"
    if isinstance(node.op, core.ConvTranspose):
        return convolution.transposed_refusal(node.op, node)
    return None
