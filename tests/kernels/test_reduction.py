import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from armrt import layers
from armrt.ir.primitives import ArgReduce, CumSum, Normalize, Reduce, Softmax
from armrt.ir.tensor import FLOAT32, INT8, INT32, INT64, UINT8
from support.tensors import NUMBER_STORAGES, REAL_STORAGES, random_tensor, shapes, storages

numbers, floats = st.sampled_from(NUMBER_STORAGES), st.sampled_from(REAL_STORAGES)


def one_axis(data, shape):
    return data.draw(st.integers(0, len(shape) - 1))


def some_axes(data, shape):
    return tuple(axis for axis in range(len(shape)) if data.draw(st.booleans()))


@pytest.mark.parametrize("kind", ["min", "max"])
@given(st.data(), shapes(), storages)
def test_extremes(engine, kind, data, shape, storage):
    engine.check(Reduce(kind, some_axes(data, shape)), random_tensor(shape, *storage))


@pytest.mark.parametrize("kind", ["sum", "mean"])
@given(st.data(), shapes(), numbers)
def test_sums(engine, kind, data, shape, storage):
    engine.check(Reduce(kind, some_axes(data, shape)), random_tensor(shape, *storage))


@given(st.data(), shapes(most_elements=60), st.sampled_from([FLOAT32, INT32, INT64]))
def test_product(engine, data, shape, dtype):
    x = random_tensor(shape, dtype).array
    engine.check(Reduce("product", some_axes(data, shape)), x if dtype == FLOAT32 else x | 1)


@pytest.mark.parametrize("dtype", [FLOAT32, INT8, UINT8, INT64], ids=str)
@pytest.mark.parametrize(
    "shape", [(3, 700), (3, 33), (40, 21), (40, 11), (40, 5), (40, 3), (2, 301, 37), (2, 5, 130)], ids=str
)
def test_extremes_and_their_places(engine, shape, dtype):
    def build(x):
        return [op(x) for kind in ("min", "max") for op in (Reduce(kind, (1,)), ArgReduce(kind, 1))]

    engine.check(build, random_tensor(shape, dtype), tolerance=0)


@pytest.mark.parametrize("shape", [(1, 100_003), (1, 50_003, 2)], ids=str)
def test_long_sums_stay_accurate(engine, shape):
    def build(x):
        return [Reduce("mean", (1,))(x), Softmax(1)(x), CumSum(1)(x)]

    engine.check(build, 1.1 + random_tensor(shape).array / 1000, tolerance=2e-6)


def test_half_precision_sums_do_not_overflow(engine):
    (got,) = engine.run(lambda x: layers.reduce(layers.mul(x, x), "mean", (0, 1)), np.full((64, 64), 8, np.float16))
    assert got.item() == 64


@pytest.mark.parametrize("kind", ["sum", "product", "min", "max"])
def test_an_empty_axis_gives_the_identity(engine, kind):
    engine.check(Reduce(kind, (1,)), np.zeros((3, 0), np.float32))


@pytest.mark.parametrize("kind", ["min", "max"])
@given(st.data(), shapes(), storages, st.sampled_from([INT32, INT64]))
def test_arg_reduce(engine, kind, data, shape, storage, dtype):
    engine.check(ArgReduce(kind, one_axis(data, shape), dtype), random_tensor(shape, *storage))


@given(st.data(), shapes(), numbers)
def test_cum_sum(engine, data, shape, storage):
    engine.check(CumSum(one_axis(data, shape)), random_tensor(shape, *storage))


@given(st.data(), shapes(), floats, st.booleans())
def test_softmax(engine, data, shape, storage, log):
    engine.check(Softmax(one_axis(data, shape), log), random_tensor(shape, *storage))


@pytest.mark.parametrize("shape", [(100, 2), (70, 3), (40, 21), (3, 2100)], ids=str)
def test_softmax_of_large_logits(engine, shape):
    engine.check(lambda x: [Softmax(1)(x), Softmax(1, log=True)(x)], random_tensor(shape).array * 30 + 5000)


@given(st.data(), shapes(), floats, st.booleans())
def test_normalize(engine, data, shape, storage, center):
    engine.check(Normalize(some_axes(data, shape), 1e-3, center), random_tensor(shape, *storage))


@pytest.mark.parametrize("axis", [0, 1])
def test_normalize_survives_a_large_mean(engine, axis):
    engine.check(Normalize((axis,), 1e-5), random_tensor((50, 70)).array + 1000, tolerance=1e-4)


@pytest.mark.parametrize("special", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("size", [3, 37])
@pytest.mark.parametrize("axis", [0, 1])
def test_special_values_flow_as_in_the_reference(engine, axis, size, special):
    x = random_tensor((size + 1, size + 1)).array
    x[np.arange(size), np.arange(size)] = x[0, size - 1] = special
    ops = [
        *(Reduce(kind, (axis,)) for kind in ("sum", "min", "max")),
        *(ArgReduce(kind, axis) for kind in ("min", "max")),
        *(Softmax(axis, log) for log in (False, True)),
        Normalize((axis,), 1e-5),
        CumSum(axis),
    ]
    engine.check(lambda value: [op(value) for op in ops], x)
