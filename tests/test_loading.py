"""The sources and options of `load` and `compile`."""

import logging
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import armrt
from armrt import InputError, ModelError, ops
from support.building import build
from support.models import IMAGE, accumulator, classifier, normal, quantized_relu


@pytest.fixture
def path(tmp_path):
    armrt.compile(accumulator()).save(tmp_path / "model")
    return (tmp_path / "model").rename(tmp_path / "named wrongly.onnx")


@pytest.mark.parametrize("form", [str, Path, Path.read_bytes, lambda path: memoryview(path.read_bytes())])
def test_the_format_is_told_from_the_content(path, form):
    assert armrt.load(form(path))([[1, 2, 3]]).tolist() == [11, 12, 13]


@pytest.mark.parametrize("content", [b"", b"\0", b"<!DOCTYPE html>", b"version https://git-lfs", b"PK\3\4" + bytes(40)])
def test_a_file_that_is_no_model(path, content):
    path.write_bytes(content)
    for source in (path, content):
        with pytest.raises(ModelError):
            armrt.load(source)


def test_a_source_that_is_no_file(tmp_path):
    with pytest.raises(ModelError, match=r"absent.*No such file"):
        armrt.load(tmp_path / "absent")
    with pytest.raises(ModelError, match="is a folder"):
        armrt.load(tmp_path)
    with pytest.raises(InputError, match="a path or as bytes"):
        armrt.load(None)


BAD_OPTIONS = [
    ({"backends": "npu"}, "no back end named 'npu'"),
    ({"backends": ()}, "backends must be"),
    ({"threads": 0}, "threads must be"),
    ({"threads": 1.5}, "threads must be"),
    ({"precision": "int8"}, "precision must be"),
    ({"tune": True}, "tune must be"),
    ({"cache_dir": 3}, "cache_dir must be"),
    ({"outputs": "totl"}, "no tensor named 'totl'.*'total'"),
    ({"outputs": [0]}, "outputs must be"),
    ({"shapes": {"row": (1, 3)}}, r"'row'.*\['rows'\]"),
    ({"shapes": (1, 3)}, "a shape for each"),
    ({"shapes": [(-1, 3)]}, "tuple of sizes"),
    ({"shapes": [(3,)]}, r"has shape \(1, 3\)"),
    ({"shapes": [(1, 4)]}, "layer 'reduce'"),
    ({"shapes": [(1 << 40, 3)]}, "limit"),
    ({"custom_ops": [np.flip]}, "custom_ops must be"),
    ({"custom_ops": {"flip": 3}}, "custom_ops must be"),
]


@pytest.mark.parametrize(("options", "message"), BAD_OPTIONS)
def test_a_bad_option(path, options, message):
    with pytest.raises(InputError, match=message):
        armrt.load(path, **options)


def test_a_bad_graph():
    stranger = armrt.Graph()
    stranger.output(ops.relu(armrt.Graph().input("x", (1,))))
    for graph, message in (("a.onnx", "takes an armrt.Graph"), (armrt.Graph(), "no outputs"), (stranger, "another")):
        with pytest.raises(InputError, match=message):
            armrt.compile(graph)


BAD_DECLARATIONS = {
    "needs a shape of sizes.* not 3 ": lambda graph: graph.input("x", 3),
    "with None for a dynamic one": lambda graph: graph.input("x", ("batch", 3)),
    "a NumPy type, not .*'real'": lambda graph: graph.input("x", (3,), "real"),
    "name of an input must be text": lambda graph: graph.input((3,), "x"),
    "name of an output must be text": lambda graph: graph.output(graph.input("x", (3,)), 0),
    "given as armrt.Quant": lambda graph: graph.input("x", (3,), np.int8, (0.5, 0)),
    "quantization is given as": lambda graph: graph.state(np.zeros(3, np.int8), 0.5),
}


@pytest.mark.parametrize("message", BAD_DECLARATIONS)
def test_a_bad_end_of_a_graph(message):
    with pytest.raises(InputError, match=message):
        BAD_DECLARATIONS[message](armrt.Graph())


def test_building_may_go_on_after_compiling():
    graph = build(ops.neg, ((None,),))
    model = armrt.compile(graph)
    graph.output(graph.input("later", (1,)))
    assert model([1, 2]).tolist() == [-1, -2]


def test_outputs_names_any_tensors_in_any_order():
    model = armrt.compile(classifier(), outputs=["relu", "output_0", "conv2d"])
    activated, scores, raw = model(IMAGE)
    assert [(x.name, x.shape) for x in model.outputs[:2]] == [("relu", (1, 8, 8, 16)), ("output_0", (1, 32))]
    assert raw.min() < 0
    assert_array_equal(activated, np.maximum(raw, 0))
    assert_allclose(scores, armrt.compile(classifier())(IMAGE), rtol=1e-5)


def test_shapes_overrides_a_fixed_shape():
    model = armrt.compile(build(lambda x: ops.max_pool2d(x, 2), (IMAGE.shape,)), shapes={"x0": (2, 4, 8, 3)})
    assert (model.inputs[0].shape, model.outputs[0].shape) == ((2, 4, 8, 3), (2, 2, 4, 3))
    assert_array_equal(model(IMAGE.reshape(2, 4, 8, 3)), IMAGE.reshape(2, 2, 2, 4, 2, 3).max(axis=(2, 4)))
    with pytest.raises(InputError, match="must have shape"):
        model(IMAGE)


def test_shapes_compiles_ahead_and_leaves_a_dimension_open():
    model = armrt.compile(classifier((None, 8, 8, 3)), shapes=[(2, 8, 8, 3)])
    assert model.memory.arena_bytes > 0
    assert (model.inputs[0].shape, model(normal(3, 8, 8, 3)).shape) == ((None, 8, 8, 3), (3, 32))


def test_float_io():
    assert armrt.compile(quantized_relu())([0, 10, 13, 127]).tolist() == [10, 10, 13, 127]
    model = armrt.compile(quantized_relu(), float_io=True)
    assert [(x.dtype, x.quant) for x in (*model.inputs, *model.outputs)] == [(np.float32, None)] * 2
    assert model([-3, 0.2, 1.4, 1000]).tolist() == [0, 0, 1.5, 58.5]


def test_loading_is_logged(path, caplog):
    with caplog.at_level(logging.DEBUG, "armrt"):
        armrt.load(path)
    assert {record.name for record in caplog.records} == {"armrt"}
    assert all(word in caplog.text for word in (path.name, "read took", "optimize took", "(1, 3)", "compile took"))


def test_a_load_is_silent_and_imports_no_tools(path):
    program = "import sys, numpy; before = set(sys.modules); import armrt; armrt.load(sys.argv[1])([[1, 2, 3]]); "
    program += "assert not {'logging', 'armrt.profiling', 'armrt.compiler.saving'} & (sys.modules.keys() - before); "
    program += "import logging; logging.basicConfig(); armrt.load(sys.argv[1])"
    done = subprocess.run([sys.executable, "-c", program, path], capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


def test_a_device_without_the_gpu_back_end_gets_a_warning(path):
    with pytest.warns(UserWarning, match="runs on the CPU; name the gpu in backends="):
        armrt.load(path, device="Mali")


def test_importing_a_clone_that_is_not_built_says_so(tmp_path):
    (folder := tmp_path / "armrt/_kernels").mkdir(parents=True)
    (folder / "__init__.py").write_bytes(Path(armrt._kernels.__file__).read_bytes())
    done = subprocess.run([sys.executable, "-S", "-c", "import armrt._kernels"], cwd=tmp_path, capture_output=True)
    assert b"start Python in another folder" in done.stderr
