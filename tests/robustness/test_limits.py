"""Past a stated limit the refusal is clear, and comes before the work or the memory is spent."""

import os
import tracemalloc
from unittest import mock

import numpy as np
import pytest

import armrt
from armrt import ops
from armrt._support import limits
from armrt.ir.graph import constant
from support.building import build, on_each_backend
from support.onnx_writer import load, model_of

MIB = 1 << 20


def dense_layers(x):
    weights = np.ones((1024, 1024), np.float32)
    return ops.fully_connected(ops.sigmoid(ops.fully_connected(x, weights)), weights[:1])


def peak_bytes_of_refusal(error, message, function, *arguments, **options):
    tracemalloc.start()
    try:
        with pytest.raises(error, match=message):
            function(*arguments, **options)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_vast_file(tmp_path):
    (path := tmp_path / "vast.onnx").touch()
    os.truncate(path, limits.LARGEST_FILE_BYTES + 1)
    with pytest.raises(armrt.UnsupportedError, match="over the limit"):
        armrt.load(path)


@pytest.mark.parametrize(
    ("layer", "shape", "message"),
    [
        (lambda x: ops.tile(x, [1 << 16, 1 << 15]), (1, 1), "limit of .* elements"),
        (lambda x: ops.tile(x, [1, 1 << 40]), (0, 1), "limit of .* elements"),
        (lambda x: ops.reshape(x, [1] * (limits.MOST_AXES + 1)), (1,), "limit of 24 axes"),
        (lambda x: ops.max_pool2d(x, (1, limits.LONGEST_WINDOW + 1), padding="same"), (1, 2, 2, 1), "a window"),
        (lambda x: ops.max_pool2d(x, 1, strides=1 << 40), (1, 2, 2, 1), "stride"),
    ],
)
def test_a_vast_tensor_or_window(layer, shape, message):
    with pytest.raises(armrt.InputError, match=message):
        armrt.compile(build(layer, (shape,)))


@on_each_backend
def test_the_most_axes_are_usable(backend):
    x = np.arange(32, dtype=np.float32).reshape([2, 1, 1, 1] * 5 + [1] * (limits.MOST_AXES - 20))
    graph = build(lambda x: ops.add(ops.transpose(x, list(range(x.rank))[::-1]), x), (x.shape,))
    np.testing.assert_array_equal(armrt.compile(graph, backends=backend)(x), x.T + x)


def test_with_32_bit_addresses_bytes_are_limited_too():
    with mock.patch("armrt.ir.tensor.LARGEST_BYTES", 2**31 - 1), pytest.raises(armrt.InputError, match="536,870,911"):
        armrt.Graph().input("x", (1 << 29,))
    with mock.patch("armrt._support.limits.LARGEST_BYTES", 2**31 - 1), pytest.raises(armrt.Error, match="can address"):
        armrt.compile(build(lambda x: [ops.neg(x), ops.abs(x)], ((1 << 28,),)), memory_limit=1 << 40)


def test_a_small_file_cannot_ask_for_a_vast_constant():
    model = model_of("(float x) => (float y) { a = ConstantOfShape(n) b = ReduceSum(a) y = Add(x, b) }", n=[1 << 30])
    assert peak_bytes_of_refusal(armrt.UnsupportedError, "computing a constant", load, model) < 8 * MIB


def test_nor_for_a_vast_window_over_one():
    with pytest.raises(armrt.UnsupportedError, match="computing a constant"):
        ops.average_pool2d(constant(np.ones((1, 4, 4, 1), np.float32)), 2000, strides=1, padding="same")


def test_large_weights_may_fold_into_larger_ones():
    weights = constant(np.broadcast_to(np.float32(1), (1 << 13, 1 << 13)))
    assert ops.pad(weights, [(0, 1 << 13), (0, 0)]).constant


@pytest.mark.parametrize("step", ["Concat<axis=0>(a, x)", "Add(a, one)"])
def test_loops_that_are_unrolled_count_as_layers(step):
    loop = f"""(float[1] x) => (float[N] y) {{ y = Loop(count, , one) <body = b (int64 i, bool c, float[N] a)
        => (bool d, float[M] z) {{ d = Identity(c) z = {step} }}> }}"""
    model = model_of(loop, count=16, one=np.float32([1]))
    assert load(model)([1.0]).sum() == 17
    with (
        mock.patch("armrt._support.budget.MOST_LAYERS", 20),
        pytest.raises(armrt.UnsupportedError, match="limit of 20 layers"),
    ):
        load(model)


@on_each_backend
def test_an_endless_loop_ends(backend):
    def count_down(n):
        return ops.while_(lambda n: ops.not_equal(n, 0), lambda n: [ops.sub(n, 1)], [n])

    model = armrt.compile(build(count_down, ((), np.int32)), backends=backend)
    with mock.patch("armrt.ir.primitives.control.MOST_ITERATIONS", 9):  # NumPy would take minutes
        with pytest.raises(armrt.UnsupportedError, match="may never end"):
            model(-1)
        assert model(9) == 0


def test_so_does_one_that_keeps_appending():
    text = """(int64 count, float[1] x) => (float[?] y) { y = Loop(count, , x) <body = body
        (int64 i, bool c, float[?] some) => (bool c, float[?] more) { more = Concat<axis=0>(some, x) }> }"""
    model = load(model_of(text), "cpu")
    with pytest.raises(armrt.UnsupportedError, match="make a tensor grow"):
        model(1 << 17, np.float32([2]))
    assert model(30_000, np.float32([2])).tolist() == [2] * 30_001


def test_the_memory_limit_is_checked_before_weights_or_arena_are_allocated():
    graph = build(dense_layers, ((4096, 1024),))
    memory = armrt.compile(graph).memory
    needed = memory.arena_bytes + memory.weight_bytes + 4096 * 4
    armrt.compile(graph, memory_limit=needed)
    message = f"needs at least {needed:,} bytes, and memory_limit is"
    assert peak_bytes_of_refusal(armrt.Error, message, armrt.compile, graph, memory_limit=needed - 1) < MIB


def test_the_memory_limit_holds_for_each_new_shape(engine):
    model = engine.compile(build(dense_layers, ((None, 1024),)), memory_limit=6 * MIB)
    x = np.zeros((1024, 1024), np.float32)
    with pytest.raises(armrt.Error, match="memory_limit"):
        model(x)
    assert model(x[:1]) == 512


def test_by_default_the_limit_is_the_machines_memory():
    graph = build(lambda x: ops.tile(x, [1 << 24]), ((1,),))
    with mock.patch("os.sysconf", return_value=4096), pytest.raises(armrt.Error, match="this machine has 16,777,216"):
        armrt.compile(graph)


@pytest.mark.parametrize("limit", [0, -1, 1.5, "1G"])
def test_a_memory_limit_is_a_number_of_bytes(limit):
    with pytest.raises(armrt.InputError, match="memory_limit must be"):
        armrt.compile(build(ops.neg, ((1,),)), memory_limit=limit)
