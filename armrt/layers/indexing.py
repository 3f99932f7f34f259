"""Layers that pick or place elements by index. A negative index counts from the end."""

from __future__ import annotations

import math
from typing import Literal

from armrt._support.limits import MOST_ELEMENTS
from armrt.errors import require
from armrt.ir import scope
from armrt.ir.graph import Value, constant
from armrt.ir.primitives import Gather, Scatter, convert, elementwise
from armrt.ir.primitives.expression import call
from armrt.ir.primitives.indexing import TrueIndices
from armrt.ir.sizes import bounds, every, same_shape
from armrt.ir.tensor import BOOL, FLOAT32, INT32, INT64, Array, DType, Shape
from armrt.layers.activations import clamp
from armrt.layers.arithmetic import add, equal, maximum, minimum, mul, select, sub
from armrt.layers.creation import arange
from armrt.layers.movement import broadcast_to, concat, expand_dims, move_axis, reshape, stack
from armrt.layers.operands import axis_of, is_literally, movable, move_along, static, stored_values
from armrt.layers.reduction import reduce
from armrt.layers.sizes import listed
from armrt.layers.slicing import slice

Combine = Literal["replace", "add", "mul", "min", "max"]


def _as_indices(indices: Value) -> Value:
    require(indices.dtype.kind in "iu" and not indices.quant, f"the indices are {indices.type}, not integers")
    return indices if indices.dtype == INT64 else convert(indices, INT32)


def _positions(shape: Shape, axis: int, dtype: DType) -> Value:
    """A tensor of `shape` that holds each element's own index along `axis`."""
    along = reshape(arange(0, shape[axis], dtype=dtype), (shape[axis], *[1] * (len(shape) - axis - 1)))
    return broadcast_to(along, shape)


def _check_if_unread(x: Value, coordinates: Value, axis: int) -> None:
    """A kernel checks each index as it reads it, and reads none if the other axes of `x` are empty.

    So those are checked as sizes, where the indices are constant or the axes are always empty.
    """
    end = axis + coordinates.shape[-1]
    least, most = bounds(math.prod((*x.shape[:axis], *x.shape[end:])))
    if least > 0 or not (coordinates.constant or most == 0):
        return
    rows = clamp(reshape(coordinates, (-1, end - axis)), -MOST_ELEMENTS, MOST_ELEMENTS)
    lows, highs = (scope.sizes_of(reduce(rows, kind, 0)) for kind in ("min", "max"))
    for size, low, high in zip(x.shape[axis:end], lows, highs, strict=False):
        require(every([low >= -size, high < size]), f"an index is out of range for {list(x.shape[axis:end])}")


def _pick(x: Value, coordinates: Value, axis: int) -> Value:
    """`Gather`. A table with a scale for each index gives float32, and only what is picked is decoded."""
    _check_if_unread(x, coordinates, axis)
    quant = x.quant
    if quant is None or quant.axis is None:
        return Gather(axis)(x, coordinates)
    if coordinates.rank == 2 and coordinates.shape[1] == 1 and quant.axis != axis:
        return move_along(x, (axis,), lambda stored: Gather(axis)(stored, coordinates))
    addressed = range(axis, axis + coordinates.shape[-1])
    shape = [size if other == quant.axis or other in addressed else 1 for other, size in enumerate(x.shape)]
    along = (-1, *[1] * (x.rank - quant.axis - 1))

    def picked(parameter: Array) -> Value:
        return Gather(axis)(broadcast_to(constant(parameter.reshape(along), FLOAT32), shape), coordinates)

    stored = Gather(axis)(stored_values(x), coordinates)
    return mul(sub(stored, picked(quant.zero_point)) if quant.zero_point.any() else stored, picked(quant.scale))


def gather(x: Value, indices: Value, axis: int = 0, *, batch_dims: int = 0) -> Value:
    """`numpy.take`, done apart for each entry of the `batch_dims` leading axes that both share."""
    axis = axis_of(axis, x.rank)
    batch_dims += indices.rank if batch_dims < 0 else 0
    require(0 <= batch_dims <= min(axis, indices.rank), f"there cannot be {batch_dims} batch axes")
    coordinates = expand_dims(_as_indices(indices), -1)
    if not batch_dims:
        return _pick(x, coordinates, axis)
    picked = gather_nd(move_axis(x, axis, batch_dims), coordinates, batch_dims=batch_dims)
    for between in range(axis - batch_dims):
        picked = move_axis(picked, indices.rank + between, batch_dims + between)
    return picked


def gather_nd(x: Value, indices: Value, *, batch_dims: int = 0) -> Value:
    """Picks by indices [..., n], whose last axis holds coordinates on the first n axes after the batch."""
    indices = static(_as_indices(indices), -1)
    require(0 <= batch_dims < indices.rank, "the last axis of the indices holds coordinates")
    require(
        same_shape(x.shape[:batch_dims], indices.shape[:batch_dims]), f"{x.type} and {indices.type} differ in batch"
    )
    shape = (*indices.shape[:-1], 1)
    return _pick(x, concat([*(_positions(shape, axis, indices.dtype) for axis in range(batch_dims)), indices], -1), 0)


def _element_coordinates(x: Value, indices: Value, axis: int) -> Value:
    require(indices.rank == x.rank, f"{x.type} and the indices {indices.type} differ in rank")
    indices, axis = _as_indices(indices), axis_of(axis, x.rank)
    return stack([indices if i == axis else _positions(indices.shape, i, indices.dtype) for i in range(x.rank)], -1)


def gather_elements(x: Value, indices: Value, axis: int = 0) -> Value:
    """`numpy.take_along_axis`, without broadcasting."""
    return _pick(x, _element_coordinates(x, indices, axis), 0)


def scatter_nd(x: Value, indices: Value, updates: Value, combine: Combine = "replace") -> Value:
    """`x` with `updates` put, in order, in the places that `gather_nd` would pick.

    `combine` is "replace", "add", "mul", "min" or "max".
    """
    x, indices = movable(x), static(_as_indices(indices), -1)
    result = Scatter(combine)(x, indices, convert(updates, x.dtype, x.quant))
    _check_if_unread(x, indices, 0)
    return result


def update_slice(x: Value, update: Value, starts: Value) -> Value:
    """`x` with the block `update` put at `starts`, which are moved as far as is needed for it to fit."""
    require(update.rank == x.rank and starts.shape == (x.rank,), "the update or the starts miss an axis")
    room = [full - size for full, size in zip(x.shape, update.shape, strict=True)]
    require(every(spare >= 0 for spare in room), f"{update.type} does not fit into {x.type}")
    depth = max((axis + 1 for axis, spare in enumerate(room) if not is_literally(spare, 0)), default=0)
    if not depth:
        return update
    block = update.shape[:depth]  # the axes after these move as a whole
    first = minimum(maximum(slice(starts, [0], [depth]), 0), listed(tuple(room[:depth]), INT32))
    return scatter_nd(x, add(stack([_positions(block, axis, INT32) for axis in range(depth)], -1), first), update)


def scatter_elements(x: Value, indices: Value, updates: Value, axis: int = 0, combine: Combine = "replace") -> Value:
    """`x` with `updates` put in the places that `gather_elements` would pick."""
    return scatter_nd(x, _element_coordinates(x, indices, axis), updates, combine)


def true_indices(mask: Value) -> Value:
    """The int64 indices of the elements that are not zero, in the flattened tensor."""
    places, count = TrueIndices().apply(convert(reshape(mask, (mask.type.size,)), BOOL))
    return slice(places, [0], scope.sizes_of(count, least=0))


def argwhere(mask: Value) -> Value:
    """[count, rank]: the int64 coordinates of the elements that are not zero."""
    places = expand_dims(true_indices(mask), 1)
    if mask.rank == 1:
        return places
    strides = listed(tuple([math.prod(mask.shape[axis + 1 :]) for axis in range(mask.rank)]), INT64)
    return elementwise(
        lambda place, stride, size: call("fmod", place / stride, size), places, strides, listed(mask.shape, INT64)
    )


def one_hot(indices: Value, depth: int, on: Value | float = 1.0, off: Value | float = 0.0, axis: int = -1) -> Value:
    """A new axis of `depth`, which is `on` at each index. An index that is not on it leaves all `off`."""
    require(depth >= 0, "the depth is negative")
    axis = axis_of(axis, indices.rank + 1)
    places = reshape(arange(0, depth), (depth, *[1] * (indices.rank - axis)))
    return select(equal(expand_dims(indices, axis), places), on, off)
