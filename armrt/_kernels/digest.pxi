# Keyed digests that are quick enough to check a whole model at every start.
#
# SHA-256 would take longer than all else on a core that has no instructions for it, such as a Raspberry Pi 4's.
# Each block comes to two NH sums, as in UMAC: under a random key, blocks that differ agree with a chance of at most
# 2**-64. SipHash then condenses the sums. Without the key, nobody can make two files with the same digest.

from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcpy, memset

import os
from _imp import source_hash as siphash  # the interpreter's own, where hashlib would take milliseconds to load


cdef extern from *:
    void prefetch "__builtin_prefetch"(const void *address) nogil


cdef enum:
    BLOCK = 4096
    WORDS = 1024
    PAIRS = 512
    SUMS = 16
    STRETCH = 64  # pairs
    LINE_WORDS = 16
    CHUNK = 1 << 16  # a whole number of blocks, which stays in a core's cache and comes from the heap
    WINDOW = 2 << 20  # the most of a mapping that is resident for the sake of its digest

KEY_BYTES = 2 * BLOCK
DIGEST_BYTES = 16


cdef void sum_block(const uint32_t *words, const uint32_t *key, char *result) noexcept nogil:
    cdef uint64_t sums[2]
    cdef uint64_t first = 0, second = 0
    cdef const uint32_t *other = key + WORDS
    cdef Py_ssize_t stretch, i
    for stretch in range(PAIRS // STRETCH):
        for i in range(2 * STRETCH // LINE_WORDS):  # the next block, since a core's own prefetcher stops at a page
            prefetch(words + WORDS + 2 * STRETCH * stretch + i * LINE_WORDS)
        for i in range(stretch * STRETCH, (stretch + 1) * STRETCH):
            first += <uint64_t><uint32_t>(words[i] + key[i]) * <uint32_t>(words[i + PAIRS] + key[i + PAIRS])
            second += <uint64_t><uint32_t>(words[i] + other[i]) * <uint32_t>(words[i + PAIRS] + other[i + PAIRS])
    sums[0], sums[1] = first, second
    memcpy(result, sums, SUMS)


cdef bytearray block_sums(data, bytes key):
    """16 bytes for each 4096 of `data`, whose last block is padded with zeros."""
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
        window = view[start : start + WINDOW]
        if not pages.fetch(start, len(window)):
            return digest_of_file(descriptor, len(view), key, name)
        sums.append(block_sums(window, key))
        pages.drop()
    return condensed(sums, len(view), name)


def read_into(buffer, int descriptor, start):
    """Fills `buffer`, or as much of it as the file has bytes for. Gives their number."""
    done = 0
    while done < len(buffer) and (count := os.preadv(descriptor, [buffer[done:]], start + done)):
        done += count
    return done
