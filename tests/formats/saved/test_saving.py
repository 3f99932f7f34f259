"""What survives `save` and `load`, and what a failed save leaves."""

import errno
import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import armrt
from armrt import ops
from support.building import build, graph_of_case, listed
from support.corpus import corpus_file
from support.layer_cases import CASES
from support.models import IMAGE, accumulator, classifier, normal, quantized_relu
from support.random_graphs import random_graph, random_inputs

static_and_dynamic = pytest.mark.parametrize("batch", [1, None], ids=["static", "dynamic"])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.armrt"


@pytest.fixture
def reloaded(path):
    def save_and_load(model, **options):
        model.save(path)
        return armrt.load(path, **options)

    return save_and_load


def assert_alike(model, other, *arrays):
    assert (model.inputs, model.outputs) == (other.inputs, other.outputs)
    for want, got in zip(listed(model(*arrays)), listed(other(*arrays)), strict=True):
        assert_array_equal(got, want, strict=True)


@pytest.mark.parametrize("is_dynamic", [False, True], ids=["static", "dynamic"])
def test_every_layer(reloaded, is_dynamic):
    for case in {case.name: case for case in CASES}.values():
        graph, x = graph_of_case(case, case.operands, is_dynamic=is_dynamic)
        model = armrt.compile(graph, backends="reference")
        assert_alike(model, reloaded(model, backends="reference"), x)


@pytest.mark.parametrize(("precision", "bytes_each"), [(np.float16, 2), (np.float32, 4)])
def test_weights_take_half_the_room_if_that_loses_nothing(reloaded, path, precision, bytes_each):
    weights = normal(128, 64).astype(precision).astype(np.float32)
    model = armrt.compile(build(lambda x: ops.fully_connected(x, weights), ((1, 64),)))
    twin = reloaded(model)
    assert path.stat().st_size // weights.size == bytes_each
    assert_alike(model, twin, normal(1, 64))
    assert twin.placement == model.placement


@pytest.mark.parametrize("seed", range(12))
def test_random_graphs(reloaded, seed):
    graph = random_graph(seed, quantized=seed % 2)
    model = armrt.compile(graph)
    assert_alike(model, reloaded(model), *random_inputs(graph, seed))


@pytest.mark.parametrize(
    "name",
    ["ssd_mobilenet_v1_uint8.tflite", "wakeword_int8.tflite", "gru_while_fp32.tflite", "dtln_lstm.onnx", "mnist.onnx"],
)
def test_published_models(reloaded, name):
    model = armrt.load(corpus_file(f"models/{name}"))
    other = reloaded(model)
    assert (model.labels, model.metadata) == (other.labels, other.metadata)
    for seed in range(2):
        arrays = [abs(20 * normal(*(n or 1 for n in x.shape), seed=seed)).astype(x.dtype) for x in model.inputs]
        assert_alike(model, other, *arrays)


@pytest.mark.parametrize("name", ["face_detect_fp16.tflite", "dtln_lstm.onnx", "resnet8_int8.tflite"])
@pytest.mark.parametrize("float_io", [False, True])
def test_a_name_that_survives_means_the_same_tensor(path, name, float_io):
    source = corpus_file(f"models/{name}")
    armrt.load(source, float_io=float_io).save(path)
    names = list(armrt.load(path)._compiler.network.tensors)
    assert len(names) > 8
    model, other = armrt.load(source, outputs=names, float_io=float_io), armrt.load(path, outputs=names)
    arrays = [normal(*(n or 1 for n in x.shape)).astype(x.dtype) for x in model.inputs]
    for want, got in zip(model(*arrays), other(*arrays), strict=True):
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-4)


def test_dynamic_shapes_stay_open(reloaded):
    model = armrt.compile(classifier((None, None, 8, 3)), shapes=[(1, 8, 8, 3)])
    other = reloaded(reloaded(model))
    assert other.memory == model.memory
    for shape in ((1, 8, 8, 3), (3, 6, 8, 3)):
        assert_alike(model, other, normal(*shape))


@static_and_dynamic
def test_state_starts_afresh(reloaded, batch):
    model = armrt.compile(accumulator((batch, 3)))
    model([[5, 5, 5]])
    other = reloaded(model)
    assert [other([[1, 2, 3]]).tolist() for _ in range(2)] == [[11, 12, 13], [12, 14, 16]]


@static_and_dynamic
def test_options_that_change_inputs_and_outputs_are_kept(reloaded, batch):
    model = armrt.compile(classifier((batch, 8, 8, 3)), shapes=[(1, 4, 6, 3)], outputs=["relu", "conv2d"])
    assert_alike(model, reloaded(model), normal(1, 4, 6, 3))
    quantized = armrt.compile(quantized_relu((batch,)), float_io=True)
    assert_alike(quantized, reloaded(quantized), np.float32([2.5]))


@static_and_dynamic
def test_a_saved_file_takes_options_too(reloaded, batch):
    assert reloaded(armrt.compile(quantized_relu((batch,))), float_io=True)([2.5]).tolist() == [2.5]
    graph = classifier((batch, 8, 8, 3))
    assert_alike(armrt.compile(graph, outputs="relu"), reloaded(armrt.compile(graph), outputs="relu"), IMAGE)
    with pytest.raises(armrt.InputError, match="signature"):
        reloaded(armrt.compile(graph), signature="other")


def test_an_input_that_decides_a_shape(reloaded):
    other = reloaded(armrt.compile(build(ops.reshape, ((6,),), ((2,), np.int32))))
    assert [other(normal(6), shape).shape for shape in ([2, 3], [6, 1])] == [(2, 3), (6, 1)]


def test_a_shape_that_the_model_computes(reloaded):
    graph = build(lambda x: ops.arange(0, ops.reduce(x, "sum"), 1), ((100,), np.int32))
    assert reloaded(armrt.compile(graph))(np.int32(np.arange(100) < 3)).tolist() == [0, 1, 2]


@static_and_dynamic
def test_a_custom_operator_is_saved_by_name(reloaded, path, batch):
    graph = build(lambda x: ops.custom("flip", np.flip, [x], [((1, 3), np.float32)]), ((batch, 3),))
    assert reloaded(armrt.compile(graph), custom_ops={"flip": np.flip})([[1, 2, 3]]).tolist() == [[3, 2, 1]]
    with pytest.raises(armrt.UnsupportedError, match=r"custom_ops=\{'flip': function\}"):
        armrt.load(path)


def test_two_functions_of_one_name_are_refused(path):
    graph = build(lambda x: [ops.custom("f", f, [x], [((3,), "float32")])[0] for f in (np.flip, np.sort)], ((3,),))
    with pytest.raises(armrt.UnsupportedError, match="two custom operators are named 'f'"):
        armrt.compile(graph).save(path)
    assert not any(path.parent.iterdir())


def test_the_file_does_not_depend_on_the_back_end(path):
    armrt.compile(classifier(), backends="reference").save(path)
    first = path.read_bytes()
    armrt.compile(classifier(), precision="fp16", threads=3).save(path)
    assert path.read_bytes() == first


def test_loading_needs_numpy_alone(path):
    armrt.load(corpus_file("models/silero_vad.onnx")).save(path)
    program = "import sys; sys.modules['flatbuffers'] = None; import armrt; "
    program += "armrt.load(sys.argv[1])([[0.0] * 576], [[[0.0] * 128]] * 2, 16000)"
    subprocess.run([sys.executable, "-c", program, path], check=True)


def test_a_full_disk_leaves_the_old_file_whole(path, monkeypatch):
    def no_space(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    path.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", no_space)
    with pytest.raises(armrt.Error, match=r"cannot write .*model.armrt: No space"):
        armrt.compile(classifier()).save(path)
    assert [x.read_bytes() for x in path.parent.iterdir()] == [b"old"]


def test_saving_over_the_file_that_a_model_is_mapped_from(reloaded, path):
    model = armrt.compile(classifier((None, 8, 8, 3)))
    mapped = reloaded(model)
    assert_alike(model, reloaded(mapped), IMAGE)
    armrt.compile(accumulator()).save(path)
    assert_alike(model, mapped, normal(2, 8, 8, 3))


def test_a_link_and_permissions_stay(path):
    path.touch(0o640)
    link = path.with_name("link")
    link.symlink_to(path)
    armrt.compile(accumulator()).save(str(link))
    assert (link.is_symlink(), path.stat().st_mode & 0o777, armrt.load(path).outputs[0].name) == (True, 0o640, "total")


def test_a_path_that_cannot_be_written(tmp_path):
    model = armrt.compile(accumulator())
    for target, problem in ((tmp_path, "not a regular file"), (tmp_path / "a/b", "No such file"), (3, "takes a path")):
        with pytest.raises(armrt.Error, match=problem):
            model.save(target)


def test_the_suffix_of_another_format_gets_a_warning(tmp_path):
    with pytest.warns(UserWarning, match="cannot read as .onnx"):
        armrt.compile(accumulator()).save(tmp_path / "model.onnx")
