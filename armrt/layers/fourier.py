"""Fourier transforms. A complex tensor is a real one with a last axis of 2: real and imaginary parts."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from armrt.errors import require
from armrt.ir.constant import Constant
from armrt.ir.graph import Value, constant
from armrt.ir.primitives import RealFft, convert, elementwise
from armrt.ir.primitives.expression import call
from armrt.ir.sizes import every, is_dynamic
from armrt.ir.tensor import FLOAT32, FLOAT64, INT64, Array, DType, Shape, TensorType, check_sides, float_dtype
from armrt.layers.activations import square
from armrt.layers.arithmetic import add, cos, div, mul, sin, sqrt, sub
from armrt.layers.creation import arange
from armrt.layers.indexing import gather
from armrt.layers.movement import concat, move_axis, reshape, stack
from armrt.layers.operands import integers, is_literally
from armrt.layers.padding import pad
from armrt.layers.products import matmul
from armrt.layers.sizes import listed
from armrt.layers.slicing import slice_axis, unstack

_LONGEST_BY_MATRIX = 512
"""Up to here, one product with a matrix is quicker than the several passes of a factored transform."""
_LARGEST_RADIX = 64


def _parts(function: Callable[..., Array], arguments: Shape, tensor: TensorType) -> Array:
    numbers = function(*arguments)
    return np.stack([numbers.real, numbers.imag], -1).astype(tensor.dtype).reshape(tensor.shape)


def _table(function: Callable[..., Array], arguments: Shape, shape: Shape, dtype: DType) -> Value:
    """A lazy constant of the complex numbers that `function` gives. The last axis of `shape` holds their parts."""
    tensor = TensorType(shape, dtype)
    lazy = Constant.derived(_parts, (function, arguments, tensor), (), tensor.nbytes, tensor.size)
    return Value(tensor, constant=lazy)


def _roots(length: int, rows: int, columns: int) -> Array:
    """Element [j, k] is the root of unity of order `length`, to the power `j * k`."""
    powers: Array = np.outer(np.arange(rows), np.arange(columns)) % length
    return np.exp(-2j * np.pi / length * powers)


def _dft_matrix(length: int, bins: int, parts: int) -> Array:
    """Takes `length` samples, each of one real part or two complex ones, to `bins` complex values."""
    roots = _roots(length, length, bins)
    return np.stack([roots, 1j * roots][:parts], 1)


def _chirp(length: int) -> Array:
    squares: Array = np.arange(length, dtype=np.int64) ** 2 % (2 * length)
    return np.exp(-1j * np.pi / length * squares)


def _chirp_filter(length: int, padded: int) -> Array:
    """The spectrum of the conjugate chirp, laid out for a circular convolution, and scaled for the way back."""
    taps, chirp = np.zeros(padded, complex), _chirp(length).conj()
    taps[:length], taps[:-length:-1] = chirp, chirp[1:]
    return np.fft.fft(taps) / padded


def _remainders(a: Value, b: Value, period: int) -> Value:
    return elementwise(lambda m, n, whole: call("fmod", m * n, whole), a, b, listed((period,), INT64))


def _turns(powers: Value, order: int, dtype: DType) -> Value:
    """The root of unity of a dynamic order, to each of these powers. The run computes them."""
    angles = div(mul(convert(powers, FLOAT64), -2 * np.pi), convert(listed((order,), INT64), FLOAT64))
    return convert(stack([cos(angles), sin(angles)], -1), dtype)


def _power_of_two(length: int) -> int:
    """The least that holds `length`. A dynamic length gets a variant for each, which is a few in all."""
    power = 1
    while length > power:
        power *= 2
    return power


def _times(x: Value, factors: Value) -> Value:
    """The product of real or complex values with complex ones."""
    if x.shape[-1] == 1:
        return mul(x, factors)
    (a, b), (c, d) = unstack(x, -1), unstack(factors, -1)
    return stack([sub(mul(a, c), mul(b, d)), add(mul(a, d), mul(b, c))], -1)


def _transform(x: Value, bins: int, longest_by_matrix: int = _LONGEST_BY_MATRIX) -> Value:
    """The first `bins` of the transform of [..., length, parts], for what `RealFft` does not take."""
    length = x.shape[-2]
    check_sides([length])
    if is_dynamic(length):
        return _by_matrix(x, bins) if length <= _LONGEST_BY_MATRIX else slice_axis(_by_convolution(x), -2, 0, bins)
    radices = (*range(_LARGEST_RADIX, 1, -1), *range(_LARGEST_RADIX + 1, _LONGEST_BY_MATRIX + 1))
    radix = next((radix for radix in radices if length % radix == 0), None)
    if length <= longest_by_matrix or length == radix:
        return _by_matrix(x, bins)
    return slice_axis(_by_factors(x, radix) if radix else _by_convolution(x), -2, 0, bins)


def _by_matrix(x: Value, bins: int) -> Value:
    *batch, length, parts = x.shape
    if is_dynamic(length):
        roots = _turns(arange(0, length), length, x.dtype)
        powers = _remainders(reshape(arange(0, length, dtype=INT64), (length, 1)), arange(0, bins), length)
        by_part = [roots, mul(_swapped(roots), constant([-1, 1], x.dtype))][:parts]
        matrix = reshape(stack([gather(table, powers) for table in by_part], 1), (length * parts, bins * 2))
    else:
        matrix = _table(_dft_matrix, (length, bins, parts), (length * parts, bins * 2), x.dtype)
    return reshape(matmul(reshape(x, (*batch, length * parts)), matrix), (*batch, bins, 2))


def _by_factors(x: Value, radix: int) -> Value:
    """Cooley and Tukey's method: with the samples in `radix` rows, transforms each column and then each row."""
    *batch, length, parts = x.shape
    width = length // radix
    columns = _by_matrix(move_axis(reshape(x, (*batch, radix, width, parts)), -3, -2), radix)
    turned = _times(columns, _table(_roots, (length, width, radix), (width, radix, 2), x.dtype))
    rows = _transform(move_axis(turned, -3, -2), width, _LARGEST_RADIX)
    return reshape(move_axis(rows, -3, -2), (*batch, length, 2))


def _by_convolution(x: Value) -> Value:
    """Bluestein's method, for a length with no small factor: a convolution with a chirp, at a length that has many."""
    length = x.shape[-2]
    padded = 2 * _power_of_two(length)
    if is_dynamic(length):
        places = arange(0, length, dtype=INT64)
        chirp = _turns(_remainders(places, places, 2 * length), 2 * length, x.dtype)
        taps = mul(chirp, constant([1 / padded, -1 / padded], x.dtype))
        around = concat([pad(taps, [(0, padded + 1 - 2 * length), (0, 0)]), slice_axis(taps, 0, None, 0, -1)])
        response = _transform(reshape(around, (padded, 2)), padded)
    else:
        chirp = _table(_chirp, (length,), (length, 2), x.dtype)
        response = _table(_chirp_filter, (length, padded), (padded, 2), x.dtype)
    signal = pad(_times(x, chirp), [(0, 0)] * (x.rank - 2) + [(0, padded - length), (0, 0)])
    filtered = _times(_transform(reshape(signal, (*x.shape[:-2], padded, 2)), padded), response)
    # With the real and imaginary parts swapped before and after, a forward transform is the inverse one.
    convolved = _swapped(_transform(_swapped(filtered), length))
    return _times(convolved, chirp)


def _swapped(x: Value) -> Value:
    return stack(unstack(x, -1)[::-1], -1)


def rfft(x: Value, lengths: Sequence[int]) -> Value:
    """`numpy.fft.rfftn` over the last axes, which are first cropped or padded with zeros to `lengths`."""
    sizes = integers(lengths)
    fits = 0 < len(sizes) <= x.rank and every(size > 0 for size in sizes)
    require(fits, f"{x.type} has no transform of lengths {list(sizes)}")
    check_sides(sizes)
    # A long power of two has a kernel of its own, which is worth a variant.
    sizes = tuple(int(n) if n > _LONGEST_BY_MATRIX and n == _power_of_two(n) else n for n in sizes)
    shape = (*x.shape[: -len(sizes)], *sizes)
    x = pad(convert(x, float_dtype(x.type)), [(0, wanted - size) for wanted, size in zip(shape, x.shape, strict=True)])
    if x.dtype == FLOAT32 and not is_dynamic(sizes[-1]) and RealFft.takes(sizes[-1]):
        spectrum = RealFft()(reshape(x, shape))
    else:
        spectrum = _transform(reshape(x, (*shape, 1)), sizes[-1] // 2 + 1)
    for axis in range(x.rank - len(sizes), x.rank - 1):
        if not is_literally(shape[axis], 1):
            spectrum = move_axis(_transform(move_axis(spectrum, axis, -2), shape[axis]), -2, axis)
    return spectrum


def complex_abs(x: Value) -> Value:
    """The magnitudes of complex values [..., 2]."""
    require(x.shape[-1:] == (2,), f"{x.type} is not complex")
    return sqrt(add(*map(square, unstack(x, -1))))
