"""Attention: a unit of work is one tile of queries, for one group of heads in one sequence."""

from libc.stdint cimport int32_t, int64_t

from .step cimport Machine, Work, divide_up, micro, split


cdef extern from "micro/attention.h" nogil:
    ctypedef struct attention_job:
        const void *queries
        const void *keys
        const void *values
        const float *mask
        void *output
        float *scratch
        size_t first_row, rows, heads, size, value_size
        size_t query_stride, key_stride, value_stride, output_stride
        size_t mask_head_stride, mask_query_stride, mask_key_stride
        int64_t key_count, first_seen, last_seen
        float scale, softcap
        bint zero_if_masked

    ctypedef void (*attention_function)(const attention_job *) noexcept nogil


cdef enum:  # the operands. The parameters are the scale and the soft cap, as float32
    PARAMETERS, QUERIES, KEYS, VALUES, MASK, SPANS, RESULT

cdef enum:
    UNLIMITED = -1


cdef struct Strides:  # in elements
    Py_ssize_t batch, group, key


cdef struct Scores:  # a shape, or its strides
    Py_ssize_t batch, heads, queries, keys


cdef struct Settings:
    Py_ssize_t attend, itemsize
    Scores scores, mask
    Py_ssize_t groups, size, value_size
    Strides key_strides, value_strides
    Py_ssize_t before, after, has_mask, has_spans, zero_if_masked


cdef struct Plan:
    Settings given
    Scores mask_strides
    Py_ssize_t group_rows, tiles, per_task  # a group has a row for each of its heads, for each query


cdef inline Work reshape(void *arguments, const Machine *machine) noexcept nogil:
    cdef Plan *plan = <Plan *>arguments
    cdef const Settings *given = &plan.given
    cdef Scores scores = given.scores, mask = given.mask
    cdef Py_ssize_t tile = micro(given.attend).rows, block = micro(given.attend).columns
    cdef Py_ssize_t sizes = given.size + given.value_size
    plan.mask_strides = Scores(
        mask.heads * mask.queries * mask.keys if mask.batch > 1 else 0,
        mask.queries * mask.keys if mask.heads > 1 else 0,
        mask.keys if mask.queries > 1 else 0,
        1 if mask.keys > 1 else 0,
    )
    plan.group_rows = scores.heads // given.groups * scores.queries
    plan.tiles = divide_up(plan.group_rows, tile)
    cdef double cycles = <double>scores.batch * scores.heads * scores.queries * scores.keys * sizes / 4
    cdef Py_ssize_t tasks = split(machine, scores.batch * given.groups * plan.tiles, cycles, &plan.per_task)
    return Work(tasks, tile * (sizes + 2 * block) * sizeof(float))


cdef inline void find_keys(
    attention_job *job, const Settings *given, const int32_t *spans, Py_ssize_t sequence
) noexcept nogil:
    """The micro-kernel keeps within `key_count`, whatever the position is."""
    cdef int64_t position = given.scores.keys - given.scores.queries
    job.key_count = given.scores.keys
    if given.has_spans:
        position, job.key_count = spans[2 * sequence], max(min(spans[2 * sequence + 1], job.key_count), 0)
    job.first_seen, job.last_seen = -given.scores.queries, job.key_count
    if given.before != UNLIMITED:
        job.first_seen = position - <int64_t>given.before
    if given.after != UNLIMITED:
        job.last_seen = position + <int64_t>given.after


cdef inline Py_ssize_t start_of(const Strides *strides, Py_ssize_t sequence, Py_ssize_t group) noexcept nogil:
    return sequence * strides.batch + group * strides.group


cdef inline int task(const void *arguments, char *const *operands, Py_ssize_t index, char *scratch) noexcept nogil:
    cdef const Plan *plan = <const Plan *>arguments
    cdef const Settings *given = &plan.given
    cdef const float *parameters = <const float *>operands[<int>PARAMETERS]
    cdef Py_ssize_t tile = micro(given.attend).rows, heads = given.scores.heads, first = index * plan.per_task
    cdef Py_ssize_t unit, sequence, group, head, first_row
    cdef attention_job job
    job.scratch, job.scale, job.softcap = <float *>scratch, parameters[0], parameters[1]
    job.heads, job.size, job.value_size = heads // given.groups, given.size, given.value_size
    job.query_stride, job.output_stride = heads * given.size, heads * given.value_size
    job.key_stride, job.value_stride = given.key_strides.key, given.value_strides.key
    job.mask_head_stride, job.mask_query_stride = plan.mask_strides.heads, plan.mask_strides.queries
    job.mask, job.mask_key_stride, job.zero_if_masked = NULL, plan.mask_strides.keys, given.zero_if_masked

    for unit in range(first, min(first + plan.per_task, given.scores.batch * given.groups * plan.tiles)):
        sequence, group = unit // plan.tiles // given.groups, unit // plan.tiles % given.groups
        head, first_row = group * job.heads, unit % plan.tiles * tile
        job.first_row, job.rows = first_row, min(tile, plan.group_rows - first_row)
        job.keys = operands[<int>KEYS] + start_of(&given.key_strides, sequence, group) * given.itemsize
        job.values = operands[<int>VALUES] + start_of(&given.value_strides, sequence, group) * given.itemsize
        if given.has_mask:
            job.mask = <const float *>operands[<int>MASK] + sequence * plan.mask_strides.batch
            job.mask += head * plan.mask_strides.heads
        head += sequence * given.scores.queries * heads
        job.queries = operands[<int>QUERIES] + head * given.size * given.itemsize
        job.output = operands[<int>RESULT] + head * given.value_size * given.itemsize
        find_keys(&job, given, <const int32_t *>operands[<int>SPANS], sequence)
        (<attention_function>micro(given.attend).function)(&job)
    return 0
