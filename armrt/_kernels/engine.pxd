from libc.stdint cimport int64_t, uint32_t, uint64_t

from .loops.step cimport Machine, Task
from .placing cimport Extent
from .sizing cimport Instruction


cdef extern from "pool.h" nogil:
    ctypedef struct pool_job:
        Task task
        const void *arguments
        char **operands
        uint32_t count
        char *scratch
        size_t scratch_stride


cdef struct Numbers:  # of registers or of buffers
    int *items
    Py_ssize_t count


cdef struct StoredStep:
    int kernel, settings, operands, output_bytes, scratch_bytes, jump


cdef struct Step:
    pool_job job
    int kernel  # or -1, for a step that enters the next segment
    int jump  # where to go when a task returns true, or the complement of the number of its fault
    Numbers settings
    int first_operand, scratch_operand  # scratch follows the operands
    int output_bytes, scratch_bytes  # registers
    int segment
    bint is_shaped


cdef struct Operand:
    int buffer, offset  # the offset is in a register


cdef struct Buffer:
    char *address  # if it lies outside the arena
    int64_t size
    Extent extent


cdef struct Birth:
    int buffer, size, step  # the size is in a register


cdef struct Segment:
    int first_step, end_step
    Numbers roots  # the registers that the step which enters it reads from its operand
    Numbers instructions, births, outputs  # flattened `Instruction`s, and `Birth`s in the arena and out of it
    Numbers inherited  # the buffers that are alive as it begins
    Numbers patches  # its operands that lie in an input or an output
    bint assigns
    uint64_t epoch
    int64_t top


cdef class Arena:
    cdef char *address
    cdef readonly int64_t capacity
    cdef int64_t allowance
    cdef public object _memory
    cdef object _memory_limit, _other_bytes
    cdef int64_t _small_peak
    cdef int _small_calls
    cdef int fit(self, int64_t nbytes) except -1
    cdef int refuse(self, int64_t nbytes) except -1
    cdef int note_call(self, int64_t top) except -1


cdef class Program:
    cdef Machine _machine
    cdef int64_t *_registers
    cdef Step *_steps
    cdef Operand *_operands
    cdef char **_pointers
    cdef Buffer *_buffers
    cdef Segment *_segments
    cdef Extent *_placed
    cdef Numbers *_dimensions  # the registers of each input's shape, and then of each output's
    cdef readonly Py_ssize_t step_count
    cdef Py_ssize_t _buffer_count, _first_in_arena, _input_count, _output_count
    cdef list _held, _dtypes, _known_at_birth, _is_root
    cdef object _faults
    cdef Arena _arena
    cdef char *_base
    cdef uint64_t _epoch
    cdef readonly bint is_sized
    cdef Py_ssize_t _at, _segment, _fault, _iterations_left
    cdef bint _has_grown  # whether a buffer has, in this iteration of a loop
    cdef int64_t _top, _output_bytes

    cdef void *_allocate(self, Py_ssize_t size) except NULL
    cdef Numbers _numbers(self, bytes packed) except *
    cdef int _take_steps(self, Numbers table, int *settings) except -1
    cdef int _take_segments(self, records) except -1
    cdef bint take_input(self, Py_ssize_t index, object array) except -1
    cdef bint can_write(self, Py_ssize_t index, object array) except -1
    cdef list execute(self, list given, double *seconds)
    cdef bint _take_shape(self, Py_ssize_t index, const Py_ssize_t *sizes, Py_ssize_t rank) noexcept
    cdef list _refuse(self, int status)
    cdef tuple _shape_of(self, Py_ssize_t output)
    cdef int _provide(self, list outputs, list given) except -1
    cdef int _finish(self, list outputs, list given) except -1
    cdef void _set(self, int target, int64_t number) noexcept nogil
    cdef int _compute_sizes(self, const Segment *segment) noexcept nogil
    cdef int _reshape(self, Step *step) noexcept nogil
    cdef int _place(self, Segment *segment) noexcept nogil
    cdef void _bind(self, Py_ssize_t operand) noexcept nogil
    cdef void _bind_segment(self, Segment *segment) noexcept nogil
    cdef int _enter(self, Py_ssize_t index) noexcept nogil
    cdef int _advance(self, double *seconds) noexcept nogil
