"""One compiled model gives the reference's results for a whole series of shapes, and compiles nothing more."""

import sys
from pathlib import Path

import numpy as np
import pytest

import armrt
from armrt import Quant, ops
from support.building import build, listed, quantized
from support.closeness import assert_close, steps_for
from support.engines import HostileArena, guarded
from support.models import normal

IMAGES = [(1, 9, 8), (2, 24, 31), (1, 7, 7), (0, 9, 9), (3, 8, 40), (1, 9, 8)]
SEQUENCES = [(1, 5), (2, 70), (1, 1), (0, 3), (3, 3), (1, 17)]
CHANNELS, QUANT = 16, Quant(0.03, 3)


def int8(x):
    return ops.quantize(x, QUANT, np.int8)


def weights(*shape):
    return normal(*shape) / np.sqrt(np.prod(shape[1:]), dtype=np.float32)


def int8_weights(*shape):
    return quantized(weights(*shape), np.int8, symmetric=True)


def attend(x):
    return ops.matmul(ops.softmax(ops.matmul(x, x, transpose_b=True)), x)


def block(x):
    wide = ops.relu(ops.conv2d(x, weights(48, 1, 1, 16), normal(48)))
    wide = ops.hard_swish(ops.depthwise_conv2d(wide, weights(1, 3, 3, 48), padding="same"))
    return ops.add(x, ops.conv2d(wide, weights(16, 1, 1, 48)))


ON_IMAGES = {
    "conv": lambda x: ops.relu(ops.conv2d(x, weights(32, 3, 3, 16), normal(32), padding="same")),
    "strided conv": lambda x: ops.conv2d(x, weights(8, 3, 3, 16), strides=2, padding="same"),
    "dilated conv": lambda x: ops.conv2d(x, weights(8, 3, 3, 16), dilations=2),
    "grouped conv": lambda x: ops.conv2d(x, weights(8, 3, 3, 8), groups=2, padding="same"),
    "strided depthwise": lambda x: ops.depthwise_conv2d(x, weights(1, 5, 5, 16), strides=2, padding="same"),
    "transposed conv": lambda x: ops.conv_transpose2d(x, weights(8, 4, 4, 16), strides=2, padding="same"),
    "transposed conv of one channel": lambda x: ops.conv_transpose2d(x, weights(1, 3, 3, 16), strides=2),
    "block": block,
    "int8 conv": lambda x: int8(ops.conv2d(int8(x), int8_weights(32, 3, 3, 16), padding="same")),
    "int8 strided conv": lambda x: int8(ops.conv2d(int8(x), int8_weights(8, 3, 3, 16), strides=2, padding="same")),
    "int8 depthwise": lambda x: int8(ops.depthwise_conv2d(int8(x), int8_weights(1, 3, 3, 16), padding="same")),
    "int8 strided depthwise": lambda x: int8(
        ops.depthwise_conv2d(int8(x), int8_weights(1, 3, 3, 16), strides=2, padding="same")
    ),
    "int8 transposed conv": lambda x: int8(ops.conv_transpose2d(int8(x), int8_weights(8, 2, 2, 16), strides=2)),
    "int8 pools": lambda x: [int8(pool(int8(x), 2)) for pool in (ops.max_pool2d, ops.average_pool2d)],
    "int8 mean": lambda x: int8(ops.reduce(int8(x), "mean", (1, 2))),
    "max pool": lambda x: ops.max_pool2d(x, 3, strides=2, padding="same"),
    "average pool": lambda x: ops.average_pool2d(x, 3, strides=2, padding="same"),
    "pool that rounds up": lambda x: ops.max_pool2d(x, 3, strides=2, ceil_mode=True),
    "mean": lambda x: ops.reduce(x, "mean", (1, 2)),
    "instance norm": ops.instance_norm,
    "resize": lambda x: [ops.resize(x, (12, 10), method) for method in ("nearest", "bilinear")],
    "pad": lambda x: [ops.pad(x, ((0, 0), (1, 2), (2, 1), (0, 0)), mode) for mode in ("constant", "reflect")],
    "depth to space": lambda x: ops.depth_to_space(x, 2),
    "transpose": lambda x: ops.transpose(x, (0, 3, 2, 1)),
}
ON_SEQUENCES = {
    "dense": lambda x: ops.gelu(ops.fully_connected(ops.layer_norm(x), weights(40, 16), normal(40))),
    "int8 dense": lambda x: int8(ops.fully_connected(int8(x), int8_weights(40, 16))),
    "attention": attend,
    "products of two inputs": lambda x: [ops.matmul(x, x, transpose_b=True), ops.matmul(x, x, transpose_a=True)],
    "int8 product of two inputs": lambda x: ops.matmul(int8(x), int8(x), transpose_b=True),
    "softmax": lambda x: [ops.softmax(x, 1), ops.log_softmax(ops.transpose(x, (0, 2, 1)))],
    "reductions": lambda x: [ops.reduce(x, kind, 1) for kind in ("sum", "max", "mean")] + [ops.arg_max(x, 1)],
    "concat": lambda x: [ops.concat([x, ops.neg(x)], axis) for axis in range(3)],
    "reverse and tile": lambda x: ops.tile(ops.reverse(x, (1,)), (1, 2, 1)),
    "slice": lambda x: ops.strided_slice(x, (0, 1, 0), (99, -1, 9), (1, 2, 1)),
    "gather": lambda x: ops.gather(x, np.int32([0, 0]), axis=1),
    "flatten": lambda x: ops.reshape(ops.tanh(x), (-1, 8)),
    "top k": lambda x: ops.top_k(x, 3),
}
SERIES = [(*case, IMAGES) for case in ON_IMAGES.items()] + [(*case, SEQUENCES) for case in ON_SEQUENCES.items()]


@pytest.mark.parametrize(("name", "function", "shapes"), SERIES, ids=[name for name, _, _ in SERIES])
def test_one_program_runs_a_series_of_shapes(name, function, shapes, cpu_engine):
    graph = build(function, (((None,) * len(shapes[0]) + (CHANNELS,)),))
    model = cpu_engine.compile(graph)
    model._arena = HostileArena()
    for shape in shapes:
        x = normal(*shape, CHANNELS)
        reference = armrt.compile(build(function, (x.shape,)), backends="reference")
        for got, want, spec in zip(listed(model(guarded(x))), listed(reference(x)), reference.outputs, strict=True):
            assert_close(got, want, 1e-4, steps_for(spec, 1e-4))
    assert len(model._blueprint.variants) == 1


def test_a_new_shape_runs_no_compiler_code():
    model = armrt.compile(build(lambda x: attend(ON_SEQUENCES["dense"](x)), ((None, None, CHANNELS),)))
    model(normal(1, 4, CHANNELS))
    inputs, files = [normal(*shape, CHANNELS) for shape in SEQUENCES], set()
    sys.setprofile(lambda frame, *_: files.add(Path(frame.f_code.co_filename)))
    try:
        for x in inputs:
            model(x)
    finally:
        sys.setprofile(None)
    package = Path(armrt.__file__).parent
    parts = {file.relative_to(package).parts[0] for file in files if file.is_relative_to(package)}
    assert parts <= {"runtime", "model.py", "_support", "errors.py"}


@pytest.mark.parametrize("dtype", [np.float32, np.int8, np.uint8, np.int32, np.int64, bool])
def test_the_extreme_of_nothing_is_the_identity(dtype, cpu_engine):
    def extremes(x):
        return [ops.reduce(x, kind, axes) for kind in ("min", "max") for axes in (0, 1, None)]

    graph = build(extremes, ((None, None), dtype))
    model, reference = cpu_engine.compile(graph), armrt.compile(graph, backends="reference")
    model._arena = HostileArena()
    for shape in [(3, 2), (3, 0), (0, 3), (0, 0)]:
        x = np.ones(shape, dtype)
        for got, want in zip(model(guarded(x)), reference(x), strict=True):
            np.testing.assert_array_equal(got, want, strict=True)


def test_a_depthwise_convolution_takes_dynamic_channels():
    def convolve(x):
        return ops.depthwise_conv2d(x, weights(1, 3, 3, 8))

    model = armrt.compile(build(convolve, ((None,) * 4,)))
    for x in (normal(1, 5, 6, 8), normal(2, 4, 4, 4)):
        assert_close(model(x), convolve(x), 1e-4)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, i: ops.gather(x, i),
        lambda x, i: ops.gather_nd(x, i),
        lambda x, i: ops.scatter_nd(x, i, ops.gather_nd(x, np.int32([0, 0]))),
    ],
)
def test_indices_are_checked_though_there_is_nothing_to_move(function):
    x, inside, outside = normal(3, 3, 0), np.int32([-3, 2]), np.int32([0, 3])
    as_input = armrt.compile(build(function, (x.shape,), ((2,), np.int32)))
    as_constant = armrt.compile(build(lambda x: function(x, outside), ((3, None, None),)))
    assert as_input(x, inside).size == 0
    for call in (lambda: as_input(x, outside), lambda: as_constant(x)):
        with pytest.raises(armrt.InputError, match="an index is out of range"):
            call()
