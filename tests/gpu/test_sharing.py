"""Inputs, outputs and state that the device uses in place."""

import mmap
import os
import weakref
from itertools import groupby, product

import numpy as np
import pyopencl as cl
import pytest

import armrt
from armrt import ops, vision
from armrt.gpu import driver, ports
from armrt.gpu.discovery import choose_device
from armrt.runtime.sharing import owner_of
from armrt.runtime.sharing import shared_copy as shared
from support.arm_import import DMA_BUF, HOST, ArmImport, memory_file
from support.corpus import corpus_file
from support.gpu_cases import fake_device

pytestmark = pytest.mark.gpu

X = np.arange(-2048, 2048, dtype=np.float32)


@pytest.fixture
def on_a_cpu():
    if not choose_device(None).type & cl.device_type.CPU:
        pytest.skip("only a CPU's driver is known to use the host's memory in place")


@pytest.fixture
def extension(monkeypatch, on_a_cpu):
    return ArmImport(monkeypatch)


def relu(shape=X.shape, **options):
    graph = armrt.Graph()
    graph.output(ops.relu(graph.input("x", shape)))
    return armrt.compile(graph, **{"backends": "gpu"} | options)


def placed_at(remainder, array):
    """A copy in NumPy's own memory, on pages of its own, that starts `remainder` bytes into one."""
    block = np.zeros(array.nbytes + 3 * mmap.PAGESIZE, np.uint8)
    start = -block.ctypes.data % mmap.PAGESIZE + remainder
    copy = block[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def reasons(model):
    return "; ".join(step.reason for step in model.placement if step.reason)


def forbid_copies(monkeypatch):
    """Nothing is left that could move a byte between the host and the device."""
    monkeypatch.setattr(cl, "enqueue_copy", lambda *arguments, **options: None)
    monkeypatch.setattr(ports.MappedPort, "before", lambda *arguments: pytest.fail("an array was copied"))


def test_aligned_arrays_are_imported_for_the_length_of_a_call(extension, monkeypatch):
    model, x, y = relu(), placed_at(64, X), placed_at(128, X)
    forbid_copies(monkeypatch)
    for sign in (1, -1):
        x[:] = sign * X
        assert model(x, out=y) is y
        np.testing.assert_array_equal(y, np.maximum(x, 0))
    assert extension.imports == [HOST] * 4
    assert not reasons(model)


@pytest.mark.parametrize("imports", [True, False])
def test_mobilenet_copies_no_input_or_output(monkeypatch, on_a_cpu, imports):
    extension = ArmImport(monkeypatch, [HOST] * imports)
    model = armrt.load(corpus_file("models/mobilenet_v2_uint8.tflite"), backends="gpu")
    frames = np.random.default_rng(0).integers(0, 256, (2, 1, 1, 3), np.uint8).repeat(60, 1).repeat(80, 2)
    prepare = vision.Preprocessor(model)
    wanted = [model(placed_at(4, prepare(frame)), out=placed_at(4, np.zeros((1, 1001), np.uint8))) for frame in frames]
    assert not np.array_equal(*wanted)
    x, y = (armrt.shared_array(spec.shape, spec.dtype) for spec in (*model.inputs, *model.outputs))
    forbid_copies(monkeypatch)
    for frame, scores in zip(frames, wanted, strict=True):
        np.testing.assert_array_equal(model(prepare(frame, out=x), out=y), scores)
    assert extension.imports == [HOST] * 2 * imports
    assert not reasons(model)


def test_shared_arrays_are_right_on_any_device():
    model, x, y = relu(), shared(np.stack([X, -X])), shared(X)
    for row in (0, 1, 0):
        x += 1
        np.testing.assert_array_equal(model(x[row], out=y), np.maximum(x[row], 0))


def test_a_dma_buf_is_imported_once_and_read_in_place(extension, monkeypatch):
    model, fd, y = relu(), memory_file(X), shared(X)
    frame = armrt.DmaBuf(fd, X.shape, np.float32)
    forbid_copies(monkeypatch)
    for x in (X, -X):
        os.pwrite(fd, x.tobytes(), 0)
        np.testing.assert_array_equal(model(frame, out=y), np.maximum(x, 0))
    os.close(fd)
    np.testing.assert_array_equal(model(frame, out=y), np.maximum(-X, 0))
    assert sorted(extension.imports) == [DMA_BUF, HOST]


def in_a_dma_buf(array):
    fd = memory_file(array)
    frame = armrt.DmaBuf(fd, array.shape, array.dtype)
    os.close(fd)
    return frame


def in_a_mapping(array):
    return np.ndarray(array.shape, array.dtype, mmap.mmap(-1, array.nbytes)).__iadd__(array)


@pytest.mark.parametrize(
    ("extensions", "hold", "reason"),
    [
        ([HOST], lambda x: placed_at(4, x), "not a multiple of 64"),
        ([HOST], in_a_mapping, "NumPy does not own its memory"),
        ([HOST], in_a_dma_buf, "lacks cl_arm_import_memory_dma_buf"),
        ([DMA_BUF], lambda x: np.asarray(in_a_dma_buf(np.append(x[:1], x)))[1:], "not a multiple of 64"),
        ([], lambda x: placed_at(0, x), "use armrt.shared_array"),
    ],
)
def test_what_cannot_be_imported_is_copied_and_placement_says_why(monkeypatch, on_a_cpu, extensions, hold, reason):
    ArmImport(monkeypatch, extensions)
    model = relu()
    np.testing.assert_array_equal(model(hold(X), out=shared(X)), np.maximum(X, 0))
    assert reasons(model).startswith("input float32[4096] was copied: ")
    assert reason in reasons(model)
    model(shared(X), out=shared(X))
    assert not reasons(model)


def test_an_import_that_the_driver_refuses_is_copied(extension):
    x, y = placed_at(64, np.stack([X, X]))  # they share a page
    model = relu()
    np.testing.assert_array_equal(model(x, out=y), np.maximum(X, 0))
    assert reasons(model) == "output float32[4096] was copied: the driver would not import it (INVALID_OPERATION)"


def test_a_device_with_memory_of_its_own_copies(monkeypatch):
    fake_device(monkeypatch, shares_memory=False)
    model = relu()
    np.testing.assert_array_equal(model(shared(X), out=shared(X)), np.maximum(X, 0))
    assert "memory of its own" in reasons(model)


def test_a_driver_that_only_lists_the_extension_copies(monkeypatch):
    device = fake_device(monkeypatch)
    if driver.extension_function(device.handle, b"clImportMemoryARM"):
        pytest.skip("the driver has it")
    monkeypatch.setattr(device, "extensions", [HOST])
    model = relu()
    np.testing.assert_array_equal(model(shared(X)), np.maximum(X, 0))
    assert "no such function" in reasons(model)


@pytest.mark.parametrize("imports", [True, False])
def test_state_stays_on_the_device(monkeypatch, on_a_cpu, imports):
    extension = ArmImport(monkeypatch, [HOST] * imports)
    graph = armrt.Graph()
    total = graph.state(np.ones_like(X))
    updated = ops.add(total, graph.input("x", X.shape))
    graph.update(total, updated)
    graph.output(ops.relu(updated))
    model, x, y = armrt.compile(graph, backends="gpu"), shared(X), shared(X)
    forbid_copies(monkeypatch)
    for calls in (1, 2, 3, 1):
        if calls == 1:
            model.reset()
        np.testing.assert_array_equal(model(x, out=y), np.maximum(1 + calls * X, 0))
    assert len(extension.imports) == 4 * imports


@pytest.mark.parametrize("imports", [True, False])
def test_all_views_shapes_and_models_share_one_buffer(monkeypatch, on_a_cpu, imports):
    extension = ArmImport(monkeypatch, [HOST, DMA_BUF] * imports)
    models, y = [relu((None,)), relu((None,))], shared(X)
    sources = [shared(X), *[np.asarray(in_a_dma_buf(X))] * imports]
    forbid_copies(monkeypatch)
    for model, x, (first, count) in product(models, sources, [(0, 4096), (2048, 100), (2080, 17), (2016, 100)]):
        y[:] = -1
        model(x[first : first + count], out=y[first // 2 // 16 * 16 :][:count])
        np.testing.assert_array_equal(y[y >= 0], np.maximum(X[first : first + count], 0))
        assert not reasons(model)
    assert len(extension.imports) == 3 * imports


def test_a_shared_array_that_is_dropped_is_freed_at_once(extension):
    model, x = relu(), shared(X)
    pages = weakref.ref(owner_of(x))
    model(x, out=shared(X))
    del x
    assert pages() is None
    np.testing.assert_array_equal(model(placed_at(4, X), out=placed_at(4, X)), np.maximum(X, 0))
    assert not extension.alive()


def test_the_parts_of_a_divided_model_pass_tensors_in_place(monkeypatch, on_a_cpu):
    monkeypatch.setattr("armrt.gpu.backend.Gpu.crossing_cost", lambda self, nbytes: 0)
    graph = armrt.Graph()
    graph.output(ops.neg(ops.top_k(ops.neg(graph.input("x", (2 * X.size,))), 3)[0]))
    model, x, y = armrt.compile(graph, backends=("gpu", "cpu")), shared(np.concatenate([X, X + 1])), shared(X[:3])
    forbid_copies(monkeypatch)
    np.testing.assert_array_equal(model(x, out=y), [-2048, -2047, -2047])
    assert [backend for backend, _ in groupby(step.backend for step in model.placement)] == ["gpu", "cpu", "gpu"]
    assert "copied" not in reasons(model)
