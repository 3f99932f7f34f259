# What loading a model needs of C: a quick first stage for digests, and two services of the system.

from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcpy, memset
from posix.unistd cimport close


cdef extern from *:
    """
    #ifdef __GLIBC__
    #include <malloc.h>
    #else
    #define malloc_trim(pad) 0
    #endif
    """
    int malloc_trim(size_t pad) nogil


cdef enum:
    BLOCK = 4096
    WORDS = 1024
    PAIRS = 512
    SUMS = 16

KEY_BYTES = 2 * BLOCK


cdef void sum_block(const uint32_t *words, const uint32_t *key, char *result) noexcept nogil:
    cdef uint64_t sums[2]
    cdef uint64_t first = 0, second = 0
    cdef const uint32_t *other = key + WORDS
    cdef Py_ssize_t i
    for i in range(PAIRS):
        first += <uint64_t><uint32_t>(words[i] + key[i]) * <uint32_t>(words[i + PAIRS] + key[i + PAIRS])
        second += <uint64_t><uint32_t>(words[i] + other[i]) * <uint32_t>(words[i + PAIRS] + other[i + PAIRS])
    sums[0], sums[1] = first, second
    memcpy(result, sums, SUMS)


def block_sums(data, bytes key):
    """16 bytes for each 4096 of `data`, whose last block is padded with zeros.

    They are two NH sums, as in UMAC. Under a random key, blocks that differ agree with a chance of at most 2**-64.
    """
    cdef uint32_t keys[2 * WORDS]
    cdef uint32_t words[WORDS]
    cdef Py_buffer view
    cdef Py_ssize_t block, count, left
    cdef char *sums
    if len(key) != KEY_BYTES:
        raise ValueError(f"a key has {KEY_BYTES} bytes")
    memcpy(keys, <const char *>key, sizeof(keys))
    PyObject_GetBuffer(data, &view, PyBUF_SIMPLE)
    try:
        count = (view.len + BLOCK - 1) // BLOCK
        sums = result = bytearray(count * SUMS)
        with nogil:
            for block in range(count):
                left = view.len - block * BLOCK
                if left >= BLOCK and <size_t>view.buf % sizeof(uint32_t) == 0:
                    sum_block(<const uint32_t *>view.buf + block * WORDS, keys, sums + block * SUMS)
                else:
                    memset(words, 0, BLOCK)
                    memcpy(words, <const char *>view.buf + block * BLOCK, min(left, <Py_ssize_t>BLOCK))
                    sum_block(words, keys, sums + block * SUMS)
    finally:
        PyBuffer_Release(&view)
    return result


cdef class Descriptor:
    """Closes a file descriptor when it is freed. A finalizer in Python would swallow a signal's exception."""

    cdef readonly int number

    def __cinit__(self, int number):
        self.number = number

    def __dealloc__(self):
        close(self.number)


def trim_heap():
    """Hands the heap's free pages back to the system, which glibc does not do for those below a live block."""
    with nogil:
        malloc_trim(0)
