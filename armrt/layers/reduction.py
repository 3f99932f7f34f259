"""Layers that combine the elements along axes. `axes=None` is all of them."""

from __future__ import annotations

from typing import Literal

from armrt import layers
from armrt.errors import require
from armrt.ir.graph import Value
from armrt.ir.primitives import ArgReduce, CumSum, Reduce, Softmax, TopK, convert
from armrt.ir.sizes import minimum
from armrt.ir.tensor import BOOL, INT64, DType
from armrt.layers.arithmetic import mul
from armrt.layers.movement import move_axis, squeeze
from armrt.layers.operands import Ints, axes_of, axis_of, movable
from armrt.layers.slicing import reverse

Reduction = Literal["sum", "mean", "product", "min", "max", "any", "all"]


def reduce(x: Value, kind: Reduction, axes: Ints | None = None, *, keepdims: bool = False) -> Value:
    """The "sum", "mean", "product", "min", "max", "any" or "all" over `axes`, by default all of them.

    The mean of integers is truncated.
    """
    if kind == "any" or kind == "all":
        return reduce(convert(x, BOOL), "max" if kind == "any" else "min", axes, keepdims=keepdims)
    chosen = axes_of(axes, x.rank)
    result = Reduce(kind, chosen)(movable(x))
    return result if keepdims else squeeze(result, chosen)


def arg_reduce(
    x: Value, kind: Literal["min", "max"], axis: int = -1, *, keepdims: bool = False, dtype: DType = INT64
) -> Value:
    result = ArgReduce(kind, axis_of(axis, x.rank), dtype)(movable(x))
    return result if keepdims else squeeze(result, axis)


def arg_min(x: Value, axis: int = -1, *, keepdims: bool = False) -> Value:
    """The int64 index of the first least element along `axis`."""
    return arg_reduce(x, "min", axis, keepdims=keepdims)


def arg_max(x: Value, axis: int = -1, *, keepdims: bool = False) -> Value:
    """The int64 index of the first greatest element along `axis`."""
    return arg_reduce(x, "max", axis, keepdims=keepdims)


def top_k(x: Value, k: int, axis: int = -1, *, largest: bool = True) -> tuple[Value, Value]:
    """The `k` most extreme elements along `axis`, best first, and their int32 indices. Ties keep their order."""
    values, indices = TopK(k, largest).apply(move_axis(movable(x), axis, -1))
    return move_axis(values, -1, axis), move_axis(indices, -1, axis)


def cumsum(x: Value, axis: int, *, exclusive: bool = False, backwards: bool = False) -> Value:
    """Running totals along `axis`. An exclusive one leaves out its own element."""
    axis = axis_of(axis, x.rank)
    if backwards:
        return reverse(cumsum(reverse(x, axis), axis, exclusive=exclusive), axis)
    if exclusive:
        shift = minimum(x.shape[axis], 1)
        x = layers.pad(x, [(shift, -shift) if other == axis else (0, 0) for other in range(x.rank)])
    return CumSum(axis)(x)


def _softmax(x: Value, axis: int, beta: float, log: bool) -> Value:
    require(x.type.is_real, f"{x.type} is not float or quantized")
    return Softmax(axis_of(axis, x.rank), log)(x if beta == 1 else mul(x, beta))


def softmax(x: Value, axis: int = -1, *, beta: float = 1.0) -> Value:
    """`exp(beta * x)`, divided by its sum along `axis`."""
    return _softmax(x, axis, beta, log=False)


def log_softmax(x: Value, axis: int = -1, *, beta: float = 1.0) -> Value:
    """The logarithm of `softmax`, without its underflow."""
    return _softmax(x, axis, beta, log=True)
