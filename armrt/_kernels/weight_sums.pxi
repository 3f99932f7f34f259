# What requantizing must know of 8-bit weights, in one pass. NumPy would take six, and widen each element in two.

from cpython.buffer cimport PyBUF_SIMPLE, PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport int8_t, int32_t, uint8_t
from libc.stdlib cimport abs


cdef inline void add_along(int32_t *sums, int32_t *magnitudes, const uint8_t *row, Py_ssize_t count, int zero,
                           uint8_t flip) noexcept nogil:
    cdef int32_t total = 0, magnitude = 0
    cdef Py_ssize_t i
    for i in range(count):
        total += <int8_t>(row[i] ^ flip)
        magnitude += abs(<int8_t>(row[i] ^ flip) - zero)
    sums[0] += total
    magnitudes[0] += magnitude


cdef inline void add_across(int32_t *sums, int32_t *magnitudes, const uint8_t *row, Py_ssize_t count,
                            const int32_t *zeros, uint8_t flip) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        sums[i] += <int8_t>(row[i] ^ flip)
        magnitudes[i] += abs(<int8_t>(row[i] ^ flip) - zeros[i])


def add_up(totals, weights, bytes zero_points, Py_ssize_t before, Py_ssize_t after, uint8_t flip):
    """Reads dense [matrices, before, outputs, after] as int8, after an exclusive or with `flip`.

    It adds to int32 [matrices, 2, outputs] their sums, and those of their distances from the int32 zero points.
    It gives the lowest weight and the highest.
    """
    cdef const int32_t *zeros = <const int32_t *><const char *>zero_points
    cdef Py_ssize_t line, i, outputs = len(zero_points) // sizeof(int32_t), width = outputs * after
    cdef Py_buffer view, room
    cdef const uint8_t *row
    cdef int32_t *sums
    cdef uint8_t lowest = 255, highest = 0, raised
    PyObject_GetBuffer(weights, &view, PyBUF_SIMPLE)
    try:
        PyObject_GetBuffer(totals, &room, PyBUF_WRITABLE)
        with nogil:
            for line in range(view.len // width):
                row, sums = <const uint8_t *>view.buf + line * width, <int32_t *>room.buf + line // before * 2 * outputs
                if after == 1:
                    add_across(sums, sums + outputs, row, outputs, zeros, flip)
                for i in range(outputs if after > 1 else 0):
                    add_along(sums + i, sums + outputs + i, row + i * after, after, zeros[i], flip)
                for i in range(width):
                    raised = row[i] ^ flip ^ 128
                    lowest, highest = min(raised, lowest), max(raised, highest)
        PyBuffer_Release(&room)
    finally:
        PyBuffer_Release(&view)
    return lowest - 128, highest - 128
