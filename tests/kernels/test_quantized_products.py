"""Integer convolution and matmul, held to the bit against a model in NumPy, and within a step of the reference."""

import math
from unittest import mock

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from armrt import InputError, Quant
from armrt.ir.primitives import Conv, ConvTranspose, MatMul, convert, elementwise
from armrt.ir.primitives.expression import call, clamp
from armrt.ir.tensor import INT8, INT16, UINT8, TensorType
from support.engines import TRANSPOSED_FORMS, Engine, Tensor, graph_of, name_of, table_entries, transposed_as
from support.tensors import random_tensor

POINTWISE = Conv((1, 1), (1, 1), ((0, 0), (0, 0)))
SAME = Conv((1, 1), (1, 1), ((1, 1), (1, 1)))


def zero_point(rng, dtype, shape=()):
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, endpoint=True)


def random_layer(op, x_shape, weights_shape, kind, seed=0, is_constant=True):
    """The input, the weights and the bias, and an output quantization that most results fit."""
    rng = np.random.default_rng(seed)
    axis = len(weights_shape) - 1 if isinstance(op, MatMul) else 0
    outputs, dtype = weights_shape[axis], UINT8 if kind == "uint8" else INT8
    scales = rng.uniform(0.002, 0.01, () if kind == "uint8" else outputs)
    zeros = 0 if kind == "symmetric" else zero_point(rng, dtype, scales.shape)
    x = random_tensor(x_shape, dtype, Quant(0.1, zero_point(rng, dtype)), seed)
    stored = random_tensor(weights_shape, dtype, seed=seed + 1).array
    weights = Tensor(
        np.maximum(stored, -127) if kind == "symmetric" else stored, Quant(scales, zeros, axis), is_constant
    )
    bias_quant = Quant(x.quant.scale * weights.quant.scale, 0, 0)
    bias = Tensor(rng.integers(-5000, 5000, outputs, np.int32), bias_quant, is_constant)
    depth = weights_shape[-2] if isinstance(op, MatMul) else np.prod(weights_shape[1:])
    return (x, weights, bias), Quant(0.2 * depth**0.5, zero_point(rng, dtype))


def exact_values(op, operands, quant, low, high):
    """What docs/quantization.md promises."""
    x, weights, bias = operands
    centred = [t.array.astype(np.float64) - t.quant._along(t.array.ndim)[1] for t in (x, weights)]
    sums = op.evaluate([*centred, bias.array])[0].astype(np.int64)
    scales = weights.quant.scale.astype(np.float64) * float(x.quant.scale) / float(quant.scale)
    bits = 31 - max(math.ceil(math.log2(scales.max())), 0)
    stored = ((sums * np.rint(scales * 2**bits).astype(np.int64) + 2 ** (bits - 1)) >> bits) + quant.zero_point
    return np.clip(stored, *TensorType((), x.array.dtype, quant).encode(np.array([low, high])))


def check(engine, op, x_shape, weights_shape, kind="symmetric", seed=0, bounds=(-np.inf, np.inf), is_constant=True):
    try:
        op.infer([TensorType(tuple(x_shape)), TensorType(tuple(weights_shape))])
    except InputError:
        assume(False)
    operands, quant = random_layer(op, x_shape, weights_shape, kind, seed, is_constant)
    dtype = operands[0].array.dtype

    def build(*values):
        return elementwise(lambda y: clamp(y, *bounds), op(*values), dtype=dtype, quant=quant)

    (got,) = engine.check(build, *operands)
    if is_constant and not isinstance(op, ConvTranspose):
        np.testing.assert_array_equal(got, exact_values(op, operands, quant, *bounds))
    else:
        np.testing.assert_array_equal(got, Engine("cpu", "scalar").run(build, *operands)[0])


def kernels(engine, build, *operands):
    return [step.kernel.split()[0] for step in engine.compile(graph_of(build, *operands)[0]).placement]


kinds = st.sampled_from(["symmetric", "asymmetric", "uint8"])
variants = st.fixed_dictionaries(
    {
        "kind": kinds,
        "seed": st.integers(0, 1000),
        "bounds": st.sampled_from([(-np.inf, np.inf), (0.0, np.inf), (-3.0, 6.0)]),
        "is_constant": st.sampled_from([True, True, False]),
    }
)


def pairs(strategy):
    return st.tuples(strategy, strategy)


geometries = st.tuples(pairs(st.integers(1, 3)), pairs(st.sampled_from([1, 1, 2, 3])), pairs(pairs(st.integers(0, 3))))
spaces, windows = pairs(st.integers(1, 10)), st.just((3, 3)) | pairs(st.integers(1, 6))


@pytest.mark.parametrize("kind", [Conv, ConvTranspose])
@given(geometries, spaces, windows, st.integers(1, 2), pairs(st.integers(1, 20)), variants)
def test_convolution(cpu_engine, kind, geometry, space, window, groups, channels, variant):
    inputs, outputs = channels
    shapes = (2, *space, groups * inputs), (groups * outputs, *window, inputs)
    check(cpu_engine, kind(*geometry, groups), *shapes, **variant)


@given(geometries, spaces, windows, st.integers(1, 2), pairs(st.integers(1, 9)), variants)
def test_transposed_convolution_as_patches(cpu_engine, geometry, space, window, groups, channels, variant):
    shapes = (2, *space, groups * channels[0]), (groups * channels[1], *window, channels[0])
    with transposed_as("patches"):
        check(cpu_engine, ConvTranspose(*geometry, groups), *shapes, **variant)


@pytest.mark.parametrize("form", TRANSPOSED_FORMS)
def test_a_transposed_convolution_adds_overlaps_exactly(cpu_engine, form):
    """Two taps cancel but for one part in fifty million, which float32 would lose."""
    x, weights = np.full((1, 2, 3001), 127, INT8), np.full((1, 2, 3001), 127, INT8) * np.int8([[1], [-1]])
    x[0, :, 0], weights[0, :, 0] = 1, (1, 0)
    with transposed_as(form):
        operands = Tensor(x, Quant(1)), Tensor(weights, Quant(1), is_constant=True)
        (y,) = cpu_engine.run(ConvTranspose((1,), (1,), ((1, 1),)), *operands)
    assert y.item() == 1


@given(st.integers(1, 14), st.integers(1, 70), st.integers(1, 50), variants)
def test_pointwise_with_every_tail(cpu_engine, pixels, inputs, outputs, variant):
    check(cpu_engine, POINTWISE, (1, pixels, 1, inputs), (outputs, 1, 1, inputs), **variant)


@pytest.mark.parametrize(("target", "kernel"), table_entries("gemm_i8"), ids=name_of)
@given(st.integers(4, 9), st.integers(14, 70), st.integers(14, 40), st.integers(1, 2))
def test_each_product_kernel(target, kernel, pixels, inputs, outputs, taps):
    with mock.patch("armrt.cpu.machine.Machine.scheduled", return_value=kernel):
        check(Engine("cpu", target), POINTWISE, (1, taps, pixels, inputs), (outputs, taps, 1, inputs))


@pytest.mark.parametrize(("kind", "lowest"), [("symmetric", -64), ("asymmetric", -128), ("uint8", 127)])
@given(geometries, spaces, windows, st.integers(1, 2), st.integers(1, 20), st.integers(32, 50))
def test_weights_of_seven_bits(cpu_engine, kind, lowest, geometry, space, window, groups, inputs, outputs):
    op, shapes = Conv(*geometry, groups), ((1, *space, groups * inputs), (groups * outputs, *window, inputs))
    assume(all(size + sum(pad) >= span for size, pad, span in zip(space, op.pads, op.spans(window), strict=True)))
    (x, weights, bias), quant = random_layer(op, *shapes, kind)
    x.array[..., ::3] = np.iinfo(x.array.dtype).min
    weights.array[...] = np.clip(weights.array, lowest, lowest + 128)

    def build(*values):
        return convert(op(*values), x.array.dtype, quant)

    (got,) = cpu_engine.run(build, x, weights, bias)
    np.testing.assert_array_equal(got, exact_values(op, (x, weights, bias), quant, -np.inf, np.inf))
    if kind != "asymmetric" and cpu_engine.target == "avx2" and inputs > 1:
        assert "gemm_i7" in kernels(cpu_engine, build, x, weights, bias)


@pytest.mark.parametrize("groups", [1, 2, 48])
def test_every_sum_across_every_threshold(cpu_engine, groups):
    """Blocks that are requantized in floats lie beside those that cannot be, with ties or a scale above 1."""
    op, rng, quant = Conv((1, 1), (1, 1), POINTWISE.pads, groups), np.random.default_rng(0), Quant(1, -37)
    scales = np.exp(rng.uniform(np.log(0.008), 0, 48)).astype(np.float32)
    if groups != 2:
        scales[[3, 20, 21]] = 1e-12, 2.0**-5, 1.5
    digits = np.stack(np.meshgrid(np.arange(-128, 128), np.arange(-64, 64)), -1).astype(INT8).reshape(-1, 2)
    x = Tensor(np.repeat(digits[None, :, :, None], groups, -1), Quant(1))
    weights = Tensor(np.tile(np.int8([127, 1])[::-1, None], (48, 1, 1, 1)), Quant(scales, 0, 0), is_constant=True)
    bias = Tensor(rng.integers(-99, 99, 48, np.int32), weights.quant, is_constant=True)
    (got,) = cpu_engine.run(lambda *values: convert(op(*values), INT8, quant), x, weights, bias)
    np.testing.assert_array_equal(got, exact_values(op, (x, weights, bias), quant, -np.inf, np.inf))


@given(geometries, spaces, windows, st.sampled_from([2, 3, 8, 12, 16, 24, 35]), st.sampled_from([1, 1, 2]), variants)
def test_depthwise(cpu_engine, geometry, space, window, channels, multiplier, variant):
    check(cpu_engine, Conv(*geometry, channels), (2, *space, channels), (channels * multiplier, *window, 1), **variant)


@pytest.mark.parametrize("stride", [1, 2])
@given(pairs(st.integers(1, 13)), st.sampled_from([8, 16, 24, 40, 48]), variants)
def test_usual_depthwise(cpu_engine, stride, space, channels, variant):
    op = Conv((stride, stride), (1, 1), SAME.pads, channels)
    check(cpu_engine, op, (1, *space, channels), (channels, 3, 3, 1), **variant)


@given(pairs(st.sampled_from([(), (1,), (3,), (2, 1), (2, 3)])), st.tuples(*[st.integers(1, 37)] * 3), variants)
def test_matmul(cpu_engine, batches, sizes, variant):
    rows, depth, columns = sizes
    check(cpu_engine, MatMul(), (*batches[0], rows, depth), (*batches[1], depth, columns), **variant)


@pytest.mark.parametrize("op", [SAME, Conv((1, 1), (1, 1), SAME.pads, 19)], ids=["dense", "depthwise"])
@pytest.mark.parametrize("kind", ["symmetric", "uint8"])
@pytest.mark.parametrize("scale", [None, 1e-9, 2e-4, 1e7], ids=["float", "huge", "large", "tiny"])
def test_any_output(cpu_engine, op, kind, scale):
    operands, _ = random_layer(op, (1, 5, 3, 19), (19, 3, 3, 19 // op.groups), kind)
    cpu_engine.check(lambda *values: convert(op(*values), INT8, Quant(scale, 5)) if scale else op(*values), *operands)


@pytest.mark.parametrize("groups", [1, 19])
def test_one_channel_with_a_requantization_scale_above_one(cpu_engine, groups):
    op, shape = Conv((1, 1), (1, 1), SAME.pads, groups), (19, 3, 3, 19 // groups)
    (x, weights, _), quant = random_layer(op, (1, 5, 3, 19), shape, "symmetric")
    scales = np.append(weights.quant.scale[1:], 55 * quant.scale)
    operands = x, Tensor(weights.array, Quant(scales, 0, 0), True), Tensor(np.zeros(19, np.int32), Quant(1), True)
    (got,) = cpu_engine.check(lambda *values: convert(op(*values), INT8, quant), *operands)
    np.testing.assert_array_equal(got, exact_values(op, operands, quant, -np.inf, np.inf))


@pytest.mark.parametrize("kind", ["symmetric", "uint8"])
@pytest.mark.parametrize("outputs", [5, 8, 29, 32])
def test_a_residual_sum_is_fused_and_changes_no_bits(cpu_engine, kind, outputs):
    operands, quant = random_layer(POINTWISE, (1, 3, 3, 8), (outputs, 1, 1, 8), kind)
    dtype = operands[0].array.dtype
    other = random_tensor((1, 3, 3, outputs), dtype, Quant(0.3, 100))

    def apart(other, *values):
        y = convert(POINTWISE(*values), dtype, quant)
        return elementwise(lambda a, b: clamp(a + b, -9.0, np.inf), other, y, dtype=dtype, quant=Quant(0.5, 70)), y

    def fused(*values):
        return apart(*values)[0]

    np.testing.assert_array_equal(*(cpu_engine.run(build, other, *operands)[0] for build in (apart, fused)))
    if kind == "symmetric":
        assert len(cpu_engine.compile(graph_of(fused, other, *operands)[0]).placement) == 1


@pytest.mark.parametrize("depth", [64, 33000, 70000])
@pytest.mark.parametrize("weight", [-128, -127, 127])
def test_extreme_values_and_long_sums(cpu_engine, depth, weight):
    x = Tensor(np.full((5, depth), -128, INT8), Quant(1, 127))
    weights = Tensor(np.full((depth, 3), weight, INT8), Quant(1, 127 if weight < 0 else -128), is_constant=True)
    largest = 255 * 255 * depth
    (stored,) = cpu_engine.run(lambda *values: convert(MatMul()(*values), INT8, Quant(largest / 100)), x, weights)
    (floats,) = cpu_engine.run(MatMul(), x, weights)
    assert (stored == (100 if weight < 0 else -100)).all()
    np.testing.assert_allclose(floats, -255 * (weight - int(weights.quant.zero_point)) * depth, rtol=2e-7)


each_kernel = pytest.mark.parametrize("op", [SAME, Conv((1, 1), (1, 1), SAME.pads, 19)], ids=["dense", "depthwise"])


@each_kernel
def test_a_table_is_fused_and_changes_no_bits(cpu_engine, op):
    operands, quant = random_layer(op, (1, 5, 3, 19), (19, 3, 3, 19 // op.groups), "symmetric")

    def apart(*values):
        y = convert(op(*values), INT8, quant)
        return elementwise(lambda a: a * call("sigmoid", a), y, dtype=INT8, quant=Quant(0.3, -120)), y

    def fused(*values):
        return apart(*values)[0]

    np.testing.assert_array_equal(*(cpu_engine.run(build, *operands)[0] for build in (apart, fused)))
    assert len(kernels(cpu_engine, fused, *operands)) == 1


@each_kernel
@pytest.mark.parametrize("scale", [1e-30, 1.3e-9, 1e-7, 0.01])
def test_a_channel_with_a_huge_bias_leaves_the_layer_fused(cpu_engine, op, scale):
    (x, weights, bias), quant = random_layer(op, (1, 5, 3, 19), (19, 3, 3, 19 // op.groups), "symmetric")
    scales = np.append([scale, scale], weights.quant.scale[2:])
    biases = np.append([2**31 - 9, -(2**31)], bias.array[2:]).astype(np.int32)
    operands = x, Tensor(weights.array, Quant(scales, 0, 0), True), Tensor(biases, Quant(scales * 0.1, 0, 0), True)

    def build(*values):
        return convert(op(*values), INT8, quant)

    cpu_engine.check(build, *operands)
    assert len(kernels(cpu_engine, build, *operands)) == 1


def test_depthwise_weights_of_which_few_need_two_parts(cpu_engine):
    op = Conv((1, 1), (1, 1), SAME.pads, 48)
    (x, weights, bias), quant = random_layer(op, (1, 4, 5, 48), (48, 3, 3, 1), "uint8")
    stored = weights.array // 2
    stored[20, 2, 2] = 255
    operands = x, Tensor(stored, Quant(weights.quant.scale, 90), is_constant=True), bias
    (got,) = cpu_engine.run(lambda *values: convert(op(*values), UINT8, quant), *operands)
    np.testing.assert_array_equal(got, exact_values(op, operands, quant, -np.inf, np.inf))


def test_lowest_values_in_a_depthwise_window(cpu_engine):
    x = Tensor(np.full((1, 3, 3, 16), -128, INT8), Quant(1))
    weights = Tensor(np.full((16, 3, 3, 1), -128, INT8), Quant(1), is_constant=True)
    (y,) = cpu_engine.run(Conv((1, 1), (1, 1), POINTWISE.pads, 16), x, weights)
    assert (y == 9 * 128 * 128).all()


@pytest.mark.parametrize(
    ("op", "kernel"), [(SAME, "gemm_i8"), (Conv((1, 1), (1, 1), SAME.pads, 20), "depthwise_f32")], ids=["long", "short"]
)
@pytest.mark.parametrize("zero", [0, -777])
def test_int16_activations_use_the_integer_kernels_for_long_sums(cpu_engine, op, kernel, zero):
    (_, weights, _), _ = random_layer(op, (1, 4, 5, 20), (20, 3, 3, 20 // op.groups), "symmetric")
    x = random_tensor((1, 4, 5, 20), INT16, Quant(0.001, zero))
    bias = Tensor(np.arange(20) * 10**6, Quant(x.quant.scale * weights.quant.scale, 0, 0), is_constant=True)

    def build(*values):
        return convert(op(*values), INT16, Quant(0.02))

    cpu_engine.check(build, x, weights, bias)
    (used,) = set(kernels(cpu_engine, build, x, weights, bias)) - {"map"}
    assert used.startswith(kernel)


def test_int16_by_int16(cpu_engine):
    a, b = (random_tensor(shape, INT16, Quant(0.001)) for shape in ((2, 5, 33), (2, 33, 7)))
    cpu_engine.check(lambda *values: convert(MatMul()(*values), INT16, Quant(0.2)), a, b)


def test_a_uint8_network_flips_signs_only_at_its_inputs_and_outputs(cpu_engine):
    (x, weights, bias), quant = random_layer(POINTWISE, (1, 4, 4, 8), (8, 1, 1, 8), "uint8")

    def build(y, *values):
        for _ in range(3):
            y = convert(POINTWISE(y, *values), UINT8, quant)
        return y

    assert [name[:4] for name in kernels(cpu_engine, build, x, weights, bias)] == ["map", "gemm", "gemm", "gemm", "map"]


def test_known_fault_depth_multiplier_with_four_scales(engine):
    x = Tensor(np.broadcast_to(np.array([1, 10], INT8), (1, 3, 3, 2)).copy(), Quant(1))
    weights = Tensor(np.ones((4, 3, 3, 1), INT8), Quant([1, 2, 3, 4], 0, 0), is_constant=True)
    op = Conv((1, 1), (1, 1), POINTWISE.pads, 2)
    (y,) = engine.run(lambda *values: convert(op(*values), INT8, Quant(9)), x, weights)
    assert (y.ravel().astype(int) * 9).tolist() == [9, 18, 270, 360]


def test_known_fault_scales_for_each_channel(engine):
    x = Tensor(np.full((1, 1, 1, 1), 3, INT8), Quant(0.5, -1))
    weights = Tensor(np.full((2, 1, 1, 1), 2, INT8), Quant([1, 2], 0, 0), is_constant=True)
    (y,) = engine.run(lambda *values: convert(POINTWISE(*values), INT8, Quant(1)), x, weights)
    assert y.ravel().tolist() == [4, 8]


@pytest.mark.parametrize("threads", [1, 2, 3, 4])
def test_known_fault_depthwise_with_threads(engine, threads):
    x = Tensor(np.ones((1, 17, 17, 8), UINT8), Quant(1))
    weights = Tensor(np.ones((8, 3, 3, 1), UINT8), Quant(1), is_constant=True)
    op = Conv((1, 1), (1, 1), POINTWISE.pads, 8)
    (y,) = engine.run(lambda *values: convert(op(*values), UINT8, Quant(1)), x, weights, threads=threads)
    assert (y == 9).all()


@pytest.mark.parametrize(
    ("op", "shapes"),
    [(SAME, [(2, 4, 5, 12), (17, 3, 3, 12)]), (MatMul(), [(2, 3, 70), (70, 21)])],
    ids=["conv", "matmul"],
)
def test_a_float_input_leaves_the_weights_in_8_bits(cpu_engine, op, shapes):
    (_, weights, _), _ = random_layer(op, *shapes, "symmetric")
    x = random_tensor(shapes[0]).array
    x[0] = 0
    bias = Tensor(np.linspace(-1, 1, weights.quant.scale.size, dtype=np.float32), is_constant=True)
    cpu_engine.check(op, x, weights, bias, tolerance=1e-4)  # the input keeps 16 bits
    assert {name[:7] for name in kernels(cpu_engine, op, x, weights, bias) if "gemm" in name} == {"gemm_i8"}
