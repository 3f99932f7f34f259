"""`armrt inspect`, `profile`, `compare` and `convert`."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from armrt.cpu import Cpu
from support.command_line import armrt, color_classifier, copier, data_of, refusal, saved, text_of
from support.corpus import corpus_file
from support.onnx_writer import model_of
from support.tflite_writer import Operator, Subgraph, Tensor, feed, write


def onnx_file(text, **constants):
    return saved("model.onnx", model_of(text, **constants).SerializeToString())


def dense(batch="2"):
    text = f"(float[{batch}, 4] x) => (float[{batch}, 3] y) {{ h = MatMul(x, w)\n y = Relu(h) }}"
    return onnx_file(text, w=np.ones((4, 3), np.float32))


def test_inspect_lists_inputs_outputs_layers_work_and_placement():
    found = data_of("inspect", dense())
    assert found["inputs"] == [{"name": "x", "shape": [2, 4], "dtype": "float32", "quant": None}]
    assert (found["layers"], found["multiply_adds"], found["problem"]) == ({"MatMul": 1, "Relu": 1}, 24, None)
    assert {step["backend"] for step in found["placement"]} == {"cpu"}
    assert found["memory"]["weight_bytes"] >= 48
    text = text_of("inspect", color_classifier())
    assert all(x in text for x in ("3 labels", "1x8x8x3", "scale 0.00392157, zero point 0", "MEAN  1", "arena"))


def test_inspect_fixes_dynamic_shapes():
    assert data_of("inspect", dense("N"))["multiply_adds"] == 12
    assert data_of("inspect", dense("N"), "--shapes", "x=5,4")["multiply_adds"] == 60
    assert "give its shape with --shapes" in text_of(
        "inspect", onnx_file("(float[N, M] x) => (float[N, M] y) {y = Abs(x)}")
    )


def test_inspect_lists_what_a_model_lacks():
    x, h, y = feed(np.ones((1, 4), "float32"), name="x"), Tensor(), Tensor("int32", (1, 2), name="y")
    tflite = data_of("inspect", saved("model", write(Subgraph(Operator("Warp", [x], [h]), Operator("Weft", [h], [y])))))
    onnx = data_of("inspect", onnx_file("(float[1, 4] x) => (int32[1, 2] y) { h = local.Warp(x)\n y = local.Weft(h) }"))
    for found in (tflite, onnx):
        assert (found["supported"], found["layers"]) == (False, {"Warp": 1, "Weft": 1})
        assert found["outputs"] == [{"name": "y", "shape": [1, 2], "dtype": "int32", "quant": None}]
        assert all(name in found["problem"] for name in ("Warp", "Weft"))
    assert "It cannot run: " in text_of("inspect", "model")
    assert "Warp" in refusal("inspect", "model", "--dot", "graph.dot", status=1)


def test_a_fallback_is_one_line_of_warning_and_has_its_reason(monkeypatch, recwarn):
    monkeypatch.setattr(Cpu, "refuses", lambda self, node: "not today")
    outcome = armrt("inspect", copier((1, 4)))
    assert "runs on reference (cpu: not today)" in outcome.out
    (line,) = outcome.err.splitlines()
    assert line.startswith("armrt: warning: 1 step(s) will run slowly")


def test_dot_before_and_after_the_passes():
    model = onnx_file("(float[4] x) => (float[4] y) { h = Exp(x)\n y = Sin(h) }")
    text_of("inspect", model, "--dot", "after.dot", "--dot-before", "before.dot")
    before, after = (Path(name).read_text() for name in ("before.dot", "after.dot"))
    assert after.startswith("digraph")
    assert before.count("->") > after.count("->") == 2


def test_profile_writes_a_page_and_a_trace():
    assert "matmul" in text_of("profile", dense(), "--html", "report.html", "--trace", "trace.json")
    assert "<title>model.onnx</title>" in Path("report.html").read_text()
    assert "h" in {event["name"] for event in json.loads(Path("trace.json").read_text())["traceEvents"]}
    assert sum(step["multiply_adds"] for step in data_of("profile", dense())["steps"]) == 24


def test_compare_names_the_first_layer_that_turns_nan():
    model = onnx_file("(float[4] x) => (float[4] y) { a = Neg(x)\n b = Sqrt(a)\n y = Exp(b) }")
    outcome = armrt("compare", model)
    assert outcome.status == 3
    assert outcome.out.startswith("First: b turns NaN")
    assert json.loads(armrt("compare", model, "--json").out)["first"]["name"] == "b"
    np.save("x.npy", -np.ones(4))
    assert text_of("compare", model, "x.npy").startswith("All 3 tensors agree")


def test_a_converted_model_gives_the_same_result():
    Image.new("RGB", (8, 8), "teal").save("a.png")
    assert data_of("convert", color_classifier(), "colors.armrt")["bytes"] == Path("colors.armrt").stat().st_size
    assert text_of("run", "colors.armrt", "a.png") == text_of("run", "colors.tflite", "a.png")
    assert data_of("inspect", "colors.armrt")["format"] == "armrt"
    assert "must end in .armrt" in refusal("convert", "colors.tflite", "colors.onnx")


@pytest.mark.parametrize("name", ["resnet8_int8.tflite", "shufflenet_qlinear.onnx"])
def test_compare_passes_a_sound_quantized_model(name):
    assert "tensors agree" in text_of("compare", corpus_file(f"models/{name}"), "--device", 0)
