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
    cdef Py_ssize_t y, top = first_row * stage.stride - stage.top, pitch = stage.left + stage.middle + stage.right
    cdef const char *row
    for y in range(top, top + (rows - 1) * stage.stride + stage.span):
        if not 0 <= y < stage.height:
            memset(to, stage.fill, pitch)
        else:
            row = image + y * stage.source_pitch
            if stage.convert:
                (<stage_function>stage.convert)(to + stage.left, row, stage.width, parameters)
            else:
                memcpy(to + stage.left, row, stage.middle)
            if stage.left:
                memset(to, stage.fill, stage.left)
            if stage.right:
                memset(to + stage.left + stage.middle, stage.fill, stage.right)
        to += pitch
