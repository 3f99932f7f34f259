"""Layers run at once on arrays, beside NumPy. For a like comparison, give both one core: `taskset -c 0 pytest`."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from armrt import ops


def numpy_conv(x, weights):
    return np.tensordot(sliding_window_view(x, weights.shape[1:3], (1, 2)), weights, [(4, 5, 3), (1, 2, 3)])


def numpy_pool(x):
    return np.maximum(np.maximum(x[:, ::2, ::2], x[:, ::2, 1::2]), np.maximum(x[:, 1::2, ::2], x[:, 1::2, 1::2]))


WORKLOADS = {
    "conv 3x3, 56x56x64": (ops.conv2d, numpy_conv, [(1, 56, 56, 64), (64, 3, 3, 64)]),
    "max pool 2x2, 112x112x32": (lambda x: ops.max_pool2d(x, 2), numpy_pool, [(1, 112, 112, 32)]),
    "matmul 64": (ops.matmul, np.matmul, [(64, 64)] * 2),
    "matmul 512": (ops.matmul, np.matmul, [(512, 512)] * 2),
    "add 16": (ops.add, np.add, [(16,)] * 2),
    "add 256k": (ops.add, np.add, [(512, 512)] * 2),
    "sigmoid 256k": (ops.sigmoid, lambda x: 1 / (1 + np.exp(-x)), [(512, 512)]),
}


@pytest.mark.parametrize("runtime", ["armrt", "numpy"])
@pytest.mark.parametrize("workload", WORKLOADS)
def test_eager(benchmark, workload, runtime):
    ours, theirs, shapes = WORKLOADS[workload]
    random = np.random.default_rng(0)
    arrays = [random.standard_normal(shape, np.float32) for shape in shapes]
    np.testing.assert_allclose(ours(*arrays), theirs(*arrays), atol=1e-3)
    benchmark.group = workload
    benchmark(ours if runtime == "armrt" else theirs, *arrays)
