"""Noise, such as speech models add to their voices."""

from __future__ import annotations

import math
import os
import struct
import zlib
from functools import cache
from typing import Literal

import numpy as np

from armrt import layers
from armrt.errors import require
from armrt.formats.onnx.converters.conversion import cast
from armrt.formats.onnx.converters.operands import own_dtype
from armrt.formats.onnx.converters.table import Ints, converter
from armrt.ir.graph import Value
from armrt.ir.primitives import convert, elementwise
from armrt.ir.primitives.creation import Uniform
from armrt.ir.primitives.expression import call
from armrt.ir.scope import current
from armrt.ir.tensor import FLOAT32, INT32, DType, Shape

_Float = Literal[1, 10]
"""ONNX's numbers for float32 and float16."""


def uniform(shape: Shape, seed: float | None) -> Value:
    """Numbers between 0 and 1. A layer without a seed follows the default one, if that is set."""
    bits = None if seed is None else zlib.crc32(struct.pack("<f", seed))
    if bits is None and (default := os.environ.get("ARMRT_SEED")):
        bits = zlib.crc32(f"{default} {current().layer}".encode(errors="replace"))
    bits = None if bits is None else bits >> 1
    return Uniform(shape, bits, cache(lambda: np.random.default_rng(bits)))()


@converter("RandomNormal")
def normal(
    *, shape: Ints, mean: float = 0.0, scale: float = 1.0, dtype: _Float = 1, seed: float | None = None
) -> Value:
    first, second = layers.unstack(uniform((2, *shape), seed))
    # Box and Muller's transform.
    noise = elementwise(
        lambda u, v: call("sqrt", call("log", u) * -2.0) * call("cos", v * (2 * math.pi)), first, second
    )
    return layers.linear(noise, scale, mean)


@converter("RandomNormalLike")
def normal_like(
    x: Value, *, mean: float = 0.0, scale: float = 1.0, dtype: _Float = 1, seed: float | None = None
) -> Value:
    return normal(shape=x.shape, mean=mean, scale=scale, seed=seed)


@converter("RandomUniform")
def uniform_between(
    *, shape: Ints, low: float = 0.0, high: float = 1.0, dtype: DType = FLOAT32, seed: float | None = None
) -> Value:
    return cast(layers.linear(uniform(shape, seed), high - low, low), to=dtype)


@converter("RandomUniformLike")
def uniform_like(
    x: Value, *, low: float = 0.0, high: float = 1.0, dtype: DType | None = None, seed: float | None = None
) -> Value:
    return uniform_between(shape=x.shape, low=low, high=high, dtype=own_dtype(x) if dtype is None else dtype, seed=seed)


@converter("Bernoulli")
def bernoulli(x: Value, *, dtype: DType | None = None, seed: float | None = None) -> Value:
    """1 with the probability `x`."""
    return cast(layers.less(uniform(x.shape, seed), x), to=own_dtype(x) if dtype is None else dtype)


@converter("Multinomial")
def multinomial(x: Value, *, sample_size: int = 1, dtype: DType = INT32, seed: float | None = None) -> Value:
    """Draws classes from [batch, classes] of logits: the first whose running weight passes a uniform number."""
    require(x.rank == 2 and sample_size > 0, f"there cannot be {sample_size} samples from {x.type}")
    running = layers.expand_dims(layers.cumsum(layers.softmax(x), 1), 1)
    # The sum comes out only near 1, so the numbers are scaled to stay below it.
    drawn = layers.mul(uniform((x.shape[0], sample_size, 1), seed), layers.slice_axis(running, 2, -1, None))
    return convert(layers.arg_max(convert(layers.less_equal(drawn, running), INT32), 2), dtype)
