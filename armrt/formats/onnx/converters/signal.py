"""Fourier transforms and their windows. A last axis holds the real part, and the imaginary one if there is any."""

from __future__ import annotations

import math
from functools import reduce

from armrt import layers
from armrt.errors import require
from armrt.formats.onnx.converters.conversion import cast
from armrt.formats.onnx.converters.operands import positions, whole_number
from armrt.formats.onnx.converters.table import Floats, Opset, converter
from armrt.ir.graph import Value, constant
from armrt.ir.sizes import every, maximum
from armrt.ir.tensor import FLOAT32, FLOAT64, DType


def _conjugate(x: Value) -> Value:
    return layers.mul(x, constant([1, -1], FLOAT32)) if x.shape[-1] == 2 else x


def _both_sides(half: Value, length: int) -> Value:
    """The whole spectrum of a real signal of `length`, from its first bins."""
    missing = length // 2 + 1 - half.shape[-2]
    half = layers.pad(half, [(0, 0)] * (half.rank - 2) + [(0, missing), (0, 0)])
    return layers.concat([half, _conjugate(layers.slice_axis(half, -2, (length - 1) // 2, 0, -1))], -2)


def _spectrum(x: Value, length: int, onesided: bool) -> Value:
    """The transform of [..., samples, parts], as that of the real part plus i times that of the imaginary one."""
    require(x.shape[-1] in ((1,) if onesided else (1, 2)), f"{x.type} is not real{'' if onesided else ' or complex'}")
    halves = [layers.rfft(part, [length]) for part in layers.unstack(x, -1)]
    if onesided:
        return halves[0]
    real, *imaginary = (_both_sides(half, length) for half in halves)
    return layers.add(real, layers.reverse(_conjugate(imaginary[0]), -1)) if imaginary else real


@converter("DFT")
def dft(
    x: Value,
    length: Value | None = None,
    axis: Value | None = None,
    *,
    inverse: bool = False,
    onesided: bool = False,
    opset: Opset,
) -> Value:
    along = layers.axis_of(whole_number(axis) if axis else 1 if opset < 20 else -2, x.rank)
    require(along < x.rank - 1, "the last axis holds the real and the imaginary part")
    x = layers.move_axis(x, along, -2)
    size = whole_number(length) if length else 2 * (x.shape[-2] - 1) if inverse and onesided else x.shape[-2]
    if not inverse:
        return layers.move_axis(_spectrum(x, size, onesided), -2, along)
    mirrored = _spectrum(_conjugate(_both_sides(x, size) if onesided else x), size, onesided=False)
    signal = layers.slice_axis(mirrored, -1, 0, 1) if onesided else _conjugate(mirrored)
    return layers.move_axis(layers.div(signal, size), -2, along)


def _frames(x: Value, length: int, step: int) -> Value:
    """[batch, samples, parts] as [batch, frames, length, parts]. Samples move in the longest runs that can."""
    batch, samples, parts = x.shape
    fits = every([step > 0, length > 0, length <= samples])
    require(fits, f"{samples} samples hold no frames of {length}, {step} apart")
    count, run = (samples - length) // step + 1, math.gcd(length, step)
    runs = layers.reshape(layers.slice_axis(x, 1, 0, samples // run * run), (batch, samples // run, run * parts))
    places = layers.add(layers.mul(positions(count, 0, 2), step // run), positions(length // run, 1, 2))
    return layers.reshape(layers.gather(runs, places, 1), (batch, count, length, parts))


@converter("STFT")
def stft(
    x: Value, step: Value, window: Value | None = None, length: Value | None = None, *, onesided: bool = True
) -> Value:
    """PyTorch leaves out the last axis of a real signal."""
    require(x.rank in (2, 3), f"{x.type} is not [batch, samples, parts]")
    size = whole_number(length) if length else window.type.size if window else x.shape[1]
    frames = _frames(x if x.rank == 3 else layers.expand_dims(x, 2), size, whole_number(step))
    return _spectrum(layers.mul(frames, layers.reshape(window, (size, 1))) if window else frames, size, onesided)


def _sum_of_cosines(weights: Floats, size: Value, periodic: bool, dtype: DType) -> Value:
    count = whole_number(size)
    turns = layers.div(layers.arange(0, count, dtype=FLOAT64), maximum(count if periodic else count - 1, 1))
    angles = layers.mul(turns, 2 * math.pi)
    terms = (layers.mul(layers.cos(layers.mul(angles, order)), weight) for order, weight in enumerate(weights))
    return cast(reduce(layers.add, terms), to=dtype)


@converter("HannWindow")
def hann_window(size: Value, *, periodic: bool = True, output_datatype: DType = FLOAT32) -> Value:
    return _sum_of_cosines((0.5, -0.5), size, periodic, output_datatype)


@converter("BlackmanWindow")
def blackman_window(size: Value, *, periodic: bool = True, output_datatype: DType = FLOAT32) -> Value:
    return _sum_of_cosines((0.42, -0.5, 0.08), size, periodic, output_datatype)


@converter("HammingWindow")
def hamming_window(
    size: Value,
    *,
    alpha: float = 0.54,
    beta: float = 0.46,
    periodic: bool = True,
    output_datatype: DType = FLOAT32,
    opset: Opset,
) -> Value:
    return _sum_of_cosines((alpha, -beta) if opset >= 29 else (25 / 46, -21 / 46), size, periodic, output_datatype)
