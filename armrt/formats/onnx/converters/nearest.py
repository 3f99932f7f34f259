"""The pixel that a nearest Resize reads, worked out in float32 as onnxruntime does.

A place that is exactly on a boundary between pixels comes out a hair to one side of it there. Exact arithmetic
would pick the other pixel in some of those cases.
"""

from __future__ import annotations

from collections.abc import Sequence

from armrt.ir.graph import Value, constant
from armrt.ir.primitives import elementwise
from armrt.ir.primitives.creation import Listed, Range
from armrt.ir.primitives.expression import Expr, Kind, as_kind, call, to_real
from armrt.ir.sizes import Ratio
from armrt.ir.tensor import FLOAT32, INT32, TensorType
from armrt.layers.sizes import as_operand

Scale = float | Ratio | Value | None
"""Of one axis. A `Value` is a scalar that the run computes, and None stands for the ratio of the axis's sizes."""

_TIE = 1e-6  # onnxruntime takes a place this near the middle of two pixels to be in the middle


def _place(convention: str, index: Expr, length: Expr, size: Expr, scale: Expr, crop: Sequence[Expr]) -> Expr:
    centred = (index + 0.5) / scale - 0.5
    match convention:
        case "asymmetric":
            return index / scale
        case "tf_half_pixel_for_nn":
            return (index + 0.5) / scale
        case "pytorch_half_pixel":
            return call("select", size > 1, centred, 0)
        case "align_corners":
            return call("select", size > 1, index * (length - 1) / (size - 1), 0)
        case "half_pixel_symmetric":
            offset = length / 2 * (1 - size / (scale * length))
            return as_kind(offset + (as_kind(index, Kind.FLOAT64) + 0.5) / scale - 0.5, Kind.FLOAT32)
        case "tf_crop_and_resize":
            start, end = crop
            spread = start * (length - 1) + index * (end - start) * (length - 1) / (size - 1)
            return call("select", size > 1, spread, (start + end) * 0.5 * (length - 1))
    return centred


def _rounded(place: Expr, mode: str, scale: Expr) -> Expr:
    if mode == "simple":  # as before opset 11
        return call("select", scale < 1, call("ceil", place), call("floor", place))
    if mode in ("floor", "ceil"):
        return call(mode, place)
    before = call("floor", place)
    past_middle = place - before - 0.5
    return before + (past_middle > _TIE if mode == "round_prefer_floor" else past_middle >= -_TIE)


def nearest_pixels(
    length: int, size: int, scale: Scale, convention: str, mode: str, *, crop: Sequence[Value], is_copy: int
) -> Value:
    """For each of `size` outputs, which of `length` inputs it copies.

    `is_copy` is the condition that no axis changes its size. onnxruntime then ignores the scales.
    """

    def pixel(*operands: Expr) -> Expr:
        index, inputs, outputs, copies, factor, *bounds = map(to_real, operands)
        nearest = _rounded(_place(convention, index, inputs, outputs, factor, bounds), mode, factor)
        return call("select", copies, index, call("max", call("min", nearest, inputs - 1), 0))

    sizes = (Listed((count,), TensorType((), INT32))() for count in (length, size, is_copy))
    factor = as_operand(Ratio(size, length) if scale is None else scale)
    factor = factor if isinstance(factor, Value) else constant(factor, FLOAT32)
    return elementwise(pixel, Range(0, 1, size, INT32)(), *sizes, factor, *crop, dtype=INT32)
