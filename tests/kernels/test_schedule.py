"""Control flow, and the sharing of memory between steps."""

import random
import signal
import threading

import numpy as np
import pytest

from armrt import layers
from armrt.ir.graph import constant
from armrt.ir.primitives import Concat, CumSum, If, Reshape, Scatter, Slice, Softmax, Transpose, While
from armrt.ir.tensor import INT32
from armrt.layers.control import trace
from support.engines import graph_of
from support.tensors import random_tensor

X, Y, Z = (random_tensor((4, 4), seed=seed).array for seed in range(3))


def branch(flag, then, otherwise, *operands):
    graphs, captured = trace([then, otherwise], operands)
    return If(*graphs).apply(flag, *operands, *captured)


def repeat(iterations, body, *carried):
    """Runs `body(index, *carried)` so many times."""

    def counting(index, *values):
        return [layers.add(index, 1), *body(index, *values)]

    operands = [constant(0, INT32), *carried]
    graphs, captured = trace([lambda index, *_: [layers.less(index, iterations)], counting], operands)
    return While(*graphs).apply(*operands, *captured)[1:]


def with_row(x, index, row):
    return Scatter()(x, layers.reshape(index, 1), row)


def test_outputs_may_be_inputs_constants_views_or_repeats(engine):
    def build(x):
        y = layers.neg(x)
        return [x, x, y, y, Reshape((16,))(y), Slice((1, 0), (1, 1), (2, 4))(y), constant(Y), Concat(0)(y, x, y)]

    engine.check(build, X)


def test_empty_tensors_pass_through(engine):
    def build(x, nothing):
        still = repeat(2, lambda _, a, b: [layers.neg(a), layers.neg(b)], x, nothing)
        return [nothing, Concat(0)(nothing, layers.neg(x), nothing), Transpose((1, 0))(nothing), *still]

    engine.check(build, X, X[:0])


def test_a_chain_of_steps_works_in_one_buffer(cpu_engine):
    graph, arrays = graph_of(lambda x: CumSum(0)(Softmax(1)(CumSum(1)(x))), np.zeros((64, 64), np.float32))
    model = cpu_engine.compile(graph)
    model(*arrays)
    assert model.memory.arena_bytes == 0


@pytest.mark.parametrize("flag", [True, False])
def test_branches_may_return_their_operands(engine, flag):
    def build(condition, x, y):
        a = layers.neg(x)
        return [*branch(condition, lambda p, q: [q, p, p], lambda p, q: [CumSum(0)(p), constant(Z), q], a, y), a]

    engine.check(build, np.bool_(flag), X, Y)


@pytest.mark.parametrize("iterations", [0, 1, 2, 5])
@pytest.mark.parametrize(
    "body",
    [
        lambda _, a, b, c: [b, c, a],
        lambda _, a, b, c: [b, a, c],
        lambda _, a, b, c: [b, layers.add(a, b), b],
        lambda _, a, b, c: [Transpose((1, 0))(a), CumSum(0)(b), layers.add(b, c)],
        lambda _, a, b, c: [Concat(0)(layers.neg(layers.slice_axis(a, 0, 2, 4)), layers.slice_axis(a, 0, 0, 2)), a, b],
    ],
    ids=["rotate", "swap", "fibonacci", "read after write", "shift"],
)
def test_loops_update_all_their_values_at_once(engine, body, iterations):
    engine.check(lambda count, *values: repeat(count, body, *values), np.int32(iterations), X, Y, Z)


def test_a_loop_leaves_its_first_value_and_its_captures_intact(engine):
    def build(x):
        start = layers.neg(x)
        return [*repeat(3, lambda _, a, b: [layers.add(a, start), CumSum(0)(b)], start, start), CumSum(1)(start)]

    engine.check(build, X)


@pytest.mark.parametrize("is_nested", [False, True])
def test_a_scan_writes_its_output_in_place(cpu_engine, is_nested):
    def fill(x, row):
        return repeat(64, lambda index, whole: [with_row(whole, index, layers.mul(row, index))], x)

    def build(x, row):
        return repeat(2, lambda _, whole: fill(whole, row), x) if is_nested else fill(x, row)

    operands = np.zeros((64, 64), np.float32), np.ones(64, np.float32)
    cpu_engine.check(build, *operands)
    graph, arrays = graph_of(build, *operands)
    model = cpu_engine.compile(graph)
    model(*arrays)
    assert model.memory.arena_bytes < operands[0].nbytes


def random_results(rng, values, count, depth):
    """Tensors of 4 by 4, made from `values` by steps that alias, overwrite, branch and loop."""
    values = list(values)

    def inner(outputs):
        return lambda *operands: random_results(rng, [*operands, rng.choice(values)], outputs, depth - 1)

    def half(x):
        return Slice((rng.randrange(3), 0), (1, 1), (2, 4))(x)

    for _ in range(rng.randrange(6)):
        a, b, c = (rng.choice(values) for _ in range(3))
        match rng.randrange(8 if depth else 6):
            case 0:
                values.append(layers.sub(a, b))
            case 1:
                values.append(layers.mul(a, layers.tanh(layers.slice_axis(b, 0, 1, 2))))
            case 2:
                values.append(Transpose((1, 0))(a))
            case 3:
                values.append(Concat(0)(Softmax(1)(half(a)), half(b)))
            case 4:
                values.append(with_row(a, constant(rng.randrange(4), INT32), layers.subscript(b, [2])))
            case 5:
                values.append(CumSum(0)(a))
            case 6:
                values += branch(layers.less(layers.subscript(c, [0, 1]), 0.1), inner(2), inner(2), a, b)
            case 7:
                values += repeat(rng.randrange(4), lambda _, *carried: inner(3)(*carried), a, b, c)
    return [rng.choice(values[-5:]) for _ in range(count)]


@pytest.mark.parametrize("seed", range(40))
def test_random_programs(cpu_engine, seed):
    cpu_engine.check(lambda *values: random_results(random.Random(seed), values, 3, 2), X, Y, Z, tolerance=1e-4)


def test_ctrl_c_ends_an_endless_loop(cpu_engine):
    def build(x, go):
        graphs, captured = trace([lambda _: [go], lambda value: [layers.neg(value)]], [x])
        return While(*graphs).apply(x, *captured)

    model = cpu_engine.compile(graph_of(build, X, np.True_)[0])
    model(X, np.False_)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    try:
        threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()
        with pytest.raises(KeyboardInterrupt):
            model(X, np.True_)
    finally:
        signal.signal(signal.SIGINT, previous)
    np.testing.assert_array_equal(model(X, np.False_), X)
