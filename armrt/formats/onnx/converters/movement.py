"""Converters that rearrange elements by a fixed pattern."""

from __future__ import annotations

import math
from typing import Literal

from armrt import layers
from armrt.errors import require
from armrt.formats.onnx.converters.operands import integers, number, on_channels_last, unquantized
from armrt.formats.onnx.converters.table import Ints, OutputCount, converter
from armrt.ir.graph import Value
from armrt.ir.primitives.elementwise import broadcast_shapes
from armrt.ir.sizes import every, maximum, minimum, select
from armrt.ir.tensor import check_rank
from armrt.layers.movement import may_be_negative
from armrt.layers.operands import is_literally


@converter("Reshape")
def reshape(x: Value, shape: Value, *, allowzero: bool = False) -> Value:
    sizes = integers(shape)
    check_rank(len(sizes))
    if not allowzero:
        # A 0 copies the input's axis, unless it is a dynamic size of some tensor that happens to be empty.
        copying = [axis for axis, size in enumerate(sizes) if is_literally(size, 0) or may_be_negative(size)]
        problem = f"a 0 in {list(sizes)} copies an axis that {x.type} lacks"
        require(every(sizes[axis] != 0 for axis in copying if axis >= x.rank), problem)
        sizes = tuple(
            [
                select(size, size, x.shape[axis]) if axis in copying and axis < x.rank else size
                for axis, size in enumerate(sizes)
            ]
        )
    return layers.reshape(x, sizes)


@converter("Flatten")
def flatten(x: Value, *, axis: int = 1) -> Value:
    require(-x.rank <= axis <= x.rank, f"{x.type} has no axis {axis}")
    return layers.reshape(x, (math.prod(x.shape[:axis]), math.prod(x.shape[axis:])))


@converter("Squeeze")
def squeeze(x: Value, axes: Value | None = None) -> Value:
    return layers.squeeze(x, (axes and integers(axes)) or None)


@converter("Unsqueeze")
def unsqueeze(x: Value, axes: Value) -> Value:
    return layers.expand_dims(x, integers(axes))


@converter("Transpose")
def transpose(x: Value, *, perm: Ints | None = None) -> Value:
    return layers.transpose(x, perm or None)


@converter("Concat")
def concat(*parts: Value, axis: int) -> Value:
    """Exporters start a growing tensor from an empty one, whose other sizes need not fit."""
    filled = [part for part in parts if not is_literally(part.type.size, 0)]
    return layers.concat(filled or parts, axis)


@converter("Split")
def split(
    x: Value, split: Value | None = None, *, axis: int = 0, num_outputs: int = 0, output_count: OutputCount
) -> list[Value]:
    if split is not None and split.type.size:
        sizes = integers(split)
        require(every(size >= 0 for size in sizes), f"a size in {list(sizes)} is negative")
        return layers.split(x, sizes, axis)
    count = num_outputs or output_count
    require(0 < count <= max(output_count, 1), "num_outputs is not the number of outputs")
    size = (x.shape[layers.axis_of(axis, x.rank)] + count - 1) // count
    return [layers.slice_axis(x, axis, part * size, (part + 1) * size) for part in range(count)]


def _chosen_axes(x: Value, axes: Ints | None, count: int) -> list[int]:
    """The axes that `count` entries of another input refer to, in their order."""
    chosen = [layers.axis_of(axis, x.rank) for axis in (range(count) if axes is None else axes)]
    require(len(set(chosen)) == len(chosen) == count, f"the axes {chosen} are not {count} distinct ones")
    return chosen


@converter("Slice")
def slice_(x: Value, starts: Value, ends: Value, axes: Value | None = None, steps: Value | None = None) -> Value:
    firsts, stops = integers(starts), integers(ends)
    strides = integers(steps) if steps else (1,) * len(firsts)
    require(len(firsts) == len(stops) == len(strides), "starts, ends and steps differ in length")
    index = [slice(None)] * x.rank
    chosen = _chosen_axes(x, integers(axes) if axes else None, len(firsts))
    for axis, first, stop, step in zip(chosen, firsts, stops, strides, strict=True):
        # Unlike Python, ONNX keeps the first element when it walks back from before it.
        index[axis] = slice(select(step < 0, maximum(first, -x.shape[axis]), first), stop, step)
    return layers.subscript(x, index)


@converter("Expand")
def expand(x: Value, shape: Value) -> Value:
    return layers.broadcast_to(x, broadcast_shapes([x.shape, integers(shape)]))


@converter("Tile")
def tile(x: Value, repeats: Value) -> Value:
    return layers.tile(x, integers(repeats))


@converter("Pad")
def pad(
    x: Value,
    pads: Value,
    value: Value | None = None,
    axes: Value | None = None,
    *,
    mode: Literal["constant", "reflect", "edge", "wrap"] = "constant",
) -> Value:
    counts = integers(pads)
    half = len(counts) // 2
    require(len(counts) == 2 * (axes.type.size if axes else x.rank), "each axis needs two pads")
    pairs = [(0, 0)] * x.rank
    for place, axis in enumerate(_chosen_axes(x, integers(axes) if axes else None, half)):
        pairs[axis] = (counts[place], counts[half + place])
    if mode != "constant":
        return layers.pad(x, pairs, mode)
    added, cropped = ([(bound(before, 0), bound(after, 0)) for before, after in pairs] for bound in (maximum, minimum))
    if value is None or not value.type.size or (value.constant and number(value) == 0):
        return layers.pad(layers.pad(x, added), cropped)
    return layers.pad(layers.pad(unquantized(x), added, value=value), cropped)  # quantizing could change it


@converter("CenterCropPad")
def center_crop_pad(x: Value, shape: Value, *, axes: Ints | None = None) -> Value:
    sizes, pairs = integers(shape), [(0, 0)] * x.rank
    for axis, size in zip(_chosen_axes(x, axes, len(sizes)), sizes, strict=True):
        growth = size - x.shape[axis]
        before = select(growth < 0, -(-growth // 2), growth // 2)
        pairs[axis] = (before, growth - before)
    return layers.pad(x, pairs)


@converter("DepthToSpace")
def depth_to_space(x: Value, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Value:
    order = "blocks_first" if mode == "DCR" else "channels_first"
    return on_channels_last(layers.depth_to_space, x, blocksize, order)


@converter("SpaceToDepth")
def space_to_depth(x: Value, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Value:
    result = on_channels_last(layers.space_to_depth, x, blocksize)
    return result if mode == "DCR" else layers.channel_shuffle(result, blocksize**2, 1)
