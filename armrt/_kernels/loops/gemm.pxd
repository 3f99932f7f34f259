"""Convolution and matmul of any element type: bands of output rows, by blocks of output channels."""

from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int8_t

from .map_code cimport Code, run_epilogue
from .product cimport gemm_function, gemm_job
from .staging cimport Staging, stage_band, stage_function
from .step cimport ABSENT, LINE_BYTES, Axis, Machine, Work, divide_up, gcd, micro, round_up, span_of, tasks_for


cdef enum:  # the operands
    INPUT, WEIGHTS, COLUMN_DATA, PARAMETERS, INPUT_SCALE, INPUT_ZERO, EPILOGUE, OTHER, RESULT

cdef enum:
    SLACK = 64  # bytes past a staged band that a micro-kernel may read
    MOST_BAND_PIXELS = 1024  # bounds the table of row offsets
    MOST_STAGED_GAPS = 8  # rows between taps, for each row of a band
    LEAST_WIDENED_ROWS = 32  # fewer take less time if they widen the weights as they go


ctypedef void (*widen_function)(char *to, const char *source, size_t count) noexcept nogil


cdef struct Settings:  # sizes of data are in bytes
    Py_ssize_t multiply
    Py_ssize_t widen, multiply_widened  # for float32 weights that are stored in 16 bits, and otherwise ABSENT
    Py_ssize_t images, groups, columns  # a group has `columns` outputs
    Axis down, across
    Py_ssize_t taps_down, taps_across, depth  # taps that lie side by side in memory count as one
    Py_ssize_t source_pixel, pixel, output_itemsize  # a pixel as it arrives, and as the micro-kernel reads it
    Py_ssize_t weights_bytes, weights_image_stride, data_bytes, data_image_stride  # a stride of 0 shares them
    Py_ssize_t is_staged, convert, fill
    Py_ssize_t is_dynamic, has_epilogue, has_other, adds_other, register_bytes


cdef struct Plan:
    Settings given
    gemm_function multiply
    Py_ssize_t band_rows, bands_per_task, block_columns, blocks_per_task
    Py_ssize_t pitch, padded_columns, weights_per_column, data_per_column
    Py_ssize_t staged_at  # in scratch, after the epilogue's registers and the tables of offsets
    Py_ssize_t widened_at  # in scratch, after the staged band; or 0 if the weights are read as they are stored
    Staging staging


cdef inline Py_ssize_t choose_blocks(Plan *plan, const Machine *machine) noexcept nogil:
    """A block of weights stays in the second-level cache while a band's rows pass by it. Returns the tasks."""
    cdef const Settings *given = &plan.given
    cdef Py_ssize_t tile_rows = micro(given.multiply).rows, tile_columns = micro(given.multiply).columns
    cdef Py_ssize_t height = given.down.positions, width = given.across.positions, images = given.images
    cdef Py_ssize_t groups = given.groups, panels = plan.padded_columns // tile_columns
    cdef Py_ssize_t weights_bytes = panels * max(plan.weights_per_column * tile_columns, 1)
    if given.widen != ABSENT:
        weights_bytes *= 2
    cdef Py_ssize_t output_row = width * groups * given.columns * given.output_itemsize
    cdef Py_ssize_t row_bytes = max(given.down.stride * plan.pitch, output_row)
    cdef Py_ssize_t tasks = tasks_for(machine, <double>max(images * height * width, 2) * groups * weights_bytes / 32)

    # Threads divide whichever is larger, so that each reads all of only the smaller.
    cdef bint by_columns = <double>groups * weights_bytes > <double>images * height * row_bytes
    cdef Py_ssize_t column_tasks = min(tasks, groups * panels) if by_columns else 1
    cdef Py_ssize_t blocks = max(divide_up(weights_bytes, machine.l2_bytes // 4), divide_up(column_tasks, groups))
    plan.block_columns = divide_up(panels, blocks) * tile_columns
    blocks = groups * divide_up(plan.padded_columns, plan.block_columns)
    plan.blocks_per_task = divide_up(blocks, column_tasks)
    column_tasks = divide_up(blocks, plan.blocks_per_task)
    cdef Py_ssize_t band_tasks = max(tasks // column_tasks, 1)

    # Weights that overflow the cache are fetched again for each band, so then bands are tall.
    cdef Py_ssize_t band_bytes = machine.l1_bytes if weights_bytes <= machine.l2_bytes // 4 else 2 * machine.l2_bytes
    cdef Py_ssize_t most_rows = max(min(band_bytes // row_bytes, MOST_BAND_PIXELS // width), 1)
    # Each band stages the rows between a dilated window's taps too, so it must not be far shorter than those.
    most_rows = max(most_rows, (span_of(&given.down) - given.down.window) // (MOST_STAGED_GAPS * given.down.stride))
    plan.band_rows = divide_up(height, max(divide_up(height, most_rows), divide_up(band_tasks, images)))
    cdef Py_ssize_t whole_tiles = tile_rows // gcd(tile_rows, width)
    if plan.band_rows * width < 8 * tile_rows or plan.band_rows >= 4 * whole_tiles:
        plan.band_rows = min(round_up(plan.band_rows, whole_tiles), height)
    cdef Py_ssize_t bands = images * divide_up(height, plan.band_rows)
    plan.bands_per_task = divide_up(bands, band_tasks)
    return divide_up(bands, plan.bands_per_task) * column_tasks


cdef inline Work reshape(void *arguments, const Machine *machine) noexcept nogil:
    cdef Plan *plan = <Plan *>arguments
    cdef const Settings *given = &plan.given
    cdef Axis down = given.down, across = given.across
    plan.multiply = <gemm_function>micro(given.multiply).function
    plan.pitch = (across.before + across.size + across.after) * given.pixel
    plan.padded_columns = round_up(given.columns, micro(given.multiply).columns)
    plan.weights_per_column = given.weights_bytes // (given.groups * plan.padded_columns)
    plan.data_per_column = given.data_bytes // (given.groups * plan.padded_columns)
    cdef void *convert = NULL
    if given.convert != ABSENT:
        convert = micro(given.convert).function
    plan.staging = Staging(
        <stage_function>convert, given.fill,
        down.size, across.size, across.size * given.source_pixel,
        down.stride, span_of(&down), down.before,
        across.before * given.pixel, across.size * given.pixel, across.after * given.pixel,
    )
    cdef Py_ssize_t tasks = choose_blocks(plan, machine)
    cdef Py_ssize_t offsets = given.taps_down * given.taps_across + plan.band_rows * across.positions
    cdef Py_ssize_t staged_bytes = ((plan.band_rows - 1) * down.stride + span_of(&down)) * plan.pitch + SLACK
    plan.staged_at = given.register_bytes + round_up(offsets * sizeof(ptrdiff_t), LINE_BYTES)
    cdef Py_ssize_t scratch_bytes = plan.staged_at + (staged_bytes if given.is_staged else 0)
    plan.widened_at = 0
    if given.widen != ABSENT and plan.band_rows * across.positions >= LEAST_WIDENED_ROWS:
        plan.multiply = <gemm_function>micro(given.multiply_widened).function
        plan.widened_at = round_up(scratch_bytes, LINE_BYTES)
        scratch_bytes = plan.widened_at + 2 * plan.block_columns * plan.weights_per_column
    return Work(tasks, scratch_bytes)


cdef inline ptrdiff_t *write_grid(
    ptrdiff_t *offsets, Py_ssize_t rows, Py_ssize_t row_step, Py_ssize_t columns, Py_ssize_t column_step
) noexcept nogil:
    """Lists the offsets of a grid of pixels, row by row, and returns the end of the list."""
    cdef Py_ssize_t row, column, offset
    if columns == 1:
        rows, columns, column_step = 1, rows, row_step
    for row in range(rows):
        offset = row * row_step
        for column in range(columns):
            offsets[column] = offset
            offset += column_step
        offsets += columns
    return offsets


cdef inline void finish(
    const Settings *given, char *const *operands, const gemm_job *job, char *scratch
) noexcept nogil:
    """Runs the epilogue over a block while it is still in cache."""
    cdef bint is_dense = job.columns * given.output_itemsize == job.output_stride
    cdef char *result
    cdef size_t row
    for row in range(1 if is_dense else job.rows):
        result = job.output + row * job.output_stride
        run_epilogue(
            <const Code *>operands[<int>EPILOGUE],
            result,
            operands[<int>OTHER] + (result - operands[<int>RESULT]) if given.has_other else NULL,
            scratch,
            job.columns * (job.rows if is_dense else 1),
            given.output_itemsize,
        )


cdef inline int task(const void *arguments, char *const *operands, Py_ssize_t index, char *scratch) noexcept nogil:
    cdef const Plan *plan = <const Plan *>arguments
    cdef const Settings *given = &plan.given
    cdef Py_ssize_t height = given.down.positions, width = given.across.positions
    cdef Py_ssize_t bands = divide_up(height, plan.band_rows), blocks = divide_up(given.columns, plan.block_columns)
    cdef Py_ssize_t band_tasks = divide_up(given.images * bands, plan.bands_per_task)
    cdef Py_ssize_t first_band = index % band_tasks * plan.bands_per_task
    cdef Py_ssize_t first_block = index // band_tasks * plan.blocks_per_task
    cdef Py_ssize_t row_step = given.down.stride * plan.pitch, group_step = given.pixel // given.groups
    cdef Py_ssize_t band, block, image, y, rows, group, column, packed_column, offset
    cdef const char *source
    cdef ptrdiff_t *tap_offsets = <ptrdiff_t *>(scratch + given.register_bytes)
    cdef ptrdiff_t *row_offsets = write_grid(
        tap_offsets,
        given.taps_down, given.down.dilation * plan.pitch,
        given.taps_across, given.across.dilation * given.pixel,
    )
    write_grid(row_offsets, plan.band_rows, row_step, width, given.across.stride * given.pixel)

    cdef gemm_job job
    job.taps, job.depth = given.taps_down * given.taps_across, given.depth
    job.tap_offsets, job.row_offsets = tap_offsets, row_offsets
    job.parameters = operands[<int>PARAMETERS]
    job.output_stride = given.groups * given.columns * given.output_itemsize

    for band in range(first_band, min(first_band + plan.bands_per_task, given.images * bands)):
        image, y = band // bands, band % bands * plan.band_rows
        rows = min(plan.band_rows, height - y)
        job.rows = rows * width
        job.input_scale = <const float *>operands[<int>INPUT_SCALE] + image if given.is_dynamic else NULL
        job.input_zero = <const int8_t *>operands[<int>INPUT_ZERO] + image if given.is_dynamic else NULL
        source = operands[<int>INPUT] + image * given.down.size * plan.staging.source_pitch
        if given.is_staged:
            stage_band(&plan.staging, scratch + plan.staged_at, source, y, rows, &job)
            source = scratch + plan.staged_at
        else:
            source += y * row_step
        for block in range(first_block, min(first_block + plan.blocks_per_task, given.groups * blocks)):
            group, column = block // blocks, block % blocks * plan.block_columns
            packed_column = group * plan.padded_columns + column
            offset = (image * height + y) * width * job.output_stride
            offset += (group * given.columns + column) * given.output_itemsize
            job.columns = min(plan.block_columns, given.columns - column)
            job.input = source + group * group_step
            job.weights = operands[<int>WEIGHTS] + image * given.weights_image_stride
            job.weights += packed_column * plan.weights_per_column
            if plan.widened_at:
                (<widen_function>micro(given.widen).function)(
                    scratch + plan.widened_at,
                    job.weights,
                    min(plan.block_columns, plan.padded_columns - column) * plan.weights_per_column // 2,
                )
                job.weights = scratch + plan.widened_at
            job.column_data = operands[<int>COLUMN_DATA] + image * given.data_image_stride
            job.column_data += packed_column * plan.data_per_column
            job.residual = operands[<int>OTHER] + offset if given.adds_other else NULL
            job.output = operands[<int>RESULT] + offset
            plan.multiply(&job)
            if given.has_epilogue:
                finish(given, operands, &job, scratch)
    return 0
