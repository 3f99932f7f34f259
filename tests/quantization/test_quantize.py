"""`armrt.quantize`, as its users see it."""

import pickle
import tracemalloc

import numpy as np
import pytest

import armrt
from armrt import ops
from support.float_models import IMAGE, NETWORKS, classifier, on_images, onnx_bytes, samples_of, sentences, transformer
from support.onnx_writer import model_of

UNSEEN = samples_of(count=8, seed=2)


def results(model, inputs):
    """For each output, its results for all of the inputs."""
    runs = [list(model.run({model.inputs[0].name: x}).values()) for x in inputs]
    return [np.concatenate([x.ravel() for x in output]) for output in zip(*runs, strict=True)]


def error_of(model, source, inputs=UNSEEN):
    pairs = zip(results(model, inputs), results(armrt.load(source), inputs), strict=True)
    return max(np.sqrt(np.mean(np.square(got - want))) / want.std() for got, want in pairs)


def report_of(model):
    return model.metadata["quantization"]


def product_kernels(model):
    return [step.kernel.split()[0] for step in model.placement if step.op in ("conv", "matmul")]


@pytest.mark.parametrize("name", NETWORKS)
def test_a_network_stays_right_on_unseen_inputs(name, tmp_path):
    source = NETWORKS[name]()
    model = armrt.quantize(source, samples_of())
    assert error_of(model, source) < 0.06
    assert not [entry for entry in report_of(model)["kept"] if "tolerance" in entry["reason"]]
    assert report_of(model)["int8_share"] > 0.6
    assert (model.inputs, model.outputs) == (armrt.load(source).inputs, armrt.load(source).outputs)
    model.save(tmp_path / "small.armrt")
    np.testing.assert_array_equal(results(armrt.load(tmp_path / "small.armrt"), UNSEEN)[0], results(model, UNSEEN)[0])


@pytest.mark.parametrize("name", ["classifier", "residual"])
def test_no_float_lies_between_layers_that_integer_kernels_can_join(name):
    model = armrt.quantize(NETWORKS[name](), samples_of())
    assert set(product_kernels(model)) <= {"gemm_i8", "depthwise_i8"}
    assert sum(step.op == "map" for step in model.placement) <= 2  # for the input, and after a mean


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["classifier", "squeeze and excite", "split and joined"])
def test_the_result_runs_on_the_gpu(name, on_a_device):
    source = NETWORKS[name]()
    model = armrt.quantize(source, samples_of(), backends="gpu", strict=True)
    assert {step.backend for step in model.placement} == {"gpu"}
    assert error_of(model, source) < 0.06


def test_channels_of_very_different_sizes_are_equalized():
    sizes = np.float32(10 ** np.linspace(-2, 2, 16))
    nodes = "b = Mul(a, up) c = Relu(b) d = Conv<group = 16>(c, w1) e = Relu(d) y = Conv(e, w2)"
    mix = np.float32(np.random.default_rng(0).normal(size=(16, 16, 1, 1)) / sizes[:, None, None])
    source = on_images(nodes, up=sizes[:, None, None], w1=(16, 1, 3, 3), w2=mix)
    model = armrt.quantize(source, samples_of())
    assert report_of(model)["kept"] == []
    assert error_of(model, source) < 0.04


def test_a_channel_that_is_dead_or_has_no_weights_does_no_harm():
    weights = np.float32(np.random.default_rng(0).normal(size=(16, 16, 1, 1)) / 4)
    weights[:2], bias = 0, np.float32([0, 3, -1e4] + [0] * 13)
    source = on_images("b = Conv(a, w1, b1) c = Relu(b) y = Conv(c, w2)", w1=weights, b1=bias, w2=(16, 16, 1, 1))
    assert error_of(armrt.quantize(source, samples_of()), source) < 0.04


def test_one_wild_sample_does_not_hide_a_broken_model():
    wild, *others = samples_of()
    with pytest.raises(armrt.InputError, match="wildly unlike the rest"):
        armrt.quantize(NETWORKS["residual"](), [wild * 1e4, *others])


@pytest.mark.parametrize("weights", ["int8", "int4"])
def test_a_layer_whose_input_never_varies(weights):
    text = "(float[5, 64] x, float[5, 64] c) => (float[5, 64] y) { a = MatMul(x, w) b = MatMul(c, v) y = Add(a, b) }"
    source, fixed = onnx_bytes(text, w=(64, 64), v=(64, 64)), np.tile(samples_of((1, 64))[0], (5, 1))
    pairs = [(x, fixed) for x in samples_of((5, 64))]
    got, want = armrt.quantize(source, pairs, weights=weights)(*pairs[1]), armrt.load(source)(*pairs[1])
    assert np.std(got - want) < 0.15 * want.std()


def fragile():
    """Its second layer adds a large ramp that its third takes away, so the signal is lost in 8 bits."""
    ramp = np.float32(np.linspace(-300, 300, 144).reshape(12, 12))
    nodes = "b = Add(a, ramp) harmful = Conv(b, w1) c = Sub(harmful, mixed) d = Relu(c) e = Conv(d, w2) y = Conv(e, w2)"
    w1 = np.float32(np.random.default_rng(0).normal(size=(16, 16, 1, 1)) / 4)
    return on_images(nodes, ramp=ramp, w1=w1, mixed=w1.sum(1) * ramp, w2=(16, 16, 3, 3))


def test_only_the_harmful_layer_keeps_more_precision():
    model = armrt.quantize(fragile(), samples_of())
    assert [entry["layer"] for entry in report_of(model)["kept"]] == ["harmful"]
    assert report_of(model)["error"] <= report_of(model)["tolerance"]
    assert error_of(model, fragile()) < 0.15


def test_a_tighter_tolerance_costs_more_layers():
    source = NETWORKS["residual"]()
    loose = report_of(armrt.quantize(source, samples_of()))
    model = armrt.quantize(source, samples_of(), tolerance=loose["error"] / 2)
    assert report_of(model)["error"] <= loose["error"] / 2
    assert report_of(model)["kept"]
    assert error_of(model, source) < loose["error"] * 0.6


def test_scores_are_not_drowned_by_coordinates():
    """The scores come through the fragile layer, and share an output with numbers a thousand times their size."""
    ramp = np.float32(np.linspace(-300, 300, 144).reshape(12, 12))
    w1 = np.float32(np.random.default_rng(0).normal(size=(16, 16, 1, 1)) / 4)
    nodes = """b = Add(a, ramp) c = Conv(b, w1) d = Sub(c, mixed) scores = Sigmoid(d)
        e = Conv(a, w2) boxes = Mul(e, pixels) y = Concat<axis = 1>(boxes, scores)"""
    source = on_images(nodes, ramp=ramp, w1=w1, mixed=w1.sum(1) * ramp, w2=(4, 16, 1, 1), pixels=np.float32(1000))
    got, want = armrt.quantize(source, samples_of())(UNSEEN[0]), armrt.load(source)(UNSEEN[0])
    assert np.abs(got - want)[:, 4:].mean() < 0.03


def test_a_choice_is_judged_by_the_scores_behind_it():
    source = on_images("b = Relu(a) c = Conv(b, w1) y = ArgMax<axis = 1>(c)", "int64[1, 1, 12, 12] y", w1=(9, 16, 1, 1))
    model = armrt.quantize(source, samples_of())
    assert 0 < report_of(model)["error"] < 0.05
    assert np.mean(results(model, UNSEEN)[0] == results(armrt.load(source), UNSEEN)[0]) > 0.95


def test_state_runs_on_from_call_to_call(tmp_path):
    graph, random = armrt.Graph(), np.random.default_rng(0)
    x, state = graph.input("x", (1, 16)), graph.state(np.zeros((1, 16), np.float32))
    after = ops.tanh(ops.fully_connected(ops.concat([x, state], 1), np.float32(random.normal(size=(16, 32)) / 8)))
    graph.update(state, after)
    graph.output(ops.fully_connected(after, np.float32(random.normal(size=(8, 16)))))
    armrt.compile(graph).save(path := tmp_path / "float.armrt")
    model = armrt.quantize(path, samples_of((1, 16), 60))
    assert error_of(model, path, samples_of((1, 16), seed=2)) < 0.06


@pytest.mark.parametrize("samples", [None, samples_of((6, 1, 64))], ids=["alone", "with samples"])
def test_the_weights_inside_a_loop(samples):
    text = "(float[6, 1, 64] x) => (float[6, 1, 1, 64] y) { y = LSTM<hidden_size = 64>(x, w, r) }"
    weights = {name: np.float32(np.random.default_rng(0).normal(size=(1, 256, 64)) / 8) for name in "wr"}
    source = onnx_bytes(text, w=weights["w"], r=weights["r"][:, ::-1].copy())
    model = armrt.quantize(source, samples)
    assert report_of(model)["weight_bytes_after"] < 0.35 * report_of(model)["weight_bytes_before"]
    assert error_of(model, source, samples_of((6, 1, 64), seed=2)) < 0.05


def test_a_model_whose_only_weights_are_inside_a_branch():
    branches = """then_branch = a () => (float[4, 64] p) { p = MatMul(x, w) },
        else_branch = b () => (float[4, 64] q) { q = Neg(x) }"""
    nodes = f"m = ReduceMax<keepdims = 0>(x) c = Greater(m, zero) y = If(c) <{branches}>"
    source = onnx_bytes(f"(float[4, 64] x) => (float[4, 64] y) {{ {nodes} }}", w=(64, 64), zero=np.float32(0))
    model = armrt.quantize(source, samples_of((4, 64)))
    assert report_of(model)["int8_share"] == 1
    assert 0 < error_of(model, source, samples_of((4, 64), seed=2)) < 0.03


def test_layers_that_share_weights_still_share_them():
    text = """(float[4, 64] x) => (float[4, 64] y) {
        a = MatMul(x, w) b = Tanh(a) c = MatMul(b, w) d = Tanh(c) y = MatMul(d, w) }"""
    source = onnx_bytes(text, w=(64, 64))
    model = armrt.quantize(source, samples_of((4, 64)))
    assert report_of(model)["weight_bytes_after"] < 0.4 * report_of(model)["weight_bytes_before"]
    assert error_of(model, source, samples_of((4, 64), seed=2)) < 0.05


@pytest.mark.parametrize(("weights", "size", "error"), [("int8", 0.3, 0.05), ("int4", 0.22, 0.25)])
@pytest.mark.parametrize("samples", [None, sentences()], ids=["alone", "with samples"])
def test_a_transformer(weights, size, error, samples, tmp_path):
    tolerance = {"tolerance": error} if samples else {}
    armrt.quantize(transformer(), samples, weights=weights, **tolerance).save(path := tmp_path / "small.armrt")
    model = armrt.load(path)
    assert error_of(model, transformer(), sentences(seed=2)) < error * 1.1
    assert report_of(model)["weight_bytes_after"] < size * report_of(model)["weight_bytes_before"]
    assert path.stat().st_size < 1.2 * size * len(transformer())


def test_int4_gives_way_to_int8_where_the_tolerance_needs_it():
    model = armrt.quantize(transformer(), sentences(), weights="int4", tolerance=0.05)
    assert "int8 weights" in {entry["precision"] for entry in report_of(model)["kept"]}
    assert error_of(model, transformer(), sentences(seed=2)) < 0.06


def test_convolutions_without_samples(capsys):
    model = armrt.quantize(classifier())
    assert error_of(model, classifier()) < 0.03
    assert report_of(model)["error"] is None
    assert "not measured" in capsys.readouterr().err


def test_the_report_and_the_source_s_metadata_survive(tmp_path, capsys):
    source = model_of("(float[1, 64] x) => (float[1, 2] y) { y = MatMul(x, w) }", w=np.eye(64, 2, dtype=np.float32))
    for key, value in {"author": "Zoë", "stride": "32", "task": "classify", "names": "{0: 'cat', 1: 'dog'}"}.items():
        source.metadata_props.add(key=key, value=value)
    whole, model = (
        armrt.load(source.SerializeToString()),
        armrt.quantize(source.SerializeToString(), samples_of((1, 64))),
    )
    assert "on 4 held-aside samples of 20" in capsys.readouterr().err
    model.save(tmp_path / "small.armrt")
    for copy in (armrt.load(tmp_path / "small.armrt"), pickle.loads(pickle.dumps(model))):
        assert copy.labels == whole.labels == ("cat", "dog")
        assert copy.metadata == {**whole.metadata, "quantization": report_of(model)}


def test_a_sample_is_an_array_a_tuple_or_a_dict():
    source = onnx_bytes(
        "(float[1, 16] a, float[1, 16] b) => (float[1, 8] y) { c = Add(a, b) y = MatMul(c, w) }", w=(16, 8)
    )
    pairs = list(zip(samples_of((1, 16)), samples_of((1, 16), seed=3), strict=True))
    by_name = ({"b": b, "a": a} for a, b in pairs)
    np.testing.assert_array_equal(armrt.quantize(source, pairs)(*pairs[0]), armrt.quantize(source, by_name)(*pairs[0]))
    assert report_of(armrt.quantize(classifier(), np.stack(samples_of())))["samples"] == 20


def test_memory_does_not_grow_with_the_samples():
    shape = (1, 4, 32, 32)

    def peak(count):
        tracemalloc.start()
        armrt.quantize(classifier(shape), (samples_of(shape, 1, seed)[0] for seed in range(count)))
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    peak(5)  # imports
    assert peak(300) < peak(50) + 50 * np.prod(shape) * 4


def with_nan():
    samples = samples_of()
    samples[7][0, 0, 0, 0] = np.nan
    return samples


@pytest.mark.parametrize(
    ("samples", "options", "message"),
    [
        ([], {}, "there are no samples"),
        (samples_of(count=1), {}, "only one"),
        (samples_of(count=1) * 10, {}, "all alike"),
        (with_nan(), {}, "sample 7: input 'x' holds NaN"),
        ([x[0] for x in samples_of()], {}, "sample 0: .* lack the batch axis"),
        ([{"image": x} for x in samples_of()], {}, r"sample 0: the model's inputs are \['x'\]"),
        ([np.full(IMAGE, 3e38, np.float32), *samples_of()], {}, "sample 0 makes the float model compute NaN"),
        ("photos", {}, "a list or a generator of inputs, not a str"),
        (None, {"tolerance": 0.1}, "a tolerance needs samples"),
        (samples_of(), {"tolerance": float("nan")}, "above 0"),
        (samples_of(), {"tolerance": 1e-9}, r"cannot be met: the nearest error was 0\.0"),
        (None, {"weights": "int2"}, "'int8' or 'int4'"),
    ],
)
def test_bad_input(samples, options, message):
    with pytest.raises(armrt.InputError, match=message):
        armrt.quantize(classifier(), samples, **options)


@pytest.mark.parametrize("options", [{"samples": sentences()}, {}, {"weights": "int4"}])
def test_a_model_that_is_already_quantized(options, tmp_path):
    armrt.quantize(transformer(), **options).save(tmp_path / "small.armrt")
    with pytest.raises(armrt.InputError, match="already quantized"):
        armrt.quantize(tmp_path / "small.armrt", sentences())


def test_a_model_with_nothing_to_quantize():
    with pytest.raises(armrt.InputError, match="nothing to quantize"):
        armrt.quantize(onnx_bytes("(float[4] x) => (float[4] y) { y = Relu(x) }"))
    with pytest.raises(armrt.InputError, match="for matrix products"):
        armrt.quantize(NETWORKS["residual"](), weights="int4")


def test_an_interruption_leaves_no_files(tmp_path, monkeypatch):
    def interrupted():
        yield from samples_of()
        assert list(tmp_path.iterdir())
        raise KeyboardInterrupt

    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with pytest.raises(KeyboardInterrupt):
        armrt.quantize(classifier(), interrupted())
    assert not list(tmp_path.iterdir())


def test_a_model_that_quantizes_its_own_activations_is_already_quantized():
    text = """(float[4, 64] x) => (float[4, 64] y) { q, scale, zero = DynamicQuantizeLinear(x)
        a = MatMulInteger(q, w, zero) b = Cast<to = 1>(a) y = Mul(b, scale) }"""
    with pytest.raises(armrt.InputError, match="already quantized"):
        armrt.quantize(model_of(text, w=np.ones((64, 64), np.int8)).SerializeToString())


def test_the_noise_that_a_model_draws_is_no_error_and_stays_random():
    text = """(float[4, 64] x) => (float[4, 64] y) {
        a = MatMul(x, w) noise = RandomNormalLike(a) b = Add(a, noise) y = MatMul(b, v) }"""
    source, (x,) = onnx_bytes(text, w=(64, 64), v=(64, 64)), samples_of((4, 64), 1, seed=2)
    model = armrt.quantize(source, samples_of((4, 64)))
    assert report_of(model)["error"] < 0.05
    assert report_of(model)["kept"] == []
    spreads = [np.std([each(x) for _ in range(50)], axis=0).mean() for each in (model, armrt.load(source))]
    assert spreads[0] == pytest.approx(spreads[1], rel=0.1)


def test_branches_that_share_weights_still_share_them():
    def branch(name, function):
        nodes = f"{name}1 = Gather(table, ids) {name}2 = MatMul({name}1, w) {name} = {function}({name}2)"
        return f"{name}0 () => (float[4, 256] {name}) {{ {nodes} }}"

    nodes = f"y = If(first) <then_branch = {branch('p', 'Relu')}, else_branch = {branch('q', 'Tanh')}>"
    source = onnx_bytes(
        f"(int64[4] ids, bool first) => (float[4, 256] y) {{ {nodes} }}", table=(256, 256), w=(256, 256)
    )
    assert report_of(armrt.quantize(source))["weight_bytes_after"] < 0.3 * len(source)


@pytest.mark.parametrize("samples", [None, samples_of((1, 1, 64))], ids=["alone", "with samples"])
@pytest.mark.parametrize(("length", "update"), [("p", "Concat<axis = 1>(past, k)"), (1, "Add(past, k)")])
def test_a_carried_cache(length, update, samples, tmp_path):
    text = f"""(float[1, 1, 64] x, float[1, {length}, 64] past) => (float[1, 1, 64] y, float[1, ?, 64] present) {{
        k = MatMul(x, w) present = {update} last = Slice(present, start, end, one)
        total = ReduceSum(last, one) y = MatMul(total, v) }}"""
    bounds = {"start": np.int64([-2]), "end": np.int64([99]), "one": np.int64([1])}
    source, carry = onnx_bytes(text, w=(64, 64), v=(64, 64), **bounds), {"present": "past"}
    model = armrt.quantize(source, samples, carry=carry)
    model.save(tmp_path / "small.armrt")
    assert (tmp_path / "small.armrt").stat().st_size < 0.5 * len(source)
    armrt.quantize(source).save(tmp_path / "plain.armrt")
    copies = armrt.load(tmp_path / "small.armrt"), armrt.load(tmp_path / "plain.armrt", carry=carry)
    for each in (model, *copies, pickle.loads(pickle.dumps(model))):
        whole, steps = armrt.load(source, carry=carry), samples_of((1, 1, 64), 5, seed=2)
        assert each.metadata == {**whole.metadata, "quantization": report_of(each)}
        (got,), (want,) = results(each, steps), results(whole, steps)
        assert np.std(got - want) < 0.06 * want.std()
