"""Depthwise convolution, by rows of output."""

from libc.stddef cimport ptrdiff_t
from libc.stdint cimport uintptr_t

from .map cimport Code, run_epilogue
from .step cimport bind


cdef extern from "micro/depthwise.h" nogil:
    ctypedef struct depthwise_axis:
        ptrdiff_t size, positions, window, stride, dilation, before

    ctypedef struct depthwise_shape:
        depthwise_axis down, across
        ptrdiff_t channels

    ctypedef void (*depthwise_function)(
        const depthwise_shape *, const char *image, const char *weights, const char *parameters, ptrdiff_t y, char *row
    ) noexcept nogil


cdef enum:  # the operands
    INPUT, WEIGHTS, PARAMETERS, EPILOGUE, OTHER, RESULT


cdef struct Arguments:
    uintptr_t convolve
    depthwise_shape shape
    Py_ssize_t rows, rows_per_task  # over all the images
    Py_ssize_t image_bytes, row_bytes  # of the input, and of the output
    bint has_epilogue, has_other


cdef int depthwise_task(const void *arguments, char *const *operands, Py_ssize_t task, char *scratch) noexcept nogil:
    cdef const Arguments *work = <const Arguments *>arguments
    cdef Py_ssize_t row, first = task * work.rows_per_task, height = work.shape.down.positions
    cdef Py_ssize_t count = work.shape.across.positions * work.shape.channels
    for row in range(first, min(first + work.rows_per_task, work.rows)):
        (<depthwise_function>work.convolve)(
            &work.shape,
            operands[<int>INPUT] + row // height * work.image_bytes,
            operands[<int>WEIGHTS],
            operands[<int>PARAMETERS],
            row % height,
            operands[<int>RESULT] + row * work.row_bytes,
        )
        if work.has_epilogue:
            run_epilogue(
                <const Code *>operands[<int>EPILOGUE],
                operands[<int>RESULT] + row * work.row_bytes,
                operands[<int>OTHER] + row * work.row_bytes if work.has_other else NULL,
                scratch,
                count,
                work.row_bytes // count,
            )
    return 0


def depthwise(Arguments arguments):
    return bind(depthwise_task, &arguments, sizeof(arguments))
