"""Moves elements of any size: by strides fixed at load, or by indices found at run time."""

from libc.math cimport isnan
from libc.stdint cimport int32_t, int64_t, uintptr_t, uint64_t
from libc.string cimport memcpy

from .step cimport bind


cdef extern from "micro/copy.h" nogil:
    ctypedef struct tile_steps:
        Py_ssize_t run, to_row, to_column, from_row, from_column

    ctypedef void (*tile_function)(char *, const char *, size_t, size_t, const tile_steps *) noexcept nogil
    void copy_run(char *to, const char *source, size_t size)


cdef enum:
    MOST_LOOPS = 64  # each at least doubles the size of the tensor


cdef struct Loop:
    Py_ssize_t count, to_step, from_step


cdef struct Piece:  # its loops follow it, the innermost first: across the tiles, down them, and the rest
    uintptr_t function
    Py_ssize_t operand, to_offset, from_offset
    Py_ssize_t rows, columns, tile_rows, tile_columns
    tile_steps steps
    Py_ssize_t tiles, loop_count


cdef struct Copy:
    Py_ssize_t pieces, output
    Py_ssize_t parts, parts_per_task


cdef void copy_tiles(
    const Piece *piece, char *to, const char *source, Py_ssize_t first, Py_ssize_t count
) noexcept nogil:
    cdef const Loop *loops = <const Loop *>(piece + 1)
    cdef Py_ssize_t place[MOST_LOOPS]
    cdef Py_ssize_t axis, _tile
    for axis in range(piece.loop_count):
        place[axis] = first % loops[axis].count
        first //= loops[axis].count
        to += place[axis] * loops[axis].to_step
        source += place[axis] * loops[axis].from_step
    for _tile in range(count):
        (<tile_function>piece.function)(
            to,
            source,
            min(piece.tile_rows, piece.rows - place[1] * piece.tile_rows),
            min(piece.tile_columns, piece.columns - place[0] * piece.tile_columns),
            &piece.steps,
        )
        for axis in range(piece.loop_count):
            if place[axis] + 1 < loops[axis].count:
                place[axis] += 1
                to += loops[axis].to_step
                source += loops[axis].from_step
                break
            to -= place[axis] * loops[axis].to_step
            source -= place[axis] * loops[axis].from_step
            place[axis] = 0


cdef int copy_task(const void *arguments, char *const *operands, Py_ssize_t task, char *scratch) noexcept nogil:
    """A part takes the same fraction of every piece, so pieces that share cache lines are written together."""
    cdef const Copy *plan = <const Copy *>arguments
    cdef const Piece *piece
    cdef Py_ssize_t part, _piece, first, count
    for part in range(task * plan.parts_per_task, min((task + 1) * plan.parts_per_task, plan.parts)):
        piece = <const Piece *>operands[0]
        for _piece in range(plan.pieces):
            first = <int64_t>piece.tiles * part // plan.parts
            count = <int64_t>piece.tiles * (part + 1) // plan.parts - first
            if count:
                copy_tiles(
                    piece, operands[plan.output] + piece.to_offset, operands[piece.operand] + piece.from_offset,
                    first, count,
                )
            piece = <const Piece *>(<const Loop *>(piece + 1) + piece.loop_count)
    return 0


def copy(Copy arguments):
    """The operands are the table of pieces, the tensors that they read, and the output."""
    return bind(copy_task, &arguments, sizeof(arguments))


cdef struct Picks:  # x is [outer, *addressed axes, run of bytes]
    Py_ssize_t outer, outer_step, run
    Py_ssize_t count, coordinates, index_size
    Py_ssize_t block, per_task


cdef inline Py_ssize_t picked(Picks *picks, const Py_ssize_t *sizes, const char *indices, Py_ssize_t n) noexcept nogil:
    """Which run pick `n` addresses, or -1 if it is out of range."""
    cdef Py_ssize_t axis, at, place = 0
    cdef int64_t index
    for axis in range(picks.coordinates):
        at = n * picks.coordinates + axis
        index = (<const int32_t *>indices)[at] if picks.index_size == 4 else (<const int64_t *>indices)[at]
        if index < 0:
            index += sizes[axis]
        if index < 0 or index >= sizes[axis]:
            return -1
        place = place * sizes[axis] + <Py_ssize_t>index
    return place


cdef inline void copy_picks(
    char *to, const char *source, const Py_ssize_t *offsets, Py_ssize_t count, Py_ssize_t run
) noexcept nogil:
    cdef Py_ssize_t pick
    for pick in range(count):
        copy_run(to + pick * run, source + offsets[pick], run)


cdef int gather_task(const void *arguments, char *const *operands, Py_ssize_t task, char *scratch) noexcept nogil:
    """A unit of work is a block of picks for one outer index. Its offsets, in scratch, serve the next unit too."""
    cdef Picks picks = (<const Picks *>arguments)[0]
    cdef Py_ssize_t *offsets = <Py_ssize_t *>scratch
    cdef Py_ssize_t first = task * picks.per_task, outer = first % picks.outer
    cdef Py_ssize_t start = first // picks.outer * picks.block, unit, count, pick
    cdef const char *source
    cdef char *to
    for unit in range(picks.per_task):
        count = min(picks.block, picks.count - start)
        if count <= 0:
            break
        for pick in range(count if unit == 0 or outer == 0 else 0):
            offsets[pick] = picked(&picks, <const Py_ssize_t *>operands[0], operands[2], start + pick) * picks.run
            if offsets[pick] < 0:
                return 1
        to, source = operands[3] + (outer * picks.count + start) * picks.run, operands[1] + outer * picks.outer_step
        if picks.run == 4:
            copy_picks(to, source, offsets, count, 4)
        elif picks.run == 1:
            copy_picks(to, source, offsets, count, 1)
        else:
            copy_picks(to, source, offsets, count, picks.run)
        outer += 1
        if outer == picks.outer:
            outer, start = 0, start + picks.block
    return 0


def gather(Picks arguments):
    """The operands are the sizes of the addressed axes, x, the indices and the output."""
    return bind(gather_task, &arguments, sizeof(arguments))


cdef enum:
    REPLACE, ADD, MUL, MIN, MAX


cdef struct Scatter:
    Picks picks
    int kind
    bint is_real  # unless they replace, elements are float32 or int64


ctypedef fused number:
    float
    int64_t
    uint64_t


cdef void combine(int kind, number *to, const number *updates, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t index
    cdef number old, new
    for index in range(count):
        old, new = to[index], updates[index]
        if kind == ADD:
            to[index] = old + new
        elif kind == MUL:
            to[index] = old * new
        elif isnan(<float>new) or (new < old if kind == MIN else new > old):
            to[index] = new


cdef int scatter_task(const void *arguments, char *const *operands, Py_ssize_t task, char *scratch) noexcept nogil:
    cdef Scatter plan = (<const Scatter *>arguments)[0]
    cdef Py_ssize_t pick, place, run = plan.picks.run
    cdef const char *updates
    cdef char *to
    if operands[4] != operands[1]:
        memcpy(operands[4], operands[1], plan.picks.outer_step)
    for pick in range(plan.picks.count):
        place = picked(&plan.picks, <const Py_ssize_t *>operands[0], operands[2], pick)
        if place < 0:
            return 1
        to, updates = operands[4] + place * run, operands[3] + pick * run
        if plan.kind == REPLACE:
            copy_run(to, updates, run)
        elif plan.is_real:
            combine(plan.kind, <float *>to, <const float *>updates, run // sizeof(float))
        elif plan.kind in (ADD, MUL):  # they must wrap, which C promises only of unsigned numbers
            combine(plan.kind, <uint64_t *>to, <const uint64_t *>updates, run // sizeof(uint64_t))
        else:
            combine(plan.kind, <int64_t *>to, <const int64_t *>updates, run // sizeof(int64_t))
    return 0


def scatter(Picks picks, str kind, bint is_real):
    """One task, as updates apply in order. The operands are as for `gather`, with the updates before the output."""
    cdef Scatter arguments
    arguments.picks, arguments.is_real = picks, is_real
    arguments.kind = ["replace", "add", "mul", "min", "max"].index(kind)
    return bind(scatter_task, &arguments, sizeof(arguments))
