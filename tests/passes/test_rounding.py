"""No rewrite moves a result where that would show, and none takes numbers out of float32's range."""

import numpy as np
import pytest

from support.onnx_writer import model_for, onnxruntime_outputs

F = np.float32
MULTIPLES = np.arange(1, 41, dtype=F) * 41
NUMBERS = {"c": F(41), "one": F(1), "zero": F(0)}


def assert_same(engine, nodes, x, rtol=0, **constants):
    model = model_for(nodes, {"x": x}, **NUMBERS, **constants)
    (want,) = onnxruntime_outputs(model, {"x": x})
    np.testing.assert_allclose(engine.load(model.SerializeToString())(x), want, rtol=rtol)


@pytest.mark.parametrize(
    "tail",
    [
        "y = Identity(d)",
        "y = Floor(d)",
        "y = Cast<to=6>(d)",
        "t = Sub(d, one) y = Sign(t)",
        "t = Sub(d, one) y = Sqrt(t)",
        "t = Sub(d, one) y = Log(t)",
        "t = Sub(d, one) y = Reciprocal(t)",
        "t = Sub(d, one) y = Less(t, zero)",
        "t = Sub(d, one) y = Cast<to=9>(t)",
        "j = Concat<axis=0>(d, x) y = Floor(j)",
        "m = ReduceMin(d) j = Concat<axis=0>(m, ones) y = ArgMax(j)",
        "p = MatMul(d, eye) y = Floor(p)",
        """s = ReduceSum<keepdims=0>(x) p = Greater(s, c) y = If(p) <
            then_branch = a () => (float[40] f) {f = Floor(d)}, else_branch = b () => (float[40] n) {n = Neg(d)}>""",
        """y = Loop(count, , d) <body = b (int64 i, bool go, float[40] h) => (bool more, float[40] f) {
            more = Identity(go) f = Floor(h)}>""",
    ],
)
def test_a_quotient_stays_exact_where_that_shows(cpu_engine, tail):
    constants = {"ones": np.ones(3, F), "eye": np.eye(40, dtype=F), "count": np.int64(2)}
    assert_same(cpu_engine, f"d = Div(x, c) {tail}", MULTIPLES, 1e-6 * ("Log" in tail), **constants)


def test_a_quotient_stays_exact_on_its_way_out_of_a_branch(cpu_engine):
    nodes = """s = ReduceSum<keepdims=0>(x) p = Greater(s, c) d = If(p) <
        then_branch = a () => (float[40] q) {q = Div(x, c)}, else_branch = b () => (float[40] n) {n = Neg(x)}>
        y = Floor(d)"""
    assert_same(cpu_engine, nodes, MULTIPLES)


def test_a_divisor_is_not_folded_into_weights_whose_sums_are_exact(cpu_engine):
    x = np.stack([MULTIPLES - 7, np.full(40, F(7))], 1)
    assert_same(cpu_engine, "p = MatMul(x, w) d = Div(p, c) y = Floor(d)", x, w=np.ones((2, 3), F))


@pytest.mark.parametrize(
    ("x", "weight", "scale"),
    [(1e-3, 1e3, 1e36), (1e-36, 1e36, 1e3), (1e25, 1e-20, 1e-20), (1e36, 1e-36, 1e-4)],
    ids=["huge scale", "huge weights", "tiny scale", "tiny weights"],
)
def test_a_scale_is_not_folded_where_weights_would_leave_the_range(engine, x, weight, scale):
    constants = {"w": F([[weight], [-weight]]) * F(1.1), "s": F(scale)}
    assert_same(engine, "t = MatMul(x, w) y = Mul(t, s)", F([[x, 2 * x]]), 1e-5, **constants)


@pytest.mark.parametrize(("x", "weight", "scale"), [(1e-36, 1e36, 1e3), (1e36, 1e-36, 1e-4)])
@pytest.mark.parametrize(("layer", "shape"), [("MatMul", (200, 200)), ("Conv", (200, 200, 1, 1))])
def test_nor_is_it_folded_into_many_such_weights(engine, layer, shape, x, weight, scale):
    constants = {"w": np.full(shape, F(weight) * F(1.1)), "s": F(scale)}
    assert_same(engine, f"t = {layer}(x, w) y = Mul(t, s)", np.full((1, *shape[1:]), F(x)), 1e-4, **constants)


def test_one_huge_weight_among_many_keeps_its_scale_apart(engine):
    w, x = np.random.default_rng(0).uniform(1, 2, (200, 200)).astype(F), np.ones((1, 200), F)
    w[77, 133], x[0, 77] = 1e37, 0
    assert_same(engine, "t = MatMul(x, w) y = Mul(t, s)", x, 1e-5, w=w, s=F(1e3))


def test_a_divisor_is_not_folded_into_many_weights_whose_sums_are_exact(cpu_engine):
    x = MULTIPLES[:, None].repeat(200, 1)
    assert_same(cpu_engine, "p = MatMul(x, w) d = Div(p, c) y = Floor(d)", x, w=np.ones((200, 200), F))


def test_a_shift_that_rounds_is_not_cancelled(cpu_engine):
    nodes = "t = MatMul(x, w) a = Add(t, b) y = Sub(a, b)"
    assert_same(cpu_engine, nodes, F([[1], [2], [3]]), w=F([[1.1]]), b=F(3 << 22))


def test_a_scale_is_not_folded_where_the_bias_would_overflow(engine):
    constants = {"w": F([[1.1]]), "b": F([-1.1e36]), "s": F(1e3)}
    assert_same(engine, "t = Gemm(x, w, b) y = Mul(t, s)", F([[1.1e36]]), 1e-5, **constants)


def test_a_product_is_rounded_before_a_sum(cpu_engine):
    assert_same(cpu_engine, "p = Mul(x, a) t = Add(p, b) y = Sign(t)", F([9, 10, 11] * 9), a=F(0.1), b=F(-1))


@pytest.mark.parametrize("node", ["AveragePool<kernel_shape=[41, 1]>", "ReduceMean<axes=[2]>"])
def test_the_mean_of_equal_numbers_is_that_number(cpu_engine, node):
    x = np.broadcast_to(np.arange(1, 21, dtype=F)[:, None, None], (1, 20, 41, 2)).copy()
    model = cpu_engine.load(model_for(f"m = {node}(x) y = Floor(m)", {"x": x}).SerializeToString())
    np.testing.assert_array_equal(model(x), x[:, :, :1])


def test_the_mean_of_a_row_of_equal_numbers_is_that_number(cpu_engine):
    x = np.arange(1, 21, dtype=F)[:, None].repeat(41, 1)
    assert_same(cpu_engine, "m = ReduceMean<axes=[1]>(x) y = Floor(m)", x)
