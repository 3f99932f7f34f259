"""Convolutions and pools, on [batch, channels, *space]."""

from __future__ import annotations

import math
from functools import reduce
from typing import Literal, TypedDict

from armrt import layers
from armrt._support.limits import check_folding
from armrt.errors import UnsupportedError, require
from armrt.formats.onnx.converters.operands import (
    channels_first,
    channels_last,
    integers,
    on_channels_last,
    own_dtype,
    positions,
)
from armrt.formats.onnx.converters.reduction import lp_root
from armrt.formats.onnx.converters.table import Ints, OutputCount, Unpack, converter
from armrt.ir.graph import Value
from armrt.ir.primitives import ConvTranspose, Pads, elementwise
from armrt.ir.primitives.expression import Expr, call
from armrt.ir.sizes import maximum, typical
from armrt.ir.tensor import INT32, Shape
from armrt.layers.operands import present, static
from armrt.layers.sizes import listed


class Sliding(TypedDict, total=False):
    """The attributes that all window operators have."""

    kernel_shape: Ints
    strides: Ints
    dilations: Ints
    pads: Ints
    auto_pad: Literal["NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER"]


class _Geometry(TypedDict):
    strides: Shape
    dilations: Shape
    padding: Pads


def _geometry(x: Value, window: Shape, sliding: Sliding) -> _Geometry:
    """The attributes as layers take them, with every default and rule worked out."""
    rank, pads, rule = len(window), sliding.get("pads"), sliding.get("auto_pad")
    strides, dilations = sliding.get("strides") or (1,) * rank, sliding.get("dilations") or (1,) * rank
    padding: layers.Padding = "valid"
    if rule in ("SAME_UPPER", "SAME_LOWER"):
        padding = "same" if rule == "SAME_UPPER" else "same_lower"
    elif pads and rule != "VALID":
        require(len(pads) == 2 * rank, "each spatial axis needs two pads")
        padding = list(zip(pads[:rank], pads[rank:], strict=True))
    resolved = layers.window_pads(x.shape[2:], window, strides, dilations, padding)
    return {"strides": strides, "dilations": dilations, "padding": resolved}


def _spans(window: Shape, geometry: _Geometry) -> list[int]:
    return [(size - 1) * gap + 1 for size, gap in zip(window, geometry["dilations"], strict=True)]


@converter("Conv")
def conv(x: Value, weights: Value, bias: Value | None = None, *, group: int = 1, **sliding: Unpack[Sliding]) -> Value:
    geometry = _geometry(x, weights.shape[2:], sliding)
    return on_channels_last(layers.conv, x, channels_last(weights), bias, groups=group, **geometry)


def _transposed_filters(weights: Value, groups: int) -> Value:
    """From [inputs, outputs / groups, *window] to [outputs, *window, inputs / groups]."""
    inputs, outputs, *window = weights.shape
    if groups == 1:
        return layers.move_axis(weights, 0, -1)
    require(groups > 0 and inputs % groups == 0, f"the inputs do not divide into {groups} groups")
    grouped = layers.reshape(weights, (groups, inputs // groups, outputs, *window))
    return layers.reshape(layers.move_axis(grouped, 1, -1), (groups * outputs, *window, inputs // groups))


@converter("ConvTranspose")
def conv_transpose(
    x: Value,
    weights: Value,
    bias: Value | None = None,
    *,
    group: int = 1,
    output_padding: Ints = (),
    output_shape: Ints = (),
    **sliding: Unpack[Sliding],
) -> Value:
    weights = static(weights)
    space, window, rule = x.shape[2:], weights.shape[2:], sliding.get("auto_pad", "")
    geometry = _geometry(x, window, sliding)
    strides, extras = geometry["strides"], output_padding or (0,) * len(space)
    sizes = output_shape[-len(space) :] or tuple(size * step for size, step in zip(space, strides, strict=True))
    require(len(extras) == len(sizes) == len(space), "output_padding or output_shape misses an axis")
    crops = []
    for axis, span in enumerate(_spans(window, geometry)):
        before, after = geometry["padding"][axis]
        if output_shape or rule.startswith("SAME"):
            total = (space[axis] - 1) * strides[axis] + span + extras[axis] - sizes[axis]
            before, _ = layers.split_padding(maximum(total, 0), "same" if rule == "SAME_UPPER" else "same_lower")
            after = total - before
        crops.append((before, after - extras[axis]))
    spread = ConvTranspose(strides, geometry["dilations"], tuple(crops), group)
    return on_channels_last(spread, x, _transposed_filters(weights, group), *present(bias))


def _covering(space: Shape, counts: Shape, window: Shape, geometry: _Geometry) -> Pads:
    """The padding, grown by whatever the last of `counts` windows hangs over."""
    axes = zip(space, counts, geometry["strides"], _spans(window, geometry), geometry["padding"], strict=True)
    return tuple(
        (before, maximum(after, (count - 1) * step + span - size - before))
        for size, count, step, span, (before, after) in axes
    )


@converter("AveragePool")
def average_pool(
    x: Value, *, ceil_mode: bool = False, count_include_pad: bool = False, **sliding: Unpack[Sliding]
) -> Value:
    window = sliding.get("kernel_shape", ())
    geometry = _geometry(x, window, sliding)
    options = {"ceil_mode": ceil_mode, "count_padding": count_include_pad, **geometry}
    result = on_channels_last(layers.average_pool, x, window, **options)
    is_ambiguous = count_include_pad and max(geometry["dilations"]) > 1
    if is_ambiguous and _covering(x.shape[2:], result.shape[2:], window, geometry) != geometry["padding"]:
        raise UnsupportedError(
            "AveragePool with dilations, ceil_mode and count_include_pad together is ambiguous: ONNX's tests count "
            "what hangs over the end, and onnxruntime does not. Pad the input in place of ceil_mode"
        )
    return result


@converter("MaxPool")
def max_pool(
    x: Value,
    *,
    ceil_mode: bool = False,
    storage_order: bool = False,
    output_count: OutputCount,
    **sliding: Unpack[Sliding],
) -> list[Value]:
    window = sliding.get("kernel_shape", ())
    geometry = _geometry(x, window, sliding)
    result = on_channels_last(layers.max_pool, x, window, ceil_mode=ceil_mode, **geometry)
    if output_count == 1:
        return [result]
    return [result, _winners(x, result.shape, window, geometry, "F" if storage_order else "C")]


def _taps(size: int, count: int, width: int, stride: int, gap: int, before: int) -> Value:
    """[count, width]: the places that each window reads along one axis."""

    def place(start: Expr, offset: Expr, last: Expr) -> Expr:
        # A tap on the padding repeats the window's first real one, and so changes nothing.
        first, tap = start + (call("max", -start, 0) + gap - 1) / gap * gap, start + offset
        return call("min", call("select", tap <= last, call("max", tap, first), first), last)

    starts = layers.reshape(layers.arange(-before, count * stride - before, stride), (count, 1))
    return elementwise(place, starts, layers.arange(0, width * gap, gap), listed((size - 1,), INT32))


def _winners(x: Value, shape: Shape, window: Shape, geometry: _Geometry, order: Literal["C", "F"]) -> Value:
    """The flat index in `x` of each window's first maximum."""
    space, counts, rank = x.shape[2:], shape[2:], len(window)
    check_folding(typical(math.prod((*counts, *window, rank + 2))))
    coordinates = []
    for axis, (before, _) in enumerate(geometry["padding"]):
        stride, gap = geometry["strides"][axis], geometry["dilations"][axis]
        spread = [size if i % rank == axis else 1 for i, size in enumerate((*counts, *window))]
        coordinates.append(layers.reshape(_taps(space[axis], counts[axis], window[axis], stride, gap, before), spread))

    def flat(order: str) -> Value:
        steps = (math.prod(space[axis + 1 :] if order == "C" else space[:axis]) for axis in range(rank))
        places = reduce(layers.add, map(layers.mul, coordinates, steps))
        return layers.reshape(places, (math.prod(counts), math.prod(window)))

    planes, area = math.prod(x.shape[:2]), math.prod(space)
    best = layers.arg_max(layers.gather(layers.reshape(x, (planes, area)), flat("C"), 1))
    places = layers.transpose(layers.gather_elements(flat(order), layers.transpose(best), 1))
    return layers.reshape(layers.add(places, layers.mul(positions(planes, 0, 2), area)), shape)


@converter("MaxUnpool")
def max_unpool(x: Value, indices: Value, output_shape: Value | None = None, **sliding: Unpack[Sliding]) -> Value:
    window = sliding.get("kernel_shape", ())
    rank = len(window)
    strides, pads = sliding.get("strides") or (1,) * rank, sliding.get("pads") or (0, 0) * rank
    require(x.rank - 2 == rank == len(strides) == len(pads) / 2, "the window, strides or pads miss an axis")
    space = [(x.shape[2 + i] - 1) * strides[i] + window[i] - pads[i] - pads[rank + i] for i in range(rank)]
    shape = (*x.shape[:2], *space)
    shape = integers(output_shape) if output_shape else shape
    blank = layers.fill((math.prod(shape),), 0, own_dtype(x))
    return layers.reshape(layers.scatter_nd(blank, layers.expand_dims(indices, -1), x), shape)


@converter("LpPool")
def lp_pool(x: Value, *, p: float = 2, ceil_mode: bool = False, **sliding: Unpack[Sliding]) -> Value:
    window = sliding.get("kernel_shape", ())
    geometry = _geometry(x, window, sliding)
    powers = channels_last(layers.power(layers.abs(x), p))
    # An average would leave out what hangs over in `ceil_mode`, so that becomes padding too.
    counts = layers.max_pool(powers, window, ceil_mode=ceil_mode, **geometry).shape[1:-1]
    geometry["padding"] = _covering(x.shape[2:], counts, window, geometry)
    means = layers.average_pool(powers, window, count_padding=True, **geometry)
    return channels_first(lp_root(layers.mul(means, math.prod(window)), p))
