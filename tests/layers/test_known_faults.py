"""Faults that other runtimes have shipped, each at its smallest."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import armrt
from armrt import Quant, ops
from support.building import build, on_each_backend, run

pytestmark = on_each_backend


def ones(*shape):
    return np.ones(shape, np.float32)


@pytest.mark.parametrize(
    ("side", "strides", "padding", "expected"),
    [
        (7, (3, 4), "same", [[6, 6], [9, 9], [6, 6]]),
        (4, 2, "same", [[9, 6], [6, 4]]),
        (4, 2, "same_lower", [[4, 6], [6, 9]]),
    ],
)
def test_same_padding(side, strides, padding, expected, backend):
    result = run(
        lambda x: ops.conv2d(x, ones(1, 3, 3, 1), strides=strides, padding=padding),
        ones(1, side, side, 1),
        backend=backend,
    )
    assert_array_equal(result[0, ..., 0], expected)


def test_an_average_never_counts_the_overhang(backend):
    x = np.float32([1, 2, 3, 4, 5]).reshape(1, 1, 5, 1)
    result = run(lambda x: ops.average_pool2d(x, (1, 2), ceil_mode=True, count_padding=True), x, backend=backend)
    assert_array_equal(result.ravel(), [1.5, 3.5, 5])


def test_padded_zeros_win_a_maximum(backend):
    pads = [(0, 0), (1, 1), (1, 1), (0, 0)]
    assert_array_equal(run(lambda x: ops.max_pool2d(ops.pad(x, pads), 2), -ones(1, 2, 2, 1), backend=backend), 0)


def test_depth_multiplier(backend):
    x, factors = ones(1, 3, 3, 2) * np.float32([1, 10]), np.float32([1, 2, 3, 4])
    in_float = run(lambda x: ops.depthwise_conv2d(x, ones(1, 3, 3, 4) * factors), x, backend=backend)
    assert_array_equal(in_float.ravel(), [9, 18, 270, 360])


def test_scales_for_each_channel(backend):
    weights = ops.constant(np.full((2, 1, 1, 1), 2, np.int8), Quant([1, 2], axis=0))
    graph = build(lambda x: ops.quantize(ops.conv2d(x, weights), Quant(1)), ((1, 1, 1, 1), np.int8, Quant(0.5, -1)))
    assert_array_equal(armrt.compile(graph, backends=backend, strict=True)([[[[3]]]]).ravel(), [4, 8])


@pytest.mark.parametrize(
    ("convention", "expected"),
    [("half_pixel", [0, 1, 3, 4]), ("asymmetric", [0, 2, 4, 4]), ("align_corners", [0, 4 / 3, 8 / 3, 4])],
)
def test_resize_conventions(convention, expected, backend):
    x = np.float32([0, 4]).reshape(1, 1, 2, 1)
    result = run(lambda x: ops.resize(x, (1, 4), convention=convention), x, backend=backend)
    assert_allclose(result.ravel(), expected, rtol=1e-6)


def test_half_precision_sums_do_not_overflow(backend):
    assert run(lambda x: ops.reduce(ops.square(x), "mean"), np.full((64, 64), 8, np.float16), backend=backend) == 64


def test_a_reshape_through_shape_arithmetic(backend):
    graph = build(lambda x: ops.reshape(x, ops.concat([ops.gather(ops.shape(x), [0]), [-1]])), ((None, 3, 4),))
    model = armrt.compile(graph, backends=backend, strict=True)
    assert [model(ones(batch, 3, 4)).shape for batch in (1, 2)] == [(1, 12), (2, 12)]
