"""The folder of compiled programs, the CPU's and the GPU's. Whatever is wrong with it only costs a compilation.

An entry is written under another name and then renamed, and is never changed after that. So it can be mapped, and
replaced or evicted while it is in use. It ends with a digest of its name and its content.
"""

from __future__ import annotations

import errno
import os
import stat
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice

from armrt._kernels.engine import DIGEST_BYTES, KEY_BYTES, Descriptor, Pages, digest_of_file, digest_of_pages
from armrt._support import log
from armrt.errors import require

LIMIT_VARIABLE = "ARMRT_CACHE_MIB"
_LARGEST_LIMIT = 4 << 30
_SHARE_OF_SPACE = 10
_SECONDS_BETWEEN_STAMPS = 60  # each stamp is a write to the card
_SECONDS_TO_ABANDON = 3600
_MOST_PARTS = 1024  # IOV_MAX
_ENTRY, _DRAFT, _KEY = ".program", ".draft", "key"


def default_directory() -> str:
    return os.path.join(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "armrt")


def chosen_limit() -> int | None:
    """The bytes that the environment allows, if it says."""
    if not (text := os.environ.get(LIMIT_VARIABLE)):
        return None
    require(text.isdecimal(), f"{LIMIT_VARIABLE} must be a whole number of MiB, not {text!r}")
    return int(text) << 20


@contextmanager
def _dispensable(purpose: str) -> Iterator[None]:
    """Ends the block at a failure of the disk. An `OSError` with no number comes from a signal's handler."""
    try:
        yield
    except OSError as error:
        if error.errno is None:
            raise
        log.debug("the cache could not %s: %s", purpose, error)


class Cache:
    def __init__(self, directory: str | None) -> None:
        self.directory = os.path.abspath(directory or default_directory())
        self._folder = os.path.join(self.directory, "programs")

    def key(self) -> bytes | None:
        """The secret behind every digest here, which the first user draws. None if the cache cannot be used."""
        if key := self._stored_key():
            return key
        with _dispensable("make its key"), self._replacing(_KEY) as file:
            _write(file, os.urandom(KEY_BYTES))
        return self._stored_key()

    def read(self, name: bytes, key: bytes) -> memoryview | None:
        """The entry of this name, mapped, if it is just what `write` was given."""
        with _dispensable("read an entry"):
            if not (file := self._open(name.hex() + _ENTRY)):
                return None
            status = os.fstat(file.number)
            entry = Pages(max(status.st_size - DIGEST_BYTES, 0), file.number)
            if os.pread(file.number, DIGEST_BYTES, len(entry)) != digest_of_pages(entry, file.number, key, name):
                log.debug("the cache's entry %s is damaged", name.hex())
                return None
            if abs(time.time() - status.st_mtime) > _SECONDS_BETWEEN_STAMPS:
                with _dispensable("mark an entry as used"):
                    os.utime(file.number)
            return memoryview(entry)
        return None

    def write(self, name: bytes, key: bytes, parts: Sequence[bytes | memoryview]) -> memoryview | None:
        """Stores the parts as one entry, if there is room. Gives it as `read` would."""
        size = sum(map(len, parts))
        with _dispensable("write an entry"):
            if size + DIGEST_BYTES > (limit := self.limit()):
                log.debug("a program of %d bytes passes the cache's limit of %d", size, limit)
                return None
            with self._replacing(name.hex() + _ENTRY) as file:
                self._shrink(limit - size - DIGEST_BYTES)
                _write(file, *parts)
                _write(file, digest_of_file(file.number, size, key, name))
            return memoryview(Pages(size, file.number))
        return None

    def size(self) -> int:
        return sum(status.st_size for _, status in self._files(_ENTRY))

    def limit(self) -> int:
        """By default a share of the space that the cache could fill, so that it gives way as a card fills up."""
        if (chosen := chosen_limit()) is not None:
            return chosen
        disk = os.statvfs(_nearest(self._folder))
        return min((disk.f_bavail * disk.f_frsize + self.size()) // _SHARE_OF_SPACE, _LARGEST_LIMIT)

    def _stored_key(self) -> bytes | None:
        with _dispensable("read its key"):
            if (file := self._open(_KEY)) and len(key := os.pread(file.number, KEY_BYTES, 0)) == KEY_BYTES:
                return key
        return None

    def _open(self, name: str) -> Descriptor | None:
        """Kernels trust a program, so a file counts only if none but this user, or root, could have written it."""
        file = Descriptor(os.open(os.path.join(self._folder, name), os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK))
        status = os.fstat(file.number)
        is_private = status.st_uid in (os.geteuid(), 0) and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
        return file if is_private and stat.S_ISREG(status.st_mode) else None

    @contextmanager
    def _replacing(self, name: str) -> Iterator[Descriptor]:
        """There is no fsync, which is slow on a card: what a power cut leaves fails its digest."""
        _make_own_folder(self._folder)
        draft = os.path.join(self._folder, os.urandom(8).hex() + _DRAFT)
        try:
            yield Descriptor(os.open(draft, os.O_RDWR | os.O_CREAT | os.O_EXCL, stat.S_IRUSR))
            os.replace(draft, os.path.join(self._folder, name))
        except BaseException:
            _remove(draft)
            raise

    def _files(self, suffix: str) -> list[tuple[str, os.stat_result]]:
        """The least recently used come first."""
        found = []
        with _dispensable("list its entries"):
            for name in os.listdir(self._folder):
                if name.endswith(suffix):
                    with _dispensable("find an entry"):
                        found.append((path := os.path.join(self._folder, name), os.lstat(path)))
        return sorted(found, key=lambda file: file[1].st_mtime_ns)

    def _shrink(self, room: int) -> None:
        for path, status in self._files(_DRAFT):
            if abs(time.time() - status.st_mtime) > _SECONDS_TO_ABANDON:
                _remove(path)
        entries = self._files(_ENTRY)
        excess = sum(status.st_size for _, status in entries) - room
        for path, status in entries:
            if excess > 0:
                _remove(path)
                excess -= status.st_size


def _nearest(path: str) -> str:
    """The path, or the last of its ancestors that exists."""
    return path if os.path.exists(path) else _nearest(os.path.dirname(path))


def _make_own_folder(path: str) -> None:
    """Root, run with another's home, must not leave there what that user can neither read nor replace."""
    if os.stat(existing := _nearest(path)).st_uid not in (os.geteuid(), 0):
        raise PermissionError(errno.EPERM, "the folder belongs to another user", existing)
    os.makedirs(path, stat.S_IRWXU, exist_ok=True)


def _remove(path: str) -> None:
    with _dispensable("remove a file"):
        os.unlink(path)


def _write(file: Descriptor, *parts: bytes | memoryview) -> None:
    """One call for many parts lets the kernel take its pages in large pieces."""
    left = deque(memoryview(part) for part in parts)
    while left:
        done = os.writev(file.number, list(islice(left, _MOST_PARTS)))
        while left and done >= len(left[0]):
            done -= len(left.popleft())
        if done:
            left[0] = left[0][done:]
