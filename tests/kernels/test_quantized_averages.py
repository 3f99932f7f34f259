"""Averages and sums of 8-bit tensors: close to the reference, and the same bits on every target."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from armrt import Quant, layers
from armrt.ir.primitives import Reduce
from armrt.ir.tensor import INT8, UINT8
from support.engines import Engine, Tensor
from support.tensors import random_tensor, shapes

storages = st.sampled_from([(INT8, Quant(0.037, -128)), (INT8, Quant(0.1, 5)), (UINT8, Quant(0.3, 200))])


def check(engine, build, x):
    np.testing.assert_array_equal(engine.check(build, x), Engine("cpu", "scalar").run(build, x))


@given(storages, st.integers(1, 40), st.integers(1, 4), st.integers(1, 3), st.booleans())
def test_average_pool(cpu_engine, storage, channels, window, strides, count_padding):
    def build(x):
        return layers.average_pool(x, window, strides=strides, padding="same", count_padding=count_padding)

    check(cpu_engine, build, random_tensor((2, 5, 6, channels), *storage))


@given(storages, shapes(), st.sampled_from(["sum", "mean"]), st.data())
def test_reduction(cpu_engine, storage, shape, kind, data):
    axes = data.draw(st.sets(st.integers(0, len(shape) - 1), min_size=1))
    check(cpu_engine, Reduce(kind, tuple(sorted(axes))), random_tensor(shape, *storage))


@pytest.mark.parametrize("channels", [1, 16])
def test_a_long_mean_of_extreme_values(cpu_engine, channels):
    (mean,) = cpu_engine.run(Reduce("mean", (0,)), Tensor(np.full((65536, channels), 127, INT8), Quant(1, -128)))
    assert (mean == 255).all()
