"""If, Loop, Scan, local functions and custom operators."""

import numpy as np
import pytest

import armrt
from support.models import normal
from support.onnx_writer import check, load, model_of

X = normal(3)


def steps_of(model):
    return {step.op for step in model.placement}


def test_a_branch_on_data_is_taken_at_run_time():
    text = """(float[3] x) => (float[3] y) {
        total = ReduceSum<keepdims=0>(x) positive = Greater(total, zero) twice = Add(x, x)
        y = If(positive) <then_branch = a () => (float[3] r) { r = Mul(twice, w) },
                          else_branch = b () => (float[3] r) { r = Identity(x) }> }"""
    model = check(model_of(text, zero=np.float32(0), w=X), {"x": X}, {"x": -X})
    assert len(model._blueprint.variants) == 1


def test_branches_of_different_sizes_share_a_program():
    text = """(float[3] x, int64 rate) => (float[N] y) { high = Equal(rate, usual)
        y = If(high) <then_branch = a () => (float[6] r) { r = Concat<axis=0>(x, x) },
                      else_branch = b () => (float[3] r) { r = Neg(x) }> }"""
    model = model_of(text, usual=np.int64(16000))
    loaded = check(model, *({"x": X, "rate": np.array(rate)} for rate in (16000, 8000, 16000)))
    assert len(loaded._blueprint.variants) == 1


LOOP = """(float[3] x, int64 count) => (float[3] y, float[N, 3] all) {
    y, all = Loop(%s, yes, x) <body = b (int64 i, bool going, float[3] last)
            => (bool again, float[3] next, float[3] out) {
        is_first = Equal(i, zero)
        step = If(is_first) <then_branch = a () => (float[3] r) { r = Abs(x) },
                             else_branch = b () => (float[3] r) { r = Mul(x, x) }>
        next = Add(last, step) out = Neg(next) %s }> }"""
LOOP_CONSTANTS = {"yes": np.array(True), "zero": np.int64(0), "many": np.int64(40)}


@pytest.mark.parametrize(
    ("limit", "again"),
    [
        ("count", "again = Identity(going)"),
        ("many", "again = Identity(going)"),
        ("many", "again = Less(i, count)"),
        ('""', "again = Less(i, count)"),
    ],
)
def test_loops(limit, again):
    check(model_of(LOOP % (limit, again), **LOOP_CONSTANTS), *({"x": X, "count": np.array(n)} for n in (2, 30, 50)))


def test_a_loop_of_no_iterations():
    last, stacked = load(model_of(LOOP % ("count", "again = Identity(going)"), **LOOP_CONSTANTS))(X, 0)
    assert (last.tolist(), stacked.shape) == (X.tolist(), (0, 3))


def test_a_loop_whose_shapes_grow():
    text = """(float[3] x) => (float[N] y) {
        y = Loop(many, yes, x) <body = b (int64 i, bool going, float[] last) => (bool again, float[] next) {
            again = Identity(going) next = Concat<axis=0>(last, x) }> }"""
    model = model_of(text, **LOOP_CONSTANTS)
    np.testing.assert_array_equal(load(model)(X), np.tile(X, 41))


@pytest.mark.parametrize("length", [4, 25])
def test_scan(length):
    text = """(float[3] start, float[3, N] x) => (float[3] y, float[3, N] all) {
        y, all = Scan(start, x) <num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
            scan_output_axes = [1], scan_output_directions = [1],
            body = b (float[3] last, float[3] item) => (float[3] next, float[3] out) {
                next = Add(last, item) out = Mul(next, start) }> }"""
    check(model_of(text), {"start": X, "x": normal(3, length)})


def test_functions_nest_and_pass_attributes():
    functions = """<domain: "local", opset_import: ["": 17]>
        Leaky <slope: float = 0.5> (a) => (b) { b = LeakyRelu<alpha: float = @slope>(a) }
        <domain: "local", opset_import: ["": 17, "local": 1]>
        Twice <inner> (a, low) => (b) {
            t = local.Leaky<slope: float = @inner>(a) u = local.Leaky(t) b = Clip(u, low) }"""
    model = model_of("(float[2] x) => (float[2] y) { y = local.Twice<inner=0.25>(x) }", functions=functions)
    assert load(model)([-8, 8]).tolist() == [-1, 8]


def test_a_function_that_calls_itself():
    functions = '<domain: "local", opset_import: ["local": 1]> Again (a) => (b) { b = local.Again(a) }'
    with pytest.raises(armrt.ModelError, match="nests over 32 deep"):
        load(model_of("(float x) => (float y) { y = local.Again(x) }", functions=functions))


def test_a_custom_operator_gets_its_attributes():
    model = model_of("(float[N] x) => (float[M] y) { r = local.Repeat<times=2>(x) y = Neg(r) }")
    loaded = load(model, custom_ops={"Repeat": lambda x, times: np.repeat(x, times)})
    assert loaded([1, 2]).tolist() == [-1, -1, -2, -2]
    with pytest.raises(armrt.InputError, match=r"local\.Repeat.*TypeError"):
        load(model, custom_ops={"local.Repeat": np.negative})([1])


def test_a_branch_on_a_counter_is_a_jump_and_not_a_program_for_each_value():
    model = model_of(
        """(float[3] x, int64 step) => (float[3] y) {
            later = Greater(step, zero)
            y = If<then_branch = a () => (float[3] t) { t = Neg(x) },
                   else_branch = b () => (float[3] e) { e = Abs(x) }>(later)
        }""",
        zero=np.int64(0),
    )
    loaded = check(model, *({"x": normal(3), "step": np.array(step)} for step in range(3)))
    assert "if" in steps_of(loaded)


def test_a_branch_that_is_not_taken_need_not_fit():
    model = model_of(
        """(float[n] x, float level) => (float[m] y) {
            loud = Greater(level, zero)
            y = If<then_branch = a () => (float[m] t) { t = Add(x, three) },
                   else_branch = b () => (float[m] e) { e = Abs(x) }>(loud)
        }""",
        zero=np.float32(0),
        three=normal(3),
    )
    loaded = check(model, {"x": normal(5), "level": np.array(-1, np.float32)})
    with pytest.raises(armrt.InputError, match="do not broadcast"):
        loaded(normal(5), 1.0)
