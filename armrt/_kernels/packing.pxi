# Copies strided weights into their panels. NumPy spends longer on starting each short row than on copying it.

from cpython.buffer cimport PyBUF_STRIDES
from libc.string cimport memcpy


cdef inline char *copy_runs(char *to, const char *start, const Py_ssize_t *shape, const Py_ssize_t *strides,
                            size_t run) noexcept nogil:
    cdef Py_ssize_t row, column, columns = shape[1], step = strides[1]
    cdef const char *place
    for row in range(shape[0]):
        place = start + row * strides[0]
        for column in range(columns):
            memcpy(to + column * run, place + column * step, run)
        to += columns * run
    return to


cdef char *copy_axes(char *to, const char *start, const Py_ssize_t *shape, const Py_ssize_t *strides, int rank,
                     size_t run) noexcept nogil:
    """Gives the end of what it wrote. The compiler makes a loop for each of the commonest runs."""
    cdef Py_ssize_t index
    if rank > 2:
        for index in range(shape[0]):
            to = copy_axes(to, start + index * strides[0], shape + 1, strides + 1, rank - 1, run)
        return to
    if run == 1:
        return copy_runs(to, start, shape, strides, 1)
    if run == 2:
        return copy_runs(to, start, shape, strides, 2)
    if run == 4:
        return copy_runs(to, start, shape, strides, 4)
    return copy_runs(to, start, shape, strides, run)


def copy_densely(target, source):
    """Fills the bytes of `target` with the elements of `source`, in order."""
    cdef Py_buffer view, room
    cdef Py_ssize_t shape[2 + 64]  # the protocol allows no more axes
    cdef Py_ssize_t strides[2 + 64]
    cdef Py_ssize_t run
    cdef int axis, rank = 2  # two axes of 1 come first
    PyObject_GetBuffer(source, &view, PyBUF_STRIDES)
    try:
        PyObject_GetBuffer(target, &room, PyBUF_WRITABLE)
        try:
            if room.len != view.len:
                raise ValueError(f"{view.len} bytes do not fill {room.len}")
            run, shape[0], shape[1], strides[0], strides[1] = view.itemsize, 1, 1, 0, 0
            for axis in range(view.ndim):
                if view.shape[axis] != 1:
                    shape[rank], strides[rank] = view.shape[axis], view.strides[axis]
                    rank += 1
            while rank > 2 and strides[rank - 1] == run:
                rank -= 1
                run *= shape[rank]
            if view.len:
                with nogil:
                    copy_axes(<char *>room.buf, <const char *>view.buf, shape, strides, rank, run)
        finally:
            PyBuffer_Release(&room)
    finally:
        PyBuffer_Release(&view)
