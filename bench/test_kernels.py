"""Single layers on one thread, each with its multiply-adds a second and its share of the measured peak.

The peak is that of the same element type's matrix product, on operands that stay in the first-level cache.
"""

import timeit
from functools import cache

import numpy as np
import pytest

import armrt
from armrt import ops

# The input, the weights, and the options of conv2d.
LAYERS = {
    "first 3x3": ((1, 224, 224, 3), (32, 3, 3, 3), {"strides": 2}),
    "expand 1x1": ((1, 56, 56, 24), (144, 1, 1, 24), {}),
    "project 1x1": ((1, 14, 14, 576), (96, 1, 1, 576), {}),
    "dense 3x3": ((1, 28, 28, 128), (128, 3, 3, 128), {}),
    "depthwise 3x3": ((1, 56, 56, 144), (144, 3, 3, 1), {"groups": 144}),
    "depthwise 5x5": ((1, 14, 14, 480), (480, 5, 5, 1), {"groups": 480}),
    "one row": ((1, 1, 1, 1280), (1000, 1, 1, 1280), {}),
}
IN_CACHE = ((1, 24, 24, 8), (32, 5, 5, 8), {})


def layer(dtype, shape, weights_shape, options):
    """A model of one convolution, its input, and its multiply-adds."""
    rng, graph = np.random.default_rng(0), armrt.Graph()
    quant = armrt.Quant(0.05) if dtype == "int8" else None
    x, weights = (rng.integers(-127, 128, size).astype(dtype) for size in (shape, weights_shape))
    y = ops.conv2d(graph.input("x", shape, dtype, quant), ops.constant(weights, quant), padding="same", **options)
    graph.output(ops.quantize(y, armrt.Quant(4), np.int8) if quant else y)
    model = armrt.compile(graph, threads=1)
    return model, x, int(np.prod(y.shape) * np.prod(weights_shape[1:]))


@cache
def peak(dtype):
    model, x, multiply_adds = layer(dtype, *IN_CACHE)
    return multiply_adds / min(timeit.repeat(lambda: model(x), number=1, repeat=2000))


@pytest.mark.parametrize("dtype", ["float32", "int8"])
@pytest.mark.parametrize("name", LAYERS)
def test_layer(benchmark, capsys, name, dtype):
    model, x, multiply_adds = layer(dtype, *LAYERS[name])
    benchmark.group = f"{dtype} layers"
    benchmark(model, x)
    rate = multiply_adds / benchmark.stats["min"]
    benchmark.extra_info |= {"multiply_adds_per_second": rate, "share_of_peak": rate / peak(dtype)}
    with capsys.disabled():
        print(f"\n{dtype} {name}: {rate / 1e9:.1f} G multiply-adds a second, {rate / peak(dtype):.0%} of the peak")
