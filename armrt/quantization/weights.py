"""The forms that quantized weights take, and how a layer with a float input is built from each."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from armrt import layers
from armrt.ir.graph import Node, Value, constant
from armrt.ir.primitives import Gather, convert, elementwise
from armrt.ir.primitives.expression import Expr
from armrt.ir.tensor import FLOAT16, FLOAT32, INT8, UINT8, Array, Quant
from armrt.quantization.products import Precision, Product, floats_of, is_float

LARGEST = 127  # -128 would need a slower kernel on cores without dot products
BLOCK = 32
"""How many 4-bit weights share a scale. The kernels are fastest with this."""

_SMALLEST_TABLE = 1 << 15
_SHORTEST_ROW = 16
_BLOCK_DIVISORS = (-8.0, -8.5, -7.5, -9.0, -7.0)
_ROWS_AT_ONCE = 2048  # bounds the temporary arrays


def row_scales(matrices: Array, least: Array | float = 0) -> Array:
    """The scale that fits each row, along the last axis, into int8."""
    scales = np.maximum(np.maximum(matrices.max(-1), -matrices.min(-1)) / LARGEST, least)
    return np.asarray(np.where(scales > 1e-30, scales, scales[scales > 1e-30].min(initial=1)), FLOAT32)


def _nearest(matrices: Array, scales: Array) -> Array:
    quotients = matrices / scales[..., None]
    return np.asarray(np.rint(quotients, out=quotients), INT8)


@dataclass(frozen=True)
class Int8Weights:
    """A product's weights as integers, with a scale and a bias for each output."""

    integers: Value
    scales: Array
    bias: Array
    rounds_input: bool = False
    """Whether a float input may be rounded to 8 bits, where otherwise it keeps 16."""

    @staticmethod
    def nearest(product: Product) -> Int8Weights:
        """Rounds without samples. Only a matmul's input may then be 8-bit, as one scale is unsafe for a whole image."""
        matrices = product.matrices()
        scales = row_scales(matrices)
        integers = product.as_weights(_nearest(matrices, scales))
        return Int8Weights(integers, scales.ravel(), product.bias(), rounds_input=product.is_matmul)

    def multiply(self, product: Product, x: Value, factors: Array | float = 1) -> Value:
        """The product with a float or an int8 input, divided by `factors`."""
        op, input_scale = product.node.op, x.quant.scale if x.quant else 1
        quant = Quant(self.scales / input_scale / factors, 0, int(product.is_matmul))
        weights = Value(self.integers.type._replace(quant=quant), constant=self.integers.constant)
        op = replace(op, rounds_input=True) if self.rounds_input else op  # type: ignore[call-arg]
        return op(x if x.quant else convert(x, FLOAT32), weights, constant(self.bias / factors, FLOAT32))


def in_blocks(matrix: Array) -> Array:
    """[rows, length] as [rows, blocks, BLOCK]."""
    return np.pad(matrix, ((0, 0), (0, -matrix.shape[1] % BLOCK))).reshape(len(matrix), -1, BLOCK)


def block_scales(blocks: Array) -> Array:
    """For each block, the best of a few scales that put its largest weight near -8. They are exact in float16."""
    peaks = np.take_along_axis(blocks, np.abs(blocks).argmax(-1)[..., None], -1)
    tried = [peaks / divisor for divisor in _BLOCK_DIVISORS]
    if 1e-3 < np.abs(peaks).max() < 1e5:
        tried = [scales.astype(FLOAT16).astype(FLOAT32) for scales in tried]
    tried = [np.where(scales == 0, 2.0**-24, scales) for scales in tried]
    errors = [np.square(np.clip(np.rint(blocks / x), -8, 7) * x - blocks).sum(-1, keepdims=True) for x in tried]
    return np.asarray(np.choose(np.argmin(errors, 0), tried)[..., 0], FLOAT32)


@dataclass(frozen=True)
class Int4Weights:
    """A matrix product's weights as integers from -8 to 7, with a scale for each block of a row."""

    blocks: layers.BlockWeights
    bias: Array

    @staticmethod
    def of(integers: Array, scales: Array, bias: Array) -> Int4Weights:
        """From integers [outputs, depth] and scales [outputs, blocks]."""
        values = (in_blocks(integers).reshape(len(integers), -1) + 8).astype(UINT8)
        packed, halves = constant(values[:, ::2] | values[:, 1::2] << 4), scales.astype(FLOAT16)
        stored = constant(halves if np.array_equal(halves, scales) else scales)
        return Int4Weights(layers.BlockWeights(packed, stored, None, 4, BLOCK, integers.shape[1]), bias)

    @staticmethod
    def nearest(product: Product) -> Int4Weights:
        (matrix,) = product.matrices()
        integers, scales = [], []
        for start in range(0, len(matrix), _ROWS_AT_ONCE):
            blocks = in_blocks(matrix[start : start + _ROWS_AT_ONCE])
            scales.append(block_scales(blocks))
            integers.append(np.clip(np.rint(blocks / scales[-1][..., None]), -8, 7).astype(INT8))
        whole = np.concatenate(integers).reshape(len(matrix), -1)[:, : product.depth]
        return Int4Weights.of(whole, np.concatenate(scales), product.bias())

    def multiply(self, product: Product, x: Value) -> Value:
        bias = constant(self.bias, FLOAT32) if self.bias.any() else None
        return layers.block_matmul(convert(x, FLOAT32), self.blocks, bias, input_type="int8")


Weights = Int8Weights | Int4Weights


class Nearest:
    """Rounds each constant to the nearest, once. Layers that shared it then still do, even across branches."""

    def __init__(self) -> None:
        self._products: dict[object, Weights] = {}
        self._tables: dict[object, tuple[Value, Value]] = {}

    def of_product(self, product: Product, precision: Precision) -> Weights:
        form = Int4Weights if precision is Precision.INT4 else Int8Weights
        if (key := (product.weights.constant, product.is_matmul, form)) not in self._products:
            self._products[key] = form.nearest(product)
        return replace(self._products[key], bias=product.bias())

    def of_table(self, table: Value) -> tuple[Value, Value]:
        """The int8 rows, and the scale of each."""
        if table.constant not in self._tables:
            matrix = floats_of(table)
            scales = row_scales(matrix)
            self._tables[table.constant] = constant(_nearest(matrix, scales)), constant(scales[:, None])
        return self._tables[table.constant]


class Table:
    """A large constant matrix from which a node picks rows, such as a vocabulary's embeddings."""

    def __init__(self, node: Node, nearest: Nearest) -> None:
        self.node, self.weights, self.output, self._nearest = node, node.inputs[0], node.outputs[0], nearest

    @staticmethod
    def is_read_by(node: Node) -> bool:
        if node.op != Gather(0):
            return False
        table, indices = node.inputs
        if not (table.constant and is_float(table) and table.rank == 2 and indices.shape[-1] == 1):
            return False
        is_large = table.type.size >= _SMALLEST_TABLE and table.shape[1] >= _SHORTEST_ROW
        return is_large and bool(np.isfinite(floats_of(table)).all())

    def rows(self, indices: Value) -> Value:
        """The node's result, from int8 rows that each have a scale."""
        integers, scales = (self.node.op(x, indices) for x in self._nearest.of_table(self.weights))
        return elementwise(Expr.__mul__, layers.with_quant(integers, Quant(1)), scales, dtype=self.output.dtype)
