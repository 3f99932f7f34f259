"""What a model accepts as inputs and as `out=`, and what it says of the rest."""

import mmap
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import armrt
from armrt import InputError, ops
from armrt.runtime.arguments import checked_inputs
from support.building import build
from support.models import IMAGE, accumulator, classifier, normal, quantized_relu

SQUARE = np.float32([[1, 2], [3, 4]])


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


@pytest.fixture
def negate():
    """It has run once, so that a later call meets the quick way first."""
    model = armrt.compile(build(ops.neg, ((2, 2),)))
    model(SQUARE)
    return model


FORMS = {
    "reversed": SQUARE[::-1],
    "stepped": normal(4, 4)[::2, 1::2],
    "broadcast": np.broadcast_to(np.float32(7), (2, 2)),
    "unaligned and read-only": unaligned(SQUARE),
    "byte-swapped": SQUARE.astype(SQUARE.dtype.newbyteorder()),
    "buffer": memoryview(SQUARE),
    "list": [[1, 2.5], [3, 4]],
}


@pytest.mark.parametrize("form", FORMS)
def test_any_form_of_array(negate, form):
    assert_array_equal(negate(FORMS[form]), -np.array(FORMS[form], np.float32), strict=True)


class Exported:
    """Offers nothing but DLPack."""

    def __init__(self, array):
        self._array = array

    def __dlpack__(self, **options):
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()


BUFFERS = {
    "mmap": lambda memory: memory,
    "view of bytes": memoryview,
    "typed view": lambda memory: memoryview(memory).cast("f", (2, 2)),
    "read-only": lambda memory: np.frombuffer(memoryview(memory).toreadonly(), np.float32).reshape(2, 2),
    "DLPack": lambda memory: Exported(np.frombuffer(memory, np.float32).reshape(2, 2)),
}


@pytest.mark.parametrize("kind", BUFFERS)
def test_a_buffer_is_read_in_place_and_let_go(negate, kind):
    with mmap.mmap(-1, SQUARE.nbytes) as memory:  # closing fails while anything still points into it
        memory.write(SQUARE.tobytes())
        assert np.shares_memory(checked_inputs(negate.inputs, [BUFFERS[kind](memory)])[0], np.frombuffer(memory))
        assert_array_equal(negate(BUFFERS[kind](memory)), -SQUARE)


def test_plain_bytes_may_be_unaligned_and_decide_one_dynamic_size():
    data = memoryview(b"\0" + SQUARE.tobytes())[1:]
    assert_array_equal(armrt.compile(build(ops.neg, ((None, 2),)))(data), -SQUARE)
    with pytest.raises(InputError, match="16 bytes do not make"):
        armrt.compile(build(ops.neg, ((None, None),)))(data)


@pytest.mark.parametrize("size", [0, 12, 15, 20])
def test_plain_bytes_of_the_wrong_length(negate, size):
    with pytest.raises(InputError, match="input 'x0'"):
        negate(bytes(size))


def test_a_python_number_takes_the_inputs_type_only_if_it_fits():
    model = armrt.compile(build(lambda x: x, ((), np.int8)))
    assert_array_equal(model(-5), np.int8(-5), strict=True)
    for number in (300, 1.5):
        with pytest.raises(InputError, match="must be int8"):
            model(number)


MISTAKES = {
    r"takes 1 input\(s\) \('x0'\), but got 0": [],
    "but got 2": [IMAGE, IMAGE],
    r"'x0' must have shape \[1, 8, 8, 3\], but has \[8, 8, 3\].*lack the batch axis": [IMAGE[0]],
    "a batch axis too many": [IMAGE[None]],
    "seems to be channels first": [IMAGE.transpose(0, 3, 1, 2)],
    r"shapes=\{'x0': \(2, 8, 8, 3\)\}": [normal(2, 8, 8, 3)],
    "must be float32, but is float64; convert it": [IMAGE.astype(np.float64)],
    "must be float32, but is int32": [IMAGE.view(np.int32)],
    "cannot be read as an array": [[[1, 2], [3]]],
    "Preprocessor fits a picture": [normal(48, 64, 3)],
    "not None, which is what OpenCV gives": [None],
    "not text or a path; read the file": ["parrot.jpg"],
    r"not a dict; model.run\(\)": [{"x0": IMAGE}],
    "not a list of other things": [["a", "b"]],
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named_and_loses_nothing(message):
    model = armrt.compile(classifier())
    before = model(IMAGE)
    with pytest.raises(InputError, match=message):
        model(*MISTAKES[message])
    assert_array_equal(model(IMAGE), before)


def test_floats_for_a_quantized_model():
    with pytest.raises(InputError, match="float_io=True"):
        armrt.compile(quantized_relu())(normal(4))


def test_inputs_by_name():
    model = armrt.compile(build(ops.sub, ((),), ((),)))
    assert model.run({"x1": 1, "x0": 5}) == {"output_0": 4}
    for wrong in ({"x0": 1}, {"x0": 1, "x1": 1, "x2": 1}, [1, 2]):
        with pytest.raises(InputError, match=r"\['x0', 'x1'\]"):
            model.run(wrong)
    with pytest.raises(InputError, match="pass each as an argument"):
        model([5, 1])


def test_results_belong_to_the_caller(negate):
    first = negate(SQUARE)
    negate(SQUARE * 9)[...] = 0
    assert_array_equal(first, -SQUARE)


def test_out_is_written_in_place():
    model = armrt.compile(build(lambda x: [ops.neg(x), ops.relu(x)], ((2, 2),)))
    out = tuple(np.empty((2, 2, 2), np.float32))
    assert all(result is target for result, target in zip(model(SQUARE, out=out), out, strict=True))
    assert_array_equal(out, [-SQUARE, SQUARE])
    with pytest.raises(InputError, match="overlaps"):
        model(SQUARE, out=[out[0], out[0]])


BAD_OUTS = {
    "out= has 2": [SQUARE.copy(), SQUARE.copy()],
    "must be a NumPy array": bytearray(16),
    r"must be float32\[2, 2\], but is float32\[4\]": np.empty(4, np.float32),
    "but is float64": np.empty((2, 2)),
    "read-only": np.frombuffer(bytes(16), np.float32).reshape(2, 2),
    "contiguous": SQUARE.copy().T,
    "aligned": np.frombuffer(bytearray(17), np.float32, offset=1).reshape(2, 2),
    "overlaps an input": SQUARE,
}


@pytest.mark.parametrize("message", BAD_OUTS)
def test_a_bad_out_is_refused(negate, message):
    with pytest.raises(InputError, match=message):
        negate(SQUARE, out=BAD_OUTS[message])


def test_out_takes_the_quick_way_even_if_it_adjoins_the_input(negate):
    block = np.stack([SQUARE] * 3)
    with mock.patch.object(armrt.Model, "_call", side_effect=AssertionError):
        for out in block[::2]:
            assert negate(block[1], out=out) is out
    assert_array_equal(block, [-SQUARE, SQUARE, -SQUARE])


def test_any_overlap_with_an_input_is_refused(negate):
    memory = np.ones(7, np.float32)
    first, last = memory[:4].reshape(2, 2), memory[3:].reshape(2, 2)
    for x, out in [(first, last), (last, first), (first.T, first)]:
        with pytest.raises(InputError, match="overlaps"):
            negate(x, out=out)
    assert (memory == 1).all()


def test_a_refused_call_leaves_the_state_alone():
    model = armrt.compile(accumulator())
    with pytest.raises(InputError):
        model([[1, 1, 1]], out=np.empty(2, np.float32))
    assert model([[1, 2, 3]]).tolist() == [11, 12, 13]
