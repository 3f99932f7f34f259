# Keyed digests that are quick enough to check a whole model at every start.
#
# SHA-256 would take longer than all else on a core that has no instructions for it, such as a Raspberry Pi 4's.
# Each block comes to two NH sums, as in UMAC: under a random key, blocks that differ agree with a chance of at most
# 2**-64. SipHash then condenses the sums. Without the key, nobody can make two files with the same digest.

from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memset

import os
from _imp import source_hash as siphash  # the interpreter's own, where hashlib would take milliseconds to load


cdef extern from "micro/digest.h" nogil:
    enum:
        DIGEST_BLOCK

    ctypedef void (*sum_function)(uint64_t *, const void *, size_t, const void *) noexcept nogil


cdef enum:
    CHUNK = 1 << 16  # a whole number of blocks, which stays in a core's cache and comes from the heap
    WINDOW = 2 << 20  # the most of a mapping that is resident for the sake of its digest

KEY_BYTES = 2 * DIGEST_BLOCK
DIGEST_BYTES = 16

cdef sum_function sum_blocks = <sum_function>best_function(b"sum_blocks")


cdef bytearray block_sums(data, bytes key):
    """16 bytes for each block of `data`, whose last one is padded with zeros."""
    cdef char[DIGEST_BLOCK] last
    cdef Py_buffer view
    cdef const char *keys = key
    cdef uint64_t *sums
    cdef Py_ssize_t whole, rest
    if len(key) != KEY_BYTES:
        raise ValueError(f"a key has {KEY_BYTES} bytes")
    PyObject_GetBuffer(data, &view, PyBUF_SIMPLE)
    try:
        whole, rest = view.len // DIGEST_BLOCK, view.len % DIGEST_BLOCK
        result = bytearray((whole + (rest > 0)) * 2 * sizeof(uint64_t))
        sums = <uint64_t *><char *>result
        with nogil:
            sum_blocks(sums, view.buf, whole, keys)
            if rest:
                memset(last, 0, DIGEST_BLOCK)
                memcpy(last, <const char *>view.buf + whole * DIGEST_BLOCK, rest)
                sum_blocks(sums + 2 * whole, last, 1, keys)
    finally:
        PyBuffer_Release(&view)
    return result


cdef bytes condensed(list sums, size, bytes name):
    text = b"".join([*sums, size.to_bytes(8, "little"), name])
    return siphash(0, text) + siphash(1, text)


def digest_of_bytes(data, bytes key):
    return condensed([block_sums(data, key)], len(data), b"")


def digest_of_file(int descriptor, size, bytes key, bytes name=b""):
    """The digest of a name and the first `size` bytes. They are read, not mapped, so a bad card raises `OSError`."""
    buffer, sums, done = memoryview(bytearray(min(size, CHUNK))), [], 0
    for start in range(0, size, CHUNK):
        count = read_into(buffer[: size - start], descriptor, start)
        sums.append(block_sums(buffer[:count], key))
        done += count
    return condensed(sums, done, name)


def digest_of_pages(Pages pages, int descriptor, bytes key, bytes name):
    """`digest_of_file` without the copy, for a mapping of a file that is never cut short."""
    view, sums = memoryview(pages), []
    for start in range(0, len(view), WINDOW):
        if start:
            pages.drop()
        window = view[start : start + WINDOW]
        if not pages.fetch(start, len(window)):
            return digest_of_file(descriptor, len(view), key, name)
        sums.append(block_sums(window, key))
    return condensed(sums, len(view), name)


def read_into(buffer, int descriptor, start):
    """Fills `buffer`, or as much of it as the file has bytes for. Gives their number."""
    done = 0
    while done < len(buffer) and (count := os.preadv(descriptor, [buffer[done:]], start + done)):
        done += count
    return done
