"""Published models, against onnxruntime."""

import numpy as np
import onnx
import pytest

from support.corpus import corpus_file
from support.models import normal
from support.onnx_writer import check, load, onnxruntime_outputs


@pytest.mark.parametrize(
    ("name", "shapes"),
    [("mnist", [(1, 1, 28, 28)]), ("ocr_angle", [(2, 3, 48, 64)]), ("dtln_lstm", [(1, 1, 257), (1, 2, 128, 2)])],
)
def test_float_models(name, shapes):
    model = onnx.load(corpus_file(f"models/{name}.onnx"))
    check(model, {spec.name: normal(*shape) for spec, shape in zip(load(model).inputs, shapes, strict=True)})


def test_silero_vad_at_both_rates():
    state = normal(2, 1, 128) / 10
    feeds = [{"input": normal(1, n) / 10, "state": state, "sr": np.array(sr)} for n, sr in [(576, 16000), (288, 8000)]]
    check(onnx.load(corpus_file("models/silero_vad.onnx")), *feeds)


def test_qlinear_shufflenet():
    """On AVX2, onnxruntime's sums saturate for int8 weights, so it is given the same ones as uint8."""
    model, inputs = onnx.load(corpus_file("models/shufflenet_qlinear.onnx")), {"input": normal(1, 3, 224, 224)}
    got = load(model, "cpu")(inputs["input"])
    for tensor in model.graph.initializer:
        if tensor.data_type == onnx.TensorProto.INT8:
            shifted = onnx.numpy_helper.to_array(tensor).astype(int) + 128
            tensor.CopyFrom(onnx.numpy_helper.from_array(shifted.astype(np.uint8), tensor.name))
    (want,) = onnxruntime_outputs(model, inputs)
    assert np.linalg.norm(got - want) < 0.1 * np.linalg.norm(want)
