"""The layers that only loaders use, and what becomes of per-axis quantization."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import armrt
from armrt import Quant, layers, ops
from support import formulas
from support.building import build, numbers_of, on_each_backend, run

X = np.random.default_rng(0).uniform(-1, 1, (2, 3, 12)).astype(np.float32)
PLACES = np.int32([[[1, 0] * 6], [[2, 1] * 6]])
TABLE = ops.constant(np.arange(24, dtype=np.int8).reshape(4, 6), Quant([1, 2, 3, 4], [0, 1, 0, -2], axis=0))


def put_along(x):
    result = x.copy()
    np.put_along_axis(result, PLACES, 5, 1)
    return result


@on_each_backend
@pytest.mark.parametrize(
    ("layer", "formula"),
    [
        (layers.silu, lambda x: x * formulas.sigmoid(x)),
        (layers.hard_sigmoid, lambda x: (x + 3) / 6),
        (layers.sign, np.sign),
        (layers.rms_norm, lambda x: x / np.sqrt(np.square(x).mean(-1, keepdims=True) + 1e-5)),
        (
            lambda x: layers.group_norm(x, 4),
            lambda x: formulas.normalize(x.reshape(2, 3, 4, 3), (1, 3)).reshape(x.shape),
        ),
        (lambda x: layers.conv(x, ops.constant(X), padding=1), lambda x: formulas.conv(x, X, pads=1)),
        (lambda x: layers.max_pool(x, 2, strides=1), lambda x: np.maximum(x[:, 1:], x[:, :-1])),
        (lambda x: layers.cumsum(x, -1), lambda x: x.cumsum(-1)),
        (
            lambda x: layers.cumsum(x, 1, exclusive=True, backwards=True),
            lambda x: x.sum(1, keepdims=True) - x.cumsum(1),
        ),
        (lambda x: layers.gather_elements(x, ops.constant(PLACES), 1), lambda x: np.take_along_axis(x, PLACES, 1)),
        (lambda x: layers.scatter_elements(x, ops.constant(PLACES), layers.fill(PLACES.shape, 5), 1), put_along),
        (lambda x: layers.one_hot(layers.arg_max(x, 1), 3, axis=1), lambda x: x == x.max(1, keepdims=True)),
        (lambda x: layers.complex_abs(layers.rfft(x, [16])), lambda x: abs(np.fft.rfft(x, 16))),
    ],
)
def test_against_a_formula(layer, formula, backend):
    assert_allclose(run(layer, X, backend=backend), formula(X), atol=1e-5)


@on_each_backend
@pytest.mark.parametrize("lengths", [[1], [2], [8], [512], [12], [7], [1, 16], [4, 8], [3, 5]])
def test_fourier_transforms(lengths, backend):
    expected = np.fft.rfftn(X, lengths, range(-len(lengths), 0))
    assert_allclose(run(lambda x: layers.rfft(x, lengths), X, backend=backend) @ [1, 1j], expected, atol=1e-5)


@on_each_backend
@pytest.mark.parametrize(
    ("options", "indices", "scores"),
    [
        ({"iou_threshold": 0.5}, [1, 2, 0], [0.9, 0.9, 0.5]),
        ({"iou_threshold": layers.just_below(0.5)}, [1, 0], [0.9, 0.5]),
        ({"iou_threshold": 0.5, "score_threshold": 0.5}, [1, 2], [0.9, 0.9]),
        ({"iou_threshold": 1, "sigma": 0.125}, [1, 0, 2], [0.9, 0.5, 0.9 / np.e]),
    ],
)
def test_suppression_at_its_thresholds(options, indices, scores, backend):
    boxes = np.float32([[[5, 5, 6, 6], [0, 0, 1, 2], [1, 1, 0, 0], [9, 9, 9, 9]]])  # the third is half of the second
    given = np.float32([[[0.5, 0.9, 0.9, np.nan]]])
    picks, picked, count = run(lambda *x: layers.non_max_suppression(*x, 5, **options), boxes, given, backend=backend)
    spare = [0] * (5 - len(indices))
    assert (count.item(), picks.ravel().tolist()) == (len(indices), indices + spare)
    assert_allclose(picked.ravel(), scores + spare, rtol=1e-5)


@pytest.mark.parametrize(
    ("layer", "formula", "keeps_values"),
    [
        (layers.transpose, np.transpose, True),
        (lambda x: layers.reshape(x, (4, 2, 3)), lambda x: x.reshape(4, 2, 3), True),
        (lambda x: layers.reverse(x, 0), np.flipud, True),
        (lambda x: layers.tile(x, (1, 2)), lambda x: np.tile(x, (1, 2)), True),
        (lambda x: layers.concat([x, layers.slice_axis(x, 0, 1, 2)]), lambda x: np.vstack([x, x[1:2]]), True),
        (lambda x: layers.concat([x, x], -1), lambda x: np.hstack([x, x]), True),
        (lambda x: layers.gather(x, ops.constant([5, 0]), 1), lambda x: x[:, [5, 0]], True),
        (lambda x: layers.gather(x, ops.constant([[5, 0]]), 1), lambda x: x[:, [[5, 0]]], False),
        (lambda x: layers.reshape(x, -1), np.ravel, False),
        (lambda x: layers.pad(x, [(1, 1)] * 2), lambda x: np.pad(x, 1), False),
    ],
)
def test_scales_follow_their_elements(layer, formula, keeps_values):
    result = layer(TABLE)
    assert_array_equal(numbers_of(result), formula(numbers_of(TABLE)))
    assert (result.dtype == np.int8) == keeps_values


@on_each_backend
def test_an_embedding_table_is_decoded_after_the_lookup(backend):
    graph, indices = build(lambda i: layers.gather(TABLE, i), ((1, 3), np.int32)), np.int32([[3, 1, 3]])
    assert max(x.type.nbytes for node in graph.nodes() for x in node.inputs if x.constant) == TABLE.type.nbytes
    assert_array_equal(armrt.compile(graph, backends=backend, strict=True)(indices), numbers_of(TABLE)[indices])


@on_each_backend
def test_concat_rescales(backend):
    inputs = [((2,), np.int8, Quant(1)), ((1,), np.int8, Quant(0.5, 10))]
    graph = build(lambda *parts: [ops.concat(parts, quant=Quant(0.25, -1)), ops.concat(parts)], *inputs)
    stored, numbers = armrt.compile(graph, backends=backend, strict=True)([1, 100], [13])
    assert (stored.tolist(), numbers.tolist()) == ([3, 127, 5], [1, 100, 1.5])
