"""Weights that are quantized block by block, to 4 or 8 bits, and stay that small in memory.

Such a matrix [rows, length] is three tensors, which every operator here takes first:

- `values`, uint8 [rows, bytes]: unsigned numbers. With 4 bits a byte holds two, the earlier in its low half.
- `scales`, float [rows, blocks]: one for each `block_size` neighbours of a row.
- `zero_points`, float: the same shape, or one number for all blocks.

A weight is `(value - zero_point) * scale`. A row holds whole blocks, so the last may reach past `length`.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from armrt._support import snapshot
from armrt._support.records import replace
from armrt.errors import require
from armrt.ir.graph import Op, Value
from armrt.ir.primitives.elementwise import elementwise
from armrt.ir.primitives.expression import call
from armrt.ir.primitives.indexing import Gather
from armrt.ir.primitives.matmul import MatMul
from armrt.ir.primitives.movement import Concat, Reshape, Slice, Transpose
from armrt.ir.sizes import same_shape
from armrt.ir.tensor import FLOATS, INT8, INT32, INT64, UINT8, Array, Shape, TensorType

BLOCK_MULTIPLE = 16
"""Every block size is a multiple of this."""
_ROWS_AT_ONCE = 1024  # bounds the floats that evaluating a product holds
_NUMBERS_AT_ONCE = 1 << 21


def unpack_nibbles(packed: Value) -> Value:
    """The 4-bit numbers in uint8 [..., bytes], as uint8 [..., 2 * bytes]."""
    pairs = Reshape((*packed.shape, 1))(packed)
    low, high = elementwise(lambda byte: call("bit_and", byte, 15), pairs), elementwise(lambda byte: byte / 16, pairs)
    return Reshape((*packed.shape[:-1], 2 * packed.shape[-1]))(Concat(packed.rank)(low, high))


class Blockwise(Op):
    """What the operators on block-quantized weights share."""

    bits: int
    block_size: int
    length: int

    def rows_of(self, values: TensorType, scales: TensorType, zero_points: TensorType) -> int:
        """The number of rows in a matrix, having checked that its parts fit together."""
        require(self.bits in (4, 8), f"weights have 4 or 8 bits, not {self.bits}")
        is_whole = self.block_size > 0 and self.block_size % BLOCK_MULTIPLE == 0
        require(is_whole, f"the block size {self.block_size} is not a multiple of {BLOCK_MULTIPLE}")
        require(self.length > 0, "the rows of the weights are empty")
        blocks = -(-self.length // self.block_size)
        row_bytes = blocks * self.block_size * self.bits // 8
        require(values.dtype == UINT8 and not values.quant, "the values must be plain uint8")
        require(
            values.shape[1:] == (row_bytes,), f"{blocks} blocks of {self.block_size} need rows of {row_bytes} bytes"
        )
        require(scales.dtype in FLOATS and zero_points.dtype in FLOATS, "scales and zero points must be float")
        require(scales.shape == (values.shape[0], blocks), f"each row needs {blocks} scales")
        require(zero_points.shape in ((), scales.shape), "there must be one zero point, or one for each scale")
        return values.shape[0]

    def floats(self, values: Array, scales: Array, zero_points: Array, rows: Array | slice) -> Array:
        """These rows of a matrix, as float32."""
        values, zero_points, scales = values[rows], np.broadcast_to(zero_points, scales.shape)[rows], scales[rows]
        numbers = np.stack([values & 15, values >> 4], -1) if self.bits == 4 else values
        blocks = (numbers.reshape(*scales.shape, self.block_size) - zero_points[..., None]) * scales[..., None]
        whole: Array = blocks.reshape(*scales.shape[:-1], scales.shape[-1] * self.block_size)
        return whole[..., : self.length]

    def expanded(self, values: Value, scales: Value, zero_points: Value) -> Value:
        """The whole matrix as float32, from simpler primitives."""
        rows, blocks = scales.shape
        weights = elementwise(
            lambda value, scale, zero_point: (value - zero_point) * scale,
            Reshape((rows, blocks, self.block_size))(unpack_nibbles(values) if self.bits == 4 else values),
            *(Reshape((*x.shape, 1))(x) for x in (scales, zero_points)),
        )
        return Slice((0, 0), (1, 1), (rows, self.length))(Reshape((rows, blocks * self.block_size))(weights))


class BlockDequantize(Blockwise):
    """The whole matrix, as float32. It stays a node, so that a pass can give its readers the small form."""

    folds = False

    def infer(self, inputs: Sequence[TensorType]) -> Sequence[TensorType]:
        return [TensorType((self.rows_of(*inputs), self.length))]

    def evaluate(self, inputs: Sequence[Array]) -> Sequence[Array]:
        values, scales, zero_points = inputs
        return [self.floats(values, scales, zero_points, slice(None))]


class BlockGather(Blockwise):
    """The rows of the matrix at some indices [...], as float32 [..., length].

    A negative index counts from the end. One out of range raises `InputError`.
    """

    def infer(self, inputs: Sequence[TensorType]) -> Sequence[TensorType]:
        *weights, indices = inputs
        self.rows_of(*weights)
        require(indices.dtype in (INT32, INT64) and not indices.quant, "indices are int32 or int64")
        return [TensorType((*indices.shape, self.length))]

    def evaluate(self, inputs: Sequence[Array]) -> Sequence[Array]:
        values, scales, zero_points, indices = inputs
        require(((indices >= -len(values)) & (indices < len(values))).all(), self.fault(len(values)))
        return [self.floats(values, scales, zero_points, indices)]

    def on_floats(self, values: Value, scales: Value, zero_points: Value, indices: Value) -> Value:
        return Gather(0)(self.expanded(values, scales, zero_points), Reshape((*indices.shape, 1))(indices))

    @staticmethod
    def fault(rows: int) -> str:
        return f"an index or a token id is out of range for a table of {rows} rows"


class BlockMatMul(Blockwise):
    """x [..., length] times the transposed matrix, plus an optional bias [rows], as float32 [..., rows].

    With an `input_type` of "int8", each `input_block` neighbours of x are first rounded to 127 steps of their
    largest magnitude. "float16" lets a back end compute with that precision or better.
    """

    input_type: Literal["float32", "float16", "int8"] = "float32"
    name = "block_matmul"

    @property
    def input_block(self) -> int:
        return 16 if self.block_size % 32 else 32

    def infer(self, inputs: Sequence[TensorType]) -> Sequence[TensorType]:
        values, scales, zero_points, x, *bias = inputs
        rows = self.rows_of(values, scales, zero_points)
        require(self.input_type in ("float32", "float16", "int8"), f"there is no {self.input_type!r} input type")
        require(same_shape(x.shape[-1:], (self.length,)), f"the last axis of the input must be {self.length}")
        require([part.shape for part in bias] in ([], [(rows,)]), "the bias needs one entry for each output")
        require(all(part.is_real for part in (x, *bias)), "the input and the bias must be float or quantized")
        return [TensorType((*x.shape[:-1], rows))]

    def evaluate(self, inputs: Sequence[Array]) -> Sequence[Array]:
        values, scales, zero_points, x, *bias = inputs
        x = self._rounded(x) if self.input_type == "int8" else x.astype(np.float64)
        parts = [slice(first, first + _ROWS_AT_ONCE) for first in range(0, max(len(values), 1), _ROWS_AT_ONCE)]
        return [
            np.concatenate([x @ self.floats(values, scales, zero_points, rows).T for rows in parts], -1) + sum(bias)
        ]

    def _rounded(self, x: Array) -> Array:
        padded = np.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, -self.length % self.input_block)])
        blocks = padded.reshape(*x.shape[:-1], padded.shape[-1] // self.input_block, self.input_block)
        steps = np.maximum(abs(blocks).max(-1, keepdims=True), np.float32(2**-100)) * np.float32(1 / 127)
        rounded: Array = np.rint(blocks.astype(np.float64) * (np.float32(1) / steps)) * steps
        return rounded.reshape(padded.shape)[..., : self.length]

    def on_floats(self, values: Value, scales: Value, zero_points: Value, x: Value, *bias: Value) -> Value:
        """A plain product, which does not round `x`."""
        rows, matrix = Reshape((math.prod(x.shape[:-1]), self.length))(x), self.expanded(values, scales, zero_points)
        return Reshape((*x.shape[:-1], values.shape[0]))(MatMul()(rows, Transpose((1, 0))(matrix), *bias))

    def multiply_adds(self, inputs: Sequence[TensorType], outputs: Sequence[TensorType]) -> int:
        return outputs[0].size * self.length


class WidenNibbles(Op):
    """A constant vector of bytes as int8 of `shape`, with a number from each half of each byte. It always folds."""

    shape: Shape
    is_signed: bool
    on_stored = True

    def infer(self, inputs: Sequence[TensorType]) -> Sequence[TensorType]:
        require(inputs[0] == TensorType(((math.prod(self.shape) + 1) // 2,), UINT8), "the bytes do not fit the shape")
        return [TensorType(self.shape, INT8)]

    def evaluate(self, inputs: Sequence[Array]) -> Sequence[Array]:
        packed = inputs[0].view(INT8 if self.is_signed else UINT8)
        pairs = np.stack([packed << 4 >> 4, packed >> 4], -1).view(INT8)
        return [pairs.reshape(-1)[: math.prod(self.shape)].reshape(self.shape)]


class PackValues(Op):
    """The `values` of a matrix, from constant numbers to which `offset` is added. It always folds.

    The numbers are a matrix of bytes, or what `widening` makes of the input. Their blocks lie along `axis`.
    """

    bits: int
    block_size: int
    offset: int
    axis: int
    widening: WidenNibbles | None = None
    on_stored = True

    def infer(self, inputs: Sequence[TensorType]) -> Sequence[TensorType]:
        shape = (self.widening or inputs[0]).shape
        rows, length = shape[1 - self.axis], shape[self.axis]
        return [TensorType((rows, (length + -length % self.block_size) * self.bits // 8), UINT8)]

    def evaluate(self, inputs: Sequence[Array]) -> Sequence[Array]:
        """It takes a band at a time, so that neither the file nor a wider form is ever resident whole."""
        (source,) = inputs
        height, width = (self.widening or source).shape
        values = np.empty(self.infer([TensorType(source.shape)])[0].shape, UINT8)
        unit = 2 if self.axis else self.block_size
        step = (_NUMBERS_AT_ONCE // (width * unit) + 1) * unit
        for first in range(0, height, step):
            columns = slice(first * self.bits // 8, (first + step) * self.bits // 8)
            values[np.s_[first : first + step] if self.axis else np.s_[:, columns]] = self.band(source, first, step)
            snapshot.drop_pages()
        return [values]

    def band(self, source: Array, first: int, count: int) -> Array:
        """What these rows of the numbers become. They must start at a whole byte, and at a whole block."""
        if self.widening:
            height, width = self.widening.shape
            part = replace(self.widening, shape=(min(count, height - first), width))
            (numbers,) = part.evaluate([source[first * width // 2 : (first + count) * width // 2]])
        else:
            numbers = source[first : first + count]
        numbers = (numbers if self.axis else numbers.T).view(UINT8) + np.uint8(self.offset)
        numbers = np.pad(numbers, [(0, 0), (0, -numbers.shape[1] % self.block_size)])
        return numbers[:, ::2] | numbers[:, 1::2] << 4 if self.bits == 4 else numbers
