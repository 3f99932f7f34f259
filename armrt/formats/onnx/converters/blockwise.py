"""onnxruntime's operators on weights that are quantized block by block."""

from __future__ import annotations

from typing import Literal

from armrt import layers
from armrt.errors import ModelError, UnsupportedError
from armrt.formats.onnx.converters.table import Ints, converter
from armrt.ir.graph import Value
from armrt.ir.primitives.blockwise import unpack_nibbles
from armrt.ir.tensor import INT8, UINT8
from armrt.layers.blockwise import InputType, widen_nibbles
from armrt.layers.operands import axis_of

_INPUT_TYPES: tuple[InputType, ...] = ("float32", "float32", "float16", "float16", "int8")
"""By accuracy level. Level 3 asks for bfloat16, which has fewer digits than float16."""


def _by_row(x: Value, rows: int, what: str) -> Value:
    """Older exporters write scales and zero points flat."""
    if rows <= 0 or x.type.size % rows or (x.rank > 1 and x.shape[0] != rows):
        raise ModelError(f"the {what} {x.type} do not divide among {rows} rows")
    return layers.reshape(x, (rows, x.type.size // rows))


def _weights(
    values: Value, scales: Value, zero_points: Value | None, rows: int, bits: int, block_size: int, length: int
) -> layers.BlockWeights:
    """Zero points that are bytes are packed as the values are, with each row padded to a whole byte."""
    scales = _by_row(scales, rows, "scales")
    zero_points = zero_points and _by_row(zero_points, rows, "zero points")
    if zero_points and zero_points.dtype == UINT8 and bits == 4:
        if zero_points.shape[1] != (needed := (scales.shape[1] + 1) // 2):
            raise ModelError(f"the zero points {zero_points.type} need {needed} bytes in each row")
        zero_points = layers.slice_axis(unpack_nibbles(zero_points), 1, 0, scales.shape[1])
    return layers.BlockWeights(_by_row(values, rows, "weights"), scales, zero_points, bits, block_size, length)


@converter("armrt.Nibbles")
def nibbles(packed: Value, *, shape: Ints, is_signed: bool) -> Value:
    """A 4-bit initializer, as int8. As a call, it keeps its size in a saved file."""
    return widen_nibbles(packed, shape, is_signed=is_signed)


@converter("com.microsoft.MatMulNBits")
def matmul(
    x: Value,
    values: Value,
    scales: Value,
    zero_points: Value | None = None,
    groups: Value | None = None,
    bias: Value | None = None,
    *,
    k: int,
    n: int,
    block_size: int,
    bits: Literal[4, 8] = 4,
    accuracy_level: Literal[0, 1, 2, 3, 4] = 0,
    weight_prepacked: Literal[0] = 0,
) -> Value:
    if groups:
        raise UnsupportedError("MatMulNBits with g_idx is not offered; quantize the model without activation order")
    weights = _weights(values, scales, zero_points, n, bits, block_size, k)
    return layers.block_matmul(x, weights, bias, input_type=_INPUT_TYPES[accuracy_level])


@converter("com.microsoft.GatherBlockQuantized")
def gather(
    values: Value,
    indices: Value,
    scales: Value,
    zero_points: Value | None = None,
    *,
    bits: Literal[4, 8] = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
) -> Value:
    """An index out of range is an error, where onnxruntime gives zeros."""
    if values.dtype == INT8:  # as a 4-bit tensor is read
        table = layers.dequantize_blocks(values, scales, zero_points, quantize_axis, block_size)
        return layers.gather(table, indices, gather_axis)
    if values.rank != 2 or (axis_of(gather_axis, 2), axis_of(quantize_axis, 2)) != (0, 1):
        raise UnsupportedError("GatherBlockQuantized of bytes is offered for the rows of a matrix, with blocks in rows")
    rows, length = values.shape[0], int(values.shape[1]) * 8 // bits
    whole = layers.pad(values, [(0, 0), (0, -length % max(block_size, 1) * bits // 8)])
    return layers.block_gather(_weights(whole, scales, zero_points, rows, bits, block_size, length), indices)
