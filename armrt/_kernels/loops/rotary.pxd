"""The rotary embedding, row by row. The operands are x, the cosines, the sines, the positions and the output."""

from libc.stdint cimport int32_t
from libc.string cimport memcpy

from .step cimport Machine, Work, micro, split


cdef extern from "micro/attention.h" nogil:
    ctypedef void (*rotary_function)(
        float *, const float *, const float *, const float *, size_t, size_t
    ) noexcept nogil


cdef struct Settings:
    Py_ssize_t rotate
    Py_ssize_t rows, length, size  # the first `size` of a row's `length` elements are rotated
    Py_ssize_t table_rows, table_columns


cdef struct Plan:
    Settings given
    Py_ssize_t per_task


cdef inline Work reshape(void *arguments, const Machine *machine) noexcept nogil:
    cdef Plan *plan = <Plan *>arguments
    return Work(split(machine, plan.given.rows, <double>plan.given.rows * plan.given.length, &plan.per_task), 0)


cdef inline int task(const void *arguments, char *const *operands, Py_ssize_t index, char *scratch) noexcept nogil:
    cdef const Plan *plan = <const Plan *>arguments
    cdef Settings given = plan.given
    cdef rotary_function rotate = <rotary_function>micro(given.rotate).function
    cdef const float *cosines = <const float *>operands[1]
    cdef const float *sines = <const float *>operands[2]
    cdef const float *source
    cdef float *to
    cdef Py_ssize_t row, position, at
    for row in range(index * plan.per_task, min((index + 1) * plan.per_task, given.rows)):
        position = (<const int32_t *>operands[3])[row]
        if not 0 <= position < given.table_rows:
            return 1
        source, to = <const float *>operands[0] + row * given.length, <float *>operands[4] + row * given.length
        at = position * given.table_columns
        rotate(to, source, cosines + at, sines + at, given.size, given.table_columns)
        if to != source and given.size < given.length:
            memcpy(to + given.size, source + given.size, (given.length - given.size) * sizeof(float))
    return 0
