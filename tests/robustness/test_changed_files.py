"""A model is mapped from its file, which someone may replace, rewrite or cut short while it is in use."""

import os

import numpy as np
import onnx
import pytest

import armrt
from support.onnx_writer import model_of
from support.tflite_writer import Operator, Tensor, feed, write

X = np.ones((1, 64), np.float32)


def write_tflite(path, weight):
    weights = np.full((256, 64), weight, np.float32)
    path.write_bytes(write(Operator("FULLY_CONNECTED", [feed(X, shape=(-1, 64)), weights, None], [Tensor()])))
    return path


def onnx_model(weight):
    return model_of("(float[N, 64] x) => (float[N, 256] y) { y = MatMul(x, w) }", w=np.full((64, 256), weight, "f4"))


def write_onnx(path, weight):
    path.write_bytes(onnx_model(weight).SerializeToString())
    return path


def write_external(path, weight):
    onnx.save(onnx_model(weight), path, save_as_external_data=True, location=f"{path.name}.data")
    return path.with_name(f"{path.name}.data")


def write_saved(path, weight):
    armrt.load(onnx_model(weight).SerializeToString()).save(path)
    return path


@pytest.fixture(params=[write_tflite, write_onnx, write_external, write_saved])
def files(request, tmp_path):
    """A model, the file that holds its weights of 1, and another like that with weights of 2."""
    weights, others = request.param(tmp_path / "a", 1), request.param(tmp_path / "b", 2)
    os.utime(weights, (0, 0))  # a rewrite within one tick of the clock would not show
    return tmp_path / "a", weights, others


def rewrite(weights, others):
    weights.write_bytes(others.read_bytes())


def truncate(weights, others):
    os.truncate(weights, 0)


@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_a_file_renamed_over_or_deleted_changes_nothing(files, backend, tmp_path):
    path, weights, others = files
    model = armrt.load(path, backends=backend)
    others.replace(weights)
    assert (model(X) == 64).all()
    weights.unlink()
    model.save(tmp_path / "copy.armrt")
    assert (armrt.load(tmp_path / "copy.armrt")(X.repeat(9, 0)) == 64).all()


@pytest.mark.parametrize("change", [rewrite, truncate])
def test_packed_weights_outlive_their_file(files, change, tmp_path):
    path, *both = files
    model = armrt.load(path)
    model(X)
    change(*both)
    assert (model(X) == 64).all()
    assert (model.clone()(X) == 64).all()
    with pytest.raises(armrt.ModelError, match="was rewritten after it was loaded"):
        model.save(tmp_path / "copy.armrt")


@pytest.mark.parametrize("change", [rewrite, truncate])
@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_weights_that_are_still_to_be_read_are_refused(files, change, backend):
    path, *both = files
    model = armrt.load(path, backends=backend, shapes=[(0, 64)])
    change(*both)
    with pytest.raises(armrt.ModelError, match="was rewritten after it was loaded"):
        model(X)


def test_labels_are_not_read_from_a_truncated_file(tmp_path):
    model = armrt.load(write_tflite(tmp_path / "a", 1))
    os.truncate(tmp_path / "a", 0)
    with pytest.raises(armrt.ModelError, match="was rewritten"):
        _ = model.labels
