"""Lowers `RealFft`."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from armrt.core import RealFft
from armrt.cpu.lowering import Layer, lowers
from armrt.cpu.operators.lines import along
from armrt.graph import Value, constant
from armrt.tensor import FLOAT32, INT32


@lru_cache(maxsize=4)
def _tables(length: int) -> Value:
    """The parameters that micro/fourier.c describes."""
    size = length // 2
    passes, bins = size.bit_length() - 1, np.arange(size + 1)
    places = np.arange(size, dtype=INT32).reshape((2,) * passes).T.ravel()  # each with its bits reversed
    angles = -2 * np.pi * bins / length
    turns = [wave(angles).astype(FLOAT32).view(INT32) for wave in (np.cos, np.sin)]
    recipes = np.stack([places[bins % size], places[-bins % size], *turns], axis=1)
    pairs = bins[: size // 2]
    by_pass = [wave[pairs >> done << (done + 1)] for done in range(passes) for wave in turns]
    return constant(np.concatenate([recipes.ravel(), *by_pass]))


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
        parameters=_tables(length),
        scratch_bytes=2 * length * FLOAT32.itemsize,
    )
