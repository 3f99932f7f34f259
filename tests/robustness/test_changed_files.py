"""Someone may replace, rewrite or cut short a model's file while the model is in use."""

import os
import zipfile

import numpy as np
import onnx
import pytest

import armrt
from armrt.runtime import source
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
    return tmp_path / "a", request.param(tmp_path / "a", 1), request.param(tmp_path / "b", 2)


@pytest.fixture(autouse=True, params=["uncached", "cached", "large", "large, with no room"])
def either_way(request, monkeypatch, tmp_path):
    monkeypatch.setenv("ARMRT_CACHE_MIB", "16" if request.param == "cached" else "0")
    if request.param.startswith("large"):
        monkeypatch.setattr("armrt.runtime.source._LEAST_BYTES_ON_DISK", 0)
        monkeypatch.setenv("TMPDIR", str(tmp_path if request.param == "large" else tmp_path / "missing"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


def rewrite(weights, others):
    """The size and the time stay as they were."""
    status = weights.stat()
    weights.write_bytes(others.read_bytes())
    os.utime(weights, ns=(status.st_atime_ns, status.st_mtime_ns))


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
def test_a_model_that_has_yet_to_run_keeps_its_weights(files, change, backend):
    path, *both = files
    model = armrt.load(path, backends=backend, shapes=[(0, 64)])
    change(*both)
    assert (model(X) == 64).all()


@pytest.mark.parametrize("change", [rewrite, truncate])
@pytest.mark.parametrize("loads", [1, 2])
def test_a_model_can_compile_another_variant_without_its_file(tmp_path, change, loads):
    for name, weight in (("a", 1), ("b", 2)):
        model = model_of("(float[] x) => (float[] y) { y = MatMul(x, w) }", w=np.full((64, 256), weight, "f4"))
        (tmp_path / name).write_bytes(model.SerializeToString())
    for _ in range(loads):
        model = armrt.load(tmp_path / "a")
        model(X)
    change(tmp_path / "a", tmp_path / "b")
    assert (model(X[None]) == 64).all()


def test_a_new_time_or_the_same_bytes_again_are_no_change(files, tmp_path):
    path, weights, _ = files
    model = armrt.load(path)
    weights.write_bytes(weights.read_bytes())
    os.utime(weights, (1, 1))
    model.save(tmp_path / "copy.armrt")
    assert (armrt.load(tmp_path / "copy.armrt")(X) == 64).all()


def test_the_next_load_has_the_new_weights(files):
    path, weights, others = files
    assert (armrt.load(path)(X) == 64).all()
    rewrite(weights, others)
    assert (armrt.load(path)(X) == 128).all()


def test_labels_outlive_their_file(tmp_path):
    with zipfile.ZipFile(write_tflite(tmp_path / "a", 1), "a") as archive:
        archive.writestr("labels.txt", "cat\ndog\n")
    models = [armrt.load(tmp_path / "a") for _ in range(2)]
    os.truncate(tmp_path / "a", 0)
    assert [model.labels for model in models] == [("cat", "dog")] * 2


def test_a_file_that_is_cut_short_as_it_is_read_is_refused(tmp_path, monkeypatch):
    path = write_tflite(tmp_path / "a", 1)
    for home, read in ((source, source.digest_of_file), (source, source.read_into), (os, os.sendfile)):
        monkeypatch.setattr(home, read.__name__, lambda *given, read=read: (os.truncate(path, 100), read(*given))[1])
    with pytest.raises(armrt.ModelError, match="is being written"):
        armrt.load(path)
