"""Learns the mean and the covariance of what a product's weights multiply."""

from __future__ import annotations

import numpy as np

from armrt.ir.primitives import Conv
from armrt.ir.sizes import typical
from armrt.ir.tensor import FLOAT32, Array
from armrt.quantization.products import Product

_LONGEST_BLOCK = 160  # of the depth. Correlation between blocks is ignored, which bounds the time and the memory.
_ROWS_OF_A_SAMPLE = 96


class InputMoments:
    """The mean and the covariance of a product's input, from a few rows of each sample."""

    def __init__(self, product: Product) -> None:
        self._product = product
        self.blocks = -(-product.depth // _LONGEST_BLOCK)
        self.width = -(-product.depth // self.blocks)
        self.rows = 0
        self._origin: Array | None = None  # near the mean, so that float32 sums keep the variance
        self._sums = np.zeros((product.groups, self.blocks, 1, self.width), FLOAT32)
        self._squares = np.zeros((product.groups, self.blocks, self.width, self.width), FLOAT32)

    def in_blocks(self, matrices: Array, fill: float = 0) -> Array:
        """[groups, rows, depth] as [groups, blocks, rows, width]."""
        groups, rows, depth = matrices.shape
        if missing := self.blocks * self.width - depth:
            matrices = np.pad(matrices, ((0, 0), (0, 0), (0, missing)), constant_values=fill)
        return matrices.reshape(groups, rows, self.blocks, self.width).swapaxes(1, 2)

    def from_blocks(self, blocks: Array) -> Array:
        """The inverse of `in_blocks`."""
        return blocks.swapaxes(1, 2).reshape(len(blocks), blocks.shape[2], -1)[..., : self._product.depth]

    def observe(self, x: Array, random: np.random.Generator) -> None:
        if not x.size:
            return
        rows = _rows(self._product, x, random).astype(FLOAT32, copy=False)
        blocks = self.in_blocks(rows.reshape(len(rows), self._product.groups, -1).swapaxes(0, 1))
        if self._origin is None:
            self._origin = blocks.mean(2, keepdims=True)
        blocks = np.subtract(blocks, self._origin, order="C")
        self.rows += len(rows)
        self._sums += blocks.sum(2, keepdims=True)
        self._squares += blocks.swapaxes(2, 3) @ blocks.copy()  # without the copy, NumPy takes a slower routine

    def mean(self) -> Array:
        """[groups, blocks, 1, width]"""
        return self._sums if self._origin is None else np.asarray(self._origin + self._sums / self.rows)

    def covariance(self) -> Array:
        """[groups, blocks, width, width]"""
        mean, squares = self._sums / max(self.rows, 1), self._squares / max(self.rows, 1)
        covariance = squares - mean.swapaxes(2, 3) * mean
        # Of an input that never varies, the difference is only rounding error, and may be negative.
        varies = np.diagonal(covariance, axis1=2, axis2=3) > 1e-3 * np.diagonal(squares, axis1=2, axis2=3)
        return np.where(varies[..., None] & varies[..., None, :], covariance, FLOAT32.type(0))


def _rows(product: Product, x: Array, random: np.random.Generator) -> Array:
    """A random choice of the [channels, taps] that one output is computed from."""
    op, window = product.node.op, product.window
    if not isinstance(op, Conv):
        pixels = x.reshape(-1, x.shape[-1])
        if product.is_matmul:
            return pixels[random.permutation(len(pixels))[:_ROWS_OF_A_SAMPLE]]
        # An output of a transposed convolution sees only some taps, so random signs leave just their variance.
        shape = (_ROWS_OF_A_SAMPLE, product.weights.type.size // (product.outputs * product.weights.shape[-1]))
        taps = pixels[random.integers(len(pixels), size=shape)] * random.choice([-1, 1], (*shape, 1))
        return np.asarray(taps).swapaxes(1, 2)
    op = Conv(op.strides, op.dilations, typical(op.pads))
    positions = (len(x), *np.maximum(op.positions(x.shape[1:-1], window), 1))
    count = int(np.prod(positions))
    images, *places = np.unravel_index(random.choice(count, min(count, _ROWS_OF_A_SAMPLE), replace=False), positions)
    index, inside = [images[:, None]], np.array(True)
    for axis, (place, taps) in enumerate(zip(places, np.indices(window).reshape(len(window), -1), strict=True)):
        under = place[:, None] * op.strides[axis] + taps * op.dilations[axis] - op.pads[axis][0]
        index.append(under % x.shape[axis + 1])
        inside = inside & (index[-1] == under)
    return np.asarray(x[tuple(index)] * inside[..., None]).swapaxes(1, 2)
