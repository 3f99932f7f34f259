"""Layers that rearrange elements by a fixed pattern. They keep the element type and its quantization."""

from __future__ import annotations

import builtins
import itertools
import math
from collections.abc import Iterable, Sequence
from types import EllipsisType
from typing import Literal

import numpy as np

from armrt._support.budget import count_layers
from armrt._support.limits import MOST_ELEMENTS
from armrt.errors import InputError, require
from armrt.ir.graph import Value
from armrt.ir.primitives import Concat, Gather, Pad, Reinterpret, Reshape, Slice, Transpose, convert, elementwise
from armrt.ir.primitives.creation import Range
from armrt.ir.primitives.expression import Expr, call
from armrt.ir.primitives.movement import broadcast_steps
from armrt.ir.sizes import bounds, either, equal, every, exact_quotient, is_dynamic, maximum, minimum, roots_in, select
from armrt.ir.tensor import INT32, Quant, check_rank, float_dtype
from armrt.layers.operands import (
    Ints,
    axes_of,
    axis_of,
    integers,
    is_literally,
    is_same,
    movable,
    move_along,
    quantized_axis,
    replaced,
    scalar,
    stored_values,
)
from armrt.layers.sizes import listed

Index = int | builtins.slice | EllipsisType | None


def may_be_negative(size: int) -> bool:
    """Whether it is dynamic, and comes from a tensor that could hold a negative number on purpose."""
    return is_dynamic(size) and bounds(size)[0] < 0 and any(root.low < 0 for root in roots_in(size))


def reshape(x: Value, shape: Ints) -> Value:
    """The same elements in another shape. One size may be -1, for whatever is left."""
    sizes = integers(shape)
    check_rank(len(sizes))
    unknown = [axis for axis, size in enumerate(sizes) if is_literally(size, -1)]
    signed = [size for size in sizes if may_be_negative(size)]
    if len(unknown) + len(signed) > 1:
        require(len(unknown) + sum(size < 0 for size in signed) <= 1, f"only one of {list(sizes)} may be negative")
    if unknown:
        known = -math.prod(sizes)
        left = exact_quotient(x.type.size, known) if is_dynamic(known) else None
        if left is None:
            require(known > 0, f"the -1 in {list(sizes)} could be any size")
            require(x.type.size % known == 0, f"the elements of {x.type} do not fill {list(sizes)}")
        sizes = replaced(sizes, unknown[0], x.type.size // known if left is None else left)
    elif signed:
        known = math.prod([select(size < 0, 1, size) if may_be_negative(size) else size for size in sizes])
        left = x.type.size // known
        sizes = tuple([select(equal(size, -1), left, size) if may_be_negative(size) else size for size in sizes])
    if is_same(sizes, x.shape):
        return x
    try:
        return Reshape(sizes)(x)
    except InputError:
        return Reshape(sizes)(movable(x))  # in case it splits an axis of scales. Other errors are raised again.


def expand_dims(x: Value, axes: Ints) -> Value:
    """Inserts axes of size 1, at these places of the result."""
    shape = list(x.shape)
    for axis in axes_of(axes, x.rank + len(integers(axes))):
        shape.insert(axis, 1)
    return reshape(x, shape)


def squeeze(x: Value, axes: Ints | None = None) -> Value:
    """Drops these axes of size 1, or all of them."""
    dropped = [axis for axis in axes_of(axes, x.rank) if axes is not None or x.shape[axis] == 1]
    require(every(x.shape[axis] == 1 for axis in dropped), f"the axes {dropped} of {x.type} are not all of size 1")
    return reshape(x, [size for axis, size in enumerate(x.shape) if axis not in dropped])


def transpose(x: Value, axes: Sequence[int] | None = None) -> Value:
    """Axis i of the result is axis `axes[i]` of `x`. By default their order is reversed."""
    unmoved = tuple(range(x.rank))
    order = unmoved[::-1] if axes is None else tuple(axis_of(axis, x.rank) for axis in axes)
    return x if order == unmoved else Transpose(order)(x)


def move_axis(x: Value, source: int, destination: int) -> Value:
    """Moves one axis, and keeps the order of the others."""
    order = list(range(x.rank))
    order.insert(axis_of(destination, x.rank), order.pop(axis_of(source, x.rank)))
    return transpose(x, order)


def _kept(part: builtins.slice, size: int) -> tuple[int, int, int]:
    """The start, the step and the count of a slice of an axis."""
    (step,) = integers(1 if part.step is None else part.step)
    step = maximum(minimum(step, MOST_ELEMENTS), -MOST_ELEMENTS)
    is_forwards = step > 0
    low: int = select(is_forwards, 0, -1)
    high: int = select(is_forwards, size, size - 1)

    def place(given: int | None, default: int) -> int:
        if given is None:
            return default
        (index,) = integers(given)
        if not is_dynamic(index) and abs(index) >= MOST_ELEMENTS:
            return high if index > 0 else low
        if bounds(index)[0] < -(1 << 62):  # so that arithmetic on the least int64 does not overflow
            index = maximum(index, -MOST_ELEMENTS - 1)
        place: int = select(index < 0, maximum(minimum(index, 0) + size, low), minimum(index, high))
        return place

    start, stop = place(part.start, select(is_forwards, low, high)), place(part.stop, select(is_forwards, high, low))
    count = maximum(-((start - stop) // step), 0)
    return 0 if is_literally(count, 0) else start, step if bounds(count)[1] > 1 else 1, count


def _block(x: Value, axes: Sequence[tuple[int, int, int]]) -> Value:
    """From each axis, `count` elements `step` apart, which must all be there."""
    for axis, (start, step, count) in enumerate(axes):
        if is_dynamic(step):  # passes and kernels choose by a slice's step, so they must know it
            picked = _picked(x, axis, Range(start, step, count, INT32)())
            return _block(picked, [*axes[:axis], (0, 1, count), *axes[axis + 1 :]])
    if all(is_same(axis, (0, 1, size)) for axis, size in zip(axes, x.shape, strict=True)):
        return x
    starts, steps, shape = zip(*axes, strict=True)
    return Slice(starts, steps, shape)(movable(x) if any(is_literally(size, 0) for size in shape) else x)


def _picked(x: Value, axis: int, places: Value) -> Value:
    indices = Reshape((*places.shape, 1))(places)
    return move_along(x, (axis,), lambda source: Gather(axis)(source, indices))


def _sliced(x: Value, parts: Sequence[builtins.slice]) -> Value:
    return _block(x, [_kept(part, size) for part, size in zip(parts, x.shape, strict=True)])


def _part(x: Value, axis: int, start: int, count: int) -> Value:
    return _block(x, [(start, 1, count) if other == axis else (0, 1, size) for other, size in enumerate(x.shape)])


def subscript(x: Value, index: Sequence[Index]) -> Value:
    """`x[*index]` as in NumPy, for integers, slices, None and an ellipsis."""
    entries = list(index) if any(entry is ... for entry in index) else [*index, ...]
    unnamed = x.rank - sum(entry is not None and entry is not ... for entry in entries)
    require(entries.count(...) == 1, "there is more than one ellipsis")
    require(unnamed >= 0, f"{x.type} has too few axes")
    place = entries.index(...)
    entries[place : place + 1] = [builtins.slice(None)] * unnamed
    parts: list[tuple[int, int, int]] = []
    sources: list[int | None] = []  # for each axis of the result, the axis of `x` that it comes from
    for entry in entries:
        if entry is None:
            sources.append(None)
        elif isinstance(entry, builtins.slice):
            require(entry.step != 0, "a stride is zero")
            sources.append(len(parts))
            parts.append(_kept(entry, x.shape[len(parts)]))
        elif not isinstance(entry, EllipsisType):
            size = x.shape[len(parts)]
            problem = f"index {entry} is out of range on axis {len(parts)} of {x.type}"
            require(every([entry >= -size, entry < size]), problem)
            parts.append((select(entry < 0, entry + size, entry), 1, 1))
    x = _block(x, parts)
    return reshape(x, [1 if axis is None else x.shape[axis] for axis in sources])


def slice_axis(x: Value, axis: int, start: int | None, stop: int | None, step: int = 1) -> Value:
    """`start:stop:step` along one axis, as in Python."""
    return subscript(x, [*[builtins.slice(None)] * axis_of(axis, x.rank), builtins.slice(start, stop, step)])


def slice(x: Value, begin: Sequence[int], size: Sequence[int]) -> Value:
    """The block of `size` that starts at `begin`. A size of -1 reaches the end of its axis."""
    require(len(begin) == len(size) == x.rank, f"begin and size need an entry for each axis of {x.type}")
    parts = []
    for start, count, limit in zip(integers(begin), integers(size), x.shape, strict=True):
        kept = (
            select(equal(count, -1), limit - start, count)
            if may_be_negative(count) or is_literally(count, -1)
            else count
        )
        problem = f"the block from {start} to {start + kept} is not inside {x.type}"
        require(every([start >= 0, kept >= 0, start + kept <= limit]), problem)
        parts.append((0 if is_literally(kept, 0) else start, 1, kept))
    return _block(x, parts)


def strided_slice(
    x: Value,
    begin: Sequence[int],
    end: Sequence[int],
    strides: Sequence[int] | None = None,
    *,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> Value:
    """`x[begin[0]:end[0]:strides[0], ...]`.

    As in TensorFlow, bit i of a mask changes entry i: it leaves out its begin or its end, or
    turns it into `...`, `None` or the single index `begin[i]`.
    """
    steps = (1,) * len(begin) if strides is None else integers(strides)
    require(len(begin) == len(end) == len(steps), "begin, end and strides differ in length")
    index: list[Index] = []
    for place, (start, stop, step) in enumerate(zip(integers(begin), integers(end), steps, strict=True)):
        bit = 1 << place
        if (ellipsis_mask | new_axis_mask) & bit:
            index.append(... if ellipsis_mask & bit else None)
        elif shrink_axis_mask & bit:
            index.append(0 if begin_mask & bit else start)
        else:
            index.append(builtins.slice(None if begin_mask & bit else start, None if end_mask & bit else stop, step))
    return subscript(x, index)


def reverse(x: Value, axes: Ints) -> Value:
    """Reverses the order along `axes`."""
    flipped = axes_of(axes, x.rank)
    return _sliced(x, [builtins.slice(None, None, -1 if axis in flipped else 1) for axis in range(x.rank)])


def split(x: Value, sizes: Ints, axis: int = 0) -> list[Value]:
    """Cuts `x` into a number of equal parts, or into parts of given sizes, of which one may be -1."""
    length, parts = x.shape[axis_of(axis, x.rank)], integers(sizes)
    if not isinstance(sizes, Iterable):
        count = int(parts[0])
        require(count > 0 and length % count == 0, f"axis {axis} of {x.type} has no {sizes} equal parts")
        count_layers(count)
        parts = (length // count,) * count
    else:
        are_open = [equal(size, -1) if may_be_negative(size) else is_literally(size, -1) for size in parts]
        require(sum(are_open) <= 1, f"more than one of {sizes} is -1")
        rest = length - sum(parts) - 1
        parts = tuple([select(is_open, rest, size) for is_open, size in zip(are_open, parts, strict=True)])
    fits = every([sum(parts) == length, *(size >= 0 for size in parts)])
    require(fits, f"{sizes} does not add up to axis {axis} of {x.type}")
    starts = itertools.accumulate(parts, initial=0)
    return [_part(x, axis % x.rank, start, size) for start, size in zip(starts, parts, strict=False)]


def unstack(x: Value, axis: int = 0) -> list[Value]:
    """The tensors that `stack` would join into `x`."""
    count_layers(count := int(x.shape[axis_of(axis, x.rank)]))
    return [squeeze(part, axis) for part in split(x, count, axis)] if count else []


def concat(values: Sequence[Value], axis: int = 0, *, quant: Quant | None = None) -> Value:
    """Joins tensors along an axis.

    Quantized ones are rescaled to `quant`. Without it, tensors that differ in quantization give floats.
    """
    require(len(values), "there is nothing to join")
    axis, first = axis_of(axis, values[0].rank), values[0]
    if quant is not None:
        values = [convert(x, first.dtype, quant) for x in values]
    elif any(quantized_axis(x) is not None for x in values):
        return concat_weights(values, axis)
    return _concat_numbers(values, axis)


def _concat_numbers(values: Sequence[Value], axis: int) -> Value:
    if all(x.type.is_real for x in values) and len({x.type[1:] for x in values}) > 1:
        values = [convert(x, float_dtype(*(x.type for x in values))) for x in values]
    return values[0] if len(values) == 1 else Concat(axis)(*map(movable, values))


def concat_weights(values: Sequence[Value], axis: int = 0) -> Value:
    """`concat` that keeps the stored values of quantized tensors, with scales along `axis` if need be."""
    require(len(values), "there is nothing to join")
    quants = [x.quant for x in values if x.quant and x.dtype == values[0].dtype]
    is_shared = len(set(quants)) == 1 and quants[0].axis != axis
    if len(quants) < len(values) or not (is_shared or all(quant.axis in (None, axis) for quant in quants)):
        return _concat_numbers(values, axis)
    stored = _concat_numbers([stored_values(x) for x in values], axis)
    if is_shared:
        return Reinterpret(stored.dtype, quants[0])(stored)
    pairs = list(zip(quants, (x.shape[axis] for x in values), strict=True))
    scales = np.concatenate([np.broadcast_to(quant.scale, size) for quant, size in pairs])
    zero_points = np.concatenate([np.broadcast_to(quant.zero_point, size) for quant, size in pairs])
    return Reinterpret(stored.dtype, Quant(scales, zero_points, axis))(stored)


def stack(values: Sequence[Value], axis: int = 0) -> Value:
    """Joins tensors of one shape along a new axis."""
    return concat([expand_dims(x, axis) for x in values], axis)


def broadcast_to(x: Value, shape: Sequence[int]) -> Value:
    """Repeats `x` to fill `shape`, by NumPy's rule."""
    sizes = integers(shape)
    own = (1,) * (len(sizes) - x.rank) + x.shape
    pairs = zip(own, sizes, strict=False)
    fits = len(own) == len(sizes) and every(either(equal(size, 1), equal(size, wanted)) for size, wanted in pairs)
    require(fits, f"{x.type} does not broadcast to {list(sizes)}")
    x = reshape(x, own)
    return x if is_same(own, sizes) else Slice((0,) * len(own), broadcast_steps(own, sizes), sizes)(x)


def tile(x: Value, repeats: Sequence[int]) -> Value:
    """Lays `repeats[i]` copies of `x` along each axis i."""
    counts = integers(repeats)
    require(
        len(counts) == x.rank and every(count >= 0 for count in counts), f"{x.type} needs a count of 0 or more an axis"
    )
    for axis, count in reversed(list(enumerate(counts))):  # the inner axes first, while there is least to copy
        if not is_literally(count, 1):
            shape, size = x.shape, x.shape[axis]
            copies = broadcast_to(expand_dims(x, axis), replaced(shape, axis, count, size))
            x = reshape(copies, replaced(shape, axis, count * size))
    return x


def pad(
    x: Value,
    pads: Sequence[Sequence[int]],
    mode: Literal["constant", "reflect", "symmetric", "edge", "wrap"] = "constant",
    value: Value | float = 0,
) -> Value:
    """Adds `(before, after)` elements along each axis, filled as by `numpy.pad`. A negative count crops."""
    pairs = [integers(pair) for pair in pads] if isinstance(pads, Iterable) else [()]
    require([len(pair) for pair in pairs] == [2] * x.rank, f"each axis of {x.type} needs a (before, after) pair")
    require(mode in ("constant", "reflect", "symmetric", "edge", "wrap"), f"there is no {mode!r} padding")
    axes = zip(x.shape, pairs, strict=True)
    kept = [(-minimum(before, 0), 1, size + minimum(before, 0) + minimum(after, 0)) for size, (before, after) in axes]
    require(every(count >= 0 for _, _, count in kept), f"the padding crops more than all of {x.type}")
    x, added = _block(x, kept), tuple((maximum(before, 0), maximum(after, 0)) for before, after in pairs)
    if all(is_same(pair, (0, 0)) for pair in added):
        return x
    if mode == "constant":
        x = movable(x)
        fill = reshape(value, ()) if isinstance(value, Value) else scalar_like(x, value)
        return Pad(added)(x, convert(fill, x.dtype, x.quant))
    for axis, pair in enumerate(added):
        if not is_same(pair, (0, 0)):
            require(x.shape[axis] > 0, f"axis {axis} of {x.type} has nothing to repeat")
            x = _extended(x, axis, pair, mode)
    return x


def _extended(x: Value, axis: int, pair: tuple[int, int], mode: str) -> Value:
    """Pads one axis with its own elements."""
    size, length = x.shape[axis], x.shape[axis] + sum(pair)

    def source(place: Expr, size: Expr) -> Expr:
        if mode == "edge":
            return call("min", call("max", place, 0), size - 1)
        period = {"wrap": size, "reflect": call("max", size * 2 - 2, 1), "symmetric": size * 2}[mode]
        place = call("fmod", call("fmod", place, period) + period, period)
        return place if mode == "wrap" else call("min", place, period - place - int(mode == "symmetric"))

    def places(start: int, count: int) -> Value:
        return elementwise(source, Range(start, 1, count, INT32)(), listed((size,), INT32))

    def with_margins(whole: Value) -> Value:
        """Each run works out a dynamic axis's indices, so only the margins get any."""
        before = [] if is_literally(pair[0], 0) else [_picked(whole, axis, places(-pair[0], pair[0]))]
        after = [] if is_literally(pair[1], 0) else [_picked(whole, axis, places(size, pair[1]))]
        return Concat(axis)(*before, whole, *after)

    return move_along(x, (axis,), with_margins) if is_dynamic(length) else _picked(x, axis, places(-pair[0], length))


def scalar_like(x: Value, number: float) -> Value:
    """A constant scalar in the storage of `x`."""
    require(quantized_axis(x) is None, "a scalar cannot be quantized per axis")
    return scalar(number, x.dtype, x.quant)
