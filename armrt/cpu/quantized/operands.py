"""Which operands the integer kernels take, and what must be known of their weights."""

from __future__ import annotations

import math
from functools import cache

import numpy as np

from armrt._kernels.requantizing import add_up
from armrt._support.records import NamedTuple
from armrt.cpu.remembering import remembered
from armrt.ir.graph import Value, constant
from armrt.ir.primitives import Reduce, Reinterpret, Reshape, elementwise
from armrt.ir.tensor import INT32, UINT8, Array, DType, Quant, Shape, TensorType

LARGEST_PRODUCT = 255 * 255
LONGEST_SUM = 2**31 // LARGEST_PRODUCT
"""A sum of this many products always fits in 32 bits."""
FEWEST_KEPT_WEIGHTS = 1024
"""Under a float input, fewer 8-bit weights than this are not worth the steps, and become floats."""


def is_quantized(tensor: TensorType, itemsize: int = 1, axis: int | None = None) -> bool:
    """Whether it is quantized per tensor or along `axis`, with this item size and zero points that its type holds."""
    quant = tensor.quant
    if quant is None or tensor.dtype.itemsize != itemsize or quant.axis not in (None, axis):
        return False
    lowest, highest = _limits(tensor.dtype)
    return all(lowest <= zero <= highest for zero in quant._zero_range())


@cache
def _limits(dtype: DType) -> tuple[int, int]:
    return np.iinfo(dtype).min, np.iinfo(dtype).max


def scale_and_zero(tensor: TensorType) -> tuple[float, int]:
    """Of a tensor that is quantized as a whole."""
    assert tensor.quant is not None
    return float(tensor.quant.scale), int(tensor.quant.zero_point)


class _Summary(NamedTuple):
    sums: Array
    """[matrices, outputs]"""
    magnitudes: Array
    """The same for the distances of the weights from their zero points."""
    lowest: int
    highest: int


class Weights:
    """8-bit weights, seen as int8. Each output sums over `axes`."""

    def __init__(self, value: Value, outputs: int, axes: Shape) -> None:
        assert value.quant is not None
        self._value, self._axes, self._shift = value, axes, 128 * (value.dtype == UINT8)
        self.outputs = outputs
        self.depth = math.prod(value.shape[axis] for axis in axes)
        self.scales: Array = np.full(outputs, value.quant.scale)
        self.zero_points: Array = np.full(outputs, value.quant.zero_point - self._shift)
        self._zero_range = least, most = tuple(zero - self._shift for zero in value.quant._zero_range())
        self.has_zeros, self.has_own_zeros = bool(least or most), least != most
        self.shared_zero = 0 if self.has_own_zeros else least
        self._summary = self._summarize(value.array()) if value.constant else None

    @staticmethod
    @remembered
    def of(value: Value, outputs: int, axes: Shape) -> Weights:
        """The same object for each input shape, so that only the first reads the weights."""
        return Weights(value, outputs, axes)

    def _summarize(self, values: Array) -> _Summary:
        # Each matrix is read in the order that it is stored, as [before, outputs, after].
        kept = [axis for axis in range(values.ndim) if axis not in self._axes]
        stored = sorted([*self._axes, kept[-1]], key=lambda axis: -values.strides[axis])
        values = np.ascontiguousarray(values.transpose(*kept[:-1], *stored))
        after = math.prod(values.shape[len(kept) + stored.index(kept[-1]) :])
        totals = np.zeros((values.size // (self.depth * self.outputs), 2, self.outputs), INT32)
        zeros = self.zero_points.astype(INT32).tobytes()
        extremes = add_up(totals, values, zeros, self.depth // after, after, self._shift)
        return _Summary(totals[:, 0], totals[:, 1], *extremes)

    @property
    def extremes(self) -> tuple[int, int]:
        """The lowest and highest stored value that there may be."""
        return (self._summary.lowest, self._summary.highest) if self._summary else (-128, 127)

    @property
    def reach(self) -> int:
        """A bound on the distance of a weight from its zero point."""
        return max(self.extremes[1] - self._zero_range[0], self._zero_range[1] - self.extremes[0])

    @property
    def largest_sum(self) -> int:
        """A bound on the magnitude of any output's sum of products, with both zero points subtracted."""
        return self.depth * 255 * self.reach

    def sum_range(self, input_zero: int) -> tuple[Array, Array]:
        """The lowest and highest sum of products that each output can have. The weights must be one constant matrix."""
        assert self._summary
        magnitudes = self._summary.magnitudes.ravel()
        from_middle = (self._summary.sums.ravel() - self.zero_points * self.depth) * (-0.5 - input_zero)
        return from_middle - 127.5 * magnitudes, from_middle + 127.5 * magnitudes

    @remembered
    def offsets(self, input_zero: int) -> Value:
        """What the input's zero point takes from each sum, as [matrices, outputs]."""
        if not input_zero:
            return constant(np.zeros((1, self.outputs), INT32))
        of_zeros = self.zero_points * self.depth
        if self._summary:
            return constant((self._summary.sums - of_zeros) * -input_zero, INT32)
        # Whole numbers this small add up exactly in float32, where the vector kernels are.
        sums = Reduce("sum", self._axes)(Reinterpret(self._value.dtype, Quant(1, self._shift))(self._value))
        sums = Reshape((sums.type.size // self.outputs, self.outputs))(sums)
        sums = elementwise(lambda total, zeros: total - zeros, sums, constant(of_zeros, np.float32), dtype=INT32)
        return elementwise(lambda total: total * -input_zero, sums)
