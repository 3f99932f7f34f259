"""onnxruntime's attention operators, against onnxruntime."""

import numpy as np
import pytest

import armrt
from support.closeness import assert_close
from support.decoders import empty_past, genai_decoder
from support.models import normal
from support.onnx_writer import check, load, model_for, model_of, onnxruntime_outputs

MS = "com.microsoft"
ANGLES = np.arange(12, dtype=np.float32)[:, None] / 3 ** np.arange(8, dtype=np.float32)
TABLES = {"cos": np.cos(ANGLES), "sin": np.sin(ANGLES)}


def grouped(attributes="", operands="q, k, v, pk, pv, last, total", *, new=1, past=5, lengths=None, size=16, **changed):
    """Four heads in two groups. `lengths` has the tokens of each sequence, the new ones included."""
    lengths = lengths or [past + new]
    batch = len(lengths)
    inputs = {
        "q": normal(batch, new, 4 * size),
        "k": normal(batch, new, 2 * size, seed=1),
        "v": normal(batch, new, 2 * size, seed=2),
        "qkv": normal(batch, new, 8 * size),
        "pk": normal(batch, 2, past, size, seed=3),
        "pv": normal(batch, 2, past, size, seed=4),
        "last": np.int32(lengths) - 1,
        "total": np.array(max(lengths), np.int32),
        "ids": np.tile(np.arange(new) + 2, (batch, 1)),
        "bias": normal(1, 4, new, max(lengths)),
    } | changed
    inputs = {name: x for name, x in inputs.items() if name in operands.split(", ")}
    node = f"y, a, b = {MS}.GroupQueryAttention<num_heads=4, kv_num_heads=2{attributes}>({operands})"
    tables = TABLES if "cos" in operands else {}
    return model_for(node, inputs, outputs="y a b", **tables), inputs


ROTATED = "q, k, v, pk, pv, last, total, cos, sin"
STAGES = [{"new": 5, "past": 0}, {"new": 1, "past": 5}, {"new": 3, "past": 4}]


@pytest.mark.parametrize("stage", STAGES, ids=["prompt", "token", "chunk"])
@pytest.mark.parametrize(
    ("attributes", "operands"),
    [
        ("", "q, k, v, pk, pv, last, total"),
        (", scale=0.4, softcap=1.5", "qkv, , , pk, pv, last, total"),
        (", local_window_size=3", "q, k, v, pk, pv, last, total"),
        (", causal=0", "q, k, v, pk, pv, last, total"),
        (", do_rotary=1", ROTATED),
        (", do_rotary=1, rotary_interleaved=1", "qkv, , , pk, pv, last, total, cos, sin"),
        (", do_rotary=1", f"{ROTATED}, ids, bias"),
    ],
)
def test_group_query_attention(attributes, operands, stage):
    check(*grouped(attributes, operands, **stage))


def test_group_query_attention_rotates_part_of_a_head():
    check(*grouped(", do_rotary=1", ROTATED, size=32))


def test_group_query_attention_without_a_past():
    check(*grouped("", "q, k, v, , , last, total", new=4, past=0))


def test_a_padded_prompt():
    check(*grouped(", do_rotary=1", ROTATED, new=5, past=0, lengths=[5, 3]))


@pytest.mark.parametrize("past", [5, 9], ids=["growing", "fixed"])
def test_a_token_follows_the_end_of_its_own_sequence(past):
    """What a cache holds after the end of a sequence is not specified, and onnxruntime gives zeros."""
    is_held = (np.arange(past) < np.array([[5], [2]]))[:, None, :, None]
    caches = {name: normal(2, 2, past, 16, seed=seed) * is_held for seed, name in enumerate(["pk", "pv"])}
    check(*grouped(", do_rotary=1", ROTATED, past=past, lengths=[6, 3], **caches))


@pytest.mark.parametrize("backend", ["reference", "cpu"])
@pytest.mark.parametrize(
    ("past", "total", "token", "problem"),
    [
        ((1, 2, 5, 8), 6, 0, r"the past is float32\[1, 2, 5, 8\], and must be \[1, 2, any length, 16\]"),
        ((1, 2, 5, 16), 9, 0, "a past of 5 and 1 new tokens do not make 9"),
        ((1, 2, 12, 16), 13, 0, "outside the rotary table"),
        ((1, 2, 5, 16), 6, 50, "token id is out of range"),
    ],
)
def test_bad_input_is_named_and_spoils_nothing(past, total, token, problem, backend):
    model = genai_decoder(positions=12)
    loaded = load(model, backend)

    def run(past, total, token):
        pasts = dict.fromkeys(empty_past(model), normal(*past))
        return loaded.run({"input_ids": np.int64([[token]]), "attention_mask": np.ones((1, total), np.int64), **pasts})

    before = run((1, 2, 5, 16), 6, 0)["logits"]
    with pytest.raises(armrt.InputError, match=problem):
        run(past, total, token)
    np.testing.assert_array_equal(run((1, 2, 5, 16), 6, 0)["logits"], before)


INPUTS = {"q": normal(2, 3, 8), "k": normal(2, 3, 8, seed=1), "v": normal(2, 3, 8, seed=2)}
CONSTANTS = {
    "long_k": normal(2, 5, 8),
    "long_v": normal(2, 5, 12),
    "bias": normal(24),
    "lengths": np.int32([3, 1]),
    "flags": np.int32([[1, 1, 0, 1, 1, 1, 1], [0, 1, 1, 1, 1, 1, 0]]),
    "scores": normal(2, 1, 3, 3),
    "pk": normal(2, 2, 4, 4),
    "pv": normal(2, 2, 4, 4, seed=1),
    "heads": normal(2, 2, 3, 16),
    "hidden": normal(2, 3, 32),
    "ids": np.int64([[3, 0, 11], [1, 2, 3]]),
    "first": np.int64([4]),
    "short_cos": TABLES["cos"][:, :3],
    "short_sin": TABLES["sin"][:, :3],
    **TABLES,
}
HEADS = f"{MS}.MultiHeadAttention<num_heads=2"
CASES = [
    f"y = {HEADS}>(q, k, v)",
    f"y = {HEADS}, scale=0.2>(q, long_k, long_v)",
    f"y = {HEADS}, unidirectional=1>(q, k, v, bias)",
    f"y = {HEADS}>(q, k, v, , lengths, scores)",
    f"y = {HEADS}>(q, pk, pv, bias)",
    f"y, a, b = {HEADS}, unidirectional=1, mask_filter_value=-2.0>(q, k, v, bias, flags, , pk, pv)",
    f"c, a, b = {HEADS}>(q, k, v, bias, , , pk, pv) y = Sub(a, b)",
    f"y = {MS}.RotaryEmbedding(hidden, ids, cos, sin)",
    f"y = {MS}.RotaryEmbedding<interleaved=1>(heads, ids, cos, sin)",
    f"y = {MS}.RotaryEmbedding<scale=2.0>(heads, first, cos, sin)",
    f"y = {MS}.RotaryEmbedding<num_heads=4, rotary_embedding_dim=6>(hidden, first, short_cos, short_sin)",
]


@pytest.mark.parametrize("nodes", CASES)
def test_operator(nodes):
    check(model_for(nodes, INPUTS, **CONSTANTS), INPUTS)


@pytest.mark.parametrize("is_saved", [False, True])
def test_a_decoder_takes_prompts_and_tokens(is_saved, tmp_path):
    model = genai_decoder()
    loaded = load(model, "cpu")
    if is_saved:
        loaded.save(tmp_path / "decoder.armrt")
        loaded = armrt.load(tmp_path / "decoder.armrt", strict=True)
    for batch, lengths in ((1, [7, 1, 1, 4, 1]), (2, [1, 1]), (3, [20, 1])):
        past, total = empty_past(model, batch), 0
        for length in lengths:
            total += length
            ids = np.random.default_rng(total).integers(0, 50, (batch, length))
            feeds = {"input_ids": ids, "attention_mask": np.ones((batch, total), np.int64), **past}
            results = list(loaded.run(feeds).values())
            for got, wanted in zip(results, onnxruntime_outputs(model, feeds), strict=True):
                assert_close(got, wanted, 1e-4)
            past = dict(zip(past, results[1:], strict=True))


def test_float64_stays_float64():
    x = normal(1, 2, 3, 4).astype(np.float64) + 1e-9
    model = model_of("(double[1, 2, 3, 4] x) => (double[1, 2, 3, 4] y) { y = Attention(x, x, x) }", 23)
    powers = np.exp(x @ x.swapaxes(2, 3) / 2)
    np.testing.assert_allclose(load(model, "cpu")(x), powers / powers.sum(3, keepdims=True) @ x, rtol=1e-12)


@pytest.mark.parametrize(("mode", "starts"), [("linear", [1, 3]), ("circular", [5, 10])])
@pytest.mark.parametrize(("axis", "update"), [(-2, (2, 6, 3, 4)), (1, (2, 3, 6, 4))])
def test_tensor_scatter(mode, starts, axis, update):
    inputs = {"cache": normal(2, 6, 6, 4), "update": normal(*update), "starts": np.int64(starts)}
    check(model_for(f'y = TensorScatter<mode="{mode}", axis={axis}>(cache, update, starts)', inputs, 24), inputs)


def test_a_gated_feed_forward_layer_is_three_products():
    inputs = {"x": normal(3, 64)}
    nodes = "g = MatMul(x, gate) s = Sigmoid(g) t = Mul(g, s) u = MatMul(x, up) h = Mul(t, u) y = MatMul(h, down)"
    model = model_for(nodes, inputs, gate=normal(64, 128), up=normal(64, 128, seed=1), down=normal(128, 64))
    assert [step.op for step in check(model, inputs).placement] == ["matmul"] * 3
