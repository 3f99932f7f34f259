"""One suite, run against onnxruntime and against armrt's stand-in for it."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime.capi import onnxruntime_pybind11_state

from armrt.compat import onnxruntime as ours
from support.onnx_writer import model_of

X = np.float32([[1, -2, 3], [4, 5, -6]])
FEED = {"x": X, "shift": np.int64([1])}


@pytest.fixture(params=[onnxruntime, ours], ids=["onnxruntime", "armrt"])
def ort(request):
    return request.param


def error(ort, name):
    return getattr(ours if ort is ours else onnxruntime_pybind11_state, name)


def model_bytes():
    model = model_of(
        """(float[batch, 3] x, int64[1] shift) => (float[batch, 3] scaled, int64[batch, 3] whole) {
            scaled = Mul(x, gain)
            truncated = Cast<to = 7>(x)
            whole = Add(truncated, shift)
        }""",
        gain=np.float32(2),
    )
    model.producer_name, model.domain, model.model_version, model.doc_string = "maker", "org.example", 7, "Doubles"
    onnx.helper.set_model_props(model, {"character": "a\né\n字"})
    return model.SerializeToString()


def test_a_run_from_a_path_with_options(ort, tmp_path):
    path = tmp_path / "model.onnx"
    path.write_bytes(model_bytes())
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level, options.enable_cpu_mem_arena = 2, 3, False
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.execution_mode = ort.ExecutionMode.ORT_SEQUENTIAL
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = ort.InferenceSession(path, sess_options=options, providers=[("CPUExecutionProvider", {})])
    assert session.get_session_options().intra_op_num_threads == 2
    for x in (X, X[:1], X[::-1]):
        outputs = session.run(None, {"shift": [1], "x": x})
        assert type(outputs) is list
        np.testing.assert_equal(outputs, [2 * x, x + 1])


@pytest.mark.parametrize("names", [["whole"], ["whole", "scaled"], []])
def test_outputs_come_in_the_order_asked(ort, names):
    wanted = {"scaled": 2 * X, "whole": X + 1}
    np.testing.assert_equal(ort.InferenceSession(model_bytes()).run(names, FEED), [wanted[x] for x in names or wanted])


@pytest.mark.parametrize("gain", [np.array(2, np.float32), np.float32([2]), [2.0]])
def test_a_scalar_may_come_in_a_list_of_one(ort, gain):
    model = model_of("(float[2, 3] x, float gain) => (float[2, 3] y) { y = Mul(x, gain) }")
    session = ort.InferenceSession(model.SerializeToString())
    np.testing.assert_equal(session.run(None, {"x": X, "gain": gain}), [2 * X])


def test_run_options(ort):
    options = ort.RunOptions()
    options.log_severity_level = 3
    options.add_run_config_entry("disable_synchronize_execution_providers", "0")
    np.testing.assert_equal(ort.InferenceSession(model_bytes()).run(["scaled"], FEED, options), [2 * X])


def test_descriptions(ort):
    session = ort.InferenceSession(model_bytes())
    assert [(x.name, x.type, x.shape) for x in session.get_inputs() + session.get_outputs()] == [
        ("x", "tensor(float)", ["batch", 3]),
        ("shift", "tensor(int64)", [1]),
        ("scaled", "tensor(float)", ["batch", 3]),
        ("whole", "tensor(int64)", ["batch", 3]),
    ]
    meta = session.get_modelmeta()
    assert (meta.producer_name, meta.graph_name, meta.domain, meta.version) == ("maker", "test", "org.example", 7)
    assert (meta.description, meta.graph_description) == ("Doubles", "")
    assert meta.custom_metadata_map == {"character": "a\né\n字"}


def test_providers(ort):
    assert ort.get_device() == "CPU"
    assert "CPUExecutionProvider" in ort.get_available_providers()
    assert set(ort.get_available_providers()) <= set(ort.get_all_providers())
    with pytest.warns(UserWarning, match="CUDAExecutionProvider"):
        session = ort.InferenceSession(model_bytes(), providers=["CUDAExecutionProvider", "CPUExecutionProvider"])
    session.set_providers(["CPUExecutionProvider"])
    assert session.get_providers() == ["CPUExecutionProvider"]
    assert session.get_provider_options() == {"CPUExecutionProvider": {}}


@pytest.mark.parametrize(
    ("source", "kind"),
    [
        ("no such model.onnx", "NoSuchFile"),
        (b"<html>not a model</html>", "InvalidProtobuf"),
        (model_bytes()[:60], "InvalidProtobuf"),
        (model_of("(float[1] x) => (float[1] y) { y = local.Mystery(x) }").SerializeToString(), "Fail"),
    ],
    ids=["missing", "web page", "cut short", "unknown operator"],
)
def test_models_that_do_not_load(ort, source, kind):
    with pytest.raises(error(ort, kind)):
        ort.InferenceSession(source)


def test_a_source_of_the_wrong_type(ort):
    with pytest.raises(TypeError):
        ort.InferenceSession(3)


@pytest.mark.parametrize(
    ("names", "changes"),
    [(["z"], {}), (None, {"z": X}), (None, {"x": X[0]}), (None, {"x": X.T}), (None, {"x": X.astype(np.float64)})],
)
def test_invalid_arguments(ort, names, changes):
    with pytest.raises(error(ort, "InvalidArgument")):
        ort.InferenceSession(model_bytes()).run(names, FEED | changes)


def test_a_missing_input(ort):
    with pytest.raises(ValueError, match="shift"):
        ort.InferenceSession(model_bytes()).run(None, {"x": X})
