"""Lowers `RealFft`."""

from __future__ import annotations

import numpy as np

from armrt.cpu.lowering import Layer, lowers
from armrt.cpu.operators.lines import along
from armrt.ir.constant import Constant
from armrt.ir.graph import Value
from armrt.ir.primitives import RealFft
from armrt.ir.tensor import FLOAT32, INT32, Array, TensorType


def _tables(length: int) -> Array:
    """The parameters that micro/fourier.c describes."""
    size = length // 2
    passes, bins = size.bit_length() - 1, np.arange(size // 2 + 1)
    places = np.arange(size, dtype=INT32).reshape((2,) * passes).T.ravel()  # each with its bits reversed
    angles = -2 * np.pi * np.arange(size) / length
    twiddles = [wave(angles).astype(FLOAT32) for wave in (np.cos, np.sin)]
    halves = [(wave[bins] / 2).view(INT32) for wave in twiddles]
    sources = np.stack([places[bins % size], places[-bins % size], *halves], axis=1)
    pairs = bins[: size // 2]
    by_pass = [wave[pairs >> done << (done + 1)].view(INT32) for done in range(passes) for wave in twiddles]
    return np.concatenate([sources.ravel(), *by_pass])


def _parameters(length: int) -> Value:
    """A lazy constant, so that the tables are held to the limits before they are built."""
    size = length // 2
    tensor = TensorType((4 * (size // 2 + 1) + size * (size.bit_length() - 1),), INT32)
    tables = Constant.derived(_tables, (length,), (), tensor.nbytes, tensor.size)
    return Value(tensor, constant=tables)


@lowers(RealFft)
def real_fft(op: RealFft, layer: Layer) -> Value:
    (x,), (output,) = layer.inputs, layer.outputs
    length = x.shape[-1]
    return along(
        "fft_f32",
        x,
        x.rank - 1,
        output,
        layer.machine,
        cycles=length.bit_length() / 2,
        parameters=_parameters(length),
        scratch_bytes=2 * length * FLOAT32.itemsize,
    )
