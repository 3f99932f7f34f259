"""Resizing of images, in the conventions that frameworks use."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, get_args

from armrt.errors import require
from armrt.ir.graph import Value
from armrt.ir.primitives import Resize
from armrt.ir.sizes import Ratio, every, is_dynamic, maximum, ratio, select
from armrt.layers.operands import Ints, movable, per_axis

Convention = Literal["half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel", "half_pixel_symmetric"]
Rounding = Literal["floor", "ceil", "half_up", "half_down"]

FIXED_ONE = 1 << 24
"""What stands for 1 where a scale takes part in arithmetic on sizes. That keeps a float32's precision."""
_HAIR = 1e-7  # enough to break a tie, yet less than the gap between any two positions in an image
ROUNDING_SHIFTS = {"floor": 0.0, "ceil": 1 - _HAIR, "half_up": 0.5, "half_down": 0.5 - _HAIR}
"""What to add to a place so that rounding it down rounds it as named."""


def sampling(convention: Convention, length: int, size: int, scale: float | Ratio | None = None) -> tuple[float, float]:
    """The step and the offset with which `size` outputs read `length` inputs."""
    is_ratio = scale is None or isinstance(scale, Ratio)
    outputs, inputs = scale[:2] if isinstance(scale, Ratio) else (size, length)
    step = ratio(inputs, outputs) if is_ratio else 1 / scale  # type: ignore[operator]
    if convention == "asymmetric":
        return step, 0.0
    if convention == "align_corners":
        return ratio(length - 1, maximum(size - 1, 1)), 0.0
    centred = step / 2 - 0.5
    if convention == "pytorch_half_pixel":  # one output reads the first input
        if is_ratio:
            return step, ratio(select(size > 1, inputs, outputs), outputs, 0.5, -0.5)
        return step, ratio(select(size > 1, 1, 0), 1, centred)
    if convention == "half_pixel_symmetric":  # what the outputs leave uncovered is shared between the two sides
        if is_ratio:
            return step, ratio(inputs + length * outputs - size * inputs, outputs, 0.5, -0.5)
        if is_dynamic((length, size)):
            return step, ratio(length * FIXED_ONE - size * round(step * FIXED_ONE), FIXED_ONE, 0.5, centred)
        return step, centred + (length - size * step) / 2
    require(
        convention in get_args(Convention),
        f"the convention {convention!r} is none of {', '.join(get_args(Convention))}",
    )
    return step, centred


def resize(
    x: Value,
    size: Ints,
    method: Literal["nearest", "bilinear"] = "bilinear",
    *,
    convention: Convention = "half_pixel",
    rounding: Rounding | None = None,
    scales: Sequence[float] | None = None,
) -> Value:
    """Resamples [batch, height, width, channels] to `size`, by "nearest" or "bilinear".

    `convention` places the samples, by ONNX's names: "half_pixel", "asymmetric", "align_corners",
    "pytorch_half_pixel" or "half_pixel_symmetric". `rounding` picks the nearest: "floor", "ceil",
    "half_up" or "half_down". As in TensorFlow, it defaults to "floor" for "asymmetric", else "half_up".
    `scales` are the factors that space the samples, where those are not just the ratios of the sizes.
    """
    sizes = per_axis(size, 2)
    rounding = rounding or ("floor" if convention == "asymmetric" else "half_up")
    require(x.rank == 4, f"{x.type} is not [batch, height, width, channels]")
    require(len(sizes) == 2 and every(length > 0 for length in sizes), "the size must be a positive height and width")
    require(scales is None or (len(scales) == 2 and min(scales) > 0), "there must be two positive scales")
    require(method in ("nearest", "bilinear"), f"the method {method!r} is not 'nearest' or 'bilinear'")
    require(rounding in ROUNDING_SHIFTS, f"the rounding {rounding!r} is none of {', '.join(ROUNDING_SHIFTS)}")
    (row_step, top), (column_step, left) = (
        sampling(convention, x.shape[axis + 1], sizes[axis], None if scales is None else float(scales[axis]))
        for axis in (0, 1)
    )
    kind: Literal["nearest", "linear"] = "nearest" if method == "nearest" else "linear"
    shift = ROUNDING_SHIFTS[rounding] if method == "nearest" else 0.0
    offsets = top + shift, left + shift
    return Resize(kind, (sizes[0], sizes[1]), (row_step, column_step), offsets)(movable(x))
