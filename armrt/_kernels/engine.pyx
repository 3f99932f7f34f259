"""Sizes, plans and runs a program, which `armrt.runtime.code` describes.

A program is divided into segments. Entering one computes its sizes, reshapes its steps and places its buffers,
unless nothing has changed since it was last entered. Python is needed only to grow the arena and to make outputs.
"""

from cpython.buffer cimport PyBUF_ND, PyBUF_SIMPLE, PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport uint64_t, uintptr_t
from libc.string cimport memcpy

from .loops.step cimport round_up
from .placing cimport ALIGNMENT, place
from .sizing cimport ASSIGN, CHECK, compute

import numpy as np

from armrt._support.limits import MOST_GROWING_ITERATIONS, MOST_ITERATIONS, endless_loop
from armrt.errors import Error, InputError

include "kernels.pxi"


cdef extern from "pool.h" nogil:
    ctypedef struct worker_pool "pool"
    worker_pool *pool_borrow(int threads)
    void pool_prefer_cores(uint64_t cores)
    void pool_return(worker_pool *self)
    int pool_execute(worker_pool *self, const pool_job *job)
    double pool_clock()


cdef extern from "float_mode.h" nogil:
    uintptr_t keep_denormals(bint keeps)
    void set_float_mode(uintptr_t mode)


OPERATIONS = "add", "mul", "div", "mod", "min", "max", "is_zero", "is_not_negative", "select", "assign", "check"

cdef enum:  # why native code has stopped
    GO_ON, DONE, NEEDS_MEMORY, PAUSED, FAULT, OVERFLOW, NO_THREADS

cdef enum:
    MOST_AXES = 24
    LARGEST_ROOT = 0x7FFFFFFF

cdef double SECONDS_BETWEEN_SIGNAL_CHECKS = 0.05
cdef Py_ssize_t ITERATIONS_IN_A_CALL = MOST_ITERATIONS
cdef Py_ssize_t COST_OF_GROWING = MOST_ITERATIONS // MOST_GROWING_ITERATIONS  # in iterations
cdef int64_t LARGEST_BUFFER = 1LL << 40  # so that adding up their sizes cannot overflow
cdef object ndarray = np.ndarray
cdef object empty = np.empty


cdef char *address_of(object array) except? NULL:
    """The start of a dense buffer. It is valid for as long as the array is held."""
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_SIMPLE)
    cdef char *address = <char *>view.buf
    PyBuffer_Release(&view)
    return address


cdef bint open_if_dense(object array, object dtype, int flags, Py_buffer *view) except -1:
    """If `array` is a dense, aligned array of this type, fills in `view`, which the caller must release."""
    if not isinstance(array, ndarray) or (array.dtype is not dtype and array.dtype != dtype):
        return False
    try:
        PyObject_GetBuffer(array, view, flags)
    except (ValueError, BufferError):  # it is strided, or read-only
        return False
    if <uintptr_t>view.buf & (view.itemsize - 1) and view.len:
        PyBuffer_Release(view)
        return False
    return True


cdef class Program:
    """Runs `code` over its weights and an arena, on one thread at a time. The code is trusted."""

    def __init__(self, dict code, weights, Arena arena):
        cdef Py_ssize_t index
        inputs, outputs = code["inputs"], code["outputs"]
        self._held, self._arena, self._faults, self._machine = [weights], arena, code["faults"], code["machine"]
        self._epoch, self._input_count, self._output_count = 1, len(inputs), len(outputs)
        self._registers = <int64_t *>self._numbers(code["registers"]).items

        self._dtypes = [np.dtype(dtype) for dtype, _, _ in (*inputs, *outputs)]
        self._is_root = [is_root for _, _, is_root in inputs]
        self._known_at_birth = [is_known for _, _, is_known in outputs]
        self._dimensions = <Numbers *>self._allocate(len(self._dtypes) * sizeof(Numbers))
        for index, (_, shape, _) in enumerate((*inputs, *outputs)):
            self._dimensions[index] = self._numbers(shape)

        cdef Numbers lifetimes = self._numbers(code["lifetimes"]), operands = self._numbers(code["operands"])
        self._first_in_arena = len(self._dtypes) + len(weights)
        self._buffer_count = self._first_in_arena + lifetimes.count // 2
        self._buffers = <Buffer *>self._allocate((self._buffer_count + 1) * sizeof(Buffer))
        self._placed = <Extent *>self._allocate(lifetimes.count * sizeof(Extent))
        for index, array in enumerate(weights, len(self._dtypes)):
            self._buffers[index].address = address_of(array)
        for index in range(lifetimes.count // 2):
            self._buffers[self._first_in_arena + index].extent.first = lifetimes.items[2 * index]
            self._buffers[self._first_in_arena + index].extent.last = lifetimes.items[2 * index + 1]

        self._operands = <Operand *>operands.items
        self._pointers = <char **>self._allocate(operands.count // 2 * sizeof(char *))
        self._take_steps(self._numbers(code["steps"]), self._numbers(code["settings"]).items)
        self._take_segments(code["segments"])

    cdef int _take_steps(self, Numbers table, int *settings) except -1:
        cdef const StoredStep *stored = <const StoredStep *>table.items
        cdef Py_ssize_t index, operand = 0
        cdef Step *step
        self.step_count = table.count * sizeof(int) // sizeof(StoredStep)
        self._steps = <Step *>self._allocate(self.step_count * sizeof(Step))
        for index in range(self.step_count):
            step = &self._steps[index]
            step.kernel, step.jump = stored.kernel, stored.jump
            step.output_bytes, step.scratch_bytes = stored.output_bytes, stored.scratch_bytes
            step.settings, step.job.operands = Numbers(settings, stored.settings), self._pointers + operand
            step.first_operand, step.scratch_operand = operand, operand + stored.operands
            if step.kernel >= 0:
                step.job.task = kernels[step.kernel].task
                step.job.arguments = self._allocate(bytes_of_plan(&kernels[step.kernel], stored.settings))
            operand, settings, stored = step.scratch_operand + 1, settings + stored.settings, stored + 1
        return 0

    cdef int _take_segments(self, records) except -1:
        cdef Py_ssize_t index, at
        cdef Segment *segment
        self._segments = <Segment *>self._allocate(len(records) * sizeof(Segment))
        for index, record in enumerate(records):
            segment = &self._segments[index]
            segment.first_step, segment.end_step, roots, instructions, births, outputs, inherited, patches = record
            segment.roots, segment.instructions = self._numbers(roots), self._numbers(instructions)
            segment.births, segment.outputs = self._numbers(births), self._numbers(outputs)
            segment.inherited, segment.patches = self._numbers(inherited), self._numbers(patches)
            for at in range(0, segment.instructions.count, 5):
                segment.assigns |= segment.instructions.items[at] == ASSIGN
            if index:
                self._steps[segment.first_step - 1].segment = index
        return 0

    cdef void *_allocate(self, Py_ssize_t size) except NULL:
        """Zeroed memory, aligned for any C type, that lasts as long as the program."""
        cdef bytearray block = bytearray(size + 1)
        self._held.append(block)
        return <char *>block

    cdef Numbers _numbers(self, bytes packed) except *:
        """A copy, since a run changes some of them."""
        cdef void *items = memcpy(self._allocate(len(packed)), <const char *>packed, len(packed))
        return Numbers(<int *>items, len(packed) // sizeof(int))

    def run(self, inputs, outputs=None, seconds=None):
        """The outputs, or None if the inputs are not of the kind that the program was compiled for.

        `outputs` may hold arrays to fill, and None for others. Each step adds its time to `seconds`, a float64 array.
        """
        given = [None] * self._output_count if outputs is None else list(outputs)
        if len(inputs) != self._input_count or len(given) != self._output_count:
            raise ValueError("the program has another number of inputs or outputs")
        for index, array in enumerate(inputs):
            if not self.take_input(index, array):
                return None
        return self.execute(given, NULL if seconds is None else <double *>address_of(seconds))

    def prepare(self, shapes):
        """Checks and plans all that follows from the shapes of the inputs, and gives those of the outputs that do.

        Returns None if the program was compiled for other shapes.
        """
        cdef Py_ssize_t[MOST_AXES] sizes
        for index, shape in enumerate(shapes):
            for axis, size in enumerate(shape[:MOST_AXES]):
                sizes[axis] = size
            if not self._take_shape(index, sizes, len(shape)):
                return None
        self._top = 0
        cdef int status = self._enter(0)
        if status == FAULT or status == OVERFLOW:
            return self._refuse(status)
        if self._top > self._arena.allowance:
            self._arena.refuse(self._top)
        return [self._shape_of(index) if when == 2 else None for index, when in enumerate(self._known_at_birth)]

    def register(self, Py_ssize_t index):
        """What a register held at the end of the last run."""
        return self._registers[index]

    def input_shapes(self):
        """Those of the last run, or None if they are dynamic and there has been none."""
        if not self.is_sized and any(b"".join(self._is_root)):
            return None
        return [self._shape_of(index - self._input_count) for index in range(self._input_count)]

    def layout(self):
        """The first step, last step, offset and bytes of each buffer in the arena, as it was last placed."""
        cdef Buffer *buffer
        found = []
        for index in range(self._first_in_arena, self._buffer_count):
            buffer = &self._buffers[<Py_ssize_t>index]
            found.append((buffer.extent.first, buffer.extent.last, buffer.extent.offset, buffer.size))
        return found

    cdef bint take_input(self, Py_ssize_t index, object array) except -1:
        """Whether the program can read `array` as it is. The caller must hold it until the run ends."""
        cdef Py_buffer view
        if not open_if_dense(array, self._dtypes[index], PyBUF_ND, &view):
            return False
        cdef bint fits = self._take_shape(index, view.shape, view.ndim)
        self._buffers[index].address, self._buffers[index].size = <char *>view.buf, view.len
        PyBuffer_Release(&view)
        return fits

    cdef bint _take_shape(self, Py_ssize_t index, const Py_ssize_t *sizes, Py_ssize_t rank) noexcept:
        cdef Numbers shape = self._dimensions[index]
        cdef const char *is_root = <bytes>self._is_root[index]
        cdef Py_ssize_t axis
        cdef bint fits = rank == shape.count
        for axis in range(rank if fits else 0):
            if is_root[axis]:
                fits &= sizes[axis] <= LARGEST_ROOT
                self._set(shape.items[axis], sizes[axis])
            elif shape.items[axis] >= 0:
                fits &= self._registers[shape.items[axis]] == sizes[axis]
        return fits

    cdef bint can_write(self, Py_ssize_t index, object array) except -1:
        """Whether `array` is fit to be an output, apart from its shape, and overlaps no input or earlier output."""
        cdef Py_buffer view
        index += self._input_count
        if not open_if_dense(array, self._dtypes[index], PyBUF_ND | PyBUF_WRITABLE, &view):
            return False
        cdef Buffer *own = &self._buffers[index]
        own.address, own.size = <char *>view.buf, view.len
        PyBuffer_Release(&view)
        for index in range(index):
            if self._buffers[index].address < own.address + own.size:
                if own.address < self._buffers[index].address + self._buffers[index].size:
                    return False
        return True

    cdef list execute(self, list given, double *seconds):
        """`run`, once the inputs are taken."""
        cdef list outputs = [None] * self._output_count
        self._at = self._top = self._output_bytes = 0
        self._iterations_left = ITERATIONS_IN_A_CALL
        if self._base != self._arena.address:
            self._base, self._epoch = self._arena.address, self._epoch + 1
        cdef int status = self._enter(0)
        while status != DONE:
            if status == NEEDS_MEMORY:
                self._provide(outputs, given)
            elif status == FAULT or status == OVERFLOW:
                return self._refuse(status)
            elif status == NO_THREADS:
                raise Error(f"the system would not start {self._machine.threads} threads; load the model with fewer")
            elif status == PAUSED:
                if self._iterations_left < 0:
                    raise endless_loop()
                PyErr_CheckSignals()
            with nogil:
                status = self._advance(seconds)
        self._finish(outputs, given)
        self._arena.note_call(self._top)
        return outputs

    cdef list _refuse(self, int status):
        """Raises the error of a check or a kernel. For a guard, it returns None."""
        if status == OVERFLOW:
            raise InputError("a size that the model computes from these inputs is too large")
        message, shown = self._faults[self._fault]
        if message is not None:
            raise InputError(message.format(*[self._registers[<int>index] for index in shown]))
        return None

    cdef tuple _shape_of(self, Py_ssize_t output):
        cdef Numbers shape = self._dimensions[self._input_count + output]
        return tuple([self._registers[shape.items[axis]] for axis in range(shape.count)])

    cdef int _provide(self, list outputs, list given) except -1:
        """Finds the memory for the segment that has just been sized, or refuses it before allocating any."""
        cdef Segment *segment = &self._segments[self._segment]
        cdef const Birth *births = <const Birth *>segment.outputs.items
        cdef Py_ssize_t index, output
        cdef Arena arena = self._arena
        for index in range(segment.outputs.count // 3):
            self._output_bytes += min(self._registers[births[index].size], LARGEST_BUFFER)
        if self._top + self._output_bytes > arena.allowance:
            arena.refuse(self._top + self._output_bytes)
        if self._top > arena.capacity or arena.capacity + self._output_bytes > arena.allowance:
            arena.fit(self._top)
            self._base, self._epoch = arena.address, self._epoch + 1

        for index in range(segment.outputs.count // 3):
            output, dtype = births[index].buffer - self._input_count, self._dtypes[births[index].buffer]
            if not self._known_at_birth[output]:
                array = empty(self._registers[births[index].size] // dtype.itemsize, dtype)
            elif given[output] is None:
                array = empty(self._shape_of(output), dtype)
            else:
                array = checked_output(given[output], output, self._shape_of(output), dtype)
            outputs[output] = array
            self._buffers[births[index].buffer].address = address_of(array)
        self._bind_segment(segment)
        return 0

    cdef int _finish(self, list outputs, list given) except -1:
        """Gives their shapes to the outputs that a branch has made."""
        cdef Py_ssize_t output
        for output in range(self._output_count):
            if not self._known_at_birth[output]:
                shape = self._shape_of(output)
                outputs[output] = outputs[output].reshape(shape)
                if given[output] is not None:
                    array = checked_output(given[output], output, shape, outputs[output].dtype)
                    array[...], outputs[output] = outputs[output], array
        return 0

    cdef inline void _set(self, int target, int64_t number) noexcept nogil:
        """The epoch counts the changes of sizes and of places."""
        self._epoch += self._registers[target] != number
        self._registers[target] = number

    cdef int _compute_sizes(self, const Segment *segment) noexcept nogil:
        cdef const Instruction *instructions = <const Instruction *>segment.instructions.items
        cdef Py_ssize_t index
        cdef int64_t result
        for index in range(segment.instructions.count // 5):
            if not compute(&instructions[index], self._registers, &result):
                return OVERFLOW
            if instructions[index].operation != CHECK:
                self._set(instructions[index].target, result)
            elif not result:
                self._fault = instructions[index].target
                return FAULT
        return GO_ON

    cdef int _reshape(self, Step *step) noexcept nogil:
        cdef const Kernel *kernel = &kernels[step.kernel]
        cdef Py_ssize_t index
        cdef Py_ssize_t *setting
        cdef int64_t number
        if not self._registers[step.output_bytes]:
            step.is_shaped, step.job.count = False, 0
            self._registers[step.scratch_bytes] = 0
            return GO_ON
        for index in range(step.settings.count):
            setting, number = setting_in(kernel, step.job.arguments, index), self._registers[step.settings.items[index]]
            if setting[0] != number:
                step.is_shaped, setting[0] = False, <Py_ssize_t>number
                if setting[0] != number:
                    return OVERFLOW
        if step.is_shaped:
            return GO_ON
        cdef Work work = kernel.reshape(<void *>step.job.arguments, &self._machine)
        step.is_shaped, step.job.count = True, work.tasks
        step.job.scratch_stride = round_up(work.scratch_bytes, ALIGNMENT)
        self._registers[step.scratch_bytes] = step.job.scratch_stride
        self._registers[step.scratch_bytes] *= self._machine.threads if work.tasks > 1 else 1
        return GO_ON

    cdef int _place(self, Segment *segment) noexcept nogil:
        cdef int *inherited = segment.inherited.items
        cdef const Birth *births = <const Birth *>segment.births.items
        cdef Py_ssize_t index, at, count = segment.inherited.count
        cdef Buffer *buffer
        cdef Extent new
        cdef int64_t size
        segment.top = 0
        for index in range(count):  # an insertion sort, as they are nearly in order from the last time
            at = index
            self._placed[at] = self._buffers[inherited[at]].extent
            segment.top = max(segment.top, self._placed[at].end)
            while at and self._placed[at - 1].offset > self._placed[at].offset:
                self._placed[at - 1], self._placed[at] = self._placed[at], self._placed[at - 1]
                inherited[at - 1], inherited[at] = inherited[at], inherited[at - 1]
                at -= 1
        for index in range(segment.births.count // 3):
            buffer, size = &self._buffers[births[index].buffer], self._registers[births[index].size]
            if not 0 <= size <= LARGEST_BUFFER:
                return OVERFLOW
            new = Extent(0, 0, births[index].step, buffer.extent.last)
            if size:
                place(&new, size, self._placed, count)
                count += 1
            self._epoch += new.offset != buffer.extent.offset or new.end != buffer.extent.end
            self._has_grown |= size > buffer.size
            buffer.extent.offset, buffer.extent.end, buffer.size = new.offset, new.end, size
            segment.top = max(segment.top, new.end)
        return GO_ON

    cdef inline void _bind(self, Py_ssize_t operand) noexcept nogil:
        cdef const Buffer *buffer = &self._buffers[self._operands[operand].buffer]
        cdef bint is_in_arena = self._operands[operand].buffer >= self._first_in_arena
        cdef uintptr_t start = <uintptr_t>buffer.address
        if is_in_arena:
            start = <uintptr_t>self._base + buffer.extent.offset
        self._pointers[operand] = <char *>(start + <uintptr_t>self._registers[self._operands[operand].offset])

    cdef void _bind_segment(self, Segment *segment) noexcept nogil:
        cdef Py_ssize_t index, operand
        if segment.epoch == self._epoch:
            for index in range(segment.patches.count):
                self._bind(segment.patches.items[index])
            return
        for index in range(segment.first_step, segment.end_step):
            for operand in range(self._steps[index].first_operand, self._steps[index].scratch_operand + 1):
                self._bind(operand)
            self._steps[index].job.scratch = self._pointers[self._steps[index].scratch_operand]
        segment.epoch = self._epoch

    cdef int _enter(self, Py_ssize_t index) noexcept nogil:
        cdef Segment *segment = &self._segments[index]
        cdef int status = GO_ON
        self._segment = index
        if segment.assigns or segment.epoch != self._epoch:
            status = self._compute_sizes(segment)
        if segment.epoch != self._epoch:
            for index in range(segment.first_step, segment.end_step):
                if status == GO_ON and self._steps[index].kernel >= 0:
                    status = self._reshape(&self._steps[index])
            status = status or self._place(segment)
        if status != GO_ON:
            return status
        self._top, self.is_sized = max(self._top, segment.top), True
        if segment.outputs.count or self._top > self._arena.capacity:
            return NEEDS_MEMORY
        self._bind_segment(segment)
        return GO_ON

    cdef int _advance(self, double *seconds) noexcept nogil:
        """Runs steps until Python is needed. A long loop pauses for Ctrl-C."""
        cdef uintptr_t mode = keep_denormals(self._machine.keeps_denormals)
        cdef worker_pool *workers = NULL
        cdef const Step *step
        cdef const Numbers *roots
        cdef double pause_at = 0, now, before = pool_clock() if seconds else 0
        cdef Py_ssize_t index, task
        cdef int result, status = GO_ON
        while status == GO_ON:
            index = self._at
            if index == self.step_count:
                status = DONE
                break
            step, result = &self._steps[index], 0
            self._at += 1
            if step.kernel < 0:
                roots = &self._segments[step.segment].roots
                for task in range(roots.count):
                    self._set(roots.items[task], (<const int64_t *>step.job.operands[0])[task])
                status = self._enter(step.segment)
            elif step.job.count > 1 and self._machine.threads > 1:
                if not workers:
                    workers = pool_borrow(self._machine.threads)
                if not workers:
                    status = NO_THREADS
                    break
                result = pool_execute(workers, &step.job)
            else:
                for task in range(<Py_ssize_t>step.job.count):
                    result |= step.job.task(step.job.arguments, step.job.operands, task, step.job.scratch)
            if seconds:
                now = pool_clock()
                seconds[index] += now - before
                before = now

            if result and step.jump < 0:
                status, self._fault = FAULT, ~step.jump
            elif result:
                self._at = step.jump
                if step.jump <= index:
                    now = pool_clock()
                    pause_at = pause_at or now + SECONDS_BETWEEN_SIGNAL_CHECKS
                    self._iterations_left -= COST_OF_GROWING if self._has_grown else 1
                    self._has_grown = False
                    status = PAUSED if now > pause_at or self._iterations_left < 0 else GO_ON
        if workers:
            pool_return(workers)
        set_float_mode(mode)
        return status


cdef object checked_output(object given, Py_ssize_t index, tuple shape, object dtype):
    """`given` is an array of the caller's, or a function that makes one of a shape."""
    array = given if isinstance(given, ndarray) else given(shape)
    if array.shape != shape or array.dtype != dtype:
        raise InputError(f"out[{index}] must be {dtype}{list(shape)}, but is {array.dtype}{list(array.shape)}")
    return array


def prefer_cores(uint64_t cores):
    """Keeps the workers that start from now on to these cores, which are given as a bit for each."""
    pool_prefer_cores(cores)


# Each further module would add to every start.
include "system.pxi"
include "arena.pxi"
include "caller.pxi"
include "digest.pxi"
include "packing.pxi"
