"""The interface between the program and the kernels that its steps run.

A step is a task function, a struct of arguments, its operands and a count of tasks. The program calls
the function once for each task index, in any order and on any of its threads, with that thread's
scratch. Operands are the step's inputs and then its outputs, aligned only to their elements, with no
slack to over-read. A task returns 0, or else the step jumps if it has a target and faults if not.
"""

from libc.stdint cimport uintptr_t

ctypedef int (*Task)(const void *arguments, char *const *operands, Py_ssize_t index, char *scratch) noexcept nogil


cdef inline tuple bind(Task task, const void *arguments, size_t size):
    """A kernel, as Python holds it until a program is built."""
    return <uintptr_t>task, (<const char *>arguments)[:size]


cdef inline Py_ssize_t divide_up(Py_ssize_t count, Py_ssize_t size) noexcept nogil:
    return (count + size - 1) // size
