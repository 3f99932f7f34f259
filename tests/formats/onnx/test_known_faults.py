"""Faults that other runtimes shipped in their ONNX operators."""

import numpy as np
import pytest

from armrt import InputError, UnsupportedError
from support.onnx_writer import check, load, model_for, model_of


def run(engine, nodes, x, **constants):
    x = np.array(x, np.float32)
    return engine.load(model_for(nodes, {"x": x}, **constants).SerializeToString())(x)


def ones(*shape):
    return np.ones(shape, np.float32)


def test_same_padding_with_unequal_strides(engine):
    node = 'y = Conv<auto_pad="SAME_UPPER", strides=[3, 4]>(x, w)'
    assert run(engine, node, ones(1, 1, 7, 7), w=ones(1, 1, 3, 3))[0, 0].tolist() == [[6, 6], [9, 9], [6, 6]]


@pytest.mark.parametrize(("rule", "want"), [("SAME_UPPER", [[9, 6], [6, 4]]), ("SAME_LOWER", [[4, 6], [6, 9]])])
def test_the_side_of_the_odd_pad(engine, rule, want):
    node = f'y = Conv<auto_pad="{rule}", strides=[2, 2]>(x, w)'
    assert run(engine, node, ones(1, 1, 4, 4), w=ones(1, 1, 3, 3))[0, 0].tolist() == want


def test_an_average_leaves_out_the_overhang(engine):
    node = "y = AveragePool<kernel_shape=[2], strides=[2], ceil_mode=1, count_include_pad=1>(x)"
    assert run(engine, node, [[[1, 2, 3, 4, 5]]]).tolist() == [[[1.5, 3.5, 5]]]


def test_zeros_padded_before_a_max_pool_win(engine):
    nodes = "p = Pad(x, pads) y = MaxPool<kernel_shape=[2, 2], strides=[2, 2]>(p)"
    assert run(engine, nodes, -ones(1, 1, 2, 2), pads=np.int64([0, 0, 1, 1] * 2)).tolist() == [[[[0, 0], [0, 0]]]]


def test_depth_multiplier(engine):
    x, w = ones(1, 2, 3, 3) * [[[1]], [[10]]], ones(4, 1, 3, 3) * np.float32([1, 2, 3, 4]).reshape(4, 1, 1, 1)
    assert run(engine, "y = Conv<group=2>(x, w)", x, w=w).ravel().tolist() == [9, 18, 270, 360]


def test_per_channel_scales(engine):
    nodes = """q = QuantizeLinear(x, s, z) a = DequantizeLinear(q, s, z) b = DequantizeLinear<axis=0>(w, ws)
        y = Conv(a, b)"""
    constants = {"s": np.float32(0.5), "z": np.int8(-1), "w": np.full((2, 1, 1, 1), 2, np.int8)}
    assert run(engine, nodes, [[[[2]]]], ws=np.float32([1, 2]), **constants).ravel().tolist() == [4, 8]


@pytest.mark.parametrize(
    ("convention", "want"),
    [("half_pixel", [0, 1, 3, 4]), ("asymmetric", [0, 2, 4, 4]), ("align_corners", [0, 4 / 3, 8 / 3, 4])],
)
def test_resize_conventions(engine, convention, want):
    node = f'y = Resize<mode="linear", coordinate_transformation_mode="{convention}">(x, "", "", sizes)'
    assert run(engine, node, [[[[0, 4]]]], sizes=np.int64([1, 1, 1, 4])).ravel() == pytest.approx(want)


def test_float16_sums_do_not_overflow(engine):
    model = model_of("(float16[64, 64] x) => (float16 y) { s = Mul(x, x) y = ReduceMean<keepdims=0>(s) }")
    assert engine.load(model.SerializeToString())(np.full((64, 64), 8, np.float16)) == np.float16(64)


def test_a_dynamic_dimension_through_shape_arithmetic(engine):
    text = """(float[N, 3, 4] x) => (float[N, 12] y) {
        s = Shape(x) n = Gather(s, first) to = Concat<axis=0>(n, rest) y = Reshape(x, to) }"""
    model = engine.load(model_of(text, first=np.int64([0]), rest=np.int64([-1])).SerializeToString())
    for batch in (1, 2):
        x = np.arange(batch * 12, dtype=np.float32)
        assert model(x.reshape(batch, 3, 4)).tolist() == x.reshape(batch, 12).tolist()


@pytest.mark.parametrize("opset", [1, 6, 30])
def test_an_opset_out_of_range_is_refused(opset):
    """Before opset 7, PRelu's slopes follow the channels, and no attribute says so."""
    with pytest.raises(UnsupportedError, match=f"has opset {opset}, and armrt reads opsets 7 to 29"):
        load(model_for("y = PRelu(x, slopes)", {"x": ones(1, 3, 3, 3)}, opset, slopes=ones(3)))


def test_the_opset_of_a_function_counts_too():
    function = '<domain: "local", opset_import: ["": 6]> Old(a) => (b) { b = Relu(a) }'
    with pytest.raises(UnsupportedError, match="opset 6"):
        load(model_of("(float[1] x) => (float[1] y) { y = local.Old(x) }", functions=function))


def test_private_attributes_are_skipped(engine):
    assert run(engine, 'y = LeakyRelu<alpha=0.5, __source="model.py:7">(x)', [-2]).tolist() == [-1]


@pytest.mark.parametrize(
    ("nodes", "can_help"),
    [
        ("y = local.Mystery(x)", True),
        ("y = Relu<strange=1>(x)", True),
        ("t = Cast<to=8>(x) y = local.Mystery(t)", False),
        ("y = local.Mystery<body = b () => (float z) { z = Relu(x) }>(x)", False),
    ],
)
def test_custom_ops_is_advised_only_where_it_can_help(nodes, can_help):
    with pytest.raises(UnsupportedError) as refusal:
        load(model_for(nodes, {"x": ones(1)}))
    assert ("custom_ops" in str(refusal.value)) == can_help


@pytest.mark.parametrize("given", ["", "b", "a b c"])
def test_a_range_of_floats_is_counted_in_float64(given):
    bounds = {"a": np.array(0, np.float32), "b": np.array(49, np.float32), "c": np.array(0.7, np.float32)}
    inputs = {name: bounds.pop(name) for name in given.split()}
    check(model_for("y = Range(a, b, c)", inputs, **bounds), inputs)


@pytest.mark.parametrize(("stop", "step"), [(1, 0), (-1, 0), (0, 0), (np.nan, 1), (np.inf, 1)])
@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_a_range_without_an_end_is_refused(backend, stop, step):
    model = load(model_of("(float a, float b, float c) => (float[N] y) { y = Range(a, b, c) }"), backend)
    with pytest.raises(InputError, match="step is zero"):
        model(*np.float32([0, stop, step]))


def test_attention_over_no_keys_is_an_empty_sum():
    text = """(float[1, 2, 3, 8] q, float[1, 2, K, 8] k) => (float[1, 2, 3, 8] y) {
        t = Transpose<perm=[0, 1, 3, 2]>(k) s = MatMul(q, t) p = Softmax(s) y = MatMul(p, k) }"""
    check(model_of(text), *({"q": ones(1, 2, 3, 8), "k": ones(1, 2, keys, 8)} for keys in (2, 0, 1)))


@pytest.mark.parametrize("start", [-1, 3])
def test_a_write_outside_a_linear_cache_is_refused(engine, start):
    inputs = {"cache": ones(1, 3, 2), "update": ones(1, 1, 2), "start": np.int64([start])}
    model = engine.load(model_for("y = TensorScatter(cache, update, start)", inputs, opset=24).SerializeToString())
    with pytest.raises(InputError, match="out of range"):
        model.run(inputs)
