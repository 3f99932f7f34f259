"""The micro-kernels of each target that this build has, and which targets this CPU can run."""

from libc.stdint cimport uintptr_t


cdef extern from "targets.h":
    ctypedef struct micro_kernel:
        const char *name
        void *function
        int rows, columns, depth

    ctypedef struct micro_table:
        const char *target
        const micro_kernel *kernels

    const micro_table *micro_tables
    bint cpu_can_run(const char *target)


def kernels():
    """(target, name, address, rows, columns, depth) for every micro-kernel, the plainest target first."""
    cdef const micro_table *table = micro_tables
    cdef const micro_kernel *kernel
    found = []
    while table.target:
        kernel = table.kernels
        while kernel.name:
            geometry = kernel.rows, kernel.columns, kernel.depth
            found.append((table.target.decode(), kernel.name.decode(), <uintptr_t>kernel.function, *geometry))
            kernel += 1
        table += 1
    return found


def can_run(str target):
    return cpu_can_run(target.encode())
