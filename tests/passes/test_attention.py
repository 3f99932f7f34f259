"""Exporters' spellings of attention and of the rotary embedding become one step each, and keep their results."""

import numpy as np
import pytest

import armrt
from armrt import layers as ly
from armrt.ir.calls import defer
from armrt.ir.graph import constant
from armrt.ir.tensor import Spec
from support.closeness import assert_close
from support.engines import graph_of
from support.models import normal

LOWEST = float(np.finfo(np.float32).min)
Q, K, V = normal(2, 4, 5, 8), normal(2, 4, 7, 8, seed=1), normal(2, 4, 7, 6, seed=2)
SEEN = np.tril(np.ones((2, 1, 5, 7), bool), -1)  # the first query sees nothing


def steps_of(build, *arrays):
    """The operators of the CPU's steps, having checked its results."""
    graph, inputs = graph_of(build, *arrays)
    model, reference = (armrt.compile(graph, backends=name, strict=True) for name in ("cpu", "reference"))
    feeds = dict(zip(graph.input_names, inputs, strict=True))
    for got, wanted in zip(model.run(feeds).values(), reference.run(feeds).values(), strict=True):
        assert_close(got, wanted, 2e-5)
    return [step.op for step in model.placement]


def scores(q, k):
    return ly.matmul(q, k, transpose_b=True)


def without_nan(x):
    return ly.select(ly.not_equal(x, x), 0.0, x)


def in_three_axes(q, k, v, seen):
    """PyTorch's MultiheadAttention, and BART."""
    flat = scores(ly.reshape(ly.mul(q, 0.3), (8, 5, 8)), ly.reshape(k, (8, 7, 8)))
    masked = ly.reshape(ly.add(ly.reshape(flat, (2, 4, 5, 7)), ly.select(seen, 0.0, LOWEST)), (8, 5, 7))
    return ly.matmul(ly.softmax(masked), ly.reshape(v, (8, 7, 6)))


def transposed_result(q, k, v, seen):
    """YOLO11."""
    return ly.matmul(v, ly.softmax(ly.mul(scores(q, k), 0.3)), transpose_a=True, transpose_b=True)


WEIGHTS = {
    "plain": lambda q, k, seen: ly.softmax(scores(q, k)),
    "bert": lambda q, k, seen: ly.softmax(ly.add(ly.div(scores(q, k), 3.0), ly.mul(ly.sub(1.0, seen), LOWEST))),
    "sdpa": lambda q, k, seen: without_nan(
        ly.softmax(ly.add(scores(ly.mul(q, 0.6), ly.mul(k, 0.6)), ly.select(seen, 0.0, -np.inf)))
    ),
    "masked_fill": lambda q, k, seen: ly.softmax(ly.select(seen, ly.mul(scores(q, k), 0.3), LOWEST)),
    "nan_if_masked": lambda q, k, seen: ly.softmax(ly.select(ly.logical_not(seen), -np.inf, scores(q, k))),
    "gemma": lambda q, k, seen: ly.softmax(
        ly.add(ly.mul(ly.tanh(ly.div(scores(q, k), 2.0)), 2.0), ly.select(seen, 0.0, -9.0))
    ),
    "scaled_last": lambda q, k, seen: ly.softmax(ly.mul(ly.sub(scores(q, k), seen), 0.5)),
}


@pytest.mark.parametrize("name", WEIGHTS)
def test_spellings_of_the_weights(name):
    steps = steps_of(lambda q, k, v, seen: ly.matmul(WEIGHTS[name](q, k, seen), v), Q, K, V, SEEN)
    assert steps.count("attention") == 1
    assert not {"matmul", "softmax"} & set(steps)


@pytest.mark.parametrize("build", [in_three_axes, transposed_result])
def test_other_shapes(build):
    assert "attention" in steps_of(build, Q, K, V, SEEN)


@pytest.mark.parametrize("leading", [(), (3,), (2, 2, 3)])
def test_other_ranks(leading):
    arrays = normal(*leading, 5, 8), normal(*leading, 7, 8), normal(*leading, 7, 6), normal(*leading[-1:], 5, 7)
    assert "attention" in steps_of(lambda q, k, v, mask: ly.matmul(ly.softmax(ly.add(scores(q, k), mask)), v), *arrays)


@pytest.mark.parametrize("heads_axis", [1, 2])
@pytest.mark.parametrize("is_tiled", [False, True])
def test_repeated_heads_are_not_copied(heads_axis, is_tiled):
    """Tiling repeats the heads in another order than groups have them, so it has to stay."""

    def repeated(x):
        spread = ly.expand_dims(x, heads_axis + (not is_tiled))
        shape = [2 if size == 1 else size for size in spread.shape]
        merged = ly.reshape(ly.broadcast_to(spread, shape), (*shape[:heads_axis], 4, *shape[heads_axis + 2 :]))
        return ly.move_axis(merged, heads_axis, 1)

    def build(q, k, v):
        weights = ly.softmax(scores(ly.move_axis(q, 2, 1), ly.mul(repeated(k), 0.3)))
        return ly.move_axis(ly.matmul(weights, repeated(v)), 1, 2)

    steps = steps_of(build, Q.swapaxes(1, 2).copy(), *(np.moveaxis(x[:, :2], 1, heads_axis).copy() for x in (K, V)))
    assert "attention" in steps
    assert (len(steps) == 1) != is_tiled


def returns_weights(q, k, v, seen):
    weights = ly.softmax(scores(q, k))
    return ly.matmul(weights, v), weights


@pytest.mark.parametrize(
    "build",
    [
        returns_weights,
        lambda q, k, v, seen: ly.matmul(ly.softmax(scores(q, k), -2), v),
        lambda q, k, v, seen: ly.matmul(ly.softmax(ly.select(seen, scores(q, k), -4.0)), v),
        lambda q, k, v, seen: ly.matmul(ly.softmax(ly.mul(scores(q, k), seen)), v),
        lambda q, k, v, seen: ly.matmul(ly.softmax(ly.sub(seen, scores(q, k))), v),
        lambda q, k, v, seen: ly.matmul(ly.relu(ly.sub(ly.softmax(scores(q, k)), 0.1)), v),
        lambda q, k, v, seen: ly.matmul(ly.softmax(scores(q, ly.slice_axis(k, 0, 0, 1))), v),
    ],
)
def test_what_only_looks_like_attention_stays(build):
    assert "attention" not in steps_of(build, Q, K, V, SEEN)


def rotate_half(x, cos, sin):
    a, b = ly.split(x, 2, -1)
    return ly.mul(ly.add(ly.mul(x, cos), ly.mul(ly.concat([ly.neg(b), a], -1), sin)), 0.3)


def rotate_neighbours(x, cos, sin):
    """Moonshine, which also keeps the end of each head as it is."""
    turned, kept = ly.split(x, (6, 2), -1)
    swapped = ly.stack([ly.neg(ly.slice_axis(turned, -1, 1, None, 2)), ly.slice_axis(turned, -1, 0, None, 2)], -1)
    return ly.concat([ly.add(ly.mul(turned, cos), ly.mul(ly.reshape(swapped, turned.shape), sin)), kept], -1)


def half_by_half(x, cos, sin):
    a, b = ly.split(x, 2, -1)
    return ly.concat([ly.sub(ly.mul(a, cos), ly.mul(b, sin)), ly.add(ly.mul(b, cos), ly.mul(a, sin))], -1)


def the_other_way(x, cos, sin):
    a, b = ly.split(x, 2, -1)
    return ly.add(ly.mul(x, cos), ly.mul(ly.concat([ly.neg(a), b], -1), sin))


@pytest.mark.parametrize(
    ("rotate", "columns"), [(rotate_half, 8), (rotate_neighbours, 6), (half_by_half, 4), (the_other_way, 8)]
)
def test_rotary(rotate, columns):
    tables = normal(2, 1, 5, columns), normal(2, 1, 5, columns, seed=1)
    steps = steps_of(lambda x, cos, sin: rotate(ly.move_axis(x, 2, 1), cos, sin), normal(2, 5, 4, 8), *tables)
    assert ("rotary" in steps and "concat" not in steps) == (rotate is not the_other_way)


def test_a_decoder_of_dynamic_lengths_copies_its_cache_once():
    """As optimum writes it, with the keys as the values."""

    def repeated(x):
        batch, groups, length, size = x.shape
        return ly.reshape(
            ly.broadcast_to(ly.expand_dims(x, 2), (batch, groups, 2, length, size)), (batch, 4, length, size)
        )

    def decoder(x, past):
        batch, length = x.shape[:2]
        angles = ly.mul(ly.reshape(ly.arange(past.shape[2], past.shape[2] + length), (length, 1)), constant(normal(8)))
        q, k = (
            rotate_half(ly.move_axis(part, 2, 1), ly.cos(angles), ly.sin(angles))
            for part in (ly.tanh(part) for part in ly.split(x, (4, 2), 2))
        )
        present = ly.concat([past, k], 2)
        heads = ly.matmul(without_nan(ly.softmax(scores(q, ly.mul(repeated(present), 0.6)))), repeated(present))
        return ly.reshape(ly.move_axis(heads, 1, 2), (batch, length, 32)), present

    graph = armrt.Graph()
    inputs = graph.input("x", (1, None, 6, 8)), graph.input("past", (1, 2, None, 8))
    for output in defer("decoder", decoder, inputs, {}, [Spec(name, None, None) for name in "ab"], "decoder"):
        graph.output(output)
    model, reference = (armrt.compile(graph, backends=name, strict=True) for name in ("cpu", "reference"))
    for length, past in ((5, 0), (1, 5), (19, 100), (1, 1)):
        arrays = normal(1, length, 6, 8), normal(1, 2, past, 8)
        for got, wanted in zip(model(*arrays), reference(*arrays), strict=True):
            assert_close(got, wanted, 1e-4)
    steps = [step.op for step in model.placement]
    assert [steps.count(op) for op in ("attention", "rotary", "softmax")] == [1, 2, 0]
    model(normal(1, 1, 6, 8), past := normal(1, 2, 4000, 8))
    assert model.memory.arena_bytes < past.nbytes / 4
