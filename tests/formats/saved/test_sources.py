"""What is particular to saving a model that came from a TFLite or an ONNX file."""

import pickle

import numpy as np
import pytest

import armrt
from support.onnx_writer import model_of
from support.tflite_writer import Operator, Subgraph, Tensor, feed, write

X = np.float32([1, -2, 3])


def test_a_signature_is_kept(tmp_path):
    graphs = [Subgraph(Operator(name, [feed(X), 3.0], [Tensor()])) for name in ("ADD", "MUL")]
    signatures = {"thrice": (1, {"x": graphs[1].inputs[0]}, {"y": graphs[1].outputs[0]})}
    armrt.load(write(*graphs, signatures=signatures), signature="thrice").save(tmp_path / "saved")
    assert armrt.load(tmp_path / "saved").run({"x": X})["y"].tolist() == [3, -6, 9]


ROLLERS = {
    "tflite": write(Operator("Roll", [feed(X), 1], [Tensor("float32", (3,))])),
    "onnx": model_of("(float[3] x) => (float[3] y) { y = local.Roll<shift = 1>(x) }").SerializeToString(),
}


@pytest.mark.parametrize("source", ROLLERS)
def test_a_custom_operator_is_given_again_by_the_same_name(tmp_path, source):
    path, functions = tmp_path / "saved", {"Roll": np.roll}
    armrt.load(ROLLERS[source], custom_ops=functions).save(path)
    model = armrt.load(path, custom_ops=functions)
    assert [x(X).tolist() for x in (model, pickle.loads(pickle.dumps(model)))] == [[3, 1, -2]] * 2
    with pytest.raises(armrt.UnsupportedError, match=r"custom_ops=.*Roll"):
        armrt.load(path)
