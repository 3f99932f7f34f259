"""Layers on weights that are quantized block by block, to 4 or 8 bits."""

from __future__ import annotations

from typing import Literal

from armrt._support.records import NamedTuple
from armrt.errors import InputError, ModelError, require
from armrt.ir.graph import Value, folded_from
from armrt.ir.primitives import BlockDequantize, BlockGather, BlockMatMul, convert
from armrt.ir.primitives.blockwise import BLOCK_MULTIPLE, PackValues, WidenNibbles
from armrt.ir.tensor import FLOAT32, INT8, INT32, INT64, UINT8, Shape
from armrt.layers.arithmetic import add, div, mul, sub
from armrt.layers.creation import arange
from armrt.layers.indexing import gather
from armrt.layers.movement import move_axis, transpose
from armrt.layers.operands import axis_of, present, replaced, scalar, static

InputType = Literal["float32", "float16", "int8"]


class BlockWeights(NamedTuple):
    """A matrix [rows, length], in the form that `ir.primitives.blockwise` describes."""

    values: Value
    scales: Value
    zero_points: Value | None
    """None stands for the middle of the range: 8 or 128."""
    bits: int
    block_size: int
    length: int

    @property
    def fields(self) -> tuple[int, int, int]:
        return self.bits, self.block_size, self.length

    def operands(self) -> tuple[Value, Value, Value]:
        """The first inputs of a primitive. Parts that do not fit together are a fault of the model."""
        zero_points = self.zero_points or scalar(8 if self.bits == 4 else 128, FLOAT32)
        zero_points = static(zero_points if zero_points.type.is_real else convert(zero_points, FLOAT32))
        values, scales = static(self.values), static(self.scales)
        try:
            BlockDequantize(*self.fields).rows_of(values.type, scales.type, zero_points.type)
        except InputError as error:
            raise ModelError(f"the weights {values.type} and scales {scales.type}: {error}") from None
        return values, scales, zero_points


def block_dequantize(weights: BlockWeights) -> Value:
    """The matrix as float32. A product or a gather that reads it will use the small form."""
    return BlockDequantize(*weights.fields)(*weights.operands())


def blocks_behind(x: Value) -> BlockWeights | None:
    """The inverse of `block_dequantize`, if that gave `x`."""
    if x.node is None or not isinstance(op := x.op, BlockDequantize):
        return None
    values, scales, zero_points = x.node.inputs
    return BlockWeights(values, scales, zero_points, op.bits, op.block_size, op.length)


def block_gather(weights: BlockWeights, indices: Value) -> Value:
    """The rows at `indices`, as float32."""
    is_narrow = indices.dtype.kind in "iu" and indices.dtype != INT64
    return BlockGather(*weights.fields)(*weights.operands(), convert(indices, INT32) if is_narrow else indices)


def block_matmul(
    x: Value, weights: BlockWeights, bias: Value | None = None, *, input_type: InputType = "float32"
) -> Value:
    """`fully_connected`: [..., inputs] through weights [outputs, inputs], plus a bias [outputs].

    `input_type` is the least precision that `x` keeps. "int8" is about three times as fast as "float32".
    """
    return BlockMatMul(*weights.fields, input_type)(*weights.operands(), x, *map(static, present(bias)))


def widen_nibbles(packed: Value, shape: Shape, *, is_signed: bool) -> Value:
    """A file's 4-bit numbers, as an int8 constant that takes memory only while it is being read."""
    require(packed.constant, "4-bit numbers must be constant")
    return WidenNibbles(tuple(shape), is_signed)(packed)


def dequantize_blocks(x: Value, scales: Value, zero_points: Value | None, axis: int, block_size: int) -> Value:
    """`(x - zero_points) * scales` for plain integers, with one of each for `block_size` neighbours along `axis`.

    A constant matrix of bytes stays quantized, in 4 bits if its numbers fit them.
    """
    axis = axis_of(axis, x.rank)
    shape = replaced(x.shape, axis, -(-x.shape[axis] // max(block_size, 1)))
    if block_size <= 0 or any(part.shape != shape for part in present(scales, zero_points)):
        raise ModelError(f"blocks of {block_size} in {x.type} need scales and zero points of {list(shape)}")
    zero_points = convert(zero_points, FLOAT32) if zero_points else scalar(0, FLOAT32)
    is_matrix = x.constant and x.rank == 2 and x.type.size and x.dtype in (INT8, UINT8)
    if not is_matrix or block_size % BLOCK_MULTIPLE:
        blocks = div(arange(0, x.shape[axis]), block_size)
        spread = gather(zero_points, blocks, axis) if zero_points.rank else zero_points
        return mul(sub(x, spread), gather(scales, blocks, axis))
    if axis == 0:
        scales, zero_points = transpose(scales), transpose(zero_points)
    packing, source = _packing(x, axis, block_size)
    zero_points = add(zero_points, packing.offset)
    weights = BlockWeights(packing(source), scales, zero_points, packing.bits, block_size, x.shape[axis])
    return move_axis(block_dequantize(weights), 1, axis)


def _packing(x: Value, axis: int, block_size: int) -> tuple[PackValues, Value]:
    """How to pack a constant matrix, and from what. A file's 4-bit numbers are read where they lie."""
    op, inputs = folded_from(x)
    if isinstance(op, WidenNibbles):
        return PackValues(4, block_size, 8 * op.is_signed, axis, op), inputs[0]
    numbers = x.array()
    least, most = int(numbers.min()), int(numbers.max())
    bits = 4 if most < (8 if least < 0 else 16) and least >= -8 else 8
    return PackValues(bits, block_size, 1 << (bits - 1) if least < 0 else 0, axis), x
