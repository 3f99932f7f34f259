"""The steps that the scheduler adds by itself: jumps and plain copies."""

from libc.string cimport memmove

from .step cimport bind


cdef int jump_task(const void *arguments, char *const *operands, Py_ssize_t index, char *scratch) noexcept nogil:
    return not (<const bint *>arguments)[0] or not operands[0][0]


cdef int copy_task(const void *arguments, char *const *operands, Py_ssize_t index, char *scratch) noexcept nogil:
    if operands[1] != operands[0]:
        memmove(operands[1], operands[0], (<const size_t *>arguments)[0])
    return 0


def jump(bint unless_flag):
    """Jumps always, or unless its one operand, a bool, is true."""
    return bind(jump_task, &unless_flag, sizeof(unless_flag))


def copy(size_t size):
    """Copies `size` bytes from its input to its output, unless they are one place."""
    return bind(copy_task, &size, sizeof(size))
