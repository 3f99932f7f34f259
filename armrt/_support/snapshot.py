"""Copies of files that no other program can change, or cut short under a reader."""

# ruff: noqa: PLC0415 - these imports would slow the load of every small model

from __future__ import annotations

import os
from functools import partial
from typing import TYPE_CHECKING
from weakref import ref

from armrt._support import log

if TYPE_CHECKING:
    from mmap import mmap

_mappings: set[ref[mmap]] = set()


def on_disk(descriptor: int, size: int) -> memoryview | None:
    """A mapping of an unnamed copy of a file, or None if there is no room for one.

    Unlike a copy in memory, its pages can be dropped as compiling goes on. /tmp will not do, as it is often in memory.
    """
    import mmap

    path = os.path.join(os.environ.get("TMPDIR") or "/var/tmp", f"armrt-{os.urandom(8).hex()}")
    try:
        with open(path, "xb+", opener=partial(os.open, mode=0o600)) as copy:  # `tempfile` is slow to import
            os.unlink(path)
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
