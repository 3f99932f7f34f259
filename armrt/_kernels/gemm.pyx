"""Convolution and matmul of any element type: bands of output rows, by blocks of output channels."""

from libc.stddef cimport ptrdiff_t
from libc.stdint cimport uintptr_t

from .map cimport Code, run_epilogue
from .stage cimport Stage, stage_band
from .step cimport bind, divide_up


cdef enum:  # the operands
    INPUT, WEIGHTS, COLUMN_DATA, OFFSETS, PARAMETERS, INPUT_SCALE, INPUT_ZERO, EPILOGUE, OTHER, RESULT


cdef struct Arguments:  # strides are in bytes
    uintptr_t multiply
    Py_ssize_t images, height, width, groups, columns  # of the output; a group has `columns`
    Py_ssize_t taps, depth
    Py_ssize_t band_rows, bands_per_task
    Py_ssize_t block_columns, blocks_per_task
    Py_ssize_t input_image_stride, input_row_stride, input_group_stride
    Py_ssize_t weights_image_stride, weights_per_column, data_image_stride, data_per_column, padded_columns
    Py_ssize_t output_itemsize
    bint is_staged, is_dynamic, has_epilogue, has_other, adds_other
    Py_ssize_t stage_at  # in scratch, after the epilogue's registers
    Stage stage


cdef void finish(const Arguments *shape, char *const *operands, const gemm_job *job, char *scratch) noexcept nogil:
    """Runs the epilogue over a block while it is still in cache."""
    cdef bint is_dense = job.columns * shape.output_itemsize == job.output_stride
    cdef char *result
    cdef size_t row
    for row in range(1 if is_dense else job.rows):
        result = job.output + row * job.output_stride
        run_epilogue(
            <const Code *>operands[<int>EPILOGUE],
            result,
            operands[<int>OTHER] + (result - operands[<int>RESULT]) if shape.has_other else NULL,
            scratch,
            job.columns * (job.rows if is_dense else 1),
            shape.output_itemsize,
        )


cdef int gemm_task(const void *arguments, char *const *operands, Py_ssize_t task, char *scratch) noexcept nogil:
    cdef const Arguments *shape = <const Arguments *>arguments
    cdef Py_ssize_t bands = divide_up(shape.height, shape.band_rows)
    cdef Py_ssize_t blocks = divide_up(shape.columns, shape.block_columns)
    cdef Py_ssize_t band_tasks = divide_up(shape.images * bands, shape.bands_per_task)
    cdef Py_ssize_t first_band = task % band_tasks * shape.bands_per_task
    cdef Py_ssize_t first_block = task // band_tasks * shape.blocks_per_task
    cdef Py_ssize_t band, block, image, y, rows, group, column, packed_column, offset
    cdef const char *source
    cdef gemm_job job
    job.taps, job.depth = shape.taps, shape.depth
    job.tap_offsets = <const ptrdiff_t *>operands[<int>OFFSETS]
    job.row_offsets = job.tap_offsets + shape.taps
    job.parameters = operands[<int>PARAMETERS]
    job.input_scale = operands[<int>INPUT_SCALE] if shape.is_dynamic else NULL
    job.input_zero = operands[<int>INPUT_ZERO] if shape.is_dynamic else NULL
    job.output_stride = shape.groups * shape.columns * shape.output_itemsize

    for band in range(first_band, min(first_band + shape.bands_per_task, shape.images * bands)):
        image, y = band // bands, band % bands * shape.band_rows
        rows = min(shape.band_rows, shape.height - y)
        job.rows = rows * shape.width
        source = operands[<int>INPUT] + image * shape.input_image_stride
        if shape.is_staged:
            stage_band(&shape.stage, scratch + shape.stage_at, source, y, rows, job.parameters)
            source = scratch + shape.stage_at
        else:
            source += y * shape.input_row_stride

        for block in range(first_block, min(first_block + shape.blocks_per_task, shape.groups * blocks)):
            group, column = block // blocks, block % blocks * shape.block_columns
            packed_column = group * shape.padded_columns + column
            offset = (image * shape.height + y) * shape.width * job.output_stride
            offset += (group * shape.columns + column) * shape.output_itemsize
            job.columns = min(shape.block_columns, shape.columns - column)
            job.input = source + group * shape.input_group_stride
            job.weights = operands[<int>WEIGHTS] + image * shape.weights_image_stride
            job.weights += packed_column * shape.weights_per_column
            job.column_data = operands[<int>COLUMN_DATA] + image * shape.data_image_stride
            job.column_data += packed_column * shape.data_per_column
            job.residual = operands[<int>OTHER] + offset if shape.adds_other else NULL
            job.output = operands[<int>RESULT] + offset
            (<gemm_function>shape.multiply)(&job)
            if shape.has_epilogue:
                finish(shape, operands, &job, scratch)
    return 0


def gemm(Arguments arguments):
    return bind(gemm_task, &arguments, sizeof(arguments))
