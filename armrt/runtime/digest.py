"""Keyed digests that are quick enough to check a whole model at every start.

SHA-256 would take longer than all else on a core that has no instructions for it, such as a Raspberry Pi 4's.
"""

from __future__ import annotations

import os
from _blake2 import blake2b  # hashlib's own, without the milliseconds that it takes to load OpenSSL
from collections.abc import Iterable, Iterator

from armrt._kernels.engine import KEY_BYTES, block_sums

DIGEST_BYTES = 16
_CHUNK_BYTES = 1 << 17  # a whole number of blocks, which stays in a core's cache


def new_key() -> bytes:
    """A secret key. Without it, nobody can make two files with the same digest."""
    return os.urandom(KEY_BYTES)


def of_bytes(data: bytes | memoryview, key: bytes) -> bytes:
    return _digest([data], key, b"")


def of_file(descriptor: int, size: int, key: bytes, name: bytes = b"") -> bytes:
    """The digest of a name and the first `size` bytes. They are read, not mapped, so a bad card raises `OSError`."""
    return _digest(_chunks(descriptor, size), key, name)


def read_into(buffer: memoryview, descriptor: int, start: int) -> int:
    """Fills `buffer`, or as much of it as the file has bytes for. Gives their number."""
    done = 0
    while done < len(buffer) and (count := os.preadv(descriptor, [buffer[done:]], start + done)):
        done += count
    return done


def _chunks(descriptor: int, size: int) -> Iterator[memoryview]:
    buffer = memoryview(bytearray(min(size, _CHUNK_BYTES)))
    for start in range(0, size, _CHUNK_BYTES):
        yield buffer[: read_into(buffer[: size - start], descriptor, start)]


def _digest(chunks: Iterable[bytes | memoryview], key: bytes, name: bytes) -> bytes:
    state, size = blake2b(name, digest_size=DIGEST_BYTES), 0
    for chunk in chunks:
        state.update(block_sums(chunk, key))
        size += len(chunk)
    state.update(size.to_bytes(8, "little"))
    return state.digest()
