"""Copies of files that no other program can change, or cut short under a reader."""

# ruff: noqa: PLC0415 - these imports would slow the load of every small model

from __future__ import annotations

import os
from functools import partial
from typing import TYPE_CHECKING, BinaryIO
from weakref import ref

from armrt._support import log

if TYPE_CHECKING:
    from mmap import mmap

_mappings: set[ref[mmap]] = set()


def _unnamed_file(folder: str) -> BinaryIO:
    """`tempfile` takes several milliseconds to import."""
    path = os.path.join(folder, f"armrt-{os.urandom(8).hex()}")
    try:
        return open(path, "xb+", opener=partial(os.open, mode=0o600))
    finally:
        if os.path.lexists(path):
            os.unlink(path)


def on_disk(descriptor: int, size: int) -> memoryview | None:
    """A mapping of an unnamed copy of a file, or None if there is no room for one.

    Unlike a copy in memory, its pages can be dropped as compiling goes on. /tmp will not do, as it is often in memory.
    """
    import mmap

    try:
        with _unnamed_file(os.environ.get("TMPDIR") or "/var/tmp") as copy:
            done = 0
            while done < size and (count := os.sendfile(copy.fileno(), descriptor, done, size - done)):
                done += count
            if not done:
                return None
            mapping = mmap.mmap(copy.fileno(), done, access=mmap.ACCESS_READ)
            _mappings.add(ref(mapping, _mappings.discard))
            return memoryview(mapping)
    except OSError as error:
        if error.errno is None:  # a signal's handler raised it
            raise
        log.debug("the model's file is held in memory, for want of a temporary one: %s", error)
        return None


def drop_pages() -> None:
    """Gives back the memory of all that has been read from such copies. It comes back by itself when it is needed."""
    for reference in list(_mappings):
        if (mapping := reference()) is not None:
            from mmap import MADV_DONTNEED

            mapping.madvise(MADV_DONTNEED)
