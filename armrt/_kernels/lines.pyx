"""Runs a micro-kernel along one axis of a tensor: for reductions, softmax, running sums and the like."""

from libc.stdint cimport uintptr_t

from .step cimport bind


cdef extern from "micro/lines.h" nogil:
    ctypedef struct line_shape:
        Py_ssize_t length, step
        const void *parameters
        void *scratch

    ctypedef void (*line_function)(void *, const void *, size_t, const line_shape *) noexcept nogil


cdef struct Side:  # in bytes
    Py_ssize_t group_step, line_step


cdef struct Lines:  # a group is the lines that one call can take
    uintptr_t function
    Py_ssize_t length, step
    Py_ssize_t groups, in_group, per_task
    Side source, target


cdef int lines_task(const void *arguments, char *const *operands, Py_ssize_t task, char *scratch) noexcept nogil:
    cdef const Lines *plan = <const Lines *>arguments
    cdef line_shape shape = line_shape(plan.length, plan.step, operands[0], scratch)
    cdef Py_ssize_t first = task * plan.per_task, group = first // plan.in_group, line = first % plan.in_group
    cdef Py_ssize_t count, left = min(plan.per_task, plan.groups * plan.in_group - first)
    while left:
        count = min(left, plan.in_group - line)
        (<line_function>plan.function)(
            operands[2] + group * plan.target.group_step + line * plan.target.line_step,
            operands[1] + group * plan.source.group_step + line * plan.source.line_step,
            count,
            &shape,
        )
        left, group, line = left - count, group + 1, 0
    return 0


def lines(Lines arguments):
    """The operands are the micro-kernel's parameters, the input and the output."""
    return bind(lines_task, &arguments, sizeof(arguments))
