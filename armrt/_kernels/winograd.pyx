"""3x3 convolution by Winograd's method: a batch of tiles is transformed, multiplied and transformed back.

Each point of a tile is a matrix product of its own. Everything between the transforms stays in scratch.
"""

from libc.stddef cimport ptrdiff_t
from libc.stdint cimport uintptr_t

from .gemm cimport gemm_function, gemm_job
from .step cimport bind, divide_up


cdef extern from "micro/winograd.h" nogil:
    ctypedef struct winograd_tile:
        const float *points
        size_t stride, channels
        const float *bias
        const float *bounds
        const float *residual
        float *output
        size_t rows, columns, row_stride, column_stride

    ctypedef void (*winograd_input_function)(const float **, size_t channels, float *, size_t stride) noexcept nogil
    ctypedef void (*winograd_output_function)(const winograd_tile *tile) noexcept nogil


cdef enum:  # the operands
    INPUT, WEIGHTS, BIAS, BOUNDS, NO_BOUNDS, ZEROS, OFFSETS, RESIDUAL, RESULT


cdef struct Arguments:  # strides are in floats
    uintptr_t transform_input, multiply, transform_output
    Py_ssize_t size
    Py_ssize_t height, width, channels, top, left  # of the input, and its padding
    Py_ssize_t output_height, output_width, outputs
    Py_ssize_t tiles, batch_tiles, batches_per_task
    Py_ssize_t block_columns, blocks_per_task
    Py_ssize_t input_stride, product_stride  # from one point's matrix to the next
    bint has_residual


cdef struct Corner:
    Py_ssize_t image, y, x


cdef inline Corner corner_of(const Arguments *shape, Py_ssize_t tile) noexcept nogil:
    cdef Py_ssize_t down = divide_up(shape.output_height, shape.size)
    cdef Py_ssize_t across = divide_up(shape.output_width, shape.size)
    return Corner(tile // across // down, tile // across % down * shape.size, tile % across * shape.size)


cdef inline void step_on(const Arguments *shape, Corner *corner) noexcept nogil:
    corner.x += shape.size
    if corner.x >= shape.output_width:
        corner.x, corner.y = 0, corner.y + shape.size
        if corner.y >= shape.output_height:
            corner.y, corner.image = 0, corner.image + 1


cdef void transform_inputs(
    const Arguments *shape, char *const *operands, Corner at, Py_ssize_t count, float *points
) noexcept nogil:
    cdef const float *pixels[36]
    cdef const float **pixel
    cdef const float *row
    cdef const float *zeros = <const float *>operands[<int>ZEROS]
    cdef Py_ssize_t tile, y, x, side = shape.size + 2, channels = shape.channels
    cdef size_t width
    for tile in range(count):
        pixel = pixels
        for y in range(at.y - shape.top, at.y - shape.top + side):
            row = <const float *>operands[<int>INPUT] + (at.image * shape.height + y) * shape.width * channels
            width = shape.width if 0 <= y < shape.height else 0
            for x in range(at.x - shape.left, at.x - shape.left + side):
                pixel[0] = row + x * channels if <size_t>x < width else zeros
                pixel += 1
        (<winograd_input_function>shape.transform_input)(pixels, channels, points + tile * channels, shape.input_stride)
        step_on(shape, &at)


cdef void transform_outputs(
    const Arguments *shape, char *const *operands, Corner at, const gemm_job *job, Py_ssize_t column, float *products
) noexcept nogil:
    cdef winograd_tile tile
    cdef Py_ssize_t offset
    cdef size_t index
    tile.stride, tile.channels = shape.product_stride, min(shape.block_columns, shape.outputs - column)
    tile.bias, tile.bounds = <const float *>operands[<int>BIAS] + column, <const float *>operands[<int>BOUNDS]
    tile.row_stride, tile.column_stride = shape.output_width * shape.outputs, shape.outputs
    for index in range(job.rows):
        offset = ((at.image * shape.output_height + at.y) * shape.output_width + at.x) * shape.outputs + column
        tile.points = products + index * shape.block_columns
        tile.residual = <const float *>operands[<int>RESIDUAL] + offset if shape.has_residual else NULL
        tile.output = <float *>operands[<int>RESULT] + offset
        tile.rows = min(shape.size, shape.output_height - at.y)
        tile.columns = min(shape.size, shape.output_width - at.x)
        (<winograd_output_function>shape.transform_output)(&tile)
        step_on(shape, &at)


cdef int winograd_task(const void *arguments, char *const *operands, Py_ssize_t task, char *scratch) noexcept nogil:
    cdef const Arguments *shape = <const Arguments *>arguments
    cdef Py_ssize_t points = (shape.size + 2) * (shape.size + 2), matrix = shape.channels * shape.block_columns
    cdef Py_ssize_t batches = divide_up(shape.tiles, shape.batch_tiles)
    cdef Py_ssize_t blocks = divide_up(shape.outputs, shape.block_columns)
    cdef Py_ssize_t batch_tasks = divide_up(batches, shape.batches_per_task)
    cdef Py_ssize_t first_batch = task % batch_tasks * shape.batches_per_task
    cdef Py_ssize_t first_block = task // batch_tasks * shape.blocks_per_task
    cdef float *inputs = <float *>scratch
    cdef float *products = inputs + points * shape.input_stride
    cdef Py_ssize_t batch, block, point
    cdef Corner corner
    cdef gemm_job job
    job.taps, job.depth, job.columns = 1, shape.channels, shape.block_columns
    job.tap_offsets = job.row_offsets = <const ptrdiff_t *>operands[<int>OFFSETS]
    job.column_data, job.parameters, job.residual = operands[<int>ZEROS], operands[<int>NO_BOUNDS], NULL
    job.output_stride = shape.block_columns * sizeof(float)

    for batch in range(first_batch, min(first_batch + shape.batches_per_task, batches)):
        corner = corner_of(shape, batch * shape.batch_tiles)
        job.rows = min(shape.batch_tiles, shape.tiles - batch * shape.batch_tiles)
        transform_inputs(shape, operands, corner, job.rows, inputs)
        for block in range(first_block, min(first_block + shape.blocks_per_task, blocks)):
            for point in range(points):
                job.input = <const char *>(inputs + point * shape.input_stride)
                job.weights = operands[<int>WEIGHTS] + (block * points + point) * matrix * sizeof(float)
                job.output = <char *>(products + point * shape.product_stride)
                (<gemm_function>shape.multiply)(&job)
            transform_outputs(shape, operands, corner, &job, block * shape.block_columns, products)
    return 0


def winograd(Arguments arguments):
    return bind(winograd_task, &arguments, sizeof(arguments))
