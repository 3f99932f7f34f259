"""The quick way through `Model.__call__`, for arrays just like those of the call before."""

cimport cython
from cpython.buffer cimport PyBUF_ND, PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport uintptr_t
from libc.string cimport memcmp

from .program cimport Program

import threading

import numpy as np

cdef object ndarray = np.ndarray
cdef object empty = np.empty


cdef char *address_of(object array) except? NULL:
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_SIMPLE)
    cdef char *address = <char *>view.buf
    PyBuffer_Release(&view)
    return address


@cython.final
cdef class Expected:
    """An input as the program was compiled for it. `contents` are set if they decided anything."""

    cdef object dtype
    cdef bytes sizes, contents

    def __init__(self, tensor, contents):
        self.dtype = tensor.dtype
        self.sizes = np.array(tensor.shape, np.intp).tobytes()
        self.contents = contents

    cdef char *address_if_like(self, object array) except? NULL:
        cdef Py_buffer view
        if type(array) is not ndarray or (array.dtype is not self.dtype and array.dtype != self.dtype):
            return NULL
        try:
            PyObject_GetBuffer(array, &view, PyBUF_ND)
        except (ValueError, BufferError):  # it is strided
            return NULL
        cdef char *address = <char *>view.buf
        cdef Py_ssize_t size_bytes = view.ndim * sizeof(Py_ssize_t)
        cdef bint is_like = (
            size_bytes == len(self.sizes)
            and not (size_bytes and memcmp(view.shape, <const char *>self.sizes, size_bytes))
            and not <uintptr_t>address & (view.itemsize - 1)
            and (self.contents is None or not memcmp(address, <const char *>self.contents, view.len))
        )
        PyBuffer_Release(&view)
        return address if is_like else NULL


cdef class Caller:
    """The base of `Model`, which supplies `_call` for everything that the quick way does not cover.

    The program's ends are inputs, state, outputs and next state. The two lists of state swap after a run.
    """

    cdef readonly object _lock
    cdef public list _state, _next_state
    cdef object _acquire, _release
    cdef Program _program
    cdef list _expected, _results

    def __init__(self):
        self._lock = threading.Lock()
        self._acquire, self._release = self._lock.acquire, self._lock.release

    def _expect(self, Program program, inputs, assumed, outputs):
        """Opens the quick way to `program`, or closes it if that is None. The lock must be held."""
        self._program = program
        self._expected = [Expected(tensor, assumed.get(index)) for index, tensor in enumerate(inputs)]
        self._results = [(tensor.shape, tensor.dtype) for tensor in outputs]

    def __call__(self, *arrays, out=None):
        if out is None and self._acquire(False):
            try:
                result = self._call_quickly(arrays)
            finally:
                self._release()
            if result is not None:
                return result
        return self._call(arrays, out)

    cdef object _call_quickly(self, tuple arrays):
        if self._program is None or len(arrays) != len(self._expected):
            return None
        cdef char **end = self._program.ends
        cdef Py_ssize_t index
        for index in range(len(arrays)):
            end[index] = (<Expected>self._expected[index]).address_if_like(arrays[index])
            if not end[index]:
                return None
        cdef list outputs = [empty(shape, dtype) for shape, dtype in self._results]
        cdef list group
        end += len(arrays)
        for group in (self._state, outputs, self._next_state):
            for array in group:
                end[0] = address_of(array)
                end += 1
        self._program.execute(NULL)
        self._state, self._next_state = self._next_state, self._state
        return outputs[0] if len(outputs) == 1 else tuple(outputs)
