"""One suite, run against onnxruntime and against armrt's stand-in for it."""

import json
import os
import queue
import re
from unittest import mock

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


def test_a_feed_of_none_is_left_out(ort):
    session = ort.InferenceSession(model_bytes())
    np.testing.assert_equal(session.run(["scaled"], FEED | {"speaker": None}), [2 * X])
    with pytest.raises(error(ort, "Fail")):
        session.run(None, FEED | {"x": None})


def with_defaults(ir_version=10):
    text = "(float[n] x, float[1] gain, float[m] bias) => (float[n] y) { s = Mul(x, gain) y = Add(s, bias) }"
    model = model_of(text, gain=np.float32([2]), bias=np.float32([10]))
    model.ir_version = ir_version
    return model.SerializeToString()


def test_the_constants_of_an_old_file_are_no_defaults(ort):
    assert ort.InferenceSession(with_defaults(ir_version=3)).get_overridable_initializers() == []


def test_a_dimension_fixed_by_name(ort):
    options = ort.SessionOptions()
    options.add_free_dimension_override_by_name("batch", 2)
    session = ort.InferenceSession(model_bytes(), options)
    assert [x.shape for x in session.get_inputs() + session.get_outputs()] == [[2, 3], [1], [2, 3], [2, 3]]
    np.testing.assert_equal(session.run(["scaled"], FEED), [2 * X])
    with pytest.raises(error(ort, "InvalidArgument")):
        session.run(None, FEED | {"x": X[:1]})


def test_config_entries_are_kept(ort):
    options, run_options = ort.SessionOptions(), ort.RunOptions()
    options.add_session_config_entry("a", "1")
    run_options.add_run_config_entry("b", "2")
    assert (options.get_session_config_entry("a"), run_options.get_run_config_entry("b")) == ("1", "2")
    with pytest.raises(RuntimeError, match="missing"):
        options.get_session_config_entry("missing")


def test_terminate(ort):
    session, options = ort.InferenceSession(model_bytes()), ort.RunOptions()
    options.terminate = True
    with pytest.raises(error(ort, "Fail"), match="terminate"):
        session.run(None, FEED, options)
    options.terminate = False
    np.testing.assert_equal(session.run(["scaled"], FEED, options), [2 * X])


def test_run_async(ort):
    options, answers = ort.SessionOptions(), queue.Queue()
    options.intra_op_num_threads = 2
    session = ort.InferenceSession(model_bytes(), options)
    session.run_async(["scaled"], FEED, lambda *answer: answers.put(answer), "first")
    np.testing.assert_equal(answers.get(timeout=60), ([2 * X], "first", ""))
    session.run_async(None, FEED | {"x": X[0]}, lambda *answer: answers.put(answer), "second")
    outputs, data, problem = answers.get(timeout=60)
    assert (outputs, data) == ([], "second")
    assert "x" in problem


def test_profiling(ort, tmp_path):
    assert ort.InferenceSession(model_bytes()).end_profiling() == ""
    options = ort.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "trace")
    session = ort.InferenceSession(model_bytes(), options)
    for _ in range(2):
        session.run(None, FEED)
    assert session.get_profiling_start_time_ns() > 0
    (path,) = {session.end_profiling(), *map(str, tmp_path.glob("trace_*.json"))}
    with open(path) as file:
        events = json.load(file)
    assert [event["name"] for event in events].count("model_run") == 2
    nodes = [event for event in events if event["cat"] == "Node"]
    assert nodes
    for node in nodes:
        assert node["name"].endswith("_kernel_time")
        assert (node["ph"], node["args"]["provider"]) == ("X", "CPUExecutionProvider")
        assert node["dur"] >= 0
        assert node["args"]["op_name"]
    assert session.end_profiling() == ""


def test_what_libraries_read(ort, tmp_path):
    path = tmp_path / "model.onnx"
    path.write_bytes(model_bytes())
    session = ort.InferenceSession(path, providers=["CPUExecutionProvider"])
    session.disable_fallback()
    session.enable_fallback()
    ort.disable_telemetry_events()
    ort.set_default_logger_verbosity(0)
    assert (session._model_path, session._model_bytes) == (str(path), None)
    assert (session._providers, session._provider_options) == (["CPUExecutionProvider"], {"CPUExecutionProvider": {}})
    assert ort.InferenceSession(model_bytes())._model_path is None
    assert re.fullmatch(r"1\.\d+\.\d+", ort.__version__)


def test_ort_values(ort):
    x = X.copy()
    value = ort.OrtValue.ortvalue_from_numpy(x)
    assert (value.shape(), value.data_type(), value.element_type()) == ([2, 3], "tensor(float)", 1)
    assert (value.device_name(), value.data_ptr(), value.tensor_size_in_bytes()) == ("cpu", x.ctypes.data, 24)
    assert (value.is_tensor(), value.has_value(), value.is_tensor_sequence()) == (True, True, False)
    value.update_inplace(-X)
    np.testing.assert_equal([x, value.numpy(), np.asarray(value)], [-X] * 3)
    with pytest.raises(RuntimeError):
        value.update_inplace(X[0])
    with pytest.raises(RuntimeError):
        ort.OrtValue.ortvalue_from_numpy(X, "cuda")
    for element_type in (np.float64, onnx.TensorProto.DOUBLE):
        assert ort.OrtValue.ortvalue_from_shape_and_type([2], element_type).data_type() == "tensor(double)"


def test_runs_on_ort_values(ort):
    session = ort.InferenceSession(model_bytes())
    feed = {name: ort.OrtValue.ortvalue_from_numpy(array) for name, array in FEED.items()}
    np.testing.assert_equal([x.numpy() for x in session.run_with_ort_values(None, feed)], [2 * X, X + 1])
    np.testing.assert_equal(session.run(["scaled"], feed), [2 * X])


def bound(ort, x):
    session = ort.InferenceSession(model_bytes())
    binding = session.io_binding()
    binding.bind_cpu_input("shift", FEED["shift"])
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    return session, binding


def test_a_binding_reads_and_writes_the_caller_s_memory(ort):
    x, scaled = X.copy(), np.zeros_like(X)
    session, binding = bound(ort, x)
    binding.bind_output("whole")
    binding.bind_output("scaled", "cpu", 0, onnx.TensorProto.FLOAT, scaled.shape, scaled.ctypes.data)
    for factor in (1, 3):
        x[...] = factor * X
        binding.synchronize_inputs()
        session.run_with_iobinding(binding)
        binding.synchronize_outputs()
        np.testing.assert_equal(scaled, 2 * x)
        np.testing.assert_equal(binding.copy_outputs_to_cpu(), [x + 1, 2 * x])


def test_a_bound_output_feeds_the_next_run(ort):
    session, binding = bound(ort, X)
    for _ in range(3):
        binding.clear_binding_outputs()
        binding.bind_output("scaled")
        session.run_with_iobinding(binding)
        (value,) = binding.get_outputs()
        binding.bind_ortvalue_input("x", value)
    np.testing.assert_equal(value.numpy(), 8 * X)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda ort, binding: binding.clear_binding_outputs(),
        lambda ort, binding: binding.clear_binding_inputs(),
        lambda ort, binding: binding.bind_cpu_input("z", X),
        lambda ort, binding: binding.bind_cpu_input("x", X.T.copy()),
        lambda ort, binding: binding.bind_output("z"),
        lambda ort, binding: binding.bind_ortvalue_output("scaled", ort.OrtValue.ortvalue_from_numpy(X[:1].copy())),
    ],
    ids=["no outputs", "no inputs", "unknown input", "input's shape", "unknown output", "output's shape"],
)
def test_a_faulty_binding(ort, mistake):
    session, binding = bound(ort, X)
    binding.bind_output("scaled")
    with pytest.raises(RuntimeError):  # noqa: PT012 - either step may notice
        mistake(ort, binding)
        session.run_with_iobinding(binding)


def test_an_input_with_a_default_may_be_fed(ort, tmp_path):
    path = tmp_path / "model.onnx"
    path.write_bytes(with_defaults())
    session = ort.InferenceSession(path)
    path.unlink()
    assert [x.name for x in session.get_inputs()] == ["x"]
    gain, bias = sorted(session.get_overridable_initializers(), key=lambda x: x.name, reverse=True)
    assert (gain.name, gain.type, gain.shape, bias.name) == ("gain", "tensor(float)", [1], "bias")
    for feed, want in [
        ({"gain": [3]}, [13, 16]),
        ({}, [12, 14]),
        ({"gain": None, "bias": [0, 1]}, [2, 5]),
        ({"gain": [4], "bias": [1]}, [5, 9]),
        ({"gain": [5]}, [15, 20]),
    ]:
        assert session.run(None, {"x": [1, 2], **{k: v and np.float32(v) for k, v in feed.items()}})[0].tolist() == want
    with pytest.raises(error(ort, "InvalidArgument")):
        session.run(None, {"x": [1, 2], "gain": np.float32([1, 2])})


def test_a_seed_makes_noise_repeatable(ort):
    text = "(float[8] x) => (float[8] a, float[8] b) { a = RandomNormalLike(x) b = RandomNormalLike(x) }"

    def noise(seed):
        ort.set_seed(seed)
        session = ort.InferenceSession(model_of(text).SerializeToString())
        return np.array([session.run(None, {"x": np.zeros(8, np.float32)}) for _ in range(2)])

    with mock.patch.dict(os.environ):
        first, again, other = noise(1), noise(1), noise(77)
    np.testing.assert_equal(first, again)
    assert np.unique([first, other]).size == 2 * first.size
