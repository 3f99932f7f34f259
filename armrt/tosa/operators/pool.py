"""Pools."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from armrt.ir.primitives import Conv, Pool
from armrt.ir.tensor import FLOAT32, INT32
from armrt.tosa.division import divide
from armrt.tosa.numbers import Numbers, as_floats
from armrt.tosa.operators.products import Product, convolve
from armrt.tosa.operators.table import Layer, lowers
from armrt.tosa.operators.window import as_image, fitted, over_image
from armrt.tosa.tensors import TYPE_NAMES, Tensor, apply, constant, need, reshape

_MOST_TAPS = 2**23  # whose int32 sum cannot overflow


def _is_plain(op: Pool) -> bool:
    """Whether TOSA's pools have this geometry."""
    return op.spans(op.window) == op.window and all(max(x) < size for x, size in zip(op.pads, op.window, strict=True))


def _window(op: Pool) -> tuple[int, ...]:
    return (1, *op.window)[-2:]


def _slide(name: str, op: Pool, x: Tensor, *zero_points: Tensor, **attributes: Any) -> Tensor:
    flat = over_image(op)
    x, pads, space = fitted(flat, as_image(x), _window(op))
    shape = (x.shape[0], *space, x.shape[-1])
    return apply(name, x, *zero_points, shape=shape, kernel=_window(op), stride=flat.strides, pad=pads, **attributes)


def _average_by_convolution(op: Pool, x: Numbers, layer: Layer) -> Numbers:
    """Sums each window with filters of ones, and divides by what counts."""
    channels, dtype = x.tensor.shape[-1], x.tensor.dtype
    ones = constant(np.ones((channels, *_window(op), 1)), dtype)
    bias = constant(np.zeros(channels), INT32 if x.is_bytes else FLOAT32)
    product = Product(as_image(x.tensor), ones, bias, (x.zero_point, constant([0], dtype)))
    sums = convolve(over_image(Conv(op.strides, op.dilations, op.pads, channels)), product)
    counts = map(op.counts, range(len(op.window)), x.tensor.shape[1:-1], layer.output.shape[1:-1])
    divisors = np.asarray(math.prod(np.ix_(*counts)))[..., None]
    if layer.step and divisors.min() == divisors.max():
        return Numbers(sums, x.scale / divisors.max())
    return Numbers(divide(as_floats(Numbers(sums, x.scale)), constant(divisors, FLOAT32)))


@lowers(Pool)
def pool(op: Pool, layer: Layer) -> Numbers:
    need(len(op.window) < 3, "TOSA has no pools over three axes")
    (x,) = layer.inputs
    if not x.is_uniform_bytes or math.prod(op.window) > _MOST_TAPS:
        x = Numbers(as_floats(x))
    rounds_too_soon = x.is_bytes and layer.step < x.scale  # AVG_POOL2D rounds to its input's scale
    if op.kind == "max":
        need(_is_plain(op), "TOSA's MAX_POOL2D has no dilation, and less padding than its window")
        result = x._replace(tensor=_slide("MAX_POOL2D", op, x.tensor, nan_mode="PROPAGATE"))
    elif _is_plain(op) and not np.any(op.counted) and not rounds_too_soon:
        sum_type = TYPE_NAMES[INT32 if x.is_bytes else FLOAT32]
        result = x._replace(tensor=_slide("AVG_POOL2D", op, x.tensor, x.zero_point, x.zero_point, acc_type=sum_type))
    else:
        result = _average_by_convolution(op, x, layer)
    return result._replace(tensor=reshape(result.tensor, layer.output.shape))
