"""Layers that rearrange elements by a fixed pattern. They keep the element type and its quantization."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from armrt.errors import InputError, require
from armrt.ir.graph import Value
from armrt.ir.primitives import Concat, Reinterpret, Reshape, Slice, Transpose, convert
from armrt.ir.primitives.movement import broadcast_steps
from armrt.ir.sizes import bounds, either, equal, every, exact_quotient, is_dynamic, roots_in, select
from armrt.ir.tensor import Quant, check_rank, float_dtype
from armrt.layers.operands import (
    Ints,
    axes_of,
    axis_of,
    integers,
    is_literally,
    is_same,
    movable,
    quantized_axis,
    replaced,
    scalar,
    stored_values,
)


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


def scalar_like(x: Value, number: float) -> Value:
    """A constant scalar in the storage of `x`."""
    require(quantized_axis(x) is None, "a scalar cannot be quantized per axis")
    return scalar(number, x.dtype, x.quant)
