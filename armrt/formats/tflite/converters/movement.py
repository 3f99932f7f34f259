"""Operators that rearrange elements by a fixed pattern, or that deal in shapes."""

from __future__ import annotations

from collections.abc import Sequence

from armrt import layers
from armrt.errors import require
from armrt.formats.tflite.converters.table import CONVERTERS, activate, converter, integer, ints, pairs
from armrt.ir.graph import Value
from armrt.ir.primitives.elementwise import broadcast_shapes
from armrt.ir.sizes import every
from armrt.ir.tensor import FLOAT32, INT32, INT64, DType, Quant
from armrt.layers.sizes import listed

CONVERTERS.update(
    BATCH_TO_SPACE_ND=lambda x, block, crops: layers.batch_to_space(x, ints(block), pairs(crops)),
    BROADCAST_ARGS=lambda a, b: listed(broadcast_shapes([tuple(ints(a)), tuple(ints(b))]), INT64),
    BROADCAST_TO=lambda x, shape: layers.broadcast_to(x, ints(shape)),
    DEPTH_TO_SPACE=lambda x, *, block_size: layers.depth_to_space(x, block_size),
    EXPAND_DIMS=lambda x, axis: layers.expand_dims(x, integer(axis)),
    FILL=lambda shape, value: layers.fill(ints(shape), value),
    RANK=lambda x: layers.rank(x),
    REVERSE_V2=lambda x, axes: layers.reverse(x, ints(axes)),
    SHAPE=lambda x: layers.shape(x),
    SLICE=lambda x, begin, size: layers.slice(x, ints(begin), ints(size)),
    SPACE_TO_BATCH_ND=lambda x, block, pads: layers.space_to_batch(x, ints(block), pairs(pads)),
    SPACE_TO_DEPTH=lambda x, *, block_size: layers.space_to_depth(x, block_size),
    SPLIT=lambda axis, x, *, count: layers.split(x, count, integer(axis)),
    SPLIT_V=lambda x, sizes, axis: layers.split(x, ints(sizes), integer(axis)),
    SQUEEZE=lambda x, *, squeeze_dims=(): layers.squeeze(x, squeeze_dims or None),
    TILE=lambda x, repeats: layers.tile(x, ints(repeats)),
    TRANSPOSE=lambda x, order: layers.transpose(x, ints(order)),
    UNPACK=lambda x, *, axis=0: layers.unstack(x, axis),
    ZEROS_LIKE=lambda x: layers.fill(x.shape, layers.scalar_like(x, 0)),
)


@converter("RESHAPE")
def _reshape(x: Value, shape: Value | None = None, *, new_shape: Sequence[int] = ()) -> Value:
    """A vector as second input wins over the option, in which old files write a scalar as [0]."""
    if shape is not None and shape.rank == 1 and shape.dtype in (INT32, INT64):
        return layers.reshape(x, ints(shape))
    return layers.reshape(x, () if list(new_shape) == [0] else new_shape)


@converter("CONCATENATION")
def _concatenation(first: Value, *others: Value, quant: Quant | None, axis: int = 0, activation: str = "NONE") -> Value:
    return activate(layers.concat([first, *others], axis, quant=quant), activation)


@converter("PACK")
def _pack(first: Value, *others: Value, axis: int = 0) -> Value:
    return layers.stack([first, *others], axis)


@converter("PAD", "PADV2")
def _pad(x: Value, pads: Value, value: Value | None = None) -> Value:
    require(every(count >= 0 for count in ints(pads)), "padding cannot be negative")
    return layers.pad(x, pairs(pads), value=0 if value is None else value)


@converter("MIRROR_PAD")
def _mirror_pad(x: Value, pads: Value, *, mode: str = "REFLECT") -> Value:
    fits = every(
        every([count >= 0, count <= size]) for size, pair in zip(x.shape, pairs(pads), strict=False) for count in pair
    )
    require(fits, f"the padding must fit inside {x.type}")
    return layers.pad(x, pairs(pads), "reflect" if mode == "REFLECT" else "symmetric")


@converter("STRIDED_SLICE")
def _strided_slice(
    x: Value,
    begin: Value,
    end: Value,
    strides: Value,
    *,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
    offset: bool = False,
) -> Value:
    return layers.strided_slice(
        x,
        ints(begin),
        ints(layers.add(begin, end) if offset else end),
        ints(strides),
        begin_mask=begin_mask,
        end_mask=end_mask,
        ellipsis_mask=ellipsis_mask,
        new_axis_mask=new_axis_mask,
        shrink_axis_mask=shrink_axis_mask,
    )


@converter("RANGE")
def _range(start: Value, limit: Value, delta: Value, *, dtype: DType) -> Value:
    return layers.range_between(start, limit, delta, dtype, FLOAT32)
