from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

from armrt import Quant
from armrt.cpu import winograd
from armrt.cpu.machine import kernels_of
from armrt.ir.primitives import Conv, elementwise
from armrt.ir.primitives.expression import clamp
from armrt.ir.tensor import INT8
from support.engines import Engine, Tensor, graph_of
from support.tensors import random_tensor

spaces = st.tuples(st.integers(3, 13), st.integers(3, 13))
paddings = st.tuples(*[st.tuples(st.integers(0, 3), st.integers(0, 3))] * 2)


def tiles_of(size):
    """Forces the size, except where taps that only meet padding have been dropped."""

    def forced(op, layer, arithmetic):
        return size if layer.inputs[1].shape[1:3] == (3, 3) else None

    return mock.patch("armrt.cpu.winograd.tile_size", forced)


def convolution(images, space, channels, outputs, pads, has_residual=False, dilations=(1, 1)):
    rng = np.random.default_rng(0)
    op = Conv((1, 1), dilations, pads)
    shapes = (images, *space, channels), (images, *op.positions(space, (3, 3)), outputs), (outputs, 3, 3, channels)
    x, other, weights, bias = (rng.normal(size=shape).astype(np.float32) for shape in (*shapes, outputs))

    def build(x, other, *parameters):
        y = op(x, *parameters)
        return elementwise(lambda a, b: clamp(a + b, -5.0, 9.0), y, other) if has_residual else y

    return build, x, other, Tensor(weights, is_constant=True), Tensor(bias, is_constant=True)


@pytest.mark.parametrize("size", [2, 4])
@given(
    images=st.integers(1, 2),
    space=spaces,
    channels=st.integers(8, 21),
    outputs=st.integers(1, 70),
    pads=paddings,
    has_residual=st.booleans(),
)
def test_matches_the_reference(cpu_engine, size, images, space, channels, outputs, pads, has_residual):
    with tiles_of(size):
        cpu_engine.check(*convolution(images, space, channels, outputs, pads, has_residual), tolerance=1e-4)


@pytest.mark.parametrize("size", [2, 4])
@given(spaces, st.tuples(st.integers(1, 5), st.integers(1, 5)), st.booleans())
def test_dilated_windows(cpu_engine, size, space, dilations, has_hole):
    pads = tuple((gap, gap) for gap in dilations)
    build, x, *others = convolution(2, space, 9, 11, pads, has_residual=True, dilations=dilations)
    x[0, 2, 2, 0] = np.nan if has_hole else 0
    with tiles_of(size):
        cpu_engine.check(build, x, *others, tolerance=1e-4)


@pytest.mark.parametrize("size", [2, 4])
@pytest.mark.parametrize("channels", [40, 100])
def test_weights_that_overflow_the_cache(cpu_engine, monkeypatch, size, channels):
    monkeypatch.setenv("ARMRT_L2_KIB", "32")
    build, x, *others = convolution(1, (9, 11), channels, 99, ((1, 1), (1, 1)), has_residual=True)
    x[0, 0, 0, 0] = 1e4  # so that one tile is convolved directly
    with tiles_of(size):
        cpu_engine.check(build, x, *others, tolerance=1e-3)


@pytest.mark.parametrize(
    ("side", "channels", "kernel"), [(32, 16, "winograd_f32_4x4"), (32, 3, "gemm_f32"), (2, 256, "gemm_f32")]
)
def test_is_chosen_only_where_it_wins(cpu_engine, side, channels, kernel):
    graph, _ = graph_of(*convolution(1, (side, side), channels, 32, ((1, 1), (1, 1))))
    (step,) = cpu_engine.compile(graph).placement
    assert step.kernel.split()[0] == kernel


@pytest.mark.parametrize("size", [2, 4])
@pytest.mark.parametrize("hole", [np.nan, np.inf, -np.inf, 3e38, 1e10, 65535, -9999])
@pytest.mark.parametrize("has_residual", [False, True])
def test_an_output_depends_only_on_its_own_window(cpu_engine, size, hole, has_residual):
    build, x, *others = convolution(2, (14, 19), 11, 37, ((1, 1), (2, 0)), has_residual)
    holes = np.random.default_rng(1).random(x.shape[:3]) < 0.01
    x[holes, 3] = hole
    others[1].array[...] /= 8  # so that no product overflows
    with tiles_of(size):
        (got,) = cpu_engine.run(build, x, *others)
    (want,) = Engine("reference").run(build, x, *others)
    clean = ~sliding_window_view(np.pad(holes, ((0, 0), (1, 1), (2, 0))), (3, 3), (1, 2)).any((3, 4))
    np.testing.assert_allclose(got[clean], want[clean], rtol=0, atol=5e-5)
    np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-6 * abs(hole) if np.isfinite(hole) else 5e-5)


@pytest.mark.parametrize("edge", range(12, 16))
def test_an_empty_window_gives_exactly_the_bias(cpu_engine, edge):
    build, x, other, weights, bias = convolution(1, (32, 32), 16, 32, ((1, 1), (1, 1)))
    x[:, :, :edge] = x[:, :edge] = 0
    (y,) = cpu_engine.check(build, x, other, weights, bias, tolerance=1e-4)
    assert (y[:, :, : edge - 1] == bias.array).all()
    assert (y[:, : edge - 1] == bias.array).all()


@pytest.mark.parametrize("design", [np.abs, np.rint], ids=["of one sign", "whole"])
def test_designed_filters_are_convolved_directly(cpu_engine, design):
    build, x, other, weights, bias = convolution(1, (32, 32), 16, 32, ((1, 1), (1, 1)))
    graph, _ = graph_of(build, x, other, Tensor(design(weights.array), is_constant=True), bias)
    assert [step.kernel.split()[0] for step in cpu_engine.compile(graph).placement] == ["gemm_f32"]


def kernel_of(engine, build, *operands, **options):
    placement = engine.compile(graph_of(build, *operands)[0], **options).placement
    return next(step.kernel.split()[0] for step in placement if step.op == "conv")


@pytest.mark.parametrize("size", [2, 4])
@given(space=spaces, channels=st.integers(8, 21), outputs=st.integers(1, 40), pads=paddings, has_residual=st.booleans())
def test_half_precision(cpu_engine, size, space, channels, outputs, pads, has_residual):
    build, x, other, weights, bias = convolution(1, space, channels, outputs, pads, has_residual)
    weights.array[...] /= np.sqrt(9 * channels)
    (want,) = Engine("reference").run(build, x, other, weights, bias)
    with tiles_of(size):
        (got,) = cpu_engine.run(build, x, other, weights, bias, precision="fp16")
        np.testing.assert_allclose(got, want, rtol=0, atol=0.03)  # of sums whose deviation is 1
        kernel = "winograd_f16" if "gemm_f16" in kernels_of(cpu_engine.target) else "winograd_f32"
        assert kernel_of(cpu_engine, build, x, other, weights, bias, precision="fp16").startswith(kernel)


@pytest.mark.parametrize("size", [2, 4])
@pytest.mark.parametrize("hole", [np.nan, np.inf, 6e4, -900])
def test_half_precision_keeps_to_each_window_too(cpu_engine, size, hole):
    build, x, *others = convolution(1, (10, 11), 11, 19, ((1, 1), (1, 1)))
    x[0, 4, 5, 3] = hole
    others[1].array[...] /= 10
    with tiles_of(size):
        (got,) = cpu_engine.run(build, x, *others, precision="fp16")
    (want,) = Engine("reference").run(build, x, *others)
    near = np.zeros(want.shape, bool)
    near[:, 3:6, 4:7] = True
    np.testing.assert_allclose(got[~near], want[~near], rtol=0, atol=0.04)
    np.testing.assert_allclose(got[near], want[near], rtol=0, atol=2e-3 * abs(hole) if np.isfinite(hole) else 0)


def in_integers(engine, x, weights, pads, has_residual=False, scale=30):
    """Asserts that the result has the bits of a direct product, and gives the kernel's name."""
    op, outputs = Conv((1, 1), (1, 1), pads), len(weights.array)
    bias = Tensor(np.arange(outputs, dtype=np.int32) * 999, Quant(x.quant.scale * weights.quant.scale), True)
    other = random_tensor((len(x.array), *op.positions(x.array.shape[1:3], (3, 3)), outputs), INT8, Quant(scale, 3))

    def build(other, *values):
        y = elementwise(lambda a: clamp(a, -90.0 * scale, np.inf), op(*values), dtype=INT8, quant=Quant(scale, -9))
        return elementwise(lambda a, b: a + b, y, other, dtype=INT8, quant=Quant(2 * scale)) if has_residual else y

    with tiles_of(None):
        (want,) = engine.run(build, other, x, weights, bias)
    with tiles_of(4):
        np.testing.assert_array_equal(engine.run(build, other, x, weights, bias)[0], want)
        return kernel_of(engine, build, other, x, weights, bias)


def lacks_dot_products(engine):
    return engine.target in ("avx2", "neon", "neon32")


@given(spaces, st.sampled_from([16, 24, 40]), st.integers(1, 50), paddings, st.booleans(), st.integers(-128, 127))
def test_integers_give_the_bits_of_a_direct_product(cpu_engine, space, channels, outputs, pads, has_residual, zero):
    x = random_tensor((2, *space, channels), INT8, Quant(1, zero))
    weights = Tensor(random_tensor((outputs, 3, 3, channels), INT8).array, Quant(0.01, zero // 2), is_constant=True)
    kernel = in_integers(cpu_engine, x, weights, pads, has_residual)
    assert kernel.startswith("winograd_i8" if lacks_dot_products(cpu_engine) else "gemm_i8")


@pytest.mark.parametrize(("channels", "zero", "fits"), [(64, -100, True), (64, -101, False), (72, -100, False)])
@pytest.mark.parametrize("pattern", ["flat", "checked"])
def test_integers_at_the_limits_of_exactness(cpu_engine, channels, zero, fits, pattern):
    signs = np.array([1, 0, 0, 1, 1, 0] if pattern == "checked" else [1] * 6)
    pixels = np.where(signs[:, None] == signs, 127, -128).astype(INT8)
    x = Tensor(np.broadcast_to(pixels[None, :, :, None], (1, 6, 6, channels)).copy(), Quant(1, -128))
    weights = Tensor(np.full((2, 3, 3, channels), 127, INT8), Quant(1, zero), is_constant=True)
    kernel = in_integers(cpu_engine, x, weights, ((0, 0), (0, 0)), scale=4e5)
    assert kernel.startswith("winograd_i8" if fits and lacks_dot_products(cpu_engine) else "gemm_i8")


def test_the_integer_transform_is_whole_since_storing_it_truncates():
    (matrix,) = (tile.transform() for tile in winograd.INTEGERS.tiles.values())
    assert (matrix == np.rint(matrix)).all()
