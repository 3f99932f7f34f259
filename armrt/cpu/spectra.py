"""Restates as an FFT a convolution whose filters are a windowed Fourier basis.

That is how audio models export a short-time Fourier transform: the cosines and the sines in one convolution, or in two.
"""

from __future__ import annotations

import math

import numpy as np

from armrt.cpu.elements import zero_of
from armrt.ir.graph import Node, Value, constant
from armrt.ir.primitives import Conv, Gather, Pad, RealFft, Reshape, Slice, Transpose, elementwise
from armrt.ir.primitives.creation import Range
from armrt.ir.primitives.expression import Expr
from armrt.ir.tensor import FLOAT32, INT32, Array
from armrt.passes.rewrite import Uses, rule

_FEWEST_FILTERS = 128  # fewer are quicker as a product
_TOLERANCE = 2.0**-22  # of the window's peak: a few roundings of a weight


def _windowed_part(filters: Array) -> tuple[Array, int] | None:
    """The window, and 0 or 1, if these filters [bins, length] give the real or the imaginary parts of a spectrum."""
    bins, length = filters.shape
    angles, part = np.arange(length) * (-2 * np.pi / length), int(not filters[0].any())
    waves = (np.sin if part else np.cos)(angles).round(12).astype(FLOAT32)
    basis = waves[np.outer(np.arange(bins, dtype=INT32), np.arange(length, dtype=INT32)) % length]
    peaks = abs(basis).argmax(0), np.arange(length)  # where the basis is 1 or -1, unless it is 0 for every bin
    window = filters[peaks] * basis[peaks]
    basis *= window
    basis -= filters
    return (window, part) if (np.abs(basis, out=basis) <= _TOLERANCE * abs(window).max()).all() else None


def _window_and_parts(filters: Array) -> tuple[Array, range, float] | None:
    """The window, the parts of the spectrum that these filters give, and the sign of the last part."""
    bins = filters.shape[1] // 2 + 1
    with np.errstate(all="ignore"):
        found = [_windowed_part(half) for half in filters.reshape(-1, bins, filters.shape[1])]
    match found:
        case [(window, part)]:
            return window, range(part, part + 1), 1
        case [(window, 0), (other, 1)]:
            has_sines = np.arange(len(window)) % (bins - 1) > 0
            for sign in (1, -1):
                if (abs(window - sign * other)[has_sines] <= _TOLERANCE * abs(window).max()).all():
                    return window, range(2), sign
    return None


def _frames(signal: Value, count: int, length: int, hop: int) -> Value:
    """[batch, samples] as [batch, count, length]. Samples move in the longest runs that can."""
    batch, run = signal.shape[0], math.gcd(length, hop)
    runs = ((count - 1) * hop + length) // run
    signal = Reshape((batch, runs, run))(Slice((0, 0), (1, 1), (batch, runs * run))(signal))
    firsts = Reshape((count, 1, 1))(Range(0, hop // run, count, INT32)())
    places = elementwise(Expr.__add__, firsts, constant(np.arange(length // run)[:, None], INT32))
    return Reshape((batch, count, length))(Gather(1)(signal, places))


@rule(Conv)
def fourier_basis_as_fft(op: Conv, node: Node, uses: Uses) -> Value | None:
    (x, weights, *bias), shape = node.inputs, node.outputs[0].shape
    if not (weights.constant and x.dtype == weights.dtype == FLOAT32 and op.groups == 1 == weights.shape[-1]):
        return None
    outputs, length = weights.shape[0], max(weights.shape[1:])
    if outputs < _FEWEST_FILTERS or outputs not in (length // 2 + 1, length + 2) or not RealFft.takes(length):
        return None
    axis = weights.shape.index(length, 1) - 1
    others = [other for other in range(x.rank - 2) if other != axis]
    if op.dilations[axis] > 1 or any((x.shape[1 + i], op.pads[i]) != (1, (0, 0)) for i in others):
        return None
    if not (found := _window_and_parts(weights.array().reshape(outputs, length))):
        return None

    (window, parts, sign), batch, count, bins = found, shape[0], shape[1 + axis], length // 2 + 1
    signal = Reshape((batch, x.shape[1 + axis]))(x)
    if op.pads[axis] != (0, 0):
        signal = Pad(((0, 0), op.pads[axis]))(signal, zero_of(signal))
    spectrum = RealFft()(elementwise(Expr.__mul__, _frames(signal, count, length, op.strides[axis]), constant(window)))
    y = Transpose((0, 1, 3, 2))(Slice((0, 0, 0, parts.start), (1,) * 4, (batch, count, bins, len(parts)))(spectrum))
    y = Reshape(shape)(y)
    if sign < 0:
        y = elementwise(Expr.__mul__, y, constant(np.repeat([1, -1], bins), FLOAT32))
    return elementwise(Expr.__add__, y, *bias) if bias else y
