"""Folds evenly spaced taps of [batch, height, width, channels]: for pools, reductions and overlap-adds.

The operands are the micro-kernel's parameters, the input and the output.
"""

from libc.stdint cimport int64_t

from .step cimport Axis, Machine, Work, divide_up, micro, round_up, span_of, split, tasks_for


cdef extern from "micro/window.h" nogil:
    ctypedef struct pool_run:
        Py_ssize_t pixels, to_step, from_step
        Py_ssize_t rows, row_step, columns, column_step
        Py_ssize_t channels, divisor
        const void *parameters

    ctypedef void (*pool_function)(char *, const char *, const pool_run *) noexcept nogil


cdef enum:
    CHANNEL_BLOCK_BYTES = 128
    COUNTED = -1  # as a divisor: the number of taps that count


cdef struct Sweep:  # what the outputs along one axis read. Pitches are in pixels of the flattened image.
    Axis axis
    Py_ssize_t pitch, divisor
    Py_ssize_t counted_before, counted_after  # the padding that counts towards a divisor
    # In an overlap-add, the input has a pixel for each tap, and `before` is cropped from the output.
    # Its stride and dilation are divided by their `common` factor, and `inverse` inverts one modulo the other.
    Py_ssize_t is_overlap, tap_pitch, common, inverse


cdef struct Settings:
    Py_ssize_t fold
    Py_ssize_t images, image_pixels, channels, itemsize, output_itemsize
    Sweep down, across


cdef struct Span:  # `count` outputs in a row whose taps are alike
    Py_ssize_t count, first_tap, taps, divisor


cdef struct Plan:  # a unit of work is one cut of one row, for a block of channels
    Settings given
    Py_ssize_t cut, cuts, block, blocks, units, per_task


cdef inline Py_ssize_t taps_within(const Axis *axis, Py_ssize_t start, Py_ssize_t low, Py_ssize_t high) noexcept nogil:
    cdef Py_ssize_t end = min(divide_up(max(high - start, 0), axis.dilation), axis.window)
    return max(end - divide_up(max(low - start, 0), axis.dilation), 0)


cdef inline Span under_window(const Sweep *sweep, Py_ssize_t position) noexcept nogil:
    cdef const Axis *axis = &sweep.axis
    cdef Py_ssize_t start = position * axis.stride - axis.before, room = axis.size - span_of(axis) - start
    cdef Span span = Span(1, start * sweep.pitch, axis.window, axis.window)
    if start >= 0 and room >= 0:
        span.count += room // axis.stride
    else:
        span.taps = taps_within(axis, start, 0, axis.size)
        span.first_tap = (start + round_up(max(-start, 0), axis.dilation)) * sweep.pitch if span.taps else 0
        span.divisor = max(taps_within(axis, start, -sweep.counted_before, axis.size + sweep.counted_after), 1)
    if sweep.divisor != COUNTED:
        span.divisor = sweep.divisor
    return span


cdef inline bint walks_the_window(const Sweep *sweep) noexcept nogil:
    """Whether the next output of an overlap-add mostly reads the next tap of the same pixels."""
    cdef const Axis *axis = &sweep.axis
    return sweep.common * axis.dilation == 1 and (axis.stride > 1 or axis.window > axis.size)


cdef inline Span under_overlap(const Sweep *sweep, Py_ssize_t position) noexcept nogil:
    """Solves `pixel * stride + tap * dilation = place`."""
    cdef const Axis *axis = &sweep.axis
    cdef Py_ssize_t place = position + axis.before, stride = axis.stride, dilation = axis.dilation
    if place < 0 or place % sweep.common:
        return Span(1, 0, 0, 1)
    place //= sweep.common
    cdef Py_ssize_t first = divide_up(max(place - span_of(axis) + 1, 0), stride)
    cdef Py_ssize_t last = min(place // stride, axis.size - 1)
    if dilation > 1:
        first += (<int64_t>place * sweep.inverse + dilation - first % dilation) % dilation
    if first > last:
        return Span(1, 0, 0, 1)
    cdef Span span = Span(1, first * sweep.pitch, (last - first) // dilation + 1, 1)
    span.first_tap += (place - first * stride) // dilation * sweep.tap_pitch
    if walks_the_window(sweep):
        span.count = first * stride + axis.window - place
        if last < axis.size - 1:
            span.count = min(span.count, (last + 1) * stride - place)
    elif stride * sweep.common == 1 and span.taps == axis.window:
        span.count = axis.size - place
    return span


cdef inline Span span_at(const Sweep *sweep, Py_ssize_t position) noexcept nogil:
    return under_overlap(sweep, position) if sweep.is_overlap else under_window(sweep, position)


cdef inline bint repeats(const Sweep *sweep) noexcept nogil:
    """Whether it is an overlap-add whose outputs, away from the edges, are like those a stride before."""
    return sweep.is_overlap and walks_the_window(sweep)


cdef inline Py_ssize_t most_taps(const Sweep *sweep) noexcept nogil:
    cdef const Axis *axis = &sweep.axis
    return min(divide_up(axis.size, axis.dilation), divide_up(axis.window, axis.stride if sweep.is_overlap else 1))


cdef inline Py_ssize_t tap_step(const Sweep *sweep) noexcept nogil:
    """A step that is never taken is 0, as it might not fit a word."""
    if most_taps(sweep) <= 1:
        return 0
    return sweep.axis.dilation * sweep.pitch - (sweep.axis.stride * sweep.tap_pitch if sweep.is_overlap else 0)


cdef inline Py_ssize_t output_step(const Sweep *sweep) noexcept nogil:
    if sweep.is_overlap:
        return sweep.tap_pitch if walks_the_window(sweep) else sweep.pitch
    return min(sweep.axis.stride, sweep.axis.size) * sweep.pitch


cdef inline Work reshape(void *arguments, const Machine *machine) noexcept nogil:
    cdef Plan *plan = <Plan *>arguments
    cdef const Settings *given = &plan.given
    cdef Py_ssize_t rows = given.images * given.down.axis.positions, width = given.across.axis.positions
    cdef double taps = <double>most_taps(&given.down) * most_taps(&given.across)
    cdef double cycles = taps * rows * width * (1 + given.channels * given.itemsize / 16.0)
    # Threads take whole rows if there are enough, then parts of rows, and only then parts of pixels.
    cdef Py_ssize_t parts = divide_up(tasks_for(machine, cycles), rows)
    plan.cut = divide_up(width, parts)
    plan.block = round_up(divide_up(given.channels, divide_up(parts, width)), CHANNEL_BLOCK_BYTES // given.itemsize)
    plan.cuts, plan.blocks = divide_up(width, plan.cut), divide_up(given.channels, plan.block)
    plan.units = rows * plan.cuts * plan.blocks
    return Work(split(machine, plan.units, cycles, &plan.per_task), 0)


cdef inline void fold_outputs(
    const Settings *given, pool_run run, char *to, const char *source, Py_ssize_t x, Py_ssize_t end, Py_ssize_t periods
) noexcept nogil:
    """The outputs of a row from `x` to `end`, and their like in each further period. `run` describes the row."""
    cdef pool_function fold = <pool_function>micro(given.fold).function
    cdef Py_ssize_t pixel = given.channels * given.itemsize, output_pixel = run.to_step
    cdef Py_ssize_t channels = run.channels, row_divisor = run.divisor
    cdef bint are_adjacent = run.from_step == channels * given.itemsize == pixel
    cdef Span across
    if periods > 1:
        run.to_step, run.from_step = (end - x) * output_pixel, given.across.pitch * pixel
    while x < end:
        across = span_at(&given.across, x)
        run.pixels = min(across.count, end - x)
        if are_adjacent:  # then they are just more channels
            run.pixels, run.channels = periods, run.pixels * channels
        run.columns, run.divisor = across.taps, row_divisor * across.divisor
        fold(to + x * output_pixel, source + across.first_tap * pixel, &run)
        x += across.count


cdef inline int task(const void *arguments, char *const *operands, Py_ssize_t index, char *scratch) noexcept nogil:
    cdef const Plan *plan = <const Plan *>arguments
    cdef const Settings *given = &plan.given
    cdef Py_ssize_t height = given.down.axis.positions, width = given.across.axis.positions
    cdef Py_ssize_t pixel = given.channels * given.itemsize, stride = given.across.axis.stride
    cdef Py_ssize_t unit, row, x, end, channel, inside, periods
    cdef const char *source
    cdef char *to
    cdef Span down
    cdef pool_run run
    run.to_step, run.from_step = given.channels * given.output_itemsize, output_step(&given.across) * pixel
    run.row_step, run.column_step = tap_step(&given.down) * pixel, tap_step(&given.across) * pixel
    run.parameters = operands[0]
    for unit in range(index * plan.per_task, min((index + 1) * plan.per_task, plan.units)):
        row, channel = unit // plan.blocks // plan.cuts, unit % plan.blocks * plan.block
        x = unit // plan.blocks % plan.cuts * plan.cut
        end, down = min(x + plan.cut, width), span_at(&given.down, row % height)
        run.rows, run.divisor, run.channels = down.taps, down.divisor, min(plan.block, given.channels - channel)
        source = operands[1] + (row // height * given.image_pixels + down.first_tap) * pixel + channel * given.itemsize
        to = operands[2] + row * width * run.to_step + channel * given.output_itemsize
        if plan.blocks == 1 and repeats(&given.across):
            inside = max(x, max(given.across.axis.window - stride, 0) - given.across.axis.before)
            periods = (min(end, given.across.axis.size * stride - given.across.axis.before) - inside) // stride
            if periods > 1:
                fold_outputs(given, run, to, source, x, inside, 1)
                fold_outputs(given, run, to, source, inside, inside + stride, periods)
                x = inside + periods * stride
        fold_outputs(given, run, to, source, x, end, 1)
    return 0
