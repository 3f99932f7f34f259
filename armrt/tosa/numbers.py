"""TOSA tensors carry no quantization. This keeps track of what their elements stand for, and converts them.

TOSA has no unsigned type either, so inside a graph a uint8 value is held as an int8 that is 128 less.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from armrt.ir.tensor import BOOL, FLOAT32, INT8, INT32, UINT8, Array, DType, TensorType
from armrt.tosa.tensors import Tensor, apply, cast, clamp, constant, elementwise, need

PLAIN_INTEGERS = "the integers are not quantized, and TOSA leaves their overflow undefined"
_SATURATING_SCALE = 512  # takes any integer but zero out of the range of int8


class Numbers(NamedTuple):
    """`scale * (tensor - zero)`. Each factor is 0-d, or has the tensor's rank and varies along one axis."""

    tensor: Tensor
    scale: Array = np.ones(())
    zero: Array = np.zeros((), INT32)

    @staticmethod
    def of(tensor: Tensor, meaning: TensorType) -> Numbers:
        """A tensor that holds the elements of a value of this type."""
        return Numbers(tensor, *_factors(meaning))

    @property
    def is_uniform(self) -> bool:
        return self.scale.ndim == self.zero.ndim == 0

    @property
    def is_bytes(self) -> bool:
        """Whether TOSA's integer operators can read it, given its `zero_point`."""
        return self.tensor.dtype == INT8 and _is_code(self.zero)

    @property
    def is_uniform_bytes(self) -> bool:
        return self.is_bytes and self.is_uniform

    @property
    def zero_point(self) -> Tensor:
        return constant([self.zero], self.tensor.dtype)


def _is_code(zero: Array) -> bool:
    return zero.ndim == 0 and -128 <= int(zero) <= 127


def _factors(meaning: TensorType) -> tuple[Array, Array]:
    shift = 128 * (meaning.dtype == UINT8)
    if (quant := meaning.quant) is None:
        return np.ones(()), np.array(-shift)
    shape = [-1 if axis == quant.axis else 1 for axis in range(len(meaning.shape))]
    factors = quant.scale.astype(np.float64), np.asarray(quant.zero_point - shift)
    scale, zero = (np.array(x.flat[0]) if (x == x.flat[0]).all() else x.reshape(shape) for x in factors)
    return scale, zero


def held_dtype(dtype: DType) -> DType:
    return INT8 if dtype == UINT8 else dtype


def held(stored: Array) -> Array:
    """Stored elements as a graph holds them."""
    return np.asarray(stored ^ np.uint8(128)).view(INT8) if stored.dtype == UINT8 else stored


def byte_step(meaning: TensorType) -> float:
    """The scale of a type that RESCALE can write: 8 bits with one quantization. For any other type, zero."""
    scale, zero = _factors(meaning)
    is_bytes = meaning.quant is not None and held_dtype(meaning.dtype) == INT8
    return float(scale) if is_bytes and scale.ndim == 0 and _is_code(zero) else 0.0


def rescale(x: Tensor, scale: ArrayLike, zeros: tuple[int, int], dtype: DType, unsigned: str = "") -> Tensor:
    """`(x - zeros[0]) * scale + zeros[1]`, for one scale or one a channel. `unsigned` is "input" or "output"."""
    scales = np.ravel(scale)
    shifts = np.minimum(31 - np.frexp(scales)[1], 62)
    multipliers = np.minimum(np.rint(np.ldexp(scales, shifts)), 2**31 - 1)
    return apply(
        "RESCALE",
        x,
        constant(multipliers, INT32),
        constant(shifts, INT8),
        constant([zeros[0]], x.dtype),
        constant([zeros[1]], dtype),
        dtype=dtype,
        scale32=True,
        rounding_mode="SINGLE_ROUND",
        per_channel=scales.size > 1,
        input_unsigned=unsigned == "input",
        output_unsigned=unsigned == "output",
    )


def widened(x: Numbers, scale: Array) -> Tensor:
    """Uniform bytes as int32 multiples of `scale`, which may be up to 2**20 times finer than their own."""
    return rescale(x.tensor, x.scale / scale, (int(x.zero), 0), INT32)


def as_floats(x: Numbers) -> Tensor:
    """The numbers as float32."""
    tensor = x.tensor
    if tensor.data is not None:
        return constant(tensor.data if tensor.dtype.kind == "f" else (tensor.data - x.zero * 1.0) * x.scale, FLOAT32)
    if tensor.dtype == BOOL:
        return elementwise("SELECT", tensor, constant(1, FLOAT32), constant(0, FLOAT32))
    tensor = cast(tensor, FLOAT32)
    if x.zero.any():
        tensor = elementwise("SUB", tensor, constant(x.zero, FLOAT32))
    return tensor if (x.scale == 1).all() else elementwise("MUL", tensor, constant(x.scale, FLOAT32))


def truth(x: Numbers) -> Tensor:
    """Whether each number is other than zero."""
    if x.tensor.dtype == BOOL:
        return x.tensor
    return apply("LOGICAL_NOT", elementwise("EQUAL", as_floats(x), constant(0, FLOAT32), dtype=BOOL))


def _can_rescale(x: Numbers) -> bool:
    by_channel = x.scale.ndim == 0 or x.scale.size == x.scale.shape[-1]
    return by_channel and (x.is_bytes or x.tensor.dtype == INT32)


def _requantized(x: Numbers, scale: Array, zero: Array) -> Tensor:
    ratio = np.minimum(x.scale / scale, _SATURATING_SCALE)
    if x.is_bytes:
        return rescale(x.tensor, ratio, (int(x.zero), int(zero)), INT8)
    sums = elementwise("SUB", x.tensor, constant(x.zero, INT32)) if x.zero.any() else x.tensor
    if ratio.max() >= 0.5:  # RESCALE is undefined for results near 2**30, even though it saturates
        limit = np.minimum(np.ceil(_SATURATING_SCALE / ratio), 2**31 - 1)
        sums = elementwise("MINIMUM", sums, constant(limit, INT32), nan_mode="PROPAGATE")
        sums = elementwise("MAXIMUM", sums, constant(-limit, INT32), nan_mode="PROPAGATE")
    return rescale(sums, ratio, (0, int(zero)), INT8)


def _quantized(x: Tensor, dtype: DType, scale: Array, zero: Array) -> Tensor:
    stored = elementwise("MUL", x, constant(1 / scale, FLOAT32))
    if zero.any():
        stored = elementwise("ADD", stored, constant(zero, FLOAT32))
    return cast(clamp(stored, np.iinfo(dtype).min, np.iinfo(dtype).max, nan_mode="IGNORE"), dtype)


def stored(x: Numbers, meaning: TensorType) -> Tensor:
    """The numbers as the elements of a value of this type. Integers reach 8 bits without passing through floats."""
    dtype, (scale, zero) = held_dtype(meaning.dtype), _factors(meaning)
    if x.tensor.dtype == dtype and np.array_equal(x.scale, scale) and np.array_equal(x.zero, zero):
        return x.tensor
    if dtype == BOOL:
        return truth(x)
    need(meaning.is_real, PLAIN_INTEGERS)
    if meaning.quant is None:
        return cast(as_floats(x), dtype)
    if byte_step(meaning) and _can_rescale(x):
        return _requantized(x, scale, zero)
    return _quantized(as_floats(x), dtype, scale, zero)
