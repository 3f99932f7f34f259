"""What exporters write for dynamic axes is right at each shape, and is compiled only once."""

import numpy as np
import pytest

from armrt import InputError
from support.models import normal
from support.onnx_writer import check, model_for, model_of, random_integers


def check_one_program(model, *feeds):
    assert len(check(model, *feeds)._blueprint.variants) == 1


@pytest.mark.parametrize(
    ("axes", "options"),
    [
        ("w", 'mode="nearest"'),
        ("w", 'mode="linear"'),
        ("h, w", 'mode="nearest", nearest_mode="floor", coordinate_transformation_mode="asymmetric"'),
        ("h, w", 'mode="linear", coordinate_transformation_mode="align_corners"'),
        ("h, w", 'mode="cubic"'),
        ("h, w", 'mode="cubic", exclude_outside=1'),
    ],
)
def test_interpolating_to_the_size_of_another_tensor(options, axes):
    inputs = f"float[1, 2, {axes}] x, float[1, 2, {axes.upper()}] like"
    model = model_of(
        f"({inputs}) => (float[1, 2, {axes.upper()}] y) {{ s = Shape(like) y = Resize<{options}>(x, , , s) }}"
    )
    rank = len(axes.split(","))
    sizes = [((4, 6), (9, 13)), ((5, 3), (11, 8)), ((7, 7), (15, 17))]
    check_one_program(model, *({"x": normal(1, 2, *a[:rank]), "like": normal(1, 2, *b[:rank])} for a, b in sizes))


def test_attention_over_a_growing_past():
    model = model_of(
        """(float[1, 2, n, 4] x, float[1, 2, p, 4] past)
        => (float[1, 2, n, 4] y, float[1, 2, t, 4] k, float[1, 2, t, 4] v)
        { y, k, v = Attention<is_causal=1>(x, x, x, , past, past) }""",
        opset=23,
    )
    check_one_program(model, *({"x": normal(1, 2, n, 4), "past": normal(1, 2, p, 4)} for n, p in [(2, 3), (5, 9)]))


def test_an_index_from_a_size_is_a_slice_and_is_checked():
    nodes = "s = Shape(x) n = Gather(s, zero) i = Sub(n, one) y = Gather<axis=1>(x, i)"
    model = model_of(f"(float[b, n] x) => (float[b] y) {{ {nodes} }}", zero=np.int64(0), one=np.int64(1))
    loaded = check(model, {"x": normal(2, 5)}, {"x": normal(4, 6)})
    with pytest.raises(InputError, match="index 4 is out of range on axis 1"):
        loaded(normal(5, 3))


def test_a_slice_takes_the_least_int64_as_an_input():
    model = model_of("(float[n] x, int64[1] start, int64[1] end) => (float[m] y) { y = Slice(x, start, end) }")
    limits = [(0, -(2**63)), (-(2**63), 2**63 - 1), (2**63 - 1, -(2**63)), (1, -1)]
    check_one_program(model, *({"x": normal(7), "start": np.int64([a]), "end": np.int64([b])} for a, b in limits))


@pytest.mark.parametrize(
    ("node", "inputs"),
    [
        ("GatherND(x, i)", {"x": normal(3, 4), "i": np.int64([[2], [0]])}),
        ("ScatterND(x, i, u)", {"x": normal(3, 4), "i": np.int64([[2], [0]]), "u": normal(2, 4)}),
        ("Attention(x, x, x)", {"x": normal(1, 2, 3, 4)}),
        ("RotaryEmbedding(x, c, c)", {"x": normal(1, 2, 3, 4), "c": normal(1, 3, 2)}),
        ("MatMulInteger(a, b)", {"a": random_integers(2, 5), "b": random_integers(5, 3)}),
    ],
)
def test_a_size_that_must_be_static_may_be_declared_dynamic(node, inputs):
    model = model_for(f"y = {node}", inputs, opset=23)
    for declared in model.graph.input:
        for dimension in declared.type.tensor_type.shape.dim:
            dimension.Clear()
    check(model, inputs)


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("operator", ["Conv<group=2>", "ConvTranspose"])
def test_a_convolution_takes_weights_of_dynamic_shape(operator, rank):
    sizes = ", ".join("?" * (rank + 2))
    model = model_of(f"(float[{sizes}] x, float[{sizes}] w) => (float[{sizes}] y) {{ y = {operator}(x, w) }}")
    check(model, *({"x": normal(1, 4, *[4] * rank), "w": normal(4, 2, *[taps] * rank)} for taps in (2, 3)))


def test_any_number_of_filters_runs_in_one_program():
    model = model_of("(float[1, 4, h, w] x, float[n, 4, 1, 1] k) => (float[1, n, h, w] y) { y = Conv(x, k) }")
    check_one_program(model, *({"x": normal(1, 4, 5, 6), "k": normal(n, 4, 1, 1)} for n in (3, 20, 1)))


@pytest.mark.parametrize("start", ["Reshape(x, flat)", "Reshape(negated, flat)", "Squeeze(first, zero)"])
def test_a_growing_variable_of_a_loop_starts_with_its_own_shape(start):
    body = """body(int64 i, bool c, float[k] v) => (bool d, float[j] w) { d = Identity(c) w = Concat<axis=0>(v, v) }"""
    nodes = f"negated = Neg(x) first = Slice(x, zero, one) s = {start} y = Loop(count, , s)<body={body}>"
    constants = {"flat": np.int64([-1]), "zero": np.int64([0]), "one": np.int64([1])}
    model = model_of(f"(float[2, n] x, int64 count) => (float[m] y) {{ {nodes} }}", **constants)
    check_one_program(model, *({"x": normal(2, n), "count": np.array(count)} for n, count in [(3, 2), (5, 0), (1, 3)]))


def test_attention_whose_scale_follows_from_a_dynamic_head_size():
    model = model_of("(float[1, 2, 3, d] x) => (float[1, 2, 3, d] y) { y = Attention(x, x, x) }", opset=23)
    check(model, {"x": normal(1, 2, 3, 4)}, {"x": normal(1, 2, 3, 8)})
