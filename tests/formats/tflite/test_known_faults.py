"""Faults that other runtimes shipped, as TFLite files, with answers worked out by hand."""

import numpy as np
import pytest

from support.building import on_each_backend
from support.tflite_cases import load
from support.tflite_writer import Operator, Subgraph, Tensor, const, feed, write

pytestmark = on_each_backend
VALID = {"padding": 1, "stride_h": 1, "stride_w": 1}


def ones(*shape, dtype="float32"):
    return np.ones(shape, dtype)


def result(backend, *operators, **options):
    subgraph = Subgraph(*operators)
    y = load(write(subgraph), backend, **options)(*subgraph.samples)
    return (y * (subgraph.outputs[0].scale or 1)).squeeze().tolist()


@pytest.mark.parametrize(
    ("size", "strides", "expected"), [(7, (3, 4), [[6, 6], [9, 9], [6, 6]]), (4, (2, 2), [[9, 6], [6, 4]])]
)
def test_same_padding(size, strides, expected, backend):
    inputs = [feed(ones(1, size, size, 1)), ones(1, 3, 3, 1), None]
    assert (
        result(backend, Operator("CONV_2D", inputs, [Tensor()], stride_h=strides[0], stride_w=strides[1])) == expected
    )


def test_zero_padding_takes_part_in_a_max_pool(backend):
    pad = Operator("PAD", [feed(-ones(1, 2, 2, 1)), [[0, 0], [1, 1], [1, 1], [0, 0]]], [Tensor()])
    window = {"padding": 1, "filter_height": 2, "filter_width": 2, "stride_h": 2, "stride_w": 2}
    assert result(backend, pad, Operator("MAX_POOL_2D", pad.outputs, [Tensor()], **window)) == [[0, 0], [0, 0]]


@pytest.mark.parametrize("quantized", [False, True])
def test_depth_multiplier(quantized, backend):
    x, factors = ones(1, 3, 3, 2) * np.float32([1, 10]), np.float32([1, 2, 3, 4])
    inputs, y = [feed(x), ones(1, 3, 3, 4) * factors], Tensor()
    if quantized:
        inputs, y = (
            [feed(x.astype("int8"), 1.0), const(ones(1, 3, 3, 4, dtype="int8"), factors, 0, 3)],
            Tensor("int8", (), 3.0),
        )
    assert result(backend, Operator("DEPTHWISE_CONV_2D", inputs, [y], depth_multiplier=2, **VALID)) == [9, 18, 270, 360]


def test_per_channel_scales(backend):
    inputs = [feed(3 * ones(1, 1, 1, 1, dtype="int8"), 0.5, -1), const(2 * ones(2, 1, 1, 1, dtype="int8"), [1, 2])]
    assert result(backend, Operator("CONV_2D", inputs, [Tensor("int8", (), 0.5)], **VALID)) == [4, 8]


@pytest.mark.parametrize("threads", [1, 2, 3, 4])
def test_quantized_depthwise_on_threads(threads, backend):
    inputs = [feed(ones(1, 17, 17, 8, dtype="uint8"), 1.0), const(ones(1, 3, 3, 8, dtype="uint8"), 1.0)]
    depthwise = Operator("DEPTHWISE_CONV_2D", inputs, [Tensor("uint8", (), 1.0)], **VALID)
    assert result(backend, depthwise, threads=threads) == np.full((15, 15, 8), 9).tolist()


@pytest.mark.parametrize(
    ("options", "expected"),
    [({"half_pixel_centers": True}, [0, 1, 3, 4]), ({}, [0, 2, 4, 4]), ({"align_corners": True}, [0, 4 / 3, 8 / 3, 4])],
)
def test_resize_conventions(options, expected, backend):
    resize = Operator("RESIZE_BILINEAR", [feed(np.float32([[[[0], [4]]]])), [1, 4]], [Tensor()], **options)
    assert result(backend, resize) == pytest.approx(expected)
