"""`Map`: walks its broadcast inputs in blocks that fit the first-level cache.

The output is seen as [*outer, rows, columns]. A block is part of one row or, if rows are short,
several whole rows; then an input that repeats within the block is first written out in full.
"""

from libc.stdint cimport int8_t, int16_t, int32_t, int64_t
from libc.string cimport memcpy

from .step cimport bind, divide_up


cdef enum:
    OUTER_AXES = 6
    FEWEST_FOR_VECTORS = 4  # repeats; a loop over fewer costs more to start than to run


cdef struct Input:
    Py_ssize_t itemsize
    Py_ssize_t outer_strides[OUTER_AXES]  # strides are in elements, and 0 where the input repeats
    Py_ssize_t row_stride
    Py_ssize_t column_stride
    Py_ssize_t spread_at  # where in scratch it is written out in full; -1 if it need not be


cdef struct Arguments:
    Py_ssize_t outer_rank
    Py_ssize_t outer[OUTER_AXES]  # the innermost first
    Py_ssize_t rows, columns
    Py_ssize_t block_rows, block_columns
    Py_ssize_t blocks, blocks_per_task
    Py_ssize_t output_itemsize
    Py_ssize_t input_count
    Input inputs[MOST_INPUTS]


ctypedef fused element:
    int8_t
    int16_t
    int32_t
    int64_t


cdef inline void repeat_each(element *to, const element *values, Py_ssize_t count, Py_ssize_t times) noexcept nogil:
    cdef Py_ssize_t index, repeat
    cdef element value
    if times < FEWEST_FOR_VECTORS:
        for repeat in range(times):
            for index in range(count):
                to[index * times + repeat] = values[index]
        return
    for index in range(count):
        value = values[index]
        for repeat in range(times):
            to[index * times + repeat] = value


cdef void spread(char *to, const char *data, const Input *source, Py_ssize_t rows, Py_ssize_t columns) noexcept nogil:
    cdef Py_ssize_t row, row_bytes = columns * source.itemsize
    if source.column_stride:
        for row in range(rows):
            memcpy(to + row * row_bytes, data, row_bytes)
    elif source.itemsize == 1:
        repeat_each(<int8_t *>to, <const int8_t *>data, rows, columns)
    elif source.itemsize == 2:
        repeat_each(<int16_t *>to, <const int16_t *>data, rows, columns)
    elif source.itemsize == 4:
        repeat_each(<int32_t *>to, <const int32_t *>data, rows, columns)
    else:
        repeat_each(<int64_t *>to, <const int64_t *>data, rows, columns)


cdef int map_task(const void *arguments, char *const *operands, Py_ssize_t task, char *scratch) noexcept nogil:
    cdef const Arguments *shape = <const Arguments *>arguments
    cdef const Input *source
    cdef const char *data
    cdef const char *spread_from[MOST_INPUTS]
    cdef stream streams[FIRST_INPUT + MOST_INPUTS]
    cdef Py_ssize_t place[OUTER_AXES]
    cdef Py_ssize_t across = divide_up(shape.columns, shape.block_columns)
    cdef Py_ssize_t down = divide_up(shape.rows, shape.block_rows)
    cdef Py_ssize_t first = task * shape.blocks_per_task
    cdef Py_ssize_t block, outer, row, column, rows, spread_rows, columns, index, axis, offset
    for block in range(first, min(first + shape.blocks_per_task, shape.blocks)):
        column = block % across * shape.block_columns
        row = block // across % down * shape.block_rows
        outer = block // across // down
        rows, columns = min(shape.block_rows, shape.rows - row), min(shape.block_columns, shape.columns - column)
        offset = (outer * shape.rows + row) * shape.columns + column
        streams[<int>OUTPUT] = stream(operands[1 + shape.input_count] + offset * shape.output_itemsize, 1)
        for axis in range(shape.outer_rank):
            place[axis] = outer % shape.outer[axis]
            outer //= shape.outer[axis]
        for index in range(shape.input_count):
            source = &shape.inputs[index]
            offset = row * source.row_stride + column * source.column_stride
            for axis in range(shape.outer_rank):
                offset += place[axis] * source.outer_strides[axis]
            data = operands[1 + index] + offset * source.itemsize
            if source.spread_at < 0:
                streams[FIRST_INPUT + index] = stream(data, source.column_stride)
                continue
            if block == first or data != spread_from[index]:
                spread_rows = rows if source.row_stride else shape.block_rows  # a repeated row serves later blocks too
                spread(scratch + source.spread_at, data, source, spread_rows, columns)
                spread_from[index] = data
            streams[FIRST_INPUT + index] = stream(scratch + source.spread_at, 1)
        run_code(<const Code *>operands[0], streams, scratch, rows * columns)
    return 0


def map(Arguments arguments):
    """The operands are the code, the inputs and the output. Scratch starts with the registers."""
    return bind(map_task, &arguments, sizeof(arguments))
