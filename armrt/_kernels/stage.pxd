"""Copies the input rows under a band of output into scratch, padded and in the form a kernel reads."""

from libc.stdint cimport uintptr_t
from libc.string cimport memcpy, memset


cdef extern from "micro/gemm.h" nogil:
    ctypedef void (*stage_function)(char *to, const char *source, size_t pixels, const char *parameters) noexcept nogil


cdef struct Stage:
    uintptr_t convert  # a stage_function, or 0 for a plain copy
    int fill  # the byte that padding is made of
    Py_ssize_t height, width, source_pitch
    Py_ssize_t stride, span, top  # of the window, downwards
    Py_ssize_t left, middle, right  # the bytes of a staged row


cdef inline void stage_band(
    const Stage *stage, char *to, const char *image, Py_ssize_t first_row, Py_ssize_t rows, const char *parameters
) noexcept nogil:
    cdef Py_ssize_t y = first_row * stage.stride - stage.top, end = y + (rows - 1) * stage.stride + stage.span
    cdef Py_ssize_t run, pitch = stage.left + stage.middle + stage.right
    cdef const char *source
    while y < end:
        run = 1
        if not 0 <= y < stage.height:
            memset(to, stage.fill, pitch)
        else:
            source = image + y * stage.source_pitch
            if pitch == stage.middle:  # with nothing between them, rows are copied together
                run = min(end, stage.height) - y
            if stage.convert:
                (<stage_function>stage.convert)(to + stage.left, source, run * stage.width, parameters)
            else:
                memcpy(to + stage.left, source, run * stage.middle)
            if stage.left:
                memset(to, stage.fill, stage.left)
            if stage.right:
                memset(to + stage.left + stage.middle, stage.fill, stage.right)
        to += run * pitch
        y += run
