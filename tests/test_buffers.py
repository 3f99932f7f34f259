"""What a model may be called with, and write into, without a copy."""

import array
import mmap
from unittest import mock

import numpy as np
import pytest

import armrt
from armrt import InputError, ops
from armrt.arguments import checked_inputs

X = np.arange(6, dtype=np.float32).reshape(2, 3)


def model_of(shape=X.shape):
    graph = armrt.Graph()
    x = graph.input("x", shape)
    graph.output(ops.add(x, 1.0))
    graph.output(ops.mul(x, 2.0))
    return armrt.compile(graph)


@pytest.fixture(params=["first call", "later call"])
def model(request):
    """Calls after the first take the native path if they can."""
    made = model_of()
    if request.param == "later call":
        made(X)
    return made


class Exported:
    """Offers nothing but DLPack."""

    def __init__(self, tensor):
        self.__dlpack__, self.__dlpack_device__ = tensor.__dlpack__, tensor.__dlpack_device__


def read_only(tensor):
    view = tensor.view()
    view.flags.writeable = False
    return view


def unaligned(tensor):
    return np.frombuffer(bytearray(b"\0" + tensor.tobytes()), tensor.dtype, offset=1).reshape(tensor.shape)


IN_PLACE = {
    "mmap": lambda memory, tensor: memory,
    "bytes view": lambda memory, tensor: memoryview(memory),
    "typed view": lambda memory, tensor: memoryview(memory).cast("f", X.shape),
    "DLPack": lambda memory, tensor: Exported(tensor),
    "read-only": lambda memory, tensor: read_only(tensor),
}


@pytest.mark.parametrize("kind", IN_PLACE)
def test_buffers_are_read_in_place(model, kind):
    memory = mmap.mmap(-1, X.nbytes)
    memory.write(X.tobytes())
    tensor = np.frombuffer(memory, np.float32).reshape(X.shape)
    given = IN_PLACE[kind](memory, tensor)
    assert np.shares_memory(checked_inputs(model.inputs, [given])[0], tensor)
    np.testing.assert_equal(model(given), (X + 1, X * 2))


def test_a_mapping_can_be_closed_after_the_call(model):
    with mmap.mmap(-1, X.nbytes) as memory:
        assert model(memory)[0].tolist() == [[1] * 3] * 2


@pytest.mark.parametrize(
    "given",
    [unaligned(X), X.astype(">f4"), np.asfortranarray(X), X.tobytes(), memoryview(b"\0" + X.tobytes())[1:]],
    ids=["unaligned", "byte-swapped", "strided", "bytes", "unaligned bytes"],
)
def test_awkward_inputs(model, given):
    np.testing.assert_equal(model(given), (X + 1, X * 2))


def test_flat_buffers_and_open_sizes():
    np.testing.assert_equal(model_of((None, 3))(X.tobytes())[0], X + 1)
    assert model_of((None,))(array.array("f", [1, 2]))[0].tolist() == [2, 3]
    with pytest.raises(InputError, match="24 bytes do not make"):
        model_of((None, None))(X.tobytes())


@pytest.mark.parametrize("size", [0, 20, 23, 28])
def test_bytes_of_the_wrong_length(model, size):
    with pytest.raises(InputError, match="input 'x'"):
        model(bytes(size))


def test_out_is_written_and_returned(model):
    block = np.zeros((3, *X.shape), np.float32)
    block[1] = X
    out = [block[0], block[2]]
    results = model(block[1], out=out)
    assert all(result is given for result, given in zip(results, out, strict=True))
    np.testing.assert_equal(block, np.stack([X + 1, X, X * 2]))


def test_out_takes_the_native_path():
    model, out = model_of(), (np.empty_like(X), np.empty_like(X))
    model(X)
    with mock.patch.object(armrt.Model, "_call", side_effect=AssertionError):
        model(X, out=out)
    np.testing.assert_equal(out, (X + 1, X * 2))


REFUSED = {
    "read-only": lambda memory, good: [good, read_only(X.copy())],
    r"out\[1\] must be float32\[2, 3\]": lambda memory, good: [good, np.zeros((3, 2), np.float32)],
    "but is float64": lambda memory, good: [good, np.zeros(X.shape)],
    "contiguous": lambda memory, good: [good, np.asfortranarray(X)],
    "aligned": lambda memory, good: [good, unaligned(X)],
    "NumPy array": lambda memory, good: [good, bytearray(X.nbytes)],
    "out= has 1": lambda memory, good: good,
    "overlaps an input": lambda memory, good: [good, memory[5:11].reshape(X.shape)],
    "another output": lambda memory, good: [good, good],
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_bad_out_is_refused_and_nothing_is_written(model, message):
    memory, good = np.zeros(12, np.float32), np.zeros_like(X)
    with pytest.raises(InputError, match=message):
        model(memory[:6].reshape(X.shape), out=REFUSED[message](memory, good))
    assert not good.any()


def test_out_may_not_overlap_a_strided_input(model):
    x = X.copy()
    with pytest.raises(InputError, match="overlaps"):
        model(x[::-1], out=[x, X.copy()])
