"""Integer depthwise convolution: a ring of interleaved planes rolls down the input.

Plane p holds the padded rows from `p * plane_step` on. An output row's window starts in some plane,
a few rows down it: that is the row's phase, and each phase has weights of its own.
"""

from libc.stdint cimport uintptr_t
from libc.string cimport memset

from .step cimport bind


cdef extern from "micro/depthwise_i8.h" nogil:
    ctypedef struct depthwise_i8_job:
        const char *const *taps
        size_t tap_count, pixels, channels, pixel_stride
        const char *weights
        const char *channel_data
        const char *parameters
        char *output

    ctypedef void (*depthwise_i8_function)(const depthwise_i8_job *job) noexcept nogil
    ctypedef void (*interleave_function)(
        char *plane, const char *const *rows, size_t count, const char *parameters
    ) noexcept nogil


cdef enum:  # the operands
    INPUT, WEIGHTS, CHANNEL_DATA, TAPS, PARAMETERS, RESULT

cdef enum:
    MOST_PLANE_ROWS = 4


cdef struct Arguments:  # sizes are in bytes
    uintptr_t convolve, interleave
    Py_ssize_t rows, rows_per_task  # of the output, over all images
    Py_ssize_t output_height, output_row_bytes
    Py_ssize_t height, row_bytes, stride, top  # of the input
    int zero_point, plane_fill
    Py_ssize_t plane_rows, plane_step, ring_planes
    Py_ssize_t plane_bytes, left, right_at, right  # a plane, and the padding at its sides
    Py_ssize_t phase_bytes, tap_count, pixels, channels, pixel_stride
    Py_ssize_t taps_at, zero_row_at  # in scratch, after the ring


cdef inline void stage_plane(
    const Arguments *shape, char *plane, const char *image, Py_ssize_t top, const char *zero_row, const char *parameters
) noexcept nogil:
    cdef const char *rows[MOST_PLANE_ROWS]
    cdef Py_ssize_t row
    for row in range(shape.plane_rows):
        rows[row] = image + (top + row) * shape.row_bytes if 0 <= top + row < shape.height else zero_row
    (<interleave_function>shape.interleave)(plane + shape.left, rows, shape.row_bytes, parameters)


cdef void convolve_rows(
    const Arguments *shape, char *const *operands, Py_ssize_t image, Py_ssize_t first, Py_ssize_t end, char *ring
) noexcept nogil:
    cdef const Py_ssize_t *taps = <const Py_ssize_t *>operands[<int>TAPS]  # from the start of the window's first plane
    cdef const char **places = <const char **>(ring + shape.taps_at)
    cdef const char *source = operands[<int>INPUT] + image * shape.height * shape.row_bytes
    cdef Py_ssize_t _, tap, at, ring_bytes = shape.ring_planes * shape.plane_bytes
    cdef Py_ssize_t oldest = 0  # where in the ring the next plane goes; once it is full, the window's first
    cdef Py_ssize_t plane = first * shape.stride // shape.plane_step, phase = first * shape.stride % shape.plane_step
    cdef Py_ssize_t unstaged = plane
    cdef depthwise_i8_job job = depthwise_i8_job(
        places, shape.tap_count, shape.pixels, shape.channels, shape.pixel_stride, NULL,
        operands[<int>CHANNEL_DATA], operands[<int>PARAMETERS],
        operands[<int>RESULT] + (image * shape.output_height + first) * shape.output_row_bytes,
    )
    for _ in range(first, end):
        unstaged = max(unstaged, plane)
        while unstaged < plane + shape.ring_planes:
            stage_plane(
                shape, ring + oldest, source, unstaged * shape.plane_step - shape.top, ring + shape.zero_row_at,
                job.parameters,
            )
            unstaged += 1
            oldest = oldest + shape.plane_bytes if oldest + shape.plane_bytes < ring_bytes else 0
        for tap in range(shape.tap_count):
            at = oldest + taps[tap]
            places[tap] = ring + (at if at < ring_bytes else at - ring_bytes)
        job.weights = operands[<int>WEIGHTS] + phase * shape.phase_bytes
        (<depthwise_i8_function>shape.convolve)(&job)
        job.output += shape.output_row_bytes
        phase += shape.stride
        while phase >= shape.plane_step:
            phase -= shape.plane_step
            plane += 1


cdef int depthwise_task(const void *arguments, char *const *operands, Py_ssize_t task, char *scratch) noexcept nogil:
    cdef const Arguments *shape = <const Arguments *>arguments
    cdef Py_ssize_t plane, image, top, row = task * shape.rows_per_task
    cdef Py_ssize_t end = min(row + shape.rows_per_task, shape.rows)
    memset(scratch + shape.zero_row_at, shape.zero_point, shape.row_bytes)
    for plane in range(shape.ring_planes if shape.left + shape.right else 0):
        memset(scratch + plane * shape.plane_bytes, shape.plane_fill, shape.left)
        memset(scratch + plane * shape.plane_bytes + shape.right_at, shape.plane_fill, shape.right)
    while row < end:
        image = row // shape.output_height
        top = image * shape.output_height
        convolve_rows(shape, operands, image, row - top, min(end - top, shape.output_height), scratch)
        row = top + shape.output_height
    return 0


def depthwise(Arguments arguments):
    return bind(depthwise_task, &arguments, sizeof(arguments))
