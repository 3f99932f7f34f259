"""Convolutions and pools. Tensors are [batch, *space, channels], with one to three spatial axes."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from typing import Literal

from armrt.errors import require
from armrt.ir.graph import Value
from armrt.ir.primitives import Conv, ConvTranspose, Pads, Pool, Reinterpret
from armrt.ir.sizes import maximum, select
from armrt.ir.tensor import INT8, INT16, UINT8, Quant, Shape
from armrt.layers.activations import square
from armrt.layers.arithmetic import sqrt
from armrt.layers.movement import transpose
from armrt.layers.operands import Ints, integers, is_same, movable, per_axis, present, static, stored_values

Padding = Literal["valid", "same", "same_lower"] | int | Sequence[Ints]
"""A rule, or what to add on both sides of every spatial axis, or a count or a pair for each of them.

"same" gives `ceil(size / stride)` results and puts an odd pad after; "same_lower" puts it before.
"""


def split_padding(total: int, padding: str) -> tuple[int, int]:
    """Shares a total between the two sides of an axis."""
    require(padding in ("same", "same_lower"), f"the padding {padding!r} is not 'valid', 'same' or 'same_lower'")
    less = total // 2
    return (less, total - less) if padding == "same" else (total - less, less)


def _explicit(padding: Padding, rank: int) -> Pads | None:
    """The pairs that `padding` gives, unless they depend on the shapes."""
    if isinstance(padding, str):
        return ((0, 0),) * rank if padding == "valid" else None
    pairs = [per_axis(pair, 2) for pair in (padding if isinstance(padding, Iterable) else [padding] * rank)]
    require([len(pair) for pair in pairs] == [2] * rank, f"the padding needs {rank} counts or (before, after) pairs")
    return tuple((before, after) for before, after in pairs)


def _geometry(space: Shape, window: Shape, strides: Ints, dilations: Ints) -> tuple[Shape, Shape, Shape]:
    """Strides, dilations and the reach of the dilated window, with one entry for each spatial axis."""
    steps, gaps = per_axis(strides, len(space)), per_axis(dilations, len(space))
    require(1 <= len(space) <= 3, "the input must be [batch, *space, channels], with 1 to 3 spatial axes")
    require(len(window) == len(steps) == len(gaps) == len(space), "the window, strides or dilations miss an axis")
    require(min(*window, *steps, *gaps) > 0, "window, strides and dilations must be positive")
    return steps, gaps, tuple((size - 1) * gap + 1 for size, gap in zip(window, gaps, strict=True))


def window_pads(space: Shape, window: Shape, strides: Ints, dilations: Ints, padding: Padding) -> Pads:
    """What `padding` comes to, for a window that slides over `space`."""
    steps, _, spans = _geometry(space, window, strides, dilations)
    return _pads(space, steps, spans, padding)


def _pads(space: Shape, steps: Shape, spans: Shape, padding: Padding) -> Pads:
    return _explicit(padding, len(space)) or tuple(
        split_padding(maximum(span - 1 - (size - 1) % step, 0), str(padding))
        for size, span, step in zip(space, spans, steps, strict=True)
    )


def conv(
    x: Value,
    weights: Value,
    bias: Value | None = None,
    *,
    strides: Ints = 1,
    padding: Padding = "valid",
    dilations: Ints = 1,
    groups: int = 1,
) -> Value:
    """Convolves [batch, *space, channels] with weights [outputs, *window, channels / groups]."""
    weights = static(weights, 1 if groups == 1 else 0)
    space, window = x.shape[1:-1], weights.shape[1:-1]
    steps, gaps, spans = _geometry(space, window, strides, dilations)
    return Conv(steps, gaps, _pads(space, steps, spans, padding), operator.index(groups))(x, weights, *present(bias))


def depthwise_conv(
    x: Value,
    weights: Value,
    bias: Value | None = None,
    *,
    strides: Ints = 1,
    padding: Padding = "valid",
    dilations: Ints = 1,
) -> Value:
    """Convolves each channel alone, with weights [1, *window, channels * multiplier].

    Output `c * multiplier + m` comes from channel c.
    """
    require(weights.rank == x.rank >= 3 and weights.shape[0] == 1, "the weights must be [1, *window, outputs]")
    filters = transpose(weights, (-1, *range(1, x.rank - 1), 0))
    return conv(x, filters, bias, strides=strides, padding=padding, dilations=dilations, groups=x.shape[-1])


def conv_transpose(
    x: Value,
    weights: Value,
    bias: Value | None = None,
    *,
    strides: Ints = 1,
    padding: Padding = "valid",
    dilations: Ints = 1,
    groups: int = 1,
    size: Sequence[int] | None = None,
) -> Value:
    """Spreads each pixel through weights [outputs, *window, channels / groups]: the transpose of `conv`.

    `padding` is that of the convolution from the result back to `x`. Several sizes of result can
    lead back there, and `size` picks one; the default is the least, or `space * strides` for "same".
    """
    weights = static(weights)
    space, window = x.shape[1:-1], weights.shape[1:-1]
    steps, gaps, spans = _geometry(space, window, strides, dilations)
    full = [(length - 1) * step + span for length, step, span in zip(space, steps, spans, strict=True)]
    pads = _explicit(padding, len(space))
    if pads is None or size is not None:
        result = integers([n * step for n, step in zip(space, steps, strict=True)] if size is None else size)
        require(len(result) == len(space), f"the size needs {len(space)} entries")
        befores = [before for before, _ in window_pads(result, window, steps, gaps, padding)]
        pads = tuple((before, whole - before - kept) for before, whole, kept in zip(befores, full, result, strict=True))
    return ConvTranspose(steps, gaps, pads, groups)(x, weights, *present(bias))


def _overhung(size: int, span: int, step: int, pad: tuple[int, int]) -> tuple[int, int]:
    """`pad`, grown to fit one more window, unless that would start beyond the input."""
    before, after = pad
    extra = -(size + before + after - span) % step
    return before, after + select(after + extra < span, extra, 0)


def _pool(
    kind: Literal["max", "average"],
    x: Value,
    window: Ints,
    strides: Ints | None,
    padding: Padding,
    dilations: Ints,
    ceil_mode: bool,
    count_padding: bool = False,
) -> Value:
    space = x.shape[1:-1]
    sizes = per_axis(window, len(space))
    steps, gaps, spans = _geometry(space, sizes, sizes if strides is None else strides, dilations)
    pads = _pads(space, steps, spans, padding)
    grown = tuple(map(_overhung, space, spans, steps, pads)) if ceil_mode else pads
    return Pool(
        steps, gaps, grown, sizes, kind, pads if count_padding and not all(is_same(pad, (0, 0)) for pad in pads) else ()
    )(movable(x))


def max_pool(
    x: Value,
    window: Ints,
    *,
    strides: Ints | None = None,
    padding: Padding = "valid",
    dilations: Ints = 1,
    ceil_mode: bool = False,
) -> Value:
    """The maximum of each window over [batch, *space, channels]. Padding never wins.

    The strides default to the window. With `ceil_mode`, a last window may hang over the end.
    """
    if x.dtype in (INT8, UINT8, INT16) and x.quant is None:  # a scale of 1 brings them to the integer kernel
        scaled = Reinterpret(x.dtype, Quant(1))(x)
        return stored_values(_pool("max", scaled, window, strides, padding, dilations, ceil_mode))
    return _pool("max", x, window, strides, padding, dilations, ceil_mode)


def average_pool(
    x: Value,
    window: Ints,
    *,
    strides: Ints | None = None,
    padding: Padding = "valid",
    dilations: Ints = 1,
    ceil_mode: bool = False,
    count_padding: bool = False,
) -> Value:
    """The mean of each window, laid out as for `max_pool`.

    With `count_padding`, the padding counts as zeros. What hangs over in `ceil_mode` never counts.
    """
    return _pool("average", x, window, strides, padding, dilations, ceil_mode, count_padding)


def l2_pool(
    x: Value,
    window: Ints,
    *,
    strides: Ints | None = None,
    padding: Padding = "valid",
    dilations: Ints = 1,
    ceil_mode: bool = False,
    count_padding: bool = False,
) -> Value:
    """The root of the `average_pool` of the squares."""
    return sqrt(_pool("average", square(x), window, strides, padding, dilations, ceil_mode, count_padding))
