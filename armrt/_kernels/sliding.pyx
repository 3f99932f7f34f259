"""Pooling and linear resizing of [batch, height, width, channels], for any type that has micro-kernels."""

from libc.stdint cimport uintptr_t

from .step cimport bind


cdef extern from "micro/window.h" nogil:
    ctypedef struct pool_run:
        Py_ssize_t pixels, to_step, from_step
        Py_ssize_t rows, row_step, columns, column_step
        Py_ssize_t channels, divisor
        const void *parameters

    ctypedef struct neighbours:
        int before, after
        float share

    ctypedef void (*pool_function)(char *, const char *, const pool_run *) noexcept nogil
    ctypedef void (*stretch_function)(
        void *, const void *, const neighbours *, size_t, size_t, const void *
    ) noexcept nogil
    ctypedef void (*blend_function)(void *, const void *, const void *, float, size_t, const void *) noexcept nogil


cdef struct Span:  # outputs along one axis, whose windows keep the same taps
    Py_ssize_t start, count
    Py_ssize_t offset  # in bytes, of the first one's first tap on the input
    Py_ssize_t taps, divisor


cdef struct Pool:  # steps are in bytes; a unit of work is one span of one row, for a block of channels
    uintptr_t function
    Py_ssize_t height, width, channels, spans, block, blocks
    Py_ssize_t from_itemsize, to_itemsize
    Py_ssize_t image_step, line_step, pixel_step  # from one output to the next
    Py_ssize_t row_step, column_step  # from one tap to the next
    Py_ssize_t units, per_task


cdef int pool_task(const void *arguments, char *const *operands, Py_ssize_t task, char *scratch) noexcept nogil:
    cdef const Pool *plan = <const Pool *>arguments
    cdef const Span *spans = <const Span *>operands[1]
    cdef const Span *band = spans + plan.spans
    cdef Py_ssize_t first = task * plan.per_task, block = first % plan.blocks, span = first // plan.blocks % plan.spans
    cdef Py_ssize_t row = first // plan.blocks // plan.spans, image = row // plan.height, channel, at, _unit
    cdef pool_run run
    run.to_step, run.from_step = plan.channels * plan.to_itemsize, plan.pixel_step
    run.row_step, run.column_step, run.parameters = plan.row_step, plan.column_step, operands[0]
    row %= plan.height
    for _unit in range(min(plan.per_task, plan.units - first)):
        while row >= band.start + band.count:
            band += 1
        channel = block * plan.block
        run.pixels, run.channels = spans[span].count, min(plan.block, plan.channels - channel)
        if plan.pixel_step == run.channels * plan.from_itemsize:  # adjacent pixels are just more channels
            run.pixels, run.channels = 1, run.pixels * run.channels
        run.rows, run.columns = band.taps, spans[span].taps
        run.divisor = band.divisor * spans[span].divisor
        at = ((image * plan.height + row) * plan.width + spans[span].start) * plan.channels + channel
        (<pool_function>plan.function)(
            operands[3] + at * plan.to_itemsize,
            operands[2] + image * plan.image_step + band.offset + spans[span].offset
            + (band.taps > 0) * (row - band.start) * plan.line_step + channel * plan.from_itemsize,
            &run,
        )
        block += 1
        if block == plan.blocks:
            block, span = 0, span + 1
        if span == plan.spans:
            span, row = 0, row + 1
        if row == plan.height:
            row, image, band = 0, image + 1, spans + plan.spans
    return 0


def pool(Pool arguments):
    """The operands are the parameters, the spans (across, and then down), the input and the output."""
    return bind(pool_task, &arguments, sizeof(arguments))


cdef struct Resize:  # steps are in bytes
    uintptr_t stretch, blend
    Py_ssize_t height, width, channels
    Py_ssize_t image_step, from_row_step, to_row_step, scratch_step
    Py_ssize_t rows, per_task


cdef int resize_task(const void *arguments, char *const *operands, Py_ssize_t task, char *scratch) noexcept nogil:
    """Two rows of the input stay stretched in scratch, the even one first, for as long as outputs lie between them."""
    cdef const Resize *plan = <const Resize *>arguments
    cdef const neighbours *rows = <const neighbours *>operands[1]
    cdef const neighbours *between
    cdef const char *source
    cdef const char *held[2]
    cdef char *stretched[2]
    cdef Py_ssize_t row, side, source_row
    held[0] = held[1] = NULL
    for row in range(task * plan.per_task, min((task + 1) * plan.per_task, plan.rows)):
        between = &rows[row % plan.height]
        for side in range(2):
            source_row = between.after if side else between.before
            source = operands[2] + row // plan.height * plan.image_step + source_row * plan.from_row_step
            stretched[side] = scratch + source_row % 2 * plan.scratch_step
            if held[source_row % 2] != source:
                held[source_row % 2] = source
                (<stretch_function>plan.stretch)(
                    stretched[side], source, rows + plan.height, plan.width, plan.channels, operands[0]
                )
        (<blend_function>plan.blend)(
            operands[3] + row * plan.to_row_step, stretched[0], stretched[1], between.share,
            plan.width * plan.channels, operands[0],
        )
    return 0


def resize(Resize arguments):
    """The operands are the parameters, the neighbours (of each row, then each column), the input and the output."""
    return bind(resize_task, &arguments, sizeof(arguments))
