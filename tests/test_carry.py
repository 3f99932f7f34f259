"""`carry=`: outputs that feed inputs on the next call."""

import copy
import pickle

import numpy as np
import onnx
import pytest

import armrt
from support.closeness import assert_close
from support.corpus import corpus_file
from support.decoders import empty_past, genai_decoder
from support.models import normal
from support.onnx_writer import load, model_of

APPENDING = model_of(
    """(float[batch, 2, length, 8] x, float[batch, 2, past, 8] "past_key_values.0.key")
    => (float[batch, 2, length, 8] y, float[batch, 2, total, 8] "present.0.key") {
        "present.0.key" = Concat<axis=2>("past_key_values.0.key", x)
        keys = Transpose<perm=[0, 1, 3, 2]>("present.0.key")
        scores = MatMul(x, keys) weights = Softmax(scores) y = MatMul(weights, "present.0.key")
    }"""
)
SUMMING = model_of(
    "(float[n, 3] x, float[n, 3] total) => (float[n, 3] y, float[n, 3] next) { next = Add(x, total) y = Neg(next) }"
)


def tokens(length, total, batch=1):
    return np.random.default_rng(total).integers(0, 50, (batch, length)), np.ones((batch, total), np.int64)


def heads(length, total, batch=1):
    return (normal(batch, 2, length, 8, seed=total),)


DECODERS = {"genai": (genai_decoder(positions=1024), tokens, 16), "optimum": (APPENDING, heads, 8)}


@pytest.mark.parametrize("backend", ["cpu", "reference"])
@pytest.mark.parametrize("name", DECODERS)
def test_a_carried_cache_gives_what_a_passed_one_does(name, backend):
    source, inputs_for, size = DECODERS[name]
    plain, model = load(source, backend), load(source, backend, carry=True)
    assert [x.name for x in (*model.inputs, *model.outputs) if x.name.startswith(("past", "present"))] == []
    for batch, lengths in ((1, [5, 1, 1, 9, 1, 30]), (3, [2, 1])):
        past, total = [np.zeros((batch, 2, 0, size), np.float32)] * len(empty_past(source)), 0
        for length in lengths:
            inputs = inputs_for(length, total := total + length, batch)
            wanted, *past = plain(*inputs, *past)
            assert_close(model(*inputs), wanted, 1e-5)
        model.reset()


@pytest.mark.parametrize("name", DECODERS)
def test_a_token_at_position_1000_makes_no_copy_of_the_cache(name):
    """The cache stays where it is, and no step has room to hold it anywhere else."""
    source, inputs_for, _ = DECODERS[name]
    model = load(source, "cpu", carry=True, threads=1)
    model(*inputs_for(1000, 1000))
    before = list(model._state)
    model(*inputs_for(1, 1001))
    assert [(len(x), x.ctypes.data) for x in model._state] == [(1001, x.ctypes.data) for x in before]
    assert model.memory.arena_bytes < before[0].nbytes / 2


@pytest.mark.parametrize(
    ("failing", "problem"),
    [
        ((np.int64([[50]]), np.ones((1, 7), np.int64)), "token id is out of range"),
        (tokens(7, 13), "outside the rotary table"),
        (tokens(1, 9), "a past of 6 and 1 new tokens do not make 9"),
        (tokens(1, 7, batch=2), "the past is"),
    ],
)
def test_a_failed_call_leaves_the_cache_as_it_was(failing, problem):
    model = load(genai_decoder(positions=12), "cpu", carry=True)
    model(*tokens(6, 6))
    twin = copy.copy(model)
    with pytest.raises(armrt.InputError, match=problem):
        model(*failing)
    np.testing.assert_array_equal(model(*tokens(1, 7)), twin(*tokens(1, 7)))


@pytest.mark.parametrize(("length", "total"), [(1, 3), (3, 7)])
def test_a_call_that_goes_back_over_the_cache_works_on_a_copy(length, total):
    """A short mask rewinds it. Until the call has ended, Ctrl-C could still ask for the earlier steps."""
    source = genai_decoder()
    plain, model = load(source, "cpu"), load(source, "cpu", carry=True)
    model(*tokens(6, 6))
    _, *past = plain(*tokens(6, 6), *[np.zeros((1, 2, 0, 16), np.float32)] * 4)
    held, saved = list(model._state), model._copy_of_state()
    assert_close(model(*tokens(length, total)), plain(*tokens(length, total), *past)[0], 1e-5)
    np.testing.assert_array_equal(held, saved)


def test_copies_pickles_saved_files_traces_and_profiles(tmp_path):
    model = load(genai_decoder(), "cpu", carry=True)
    assert model.profile(*tokens(3, 3), runs=1).phases
    model.save(tmp_path / "model.armrt")
    others = [model.clone(), armrt.load(tmp_path / "model.armrt")]
    for each in (model, *others):
        each(*tokens(4, 4))
    others += [copy.copy(model), pickle.loads(pickle.dumps(model))]
    for total in (5, 6):
        wanted = model.trace(*tokens(1, total), callback=lambda name, array: None)
        for other in others:
            assert_close(other(*tokens(1, total)), wanted, 1e-5)


def test_a_warm_start_carries_too(tmp_path):
    onnx.save(genai_decoder(), path := tmp_path / "model.onnx")
    plain, cold, warm = (armrt.load(path, carry=carry, cache_dir=tmp_path / "cache") for carry in (None, True, True))
    assert len(plain.inputs) > len(warm.inputs)
    for inputs in (tokens(4, 4, batch=2), tokens(1, 5, batch=2)):
        np.testing.assert_array_equal(warm(*inputs), cold(*inputs))


@pytest.mark.parametrize("shapes", [None, {"total": (2, 3)}])
def test_a_state_of_one_size_starts_as_zeros(shapes, tmp_path):
    loaded = load(SUMMING, "cpu", carry={"next": "total"}, shapes=shapes)
    loaded.save(tmp_path / "model.armrt")
    x = normal(2, 3)
    for model in (loaded, armrt.load(tmp_path / "model.armrt")):
        for count in (1, 2, 0, 1):
            assert_close(model(x), -count * x, 1e-6) if count else model.reset()


@pytest.mark.parametrize("names", [[None, None, "n"], [["n"], None], "n"])
def test_names_of_dimensions_that_do_not_fit_are_ignored(names, tmp_path):
    source = load(SUMMING, "cpu")
    source._compiler.network.metadata["dimension_names"]["x"] = names
    source.save(tmp_path / "model.armrt")
    model, x = armrt.load(tmp_path / "model.armrt", carry={"next": "total"}), normal(2, 3)
    assert_close(np.stack([model(x), model(x)]), np.stack([-x, -2 * x]), 1e-6)


@pytest.mark.parametrize("name", ["silero_vad.onnx", "dtln_lstm.onnx"])
def test_published_models_with_explicit_states(name):
    plain = armrt.load(corpus_file(f"models/{name}"))
    model = armrt.load(corpus_file(f"models/{name}"), carry={plain.outputs[1].name: plain.inputs[1].name})
    is_silero = name.startswith("silero")
    state, rest = (
        np.zeros((2, 1, 128) if is_silero else plain.inputs[1].shape, np.float32),
        [np.array(16000)] * is_silero,
    )
    for step in range(3):
        x = normal(*(1, 576) if is_silero else plain.inputs[0].shape, seed=step) / 4
        wanted, state = plain(x, state, *rest)
        assert_close(model(x, *rest), wanted, 1e-5)


@pytest.mark.parametrize(
    ("source", "carry", "problem"),
    [
        (SUMMING, True, "needs inputs named past_key_values"),
        (SUMMING, ["next"], "must be True, or a dict"),
        (SUMMING, {"total2": "total"}, "names the output 'total2'"),
        (SUMMING, {"next": "y"}, "names the input 'y'"),
        (SUMMING, {"next": "total", "y": "total"}, "one input from two outputs"),
        (SUMMING, {"next": "total", "y": "x"}, "no outputs"),
        (
            genai_decoder(),
            {"logits": "past_key_values.0.key"},
            "cannot feed the output 'logits'.* 'past_key_values.0.key'",
        ),
    ],
)
def test_a_pair_that_does_not_match_is_named(source, carry, problem):
    with pytest.raises(armrt.InputError, match=problem):
        load(source, "cpu", carry=carry)
