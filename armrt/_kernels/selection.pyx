"""Picks the best of each row: `TopK` and `NonMaxSuppression`."""

from libc.stdint cimport INT32_MAX, int8_t, int32_t, int64_t, uint8_t, uintptr_t
from libc.string cimport memcpy, memset

from .step cimport bind


cdef extern from "micro/suppress.h" nogil:
    ctypedef struct suppression:
        Py_ssize_t boxes, capacity, groups, group_size, room
        float iou_threshold, score_threshold, decay

    ctypedef int32_t (*suppress_function)(
        int32_t *, float *, const float *, const float *, const suppression *, float *
    ) noexcept nogil


cdef struct TopK:
    Py_ssize_t rows, length, count, per_task
    bint largest
    char kind  # NumPy's letter for the element type


cdef struct Entry:
    int64_t rank
    int64_t index


ctypedef fused element:
    float
    int8_t
    uint8_t
    int64_t


cdef inline int64_t rank_of(element x) noexcept nogil:
    """An integer that sorts as x does."""
    cdef int32_t bits
    if element is float:
        memcpy(&bits, &x, sizeof(bits))
        return INT32_MAX if x != x else bits if bits >= 0 else -(bits & INT32_MAX)
    else:
        return x


cdef inline bint is_worse(Entry a, Entry b) noexcept nogil:
    return (a.rank < b.rank) | ((a.rank == b.rank) & (a.index > b.index))


cdef void sink(Entry *heap, Py_ssize_t size, Py_ssize_t place, Entry entry) noexcept nogil:
    """Puts `entry` at or below `place`, in a heap that has its worst on top."""
    cdef Py_ssize_t child = 2 * place + 1
    while child < size:
        child += child + 1 < size and is_worse(heap[child + 1], heap[child])
        if not is_worse(heap[child], entry):
            break
        heap[place] = heap[child]
        place, child = child, 2 * child + 1
    heap[place] = entry


cdef void select_row(const element *row, element *best, int32_t *places, const TopK *plan, Entry *heap) noexcept nogil:
    cdef int64_t rank, flip = 0 if plan.largest else -1
    cdef Py_ssize_t index, count = plan.count
    for index in reversed(range(count)):
        sink(heap, count, index, Entry(rank_of(row[index]) ^ flip, index))
    for index in range(count, plan.length):
        rank = rank_of(row[index]) ^ flip
        if rank > heap[0].rank:
            sink(heap, count, 0, Entry(rank, index))
    for index in reversed(range(count)):
        best[index], places[index] = row[heap[0].index], <int32_t>heap[0].index
        sink(heap, index, 0, heap[index])


cdef int top_k_task(const void *arguments, char *const *operands, Py_ssize_t task, char *scratch) noexcept nogil:
    cdef const TopK *plan = <const TopK *>arguments
    cdef Entry *heap = <Entry *>scratch
    cdef Py_ssize_t row, source, target
    cdef int32_t *places
    for row in range(task * plan.per_task, min((task + 1) * plan.per_task, plan.rows)):
        source, target = row * plan.length, row * plan.count
        places = <int32_t *>operands[2] + target
        if plan.kind == c"f":
            select_row[float](<float *>operands[0] + source, <float *>operands[1] + target, places, plan, heap)
        elif plan.kind == c"b":
            select_row[int8_t](<int8_t *>operands[0] + source, <int8_t *>operands[1] + target, places, plan, heap)
        elif plan.kind == c"B":
            select_row[uint8_t](<uint8_t *>operands[0] + source, <uint8_t *>operands[1] + target, places, plan, heap)
        else:
            select_row[int64_t](<int64_t *>operands[0] + source, <int64_t *>operands[1] + target, places, plan, heap)
    return 0


def top_k(TopK arguments):
    """The operands are the input, the best and their indices. Scratch holds 16 bytes for each of a row's best."""
    return bind(top_k_task, &arguments, sizeof(arguments))


cdef struct Suppress:
    uintptr_t function
    Py_ssize_t rows, classes, per_task
    suppression each


cdef int suppress_task(const void *arguments, char *const *operands, Py_ssize_t task, char *scratch) noexcept nogil:
    cdef const Suppress *plan = <const Suppress *>arguments
    cdef Py_ssize_t row, boxes = plan.each.boxes, capacity = plan.each.capacity
    cdef int32_t *indices
    cdef float *picked
    for row in range(task * plan.per_task, min((task + 1) * plan.per_task, plan.rows)):
        indices = <int32_t *>memset(<int32_t *>operands[2] + row * capacity, 0, capacity * sizeof(int32_t))
        picked = <float *>memset(<float *>operands[3] + row * capacity, 0, capacity * sizeof(float))
        (<int32_t *>operands[4])[row] = (<suppress_function>plan.function)(
            indices,
            picked,
            <const float *>operands[0] + row // plan.classes * boxes * 4,
            <const float *>operands[1] + row * boxes,
            &plan.each,
            <float *>scratch,
        )
    return 0


def suppress(Suppress arguments):
    """The operands are those of the operator."""
    return bind(suppress_task, &arguments, sizeof(arguments))
