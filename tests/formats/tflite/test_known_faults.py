"""Faults that other runtimes shipped, as TFLite files, with answers worked out by hand."""

import numpy as np
import pytest

from armrt import InputError
from support.building import on_each_backend
from support.tflite_cases import check, load
from support.tflite_writer import Operator, Subgraph, Tensor, const, feed, litert, write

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


def nearest(x, size, align_corners, half_pixel_centers):
    flags = {"align_corners": align_corners, "half_pixel_centers": half_pixel_centers}
    return Operator("RESIZE_NEAREST_NEIGHBOR", [x, list(size)], [Tensor()], **flags)


@pytest.mark.parametrize("half_pixel_centers", [False, True])
@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize(("shape", "size"), [((14, 26), (46, 22)), ((416, 3), (320, 123)), ((5, 4), (1, 8))])
def test_nearest_resize_picks_litert_s_pixel(shape, size, align_corners, half_pixel_centers, backend):
    x = np.arange(np.prod(shape), dtype=np.float32).reshape(1, *shape, 1)
    check(nearest(feed(x), size, align_corners, half_pixel_centers), backend=backend, tolerance=0)


def test_nearest_resize_of_a_dynamic_width(backend):
    file = write(nearest(feed(ones(1, 1, 14, 1), shape=(1, 1, -1, 1)), (2, 46), False, False))
    model, oracle = load(file, backend), litert(file)
    for width in (14, 23, 26, 30):
        x = np.arange(width, dtype=np.float32).reshape(1, 1, width, 1)
        np.testing.assert_array_equal(model(x), oracle(x)[0])


def test_a_plain_nearest_resize_is_one_step(backend):
    model = load(write(nearest(feed(ones(1, 13, 13, 4)), (26, 39), False, True)), backend)
    assert len(model.placement) == 1


@pytest.mark.parametrize("name", ["SUM", "MEAN", "REDUCE_MAX"])
@pytest.mark.parametrize("axes", [[0], [-1]])
def test_a_reduction_of_a_scalar(name, axes, backend):
    assert result(backend, Operator(name, [feed(np.float32(2.5)), axes], [Tensor()])) == 2.5


@pytest.mark.parametrize("quantized", [False, True])
def test_a_pruned_channel_has_a_scale_of_zero(quantized, backend):
    weights = const(np.int8([[2, 2], [0, 0], [1, 3]]).reshape(3, 1, 1, 2), [0.5, 0, 1])
    inputs, y = [feed(ones(1, 1, 1, 2)), weights, np.float32([1, 0, 1])], Tensor()
    if quantized:
        bias = const(np.int32([2, 2**31 - 1, 1]), [0.5, 0, 1])
        inputs, y = [feed(ones(1, 1, 1, 2, dtype="int8"), 1.0), weights, bias], Tensor("int8", (), 1.0)
    assert result(backend, Operator("CONV_2D", inputs, [y], **VALID)) == [3, 0, 5]


@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_a_cast_of_a_spectrum_keeps_its_real_part(dtype, backend):
    signal = feed(np.random.default_rng(0).normal(size=(3, 1, 16)).astype("float32"))
    transform = Operator("RFFT2D", [signal, [1, 16]], [Tensor("complex64")])
    check(Subgraph(transform, Operator("CAST", transform.outputs, [Tensor(dtype)])), backend=backend)


@pytest.mark.parametrize(("part", "expected"), [("REAL", [1, -2]), ("IMAG", [0, 0])])
def test_a_cast_to_complex_numbers(part, expected, backend):
    cast = Operator("CAST", [feed(np.int32([1, -2]))], [Tensor("complex64")])
    assert result(backend, cast, Operator(part, cast.outputs, [Tensor()])) == expected


def test_a_uint16_input_as_depth_cameras_give(backend):
    check(Operator("CAST", [feed(np.uint16([0, 40000, 65535]))], [Tensor()]), backend=backend)


def test_float64_keeps_its_precision(backend):
    wide = Operator("CAST", [feed(np.int64([1798541187]))], [Tensor("float64")])
    elapsed = Operator("SUB", [*wide.outputs, const(np.float64([1798541000]))], [Tensor("float64")])
    assert result(backend, wide, elapsed) == 187


@pytest.mark.parametrize("given", [feed, const])
def test_a_range_of_floats_is_counted_in_float32(given, backend):
    start, stop, step = (np.array(x, np.float32) for x in (0, 49, 0.7))
    check(Operator("RANGE", [start, given(stop), step], [Tensor()]), backend=backend)


def test_one_program_splits_by_any_sizes(backend):
    x = np.arange(7, dtype=np.float32)
    inputs = [feed(x), feed(np.int32([3, 4])), np.int32(0)]
    model = load(write(Subgraph(Operator("SPLIT_V", inputs, [Tensor(), Tensor()], num_splits=2))), backend)
    for sizes, cut in ([3, 4], 3), ([-1, 2], 5), ([7, -1], 7), ([1, -1], 1):
        assert [part.tolist() for part in model(x, np.int32(sizes))] == [x[:cut].tolist(), x[cut:].tolist()]
    for sizes in [-1, -1], [2, 2], [8, -1]:
        with pytest.raises(InputError):
            model(x, np.int32(sizes))
    assert len(model._blueprint.variants) == 1
