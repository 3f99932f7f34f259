"""Layers that take parts of a tensor, by Python's rules or a format's."""

from __future__ import annotations

import builtins
import itertools
from collections.abc import Iterable, Sequence
from types import EllipsisType

from armrt._support.budget import count_layers
from armrt._support.limits import MOST_ELEMENTS
from armrt.errors import require
from armrt.ir.graph import Value
from armrt.ir.primitives import Gather, Reshape, Slice
from armrt.ir.primitives.creation import Range
from armrt.ir.sizes import bounds, equal, every, is_dynamic, maximum, minimum, select
from armrt.ir.tensor import INT32
from armrt.layers.movement import may_be_negative, reshape, squeeze
from armrt.layers.operands import (
    Ints,
    axes_of,
    axis_of,
    integers,
    is_literally,
    is_same,
    movable,
    move_along,
)

Index = int | builtins.slice | EllipsisType | None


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


def block_of(x: Value, axes: Sequence[tuple[int, int, int]]) -> Value:
    """From each axis, `count` elements `step` apart, which must all be there."""
    for axis, (start, step, count) in enumerate(axes):
        if is_dynamic(step):  # passes and kernels choose by a slice's step, so they must know it
            picked = picked_along(x, axis, Range(start, step, count, INT32)())
            return block_of(picked, [*axes[:axis], (0, 1, count), *axes[axis + 1 :]])
    if all(is_same(axis, (0, 1, size)) for axis, size in zip(axes, x.shape, strict=True)):
        return x
    starts, steps, shape = zip(*axes, strict=True)
    return Slice(starts, steps, shape)(movable(x) if any(is_literally(size, 0) for size in shape) else x)


def picked_along(x: Value, axis: int, places: Value) -> Value:
    indices = Reshape((*places.shape, 1))(places)
    return move_along(x, (axis,), lambda source: Gather(axis)(source, indices))


def _sliced(x: Value, parts: Sequence[builtins.slice]) -> Value:
    return block_of(x, [_kept(part, size) for part, size in zip(parts, x.shape, strict=True)])


def _part(x: Value, axis: int, start: int, count: int) -> Value:
    return block_of(x, [(start, 1, count) if other == axis else (0, 1, size) for other, size in enumerate(x.shape)])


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
    x = block_of(x, parts)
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
    return block_of(x, parts)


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
