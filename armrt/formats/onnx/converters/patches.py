"""Operators on the patches of a sliding window: Col2Im adds them up, and DeformConv moves their taps."""

from __future__ import annotations

import itertools
import math
from functools import reduce

from armrt import layers
from armrt._support.records import NamedTuple
from armrt.errors import require
from armrt.formats.onnx.converters.operands import (
    channels_first,
    channels_last,
    integers,
    own_dtype,
    positions,
    unquantized,
)
from armrt.formats.onnx.converters.regions import weighted
from armrt.formats.onnx.converters.table import Ints, converter
from armrt.ir.graph import Value
from armrt.ir.primitives import convert
from armrt.ir.sizes import every, same_shape
from armrt.ir.tensor import INT32, Shape
from armrt.layers.operands import static


class _Patches(NamedTuple):
    counts: Shape
    """How many times the window fits along each axis."""
    taps: list[Value]
    """For each axis, the coordinate of each tap of each patch, as [*counts, taps]. Padding lies outside the image."""
    pads: list[tuple[int, int]]


def _patches(space: Shape, window: Shape, strides: Ints, dilations: Ints, pads: Ints) -> _Patches:
    rank = len(space)
    strides, dilations, pads = strides or (1,) * rank, dilations or (1,) * rank, pads or (0, 0) * rank
    require(0 < rank == len(window) == len(strides) == len(dilations) == len(pads) / 2, "an attribute misses an axis")
    fits = min(pads) >= 0 and every(size > 0 for size in (*window, *strides, *dilations))
    require(fits, "the window, a stride, a dilation or a pad is too small")
    pairs = list(zip(pads[:rank], pads[rank:], strict=True))
    spans = [(size - 1) * gap + 1 for size, gap in zip(window, dilations, strict=True)]
    counts = tuple((space[axis] + sum(pairs[axis]) - spans[axis]) // strides[axis] + 1 for axis in range(rank))
    taps = []
    for count in counts:
        require(count > 0, "the window is larger than the padded image")
    for axis in range(rank):
        starts = layers.sub(layers.mul(positions(counts[axis], axis, 2 * rank), strides[axis]), pads[axis])
        places = layers.add(starts, layers.mul(positions(window[axis], rank + axis, 2 * rank), dilations[axis]))
        taps.append(layers.reshape(layers.broadcast_to(places, counts + window), (*counts, math.prod(window))))
    return _Patches(counts, taps, pairs)


@converter("Col2Im")
def col2im(
    x: Value, image_shape: Value, block_shape: Value, *, strides: Ints = (), dilations: Ints = (), pads: Ints = ()
) -> Value:
    space, window = integers(image_shape), integers(block_shape)
    counts, taps, pairs = _patches(space, window, strides, dilations, pads)
    size = math.prod(window)
    fits = x.rank == 3 and every([x.shape[1] % size == 0, x.shape[2] == math.prod(counts)])
    require(fits, f"{x.type} does not hold {list(counts)} blocks of {list(window)}")
    batch, channels = x.shape[0], x.shape[1] // size
    planes = layers.reshape(unquantized(x), (batch * channels, size, *counts))
    updates = layers.transpose(planes, (*range(2, planes.rank), 1, 0))
    places = layers.stack([layers.add(tap, before) for tap, (before, _) in zip(taps, pairs, strict=True)], -1)
    padded = [length + before + after for length, (before, after) in zip(space, pairs, strict=True)]
    sums = layers.scatter_nd(layers.fill((*padded, batch * channels), 0, own_dtype(x)), places, updates, "add")
    image = layers.slice(sums, [*(before for before, _ in pairs), 0], (*space, batch * channels))
    return layers.reshape(layers.move_axis(image, -1, 0), (batch, channels, *space))


@converter("DeformConv")
def deform_conv(
    x: Value,
    weights: Value,
    offsets: Value,
    bias: Value | None = None,
    mask: Value | None = None,
    *,
    group: int = 1,
    offset_group: int = 1,
    kernel_shape: Ints = (),
    strides: Ints = (),
    dilations: Ints = (),
    pads: Ints = (),
) -> Value:
    """Samples each moved tap, and convolves those with a window of one pixel."""
    require(x.rank == weights.rank >= 3, f"{weights.type} holds no filters for {x.type}")
    weights = static(weights)
    (batch, channels), space, window = x.shape[:2], x.shape[2:], weights.shape[2:]
    counts, taps, _ = _patches(space, window, strides, dilations, pads)
    size, points, rank = math.prod(window), math.prod(counts + window), len(space)
    require(min(group, offset_group) > 0 == channels % group == channels % offset_group, "the groups do not fit")
    fits = same_shape(offsets.shape, (batch, offset_group * size * rank, *counts))
    require(fits, f"the offsets {offsets.type} do not fit")
    require(not mask or same_shape(mask.shape, (batch, offset_group * size, *counts)), "the mask does not fit")

    def by_tap(per_pixel: Value, parts: int) -> list[Value]:
        """Each part as [batch, patches * taps, offset groups]."""
        split = layers.reshape(channels_last(per_pixel), (batch, *counts, offset_group, size, parts))
        return layers.unstack(layers.reshape(layers.move_axis(split, -2, -3), (batch, points, offset_group, parts)), -1)

    places = [layers.add(layers.reshape(a, (points, 1)), b) for a, b in zip(taps, by_tap(offsets, rank), strict=True)]
    images = layers.reshape(channels_last(unquantized(x)), (batch, *space, offset_group, channels // offset_group))
    samples = _interpolated(images, places, by_tap(mask, 1) if mask else [])
    grouped = layers.move_axis(layers.reshape(samples, (batch, *counts, size, group, channels // group)), -2, -3)
    columns = layers.reshape(grouped, (batch, *counts, size * channels))
    filters = layers.reshape(channels_last(weights), (weights.shape[0], *[1] * rank, size * weights.shape[1]))
    return channels_first(layers.conv(columns, filters, bias, groups=group))


def _interpolated(images: Value, places: list[Value], factors: list[Value]) -> Value:
    """Reads [batch, *space, groups, channels] at `places`, each [batch, points, groups], with zeros all around it."""
    shape = places[0].shape
    batches, groups = (convert(positions(shape[axis], axis, len(shape)), INT32) for axis in (0, -1))
    axes = [_around(place, length) for place, length in zip(places, images.shape[1:], strict=False)]
    corners = []
    for corner in itertools.product(*axes):
        pixels, shares = zip(*corner, strict=True)
        coordinates = layers.stack([layers.broadcast_to(part, shape) for part in (batches, *pixels, groups)], -1)
        weight = layers.expand_dims(reduce(layers.mul, [*shares, *factors]), -1)
        corners.append(weighted(layers.gather_nd(images, coordinates), weight))
    return reduce(layers.add, corners)


def _around(place: Value, length: int) -> list[tuple[Value, Value]]:
    """The pixel on each side of a place, and its weight, which is zero for one outside the image."""
    sides = []
    for pixel in (layers.floor(place), layers.add(layers.floor(place), 1)):
        held = layers.clamp(pixel, 0, length - 1)
        weight = layers.select(layers.equal(held, pixel), layers.sub(1, layers.abs(layers.sub(place, pixel))), 0.0)
        sides.append((convert(held, INT32), weight))
    return sides
