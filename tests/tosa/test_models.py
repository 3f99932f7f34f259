"""Whole models: running them, falling back, and writing them out."""

import numpy as np
import pytest

import armrt
from armrt import ops
from armrt.cli import main
from armrt.tosa import tools
from support import manual
from support.building import build
from support.corpus import corpus_file
from support.tosa import exported, validated

X = np.float32([[3, -1, 2, 0]])


def run_file(flatbuffer, inputs, like):
    outputs = [np.empty_like(x) for x in like]
    tools.run(flatbuffer, inputs, outputs)
    return outputs


def ranked(x):
    return [*ops.top_k(ops.tanh(x), 2), ops.arg_max(x, 1)]


@pytest.mark.parametrize(("name", "profile"), [("kws_int8", "pro_int"), ("resnet8_fp32", "pro_fp")])
def test_convert_writes_a_file_of_one_profile_that_runs(tmp_path, name, profile):
    source, target = corpus_file(f"models/{name}.tflite"), tmp_path / "out.tosa"
    assert main(["convert", str(source), str(target)]) == 0
    validated(target.read_bytes(), profile)
    model = armrt.load(source, backends="reference")
    (spec,) = model.inputs
    x = np.random.default_rng(0).integers(-20, 100, [size or 1 for size in spec.shape]).astype(spec.dtype)
    wanted = model(x)
    (got,) = run_file(target.read_bytes(), [x], [wanted])
    np.testing.assert_allclose(got * 1.0, wanted * 1.0, rtol=0, atol=1 if model.outputs[0].quant else 1e-5)


def test_a_refused_layer_falls_back_with_its_reason():
    graph = build(ranked, (X.shape, X.dtype))
    with pytest.warns(UserWarning, match="no TOSA form of top_k"):
        model = armrt.compile(graph, backends="tosa")
    assert model(X)[1].tolist() == [[0, 2]]
    places = {step.op: (step.backend, step.kernel, step.reason) for step in model.placement}
    assert places["map"] == ("tosa", "TANH", None)
    assert places["top_k"] == ("reference", "numpy", "tosa: there is no TOSA form of top_k")


def test_a_refused_export_lists_every_layer_and_keeps_the_target(tmp_path, capsys):
    armrt.compile(build(ranked, (X.shape, X.dtype))).save(tmp_path / "in.armrt")
    (target := tmp_path / "out.tosa").write_bytes(b"earlier")
    assert main(["convert", str(tmp_path / "in.armrt"), str(target)]) != 0
    message = capsys.readouterr().err
    assert "no TOSA form of top_k" in message
    assert "have no int64" in message
    assert target.read_bytes() == b"earlier"


def test_dynamic_dimensions_are_exported_once_they_are_given(tmp_path, capsys):
    armrt.compile(build(ops.relu, ((None, 4), X.dtype))).save(tmp_path / "in.armrt")
    command = ["convert", str(tmp_path / "in.armrt"), str(tmp_path / "out.tosa")]
    assert main(command) != 0
    assert "--shapes" in capsys.readouterr().err
    assert main([*command, "--shapes", "7x4"]) == 0
    assert "tensor<7x4xf32>" in validated((tmp_path / "out.tosa").read_bytes())


def test_names_survive_even_where_they_collide():
    graph = armrt.Graph()
    x = graph.input("tanh_2", X.shape)
    graph.input("unused", ())
    for name, value in {"tanh_2": x, "größe": ops.tanh(x), "again": ops.tanh(x)}.items():
        graph.output(value, name)
    flatbuffer = exported(armrt.compile(graph))
    reader = tools.tosa_serializer.TosaSerializer()
    assert reader.deserializeFlatbuffer(flatbuffer)
    block = reader.regions[0].basicBlocks[0]
    assert (block.inputs, block.outputs) == (["tanh_2", "unused"], ["tanh_2_", "größe", "again"])
    got = run_file(flatbuffer, [X, np.zeros((), X.dtype)], [X] * 3)
    np.testing.assert_allclose(got, [X, np.tanh(X), np.tanh(X)], rtol=1e-6)


def test_state_passes_in_and_out():
    graph = armrt.Graph()
    total = graph.state(np.zeros_like(X))
    graph.output(ops.add(total, graph.input("x", X.shape)))
    graph.update(total, graph.outputs[0])
    model = armrt.compile(graph, backends="tosa")
    np.testing.assert_array_equal([model(X), model(X), model.clone()(X)], [X, 2 * X, X])
    np.testing.assert_array_equal(run_file(exported(model), [X, 2 * X], [X, X]), [3 * X, 3 * X])


def test_each_step_is_timed_and_a_run_prints_nothing(capfd):
    model = armrt.compile(build(lambda x: ops.softmax(ops.tanh(x)), (X.shape, X.dtype)), backends="tosa")
    (placed,) = model._last_runner()[1].last.values()
    executable, result = placed.executable, np.empty_like(X)
    assert [seconds > 0 for seconds in executable.time_steps([X], [result])] == [True, True]
    np.testing.assert_array_equal(result, model(X))
    assert capfd.readouterr() == ("", "")


def test_the_manuals_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    manual.run_examples(manual.ROOT / "docs/tosa.md")
