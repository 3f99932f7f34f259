"""Products of values that are quantized at run time, held to the bit against ONNX's definition in NumPy."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import armrt
from armrt import Quant, layers
from armrt.formats.onnx.converters import integer
from armrt.ir.graph import constant
from armrt.ir.primitives import DynamicMatMul, MatMul
from armrt.ir.tensor import FLOAT32, INT8, UINT8
from support.engines import Tensor, graph_of
from support.tensors import random_tensor


def fixed(array):
    return Tensor(np.asarray(array), is_constant=True)


def random_weights(depth, columns, dtype=INT8, per_column=True, seed=0):
    """Quantized values, scales, zero points and a bias."""
    shape = (columns,) if per_column else ()
    scales = np.random.default_rng(seed).uniform(0.001, 0.01, shape).astype(FLOAT32)
    zeros = random_tensor(shape, dtype, seed=seed).array * dtype.type(seed % 2)
    return random_tensor((depth, columns), dtype, seed=seed).array, scales, zeros, random_tensor((columns,)).array


def kernels(engine, build, *operands):
    return [step.kernel.split()[0] for step in engine.compile(graph_of(build, *operands)[0]).placement]


@given(
    st.tuples(st.integers(2, 15), st.integers(1, 70), st.integers(2, 50)),
    st.sampled_from([INT8, UINT8]),
    st.booleans(),
    st.sampled_from([0, 9, -9]),
    st.integers(0, 1000),
)
def test_every_tail_and_kind_of_weights(cpu_engine, sizes, dtype, per_column, shift, seed):
    rows, depth, columns = sizes
    x = random_tensor((2, rows, depth), seed=seed).array + shift
    b, scales, zeros, bias = weights = random_weights(depth, columns, dtype, per_column, seed)
    stored, scale, zero = cpu_engine.check(integer.dynamic_quantize, x)
    (got,) = cpu_engine.run(integer.dynamic_matmul, x, *map(fixed, weights))
    assert zero == np.rint(-min(x.min(), np.float32(0)) / scale)
    np.testing.assert_array_equal(stored, np.clip(np.rint(x / scale) + zero, 0, 255))
    sums = (stored.astype(np.int64) - zero) @ (b.astype(np.int64) - zeros)
    np.testing.assert_array_equal(got, sums.astype(FLOAT32) * (scale * scales) + bias)


@pytest.mark.parametrize("per_column", [True, False])
def test_one_step_does_the_product_its_correction_and_what_follows(cpu_engine, per_column):
    def build(x, *weights):
        return layers.gelu(layers.add(integer.dynamic_matmul(x, *weights), x))

    operands = random_tensor((9, 40)), *map(fixed, random_weights(40, 40, per_column=per_column))
    cpu_engine.check(build, *operands)
    *quantizing, last = kernels(cpu_engine, build, *operands)
    assert last.startswith("gemm_i8")
    # Finding the scale, the zero point and the values takes three maps. One scale for all weights takes a fourth.
    assert sorted(quantizing) == [*["map"] * (3 if per_column else 4), "max_f32_rows", "min_f32_rows"]


@pytest.mark.parametrize("quant", [Quant(1), Quant(0.5, 3)])
def test_each_back_end_agrees_with_the_definition_of_the_primitive(engine, quant):
    a, b = random_tensor((5, 9), INT8, quant), random_tensor((9, 7), INT8, Quant(0.01, 3))
    operands = a, replace(b, is_constant=True), fixed(np.arange(7, dtype=FLOAT32)), np.float32(0.3)
    engine.check(DynamicMatMul(), *operands, Tensor(np.array(-100, INT8), Quant(1)))


@pytest.mark.parametrize("shape", [(1, 6, 8), (3, 6, 1), (3, 6, 0)])
def test_a_single_row_and_a_single_column_or_none(cpu_engine, shape):
    rows, depth, columns = shape
    b, scales, _, _ = random_weights(depth, columns)
    cpu_engine.check(integer.dynamic_matmul, random_tensor((rows, depth)), fixed(b), fixed(scales))


@pytest.mark.parametrize("dtype", [INT8, UINT8])
@pytest.mark.parametrize("zero", [0, 255])
def test_sums_are_exact_before_they_become_floats(cpu_engine, dtype, zero):
    """The quantized values and their zero point arrive as inputs, and nearly cancel."""
    depth, zero = 30_001, np.array(zero + np.iinfo(dtype).min, dtype)
    a, b = np.full((2, depth), zero), np.full((depth, 3), 127, INT8)
    a[:, 0] ^= 1
    (got,) = cpu_engine.run(integer.matmul_to_float, a, fixed(b), np.float32(1), fixed(np.ones(3, FLOAT32)), zero)
    assert (abs(got) == 127).all()


def test_the_expanded_form_that_older_files_hold_gives_the_same(cpu_engine):
    b, zero = random_tensor((6, 8), INT8).array, Tensor(np.array(-7, INT8), Quant(1))
    operands = random_tensor((8, 6), INT8, Quant(1)), Tensor(b, Quant(1), is_constant=True), np.float32(0.25), zero

    def expanded(a, b, scale, zero):
        return layers.mul(layers.sub(MatMul()(a, b), layers.mul(zero, layers.reduce(b, "sum", 0))), scale)

    def primitive(a, b, scale, zero):
        return DynamicMatMul()(a, b, constant(np.zeros(8, FLOAT32)), scale, zero)

    np.testing.assert_array_equal(cpu_engine.run(expanded, *operands), cpu_engine.run(primitive, *operands))


@pytest.mark.parametrize("change", ["scales", "weights", "product", "rows", "scaled"])
def test_what_only_resembles_a_scale_is_computed_as_written(cpu_engine, change):
    scales = np.linspace(-1 if change == "scales" else 1, 2, 8, dtype=FLOAT32)

    def build(a, b, zero, scale, scales):
        own_scale = constant(2 if change == "scaled" else 1, FLOAT32)
        product = DynamicMatMul()(a, b, constant(np.zeros(8, FLOAT32)), own_scale, zero)
        y = layers.mul(product, layers.mul(scale, scales))
        return layers.add(y, product) if change == "product" else y

    cpu_engine.check(
        build,
        random_tensor((8, 6), INT8, Quant(1)),
        Tensor(random_tensor((6, 8), INT8).array, Quant(0.5 if change == "weights" else 1), is_constant=True),
        Tensor(np.array(-7, INT8), Quant(1)),
        np.float32(0.3),
        fixed(scales[:, None] if change == "rows" else scales),
    )


@pytest.mark.parametrize("rounds_input", [False, True])
def test_a_saved_file_keeps_the_permission_to_round(tmp_path, rounds_input):
    weights = replace(random_tensor((64, 32), INT8, Quant(0.01)), is_constant=True)
    graph, (x,) = graph_of(MatMul(rounds_input), random_tensor((3, 64)), weights)
    model = armrt.compile(graph)
    model.save(tmp_path / "saved.armrt")
    np.testing.assert_array_equal(armrt.load(tmp_path / "saved.armrt")(x), model(x))
