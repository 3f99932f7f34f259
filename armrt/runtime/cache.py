"""Reads the folder of compiled programs, the CPU's and the GPU's. Whatever is wrong with it only costs a compilation.

An entry is never changed once it has its name. So it can be mapped, and replaced or evicted while it is in use.
It ends with a digest of its name and its content.
"""

from __future__ import annotations

import os
import stat
import time

from armrt._kernels.engine import DIGEST_BYTES, KEY_BYTES, Descriptor, Pages, digest_of_pages
from armrt._support import log
from armrt.errors import require

LIMIT_VARIABLE = "ARMRT_CACHE_MIB"
ENTRY_SUFFIX, KEY_NAME = ".program", "key"
_SECONDS_BETWEEN_STAMPS = 60  # each stamp is a write to the card


def chosen_limit() -> int | None:
    """The bytes that the environment allows, if it says."""
    if not (text := os.environ.get(LIMIT_VARIABLE)):
        return None
    require(text.isdecimal(), f"{LIMIT_VARIABLE} must be a whole number of MiB, not {text!r}")
    return int(text) << 20


def excuse(error: OSError, purpose: str) -> None:
    """Passes over a failure of the disk. An `OSError` with no number comes from a signal's handler."""
    if error.errno is None:
        raise error
    log.debug("the cache could not %s: %s", purpose, error)


class Cache:
    def __init__(self, directory: str | None) -> None:
        if not directory:
            directory = f"{os.environ.get('XDG_CACHE_HOME') or os.path.expanduser('~/.cache')}/armrt"
        self.directory = os.path.abspath(directory)
        self._folder = f"{self.directory}/programs"

    def key(self) -> bytes | None:
        """The secret behind every digest here, if there is one yet."""
        try:
            if (file := self._open(KEY_NAME)) and len(key := os.pread(file.number, KEY_BYTES, 0)) == KEY_BYTES:
                return key
        except OSError as error:
            excuse(error, "read its key")
        return None

    def read(self, name: bytes, key: bytes) -> memoryview | None:
        """The entry of this name, mapped, if it is just what was written."""
        found = None
        try:
            if not (file := self._open(name.hex() + ENTRY_SUFFIX)):
                return None
            status = os.fstat(file.number)
            entry = Pages(max(status.st_size - DIGEST_BYTES, 0), file.number)
            if os.pread(file.number, DIGEST_BYTES, len(entry)) != digest_of_pages(entry, file.number, key, name):
                log.debug("the cache's entry %s is damaged", name.hex())
                return None
            found = memoryview(entry)
            if abs(time.time() - status.st_mtime) > _SECONDS_BETWEEN_STAMPS:
                os.utime(file.number)
        except OSError as error:
            excuse(error, "read an entry" if found is None else "mark an entry as used")
        return found

    def _open(self, name: str) -> Descriptor | None:
        """Kernels trust a program, so a file counts only if none but this user, or root, could have written it."""
        file = Descriptor(os.open(f"{self._folder}/{name}", os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK))
        status = os.fstat(file.number)
        is_private = status.st_uid in (os.geteuid(), 0) and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
        return file if is_private and stat.S_ISREG(status.st_mode) else None
