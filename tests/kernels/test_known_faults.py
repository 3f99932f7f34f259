"""Faults that other runtimes shipped on one kernel target, thread count or device only."""

import numpy as np
from numpy.testing import assert_array_equal

from armrt import Quant, ops
from support.building import build
from support.engines import Tensor


def test_depth_multiplier_with_four_scales(engine):
    x = Tensor(np.full((1, 3, 3, 2), [1, 10], np.int8), Quant(1))
    weights = ops.constant(np.ones((1, 3, 3, 4), np.int8), Quant([1, 2, 3, 4], axis=3))
    (stored,) = engine.run(lambda x: ops.quantize(ops.depthwise_conv2d(x, weights), Quant(9)), x)
    assert_array_equal(stored.ravel(), [1, 2, 30, 40])


def test_quantized_depthwise_on_threads(engine):
    """On an emulated Cortex-A53 or A72, it also shows that starting threads takes no newer instruction."""
    x = Tensor(np.ones((1, 17, 17, 8), np.int8), Quant(1))
    weights = ops.constant(np.ones((1, 3, 3, 8), np.int8), Quant(1))
    for threads in range(1, 5):
        (stored,) = engine.run(lambda x: ops.quantize(ops.depthwise_conv2d(x, weights), Quant(1)), x, threads=threads)
        assert_array_equal(stored, 9)


def test_few_channels(cpu_engine):
    for channels in range(1, 10):
        ones = np.ones((1, 3, 3, channels), np.float32)
        assert cpu_engine.run(ops.conv2d, ones, Tensor(ones, is_constant=True)) == [9 * channels]


def test_strides_are_not_ignored(engine):
    identity, square = engine.compile(build(lambda x: x, ((2, 2),))), np.float32([[1, 2], [3, 4]])
    assert [identity(x).tolist() for x in (square, square.T)] == [[[1, 2], [3, 4]], [[1, 3], [2, 4]]]
