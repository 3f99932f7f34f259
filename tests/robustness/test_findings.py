"""The smallest case of each kind of fault that the fuzzer has found."""

import numpy as np
import pytest

import armrt
from armrt import layers, ops
from armrt.errors import OutOfMemoryError
from support.building import build
from support.models import normal
from support.onnx_writer import load, model_for, model_of, random_integers
from support.tflite_writer import Operator, Tensor, feed, write

VAST = (1 << 31) - 1

TABLES = {
    "range": (lambda x: ops.arange(0, 1 << 40), (1,)),
    "one hot": (lambda x: layers.one_hot(ops.cast(x, np.int32), 1 << 62), (1,)),
    "mirrored pad": (lambda x: ops.pad(x, [(0, VAST - 9)], "reflect"), (2,)),
    "resize": (lambda x: ops.resize(x, (1, VAST)), (1, 1, 1, 1)),
    "fourier": (lambda x: layers.rfft(x, [1 << 30]), (4,)),
    "fourier's twiddle factors": (lambda x: layers.rfft(x, [1 << 24]), (4,)),
}


@pytest.mark.parametrize(("layer", "shape"), TABLES.values(), ids=TABLES)
def test_a_table_whose_size_a_file_chooses_is_refused_before_it_is_built(layer, shape):
    with pytest.raises(armrt.Error, match="the limit of") as caught:
        armrt.compile(build(layer, (shape,)))
    assert not isinstance(caught.value, OutOfMemoryError)


def ones(*shape):
    return np.ones(shape, np.float32)


COUNTS = ["NonMaxSuppression(x, x, n)", "OneHot(x, n, pair)", "TopK(x, n)", "CumSum(x, n)", "Range(n, n, n)"]


@pytest.mark.parametrize("node", COUNTS)
@pytest.mark.parametrize("number", [np.nan, np.inf])
def test_a_count_that_is_no_number_is_refused(node, number):
    model = model_for(f"y = {node}", {"x": ones(1, 4, 4)}, n=np.float32(number), pair=ones(2))
    with pytest.raises(armrt.Error, match=r"where a count or an axis is needed|not finite"):
        load(model)


@pytest.mark.parametrize(("low", "high"), [(0, 1e-45), (-3e38, 3e38)])
def test_levels_that_float32_cannot_count_are_refused(low, high):
    with pytest.raises(armrt.InputError, match="into levels"):
        build(lambda x: layers.fake_quantize(x, low, high), ((1,),))


def test_an_operand_that_would_broadcast_to_more_axes_is_refused():
    model = model_for("y = Attention(x, x, x, mask)", {"x": ones(1, 1, 2, 2)}, 23, mask=ones(1, 1, 1, 2, 2))
    with pytest.raises(armrt.Error, match="at most four axes"):
        load(model)


@pytest.mark.parametrize("node", ["Expand(x, shape)", "Reshape(x, shape)", "ConstantOfShape(shape)"])
def test_a_shape_with_more_axes_than_numpy_takes_is_refused(node):
    with pytest.raises(armrt.Error, match="the limit of 24 axes"):
        load(model_for(f"y = {node}", {"x": ones(1)}, shape=np.ones(70, np.int64)))


@pytest.mark.parametrize(
    ("options", "window", "shape"),
    [
        ({"strides": 2, "dilations": (1 << 16, 1)}, (2, 2), (65539, 4)),
        ({}, (2, 1 << 16), (3, 65537)),
        ({"strides": (1 << 20, 1)}, (1, 1), (1 + (1 << 20), 2)),
    ],
    ids=["dilation", "window", "stride"],
)
def test_a_transposed_convolution_works_only_on_its_own_taps(options, window, shape):
    graph = build(lambda x: ops.conv_transpose2d(x, ones(1, *window, 1), **options), ((1, 2, 2, 1),))
    model = armrt.compile(graph)
    y = model(x := ones(1, 2, 2, 1))
    assert y.shape[1:3] == shape
    assert y.sum() == sum(step.multiply_adds for step in model.profile(x, runs=1).steps) == 4 * np.prod(window)


def test_a_tall_pool_needs_no_table_as_tall():
    model = armrt.compile(build(lambda x: ops.max_pool2d(x, 3, strides=1, padding="same"), ((1, 1 << 20, 2, 1),)))
    assert model.memory.weight_bytes < 1 << 16


def test_a_count_of_parts_past_the_limit_is_refused_before_they_are_built():
    with pytest.raises(armrt.UnsupportedError, match="the limit of 100,000 layers"):
        armrt.load(write(Operator("UNPACK", [feed(ones(1 << 16, 1))], [Tensor()], axis=0)))


def test_a_long_shape_that_is_read_at_run_time_is_refused_at_once():
    with pytest.raises(armrt.Error, match="the limit of 24 axes"):
        load(model_for("y = Reshape(x, shape)", {"x": ones(1), "shape": np.ones(4096, np.int64)}))


def test_a_product_of_many_dynamic_sums_is_not_multiplied_out():
    sides = ", ".join(f"side{axis}" for axis in range(16))
    pads = np.int64([1] * 14 + [0] * 18)
    model = load(model_of(f"(float[{sides}] x) => (float[] y) {{ y = Pad(x, pads) }}", pads=pads), "cpu")
    for x in (ones(*[1] * 16), ones(*[1] * 15, 2)):
        np.testing.assert_array_equal(model(x), np.pad(x, pads.reshape(2, -1).T))


@pytest.mark.parametrize("rank", [4, 6, 8])
def test_pads_that_are_read_at_run_time_on_many_axes(rank):
    x, pads = np.arange(6, dtype=np.float32).reshape(*[1] * (rank - 2), 2, 3), np.zeros(2 * rank, np.int64)
    model = load(model_for("y = Pad(x, pads)", {"x": x, "pads": pads}), "cpu")
    for place in (0, rank - 1, 2 * rank - 2):
        pads[place] = 2
        np.testing.assert_array_equal(model(x, pads), np.pad(x, pads.reshape(2, -1).T))
    assert len(model._blueprint.variants) == 1


def test_a_size_can_be_read_from_a_view_in_a_graph_that_has_transposes():
    nodes = """total = ReduceSum<keepdims=0>(x) count = Cast<to=7>(total)
        y = Range(zero, count, one) z = Transpose(x)"""
    x = ones(2, 3)
    model = load(model_for(nodes, {"x": x}, outputs="y z", zero=np.int64(0), one=np.int64(1)), "cpu")
    assert model(x)[0].tolist() == list(range(6))


def test_a_branch_that_never_fits_may_name_its_own_sizes():
    text = """(float[n] x, int64[1] count, bool flag) => (float[m] y) { y = If(flag) <
        then_branch = a () => (float[m] same) { same = Identity(x) },
        else_branch = b () => (float[m] sum) {
            rows = Concat<axis=0>(count, two) wide = ConstantOfShape(rows) sum = Add(wide, three) }> }"""
    model = load(model_of(text, two=np.int64([2]), three=ones(3)), "cpu")
    assert model(ones(4), [5], True).shape == (4,)
    with pytest.raises(armrt.InputError, match="layer 'sum'"):
        model(ones(4), [5], False)


def with_dynamic_inputs(model):
    for declared in model.graph.input:
        for dimension in declared.type.tensor_type.shape.dim:
            dimension.Clear()
    return model


BLOCKS = {"values": random_integers(5, 32), "scales": normal(5, 2)}
FED_WEIGHTS = [
    (
        "com.microsoft.MatMulNBits<K=64, N=5, block_size=32>(x, values, scales, , , bias)",
        {"x": normal(3, 64), "bias": normal(5), **BLOCKS},
    ),
    ("com.microsoft.GatherBlockQuantized<block_size=32>(values, x, scales)", {"x": np.int64([4, 0]), **BLOCKS}),
    ("DeformConv(x, w, moves)", {"x": normal(1, 2, 4, 4), "w": normal(3, 2, 2, 2), "moves": normal(1, 8, 3, 3)}),
]


@pytest.mark.parametrize(("node", "inputs"), FED_WEIGHTS, ids=["MatMulNBits", "GatherBlockQuantized", "DeformConv"])
def test_weights_may_be_inputs_of_dynamic_shape(node, inputs):
    fixed = model_for(f"y = {node}", inputs, 19)
    want = load(fixed).run(inputs)["y"]
    np.testing.assert_allclose(load(with_dynamic_inputs(fixed), "cpu").run(inputs)["y"], want, 1e-4, 1e-4)
