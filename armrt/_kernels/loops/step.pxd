"""The interface between the engine and the kernels that its steps run.

A kernel has `Settings`, a `Plan`, a `reshape` and a `task`. Settings are the sizes and choices that a lowering gives
by name. Every field is a `Py_ssize_t`, and may change from one call to the next. A plan starts with its settings.
A kernel that takes a list of further settings finds them after its plan, in `listed`.

`reshape` fills in the rest of the plan whenever a setting has changed. It is not called if the outputs are empty.

`task` is then called once for each task index, in any order and on any thread, with that thread's scratch. Scratch
is 64-byte aligned, and holds nothing from one task to the next. Operands are the step's inputs and then its outputs,
aligned only to their elements, with no slack to over-read. A task returns 0, or else the step jumps if it has a
target and faults if not.
"""


cdef extern from "targets.h" nogil:
    ctypedef struct micro_kernel:
        const char *name
        void *function
        int rows, columns, depth

    ctypedef struct micro_table:
        const char *target
        const micro_kernel *kernels

    const micro_table *micro_tables


cdef enum:
    ABSENT = -1  # in place of a micro-kernel's index
    TABLE_SIZE = 1024  # more than any one file has micro-kernels
    LINE_BYTES = 64
    TASKS_PER_THREAD = 8  # enough for a fast core to take up the slack of a slow one


cdef struct Machine:
    Py_ssize_t threads, l1_bytes, l2_bytes, least_task_cycles
    bint keeps_denormals


cdef struct Work:
    Py_ssize_t tasks
    Py_ssize_t scratch_bytes  # for each thread


cdef struct Axis:  # the geometry of a window along one axis
    Py_ssize_t size, positions  # of the input, and of the output
    Py_ssize_t window, stride, dilation
    Py_ssize_t before, after  # padding


ctypedef Work (*Reshape)(void *plan, const Machine *machine) noexcept nogil
ctypedef int (*Task)(const void *plan, char *const *operands, Py_ssize_t index, char *scratch) noexcept nogil


cdef inline const micro_kernel *micro(Py_ssize_t index) noexcept nogil:
    return &micro_tables[<size_t>index // TABLE_SIZE].kernels[<size_t>index % TABLE_SIZE]


cdef inline Py_ssize_t *listed(const void *plan, size_t plan_bytes) noexcept nogil:
    return <Py_ssize_t *>(<char *>plan + plan_bytes)


cdef inline Py_ssize_t divide_up(Py_ssize_t count, Py_ssize_t size) noexcept nogil:
    return (count + size - 1) // size


cdef inline Py_ssize_t round_up(Py_ssize_t count, Py_ssize_t size) noexcept nogil:
    return divide_up(count, size) * size


cdef inline Py_ssize_t gcd(Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    while b:
        a, b = b, a % b
    return a


cdef inline Py_ssize_t span_of(const Axis *axis) noexcept nogil:
    """How far the dilated window reaches."""
    return (axis.window - 1) * axis.dilation + 1


cdef inline Py_ssize_t tasks_for(const Machine *machine, double cycles) noexcept nogil:
    """How many tasks a step of roughly this cost is worth. A small one stays on the caller."""
    cdef Py_ssize_t tasks = <Py_ssize_t>min(cycles / machine.least_task_cycles, machine.threads * TASKS_PER_THREAD)
    if machine.threads == 1 or tasks < 2:
        return 1
    return tasks if tasks < machine.threads else tasks - tasks % machine.threads


cdef inline Py_ssize_t split(const Machine *machine, Py_ssize_t units, double cycles, Py_ssize_t *each) noexcept nogil:
    """Divides `units` of work, which cost `cycles` in all. Returns the number of tasks, and sets the units in each."""
    each[0] = max(divide_up(units, tasks_for(machine, cycles)), 1)
    return divide_up(units, each[0])
