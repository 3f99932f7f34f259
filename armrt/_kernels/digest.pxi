# Keyed digests that are quick enough to check a whole model at every start.
#
# SHA-256 would take longer than all else on a core that has no instructions for it, such as a Raspberry Pi 4's.
# Each block comes to two NH sums, as in UMAC: under a random key, blocks that differ agree with a chance of at most
# 2**-64. SipHash then condenses the sums. Without the key, nobody can make two files with the same digest.

from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memset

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


cdef void sum_bytes(uint64_t *sums, const char *data, Py_ssize_t size, const char *key) noexcept nogil:
    """The last block is padded with zeros."""
    cdef char[DIGEST_BLOCK] last
    cdef Py_ssize_t whole = size // DIGEST_BLOCK, rest = size % DIGEST_BLOCK
    sum_blocks(sums, data, whole, key)
    if rest:
        memset(last, 0, DIGEST_BLOCK)
        memcpy(last, data + whole * DIGEST_BLOCK, rest)
        sum_blocks(sums + 2 * whole, last, 1, key)


cdef Py_ssize_t bytes_of_sums(Py_ssize_t size) noexcept:
    return (size // DIGEST_BLOCK + (size % DIGEST_BLOCK > 0)) * 2 * sizeof(uint64_t)


cdef bytearray room_for_sums(Py_ssize_t size, bytes key):
    if len(key) != KEY_BYTES:
        raise ValueError(f"a key has {KEY_BYTES} bytes")
    return bytearray(bytes_of_sums(size))


cdef bytes condensed(bytearray sums, size, bytes name):
    text = b"".join([sums[: bytes_of_sums(size)], size.to_bytes(8, "little"), name])
    return siphash(0, text) + siphash(1, text)


def digest_of_bytes(data, bytes key):
    cdef Py_buffer view
    cdef const char *secret = key
    cdef uint64_t *sums
    PyObject_GetBuffer(data, &view, PyBUF_SIMPLE)
    try:
        result = room_for_sums(view.len, key)
        sums = <uint64_t *><char *>result
        with nogil:
            sum_bytes(sums, <const char *>view.buf, view.len, secret)
        return condensed(result, view.len, b"")
    finally:
        PyBuffer_Release(&view)


def digest_of_file(int descriptor, Py_ssize_t size, bytes key, bytes name=b""):
    """The digest of a name and the first `size` bytes. They are read, not mapped, so a bad card raises `OSError`."""
    cdef bytearray result = room_for_sums(size, key), buffer = bytearray(min(size, CHUNK))
    cdef char *chunk = buffer
    cdef const char *secret = key
    cdef uint64_t *sums = <uint64_t *><char *>result
    cdef Py_ssize_t count = CHUNK, done = 0
    while count == CHUNK:
        with nogil:  # for a whole window, since a busy thread would keep the lock for milliseconds each time
            for _ in range(WINDOW // CHUNK):
                count = read_fully(descriptor, chunk, min(size - done, CHUNK), done)
                sum_bytes(sums + done // DIGEST_BLOCK * 2, chunk, count, secret)
                done += count
                if count < CHUNK:
                    break
        PyErr_CheckSignals()
    return condensed(result, done, name)


def digest_of_pages(Pages pages, int descriptor, bytes key, bytes name):
    """`digest_of_file` without the copy, for a mapping of a file that is never cut short."""
    cdef bytearray result = room_for_sums(pages._size, key)
    cdef const char *secret = key
    cdef uint64_t *sums = <uint64_t *><char *>result
    cdef Py_ssize_t count, done = 0
    while count := min(pages._size - done, WINDOW):
        PyErr_CheckSignals()
        if done:
            pages.drop()
        if not pages.fetch(done, count):
            return digest_of_file(descriptor, pages._size, key, name)
        with nogil:
            sum_bytes(sums + done // DIGEST_BLOCK * 2, <const char *>pages._address + done, count, secret)
        done += count
    return condensed(result, done, name)
