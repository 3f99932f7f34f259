import numpy as np
import pytest

import armrt
from armrt import layers
from armrt.cpu.machine import kernels_of
from armrt.ir.graph import constant
from armrt.ir.primitives import Attention, convert
from armrt.ir.tensor import FLOAT16
from support.engines import graph_of
from support.models import normal


def block(x):
    """Most of what a mobile network holds, with a tensor that both kinds of layer read."""
    rng = np.random.default_rng(0)

    def weights(*shape):
        return constant(rng.normal(size=shape) / np.sqrt(np.prod(shape[1:])), np.float32)

    wide = layers.hard_swish(layers.conv(x, weights(20, 3, 3, 3), padding="same"))
    y = layers.relu(layers.conv(wide, weights(20, 3, 3, 1), groups=20, padding="same"))
    y = layers.mul(y, layers.sigmoid(layers.reduce(y, "mean", (1, 2), keepdims=True)))
    y = layers.concat([layers.add(layers.conv(y, weights(20, 1, 1, 20)), wide), wide], 3)
    return [layers.softmax(layers.conv(layers.max_pool(y, 2), weights(7, 1, 1, 40))), wide]


def test_a_network_stays_close_and_says_which_precision_it_got(cpu_engine):
    x = np.random.default_rng(1).normal(size=(1, 6, 6, 3)).astype(np.float32)
    cpu_engine.check(block, x, precision="fp16", tolerance=1e-2)
    placement = cpu_engine.compile(graph_of(block, x)[0], precision="fp16").placement
    precision = "f16" if "gemm_f16" in kernels_of(cpu_engine.target) else "f32"
    assert all(precision in step.kernel for step in placement if step.op == "conv")


@pytest.mark.parametrize("after_conv", [False, True])
def test_sums_of_squares_do_not_overflow(engine, after_conv):
    def build(x):
        x = layers.conv(x, constant(np.ones((1, 1, 1, 1), np.float32))) if after_conv else x
        return layers.reduce(layers.square(x), "mean", (0, 1, 2, 3))

    (got,) = engine.run(build, np.full((1, 64, 64, 1), 8, np.float32), precision="fp16")
    assert got.item() == 64


def on_halves(engine, build, *arrays):
    """`build` from halves to halves, held to the reference."""
    arrays = [array.astype(np.float16) for array in arrays]

    def stored(*values):
        return convert(build(*values), FLOAT16)

    (got,) = engine.run(stored, *arrays, precision="fp16")
    want = armrt.compile(graph_of(stored, *arrays)[0], backends="reference")(*arrays)
    np.testing.assert_allclose(got.astype(float), want.astype(float), rtol=4e-3, atol=1e-3)


@pytest.mark.parametrize(
    "layer", [layers.sigmoid, layers.silu, layers.gelu, layers.hard_swish, layers.leaky_relu, layers.tanh, layers.relu]
)
def test_activations_over_the_whole_range(cpu_engine, layer):
    ends = np.geomspace(1e-4, 65504, 99)
    on_halves(cpu_engine, layer, np.concatenate([np.linspace(-12, 12, 701), ends, -ends, [np.nan]]))


def test_a_gated_silu(cpu_engine):
    x = np.linspace(-12, 12, 701)
    on_halves(cpu_engine, lambda a, b: layers.mul(layers.silu(a), b), x, np.cos(x))


@pytest.mark.parametrize("factor", [1e-9, 3, 1e9])
def test_a_constant_that_halves_cannot_hold_keeps_its_effect(cpu_engine, factor):
    x = np.linspace(-3, 3, 37)
    on_halves(cpu_engine, lambda a, b: layers.mul(layers.add(layers.mul(a, factor), b), 1 / factor), x, x * 0)


@pytest.mark.parametrize("channels", [1, 3, 8, 45])
@pytest.mark.parametrize(
    "layer",
    [
        lambda x: layers.max_pool(x, 3, strides=2, padding="same"),
        lambda x: layers.average_pool(x, 3, padding="same"),
        lambda x: layers.resize(x, (7, 9), "bilinear"),
        lambda x: layers.resize(x, (8, 10), "nearest"),
        lambda x: layers.concat([x, layers.pad(x, [(0, 0), (1, 0), (0, 0), (0, 0)])], 1),
    ],
    ids=["max", "average", "linear", "nearest", "pad-and-join"],
)
def test_layers_between_products_stay_in_half_precision(cpu_engine, layer, channels):
    def build(x):
        identity = constant(np.eye(channels)[:, None, None], np.float32)
        return layers.conv(layer(layers.conv(x, identity)), identity)

    x = np.random.default_rng(0).uniform(3e4, 6e4, (1, 4, 5, channels)).astype(np.float32)
    cpu_engine.check(build, x, precision="fp16", tolerance=3e-3)
    placement = cpu_engine.compile(graph_of(build, x)[0], precision="fp16").placement
    assert sum(step.op == "map" for step in placement) <= 2  # to halves at the start, and back at the end


@pytest.mark.parametrize(("queries", "keys", "size", "value_size"), [(1, 1, 1, 1), (19, 13, 11, 15), (5, 100, 16, 8)])
@pytest.mark.parametrize("window", [(-1, -1), (7, 0)])
def test_attention(cpu_engine, queries, keys, size, value_size, window):
    shapes = (2, queries, 4, size), (2, 2, keys, size), (2, 2, keys, value_size)
    q, k, v = (normal(*shape, seed=seed).astype(np.float16) for seed, shape in enumerate(shapes))
    mask = np.where(normal(2, 1, queries, keys) > 1, np.finfo(np.float32).min, np.float32(0))
    op = Attention(size**-0.5, window=window, has_mask=True, zero_if_masked=True)
    cpu_engine.check(op, q, k, v, mask, precision="fp16", tolerance=4e-3)
    placement = cpu_engine.compile(graph_of(op, q, k, v, mask)[0], precision="fp16").placement
    precision = "f16" if "gemm_f16" in kernels_of(cpu_engine.target) else "f32"
    assert any(f"attention_{precision}" in step.kernel for step in placement)


def test_attention_over_many_large_values_does_not_overflow(cpu_engine):
    q, k, v = np.zeros((1, 9, 1, 2), FLOAT16), np.zeros((1, 1, 300, 2), FLOAT16), np.full((1, 1, 300, 2), 6e4, FLOAT16)
    cpu_engine.check(Attention(1), q, k, v, precision="fp16", tolerance=2e-2)
