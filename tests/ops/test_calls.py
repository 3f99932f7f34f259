"""What the public functions do with their arguments."""

import inspect
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import armrt
from armrt import InputError, Quant, ops
from armrt.ops import _operation
from support.building import build, on_each_backend, run

IMAGE = np.ones((1, 4, 4, 3), np.float32)


def test_importing_armrt_leaves_ops_until_it_is_used():
    program = "import sys, armrt; assert 'armrt.ops' not in sys.modules; assert armrt.ops.relu"
    subprocess.run([sys.executable, "-c", program], check=True)


def test_help_shows_the_signature():
    assert list(inspect.signature(ops.conv2d).parameters)[:4] == ["x", "weights", "bias", "strides"]
    assert all(getattr(ops, name).__name__ == name and getattr(ops, name).__doc__ for name in ops.__all__)


def test_changed_weights_are_never_stale():
    weights = np.ones((2, 3, 3, 3), np.float32)
    first = ops.conv2d(IMAGE, weights)
    weights *= 2
    assert_array_equal(ops.conv2d(IMAGE, weights), 54)
    assert_array_equal(first, 27)


def test_a_graph_copies_its_arrays():
    weights = np.ones((300, 3), np.float32)
    graph = build(lambda x: [ops.fully_connected(x, weights), ops.constant(weights)], (IMAGE.shape,))
    weights[:] = 0
    product, constant = armrt.compile(graph)(IMAGE)
    assert (product.min(), constant.min()) == (3, 1)


def test_equal_numbers_of_different_kinds_are_different_calls():
    whole = np.int32([3])
    assert [ops.mul(whole, factor).dtype for factor in (1, 1.0)] == [np.int32, np.float32]
    assert [ops.div(np.float32([1]), zero)[0] for zero in (0.0, -0.0)] == [np.inf, -np.inf]


def test_a_repeated_call_compiles_once_and_the_cache_is_bounded(monkeypatch):
    compiled, compile_graph = [], armrt.compile
    monkeypatch.setattr(_operation.loading, "compile", lambda graph: compiled.append(graph) or compile_graph(graph))
    for size in range(_operation.CACHED_MODELS + 10):
        for _ in range(2):
            assert_array_equal(ops.neg(np.ones((size, 3, 7), np.int16)), -1)
    assert len(compiled) == _operation.CACHED_MODELS + 10
    assert len(_operation._runners) == _operation.CACHED_MODELS


def test_threads_get_their_own_results():
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda i: ops.square(np.full(1000 + i % 3, i, np.float32)), range(60))
    assert [set(result) for result in results] == [{i * i} for i in range(60)]


def test_arrays_of_every_ordinary_sort():
    x = np.float32([[1, -2], [3, 4]])
    for given in (x.T.copy().T, x.astype(">f4"), x.tolist(), memoryview(x), np.repeat(x, 2, 1)[:, ::2]):
        assert_array_equal(ops.abs(given), abs(x), strict=True)
    assert_array_equal(ops.add(b=x, a=np.float32(1)), x + 1)
    assert_array_equal(ops.reshape(x, np.int64([1, 4])), x.reshape(1, 4))
    assert_array_equal(ops.sub(x, x), 0)


def test_new_tensors():
    assert_array_equal(ops.arange(5, -2, -3), np.int32([5, 2, -1]), strict=True)
    assert_array_equal(ops.arange(0, 1, 0.25), np.float32([0, 0.25, 0.5, 0.75]), strict=True)
    assert_array_equal(ops.arange(3, 0, dtype="int64"), np.int64([]), strict=True)
    ops.fill((2, 3), 7)[:] = 0
    assert_array_equal(ops.fill((2, 3), 7), np.full((2, 3), 7, np.float32), strict=True)
    assert_array_equal(ops.fill([2], np.array(True)), [True, True])


@on_each_backend
def test_options_may_be_graph_values(backend):
    def layers(x, count):
        return ops.fill(ops.shape(x), 2.0), ops.arange(0, count), ops.reshape(x, [count, -1])

    model = armrt.compile(build(layers, ((None, 6),), ((), np.int32)), backends=backend, strict=True)
    for rows, count in [(1, 2), (4, 3)]:
        twos, numbers, reshaped = model(np.ones((rows, 6), np.float32), count)
        assert_array_equal(twos, np.full((rows, 6), 2))
        assert (numbers.tolist(), reshaped.shape) == (list(range(count)), (count, rows * 6 // count))


def test_conversions():
    quant = Quant(0.5, -1)
    stored = ops.quantize([0.25, 0.75, -1000.0, 1000.0], quant)
    assert_array_equal(stored, np.int8([-1, 1, -128, 127]), strict=True)
    assert_array_equal(ops.dequantize(stored, quant), np.float32([0, 1, -63.5, 64]), strict=True)
    assert_array_equal(ops.quantize([[1.0, 1.0]], Quant([0.5, 0.25], 10, axis=1), "uint8"), [[12, 14]])
    assert_array_equal(ops.cast(ops.cast([1.00390625, 1.01171875], "bfloat16"), "float32"), [1, 1.015625])


@on_each_backend
@pytest.mark.parametrize("dtype", ["float32", "float16", "int8", "uint8", "int16", "int32", "int64", "bool"])
def test_movement_keeps_every_type(dtype, backend):
    x = np.arange(48).reshape(2, 1, 3, 2, 2, 2).astype(dtype)

    def moved(x):
        return ops.gather(ops.pad(ops.concat([ops.transpose(x), ops.reverse(ops.transpose(x), 3)]), pads), [3, 0])

    pads = [(1, 0)] * 6
    expected = np.pad(np.concatenate([x.T, np.flip(x.T, 3)]), pads)[[3, 0]]
    assert_array_equal(run(moved, x, backend=backend), expected, strict=True)


@on_each_backend
@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        (ops.sigmoid, (0, 4, 4, 3)),
        (ops.softmax, (0, 4, 4, 3)),
        (ops.layer_norm, (0, 4, 4, 3)),
        (lambda x: ops.local_response_norm(x, 3), (0, 4, 4, 3)),
        (lambda x: ops.conv2d(x, IMAGE), (0, 1, 1, 1)),
        (lambda x: ops.max_pool2d(x, 2), (0, 2, 2, 3)),
        (lambda x: ops.resize(x, 8), (0, 8, 8, 3)),
        (lambda x: ops.space_to_depth(x, 2), (0, 2, 2, 12)),
        (lambda x: ops.fully_connected(x, IMAGE[0, 0]), (0, 4, 4, 4)),
        (lambda x: ops.tile(x, (2, 2, 0, 1)), (0, 8, 0, 3)),
        (lambda x: ops.reduce(x, "sum", 0), (4, 4, 3)),
        (lambda x: ops.pad(x, [(1, 0)] * 4), (1, 5, 5, 4)),
        (lambda x: ops.matmul(ops.transpose(x, (1, 2, 3, 0)), ops.reshape(x, (0, 5))), (4, 4, 3, 5)),
    ],
)
def test_empty_tensors(layer, shape, backend):
    assert_array_equal(run(layer, IMAGE[:0], backend=backend), np.zeros(shape, np.float32), strict=True)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda x: ops.conv2d(x, IMAGE[..., :2]),
            r"conv2d of float32\[1, 4, 4, 3\], float32\[1, 4, 4, 2\]: the weights take 2",
        ),
        (lambda x: ops.conv3d(x, IMAGE), r"conv3d of .*: x must be \[batch, depth, height"),
        (lambda x: ops.conv2d(x, IMAGE, padding="SAME"), "conv2d of .*: the padding 'SAME' is not"),
        (lambda x: ops.conv2d(x, IMAGE, strides=0), "must be positive"),
        (lambda x: ops.conv2d(x, IMAGE, strides=1.5), "conv2d of .*integer"),
        (lambda x: ops.conv2d(x, IMAGE, stride=2), "conv2d: .*'stride'"),
        (lambda x: ops.conv2d(x, np.ones((1, 1, 1, 3))), "float64 operands do not mix .* astype"),
        (lambda x: ops.conv2d(x, None), "conv2d: weights: this NoneType is not a tensor"),
        (lambda x: ops.max_pool2d(x, 5), "max_pool2d of .*does not fit"),
        (lambda x: ops.add(x, [1.0, 2.0]), r"add of float32\[1, 4, 4, 3\], float32\[2\]: the shapes do not broadcast"),
        (lambda x: ops.matmul(x, x), "matmul of .*: the inner dimensions differ"),
        (lambda x: ops.reshape(x, (5, -1)), r"reshape of .*do not fill \[5, -1\]"),
        (lambda x: ops.softmax(x, 4), "softmax of .*no axis 4"),
        (lambda x: ops.reduce(x, "median"), "no 'median' reduction"),
        (lambda x: ops.concat([x, IMAGE[0]]), "concat of .*"),
        (lambda x: ops.split(x, 2, -1), "no 2 equal parts"),
        (lambda x: ops.slice(x, (0, 3, 0, 0), (1, 2, 1, 1)), "from 3 to 5 is not inside"),
        (lambda x: ops.gather(x, [0.5]), "gather of .*not integers"),
        (lambda x: ops.quantize(x, 0.5), "quantize: quant: it takes an armrt.Quant"),
        (lambda x: ops.cast(x, "uint64"), "cast of .*uint64"),
        (lambda x: ops.resize(x, 8, "cubic"), "the method 'cubic' is not"),
    ],
)
def test_bad_arguments_fail_at_the_call(call, message):
    for x in (IMAGE, armrt.Graph().input("x", IMAGE.shape)):
        with pytest.raises(InputError, match=message):
            call(x)


def test_a_bad_dynamic_shape_fails_at_the_run_and_names_the_layer():
    model = armrt.compile(build(lambda x: ops.max_pool2d(x, 5), ((1, None, None, 3),)))
    with pytest.raises(InputError, match=r"max_pool2d.*\[1, 4, 4, 3\].*does not fit"):
        model(IMAGE)
    assert model(np.ones((1, 5, 5, 3), np.float32)).shape == (1, 1, 1, 3)
    with pytest.raises(InputError, match=r"reshape.*integer"):
        armrt.compile(build(lambda x: ops.max_pool2d(ops.reshape(x, [1.5]), 2), ((None,),)))([1.0])


@on_each_backend
@pytest.mark.parametrize("index", [1, -2])
@pytest.mark.parametrize("layer", [ops.gather_nd, lambda x, indices: ops.scatter_nd(x, indices, x)])
def test_an_index_out_of_range(layer, index, backend):
    with pytest.raises(InputError, match="out of range"):
        run(layer, IMAGE, np.int32([[index]]), backend=backend)


@on_each_backend
def test_a_mask_keeps_integers_exact(backend):
    ids, mask = np.int64([2**40 + 1, 2**24 + 1, 7]), np.array([True, True, False])
    masked = run(ops.mul, ids, mask, backend=backend)
    assert masked.dtype == np.int64
    assert_array_equal(masked, ids * mask)


@pytest.mark.parametrize("shapes", [((3, 4), (4, 2)), ((2, 1, 3, 4), (5, 4, 2)), ((4,), (2, 4, 3)), ((4,), (4,))])
def test_integer_matmul_is_exact(shapes):
    a, b = (np.random.default_rng(0).integers(-(2**20), 2**20, shape) for shape in shapes)
    assert_array_equal(ops.matmul(a, b), a @ b, strict=True)


def test_max_pooling_takes_a_plain_image():
    image = np.random.default_rng(0).integers(0, 256, (1, 4, 6, 3), np.uint8)
    assert_array_equal(ops.max_pool2d(image, 2), image.reshape(1, 2, 2, 3, 2, 3).max((2, 4)), strict=True)


def test_a_number_that_its_type_cannot_hold_is_refused():
    with pytest.raises(InputError, match="int8 cannot hold 300"):
        ops.fill((2,), 300, np.int8)
    with pytest.raises(InputError, match="uint8 cannot hold -1"):
        ops.pad(np.uint8([1]), [(1, 1)], value=-1)


def test_a_bare_count_of_padding_is_explained():
    with pytest.raises(InputError, match=r"needs a \(before, after\) pair"):
        ops.pad(IMAGE, 1)


def test_an_error_at_run_time_names_its_layer_once():
    with pytest.raises(InputError, match=r"^gather of int32\[2\], int32\[1\]: an index is out of range"):
        ops.gather([1, 2], [2])
