"""Fills the folder of compiled programs, and keeps it within its limit. A file is written as a draft, and renamed."""

from __future__ import annotations

import errno
import os
import stat
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice

from armrt._kernels.engine import DIGEST_BYTES, KEY_BYTES, Descriptor, Pages, digest_of_pages
from armrt._support import log
from armrt.runtime.cache import ENTRY_SUFFIX, KEY_NAME, Cache, chosen_limit, excuse

_LARGEST_LIMIT = 4 << 30
_SHARE_OF_SPACE = 10
_SECONDS_TO_ABANDON = 3600
_MOST_PARTS = 1024  # IOV_MAX
_DRAFT_SUFFIX = ".draft"


@contextmanager
def _dispensable(purpose: str) -> Iterator[None]:
    """Ends the block at a failure of the disk."""
    try:
        yield
    except OSError as error:
        excuse(error, purpose)


class WritableCache(Cache):
    def key(self) -> bytes | None:
        """The first user draws it. It is None only if the cache cannot be used."""
        if key := super().key():
            return key
        with _dispensable("make its key"), self._replacing(KEY_NAME) as file:
            _write(file, os.urandom(KEY_BYTES))
        return super().key()

    def write(self, name: bytes, key: bytes, parts: Sequence[bytes | memoryview]) -> memoryview | None:
        """Stores the parts as one entry, if there is room. Gives it as `read` would."""
        size = sum(map(len, parts))
        with _dispensable("write an entry"):
            if size + DIGEST_BYTES > (limit := self.limit()):
                log.debug("a program of %d bytes passes the cache's limit of %d", size, limit)
                return None
            with self._replacing(name.hex() + ENTRY_SUFFIX) as file:
                self._shrink(limit - size - DIGEST_BYTES)
                _write(file, *parts)
                entry = Pages(size, file.number)
                _write(file, digest_of_pages(entry, file.number, key, name))
            return memoryview(entry)
        return None

    def size(self) -> int:
        return sum(status.st_size for _, status in self._files(ENTRY_SUFFIX))

    def limit(self) -> int:
        """By default a share of the space that the cache could fill, so that it gives way as a card fills up."""
        if (chosen := chosen_limit()) is not None:
            return chosen
        disk = os.statvfs(_nearest(self._folder))
        return min((disk.f_bavail * disk.f_frsize + self.size()) // _SHARE_OF_SPACE, _LARGEST_LIMIT)

    @contextmanager
    def _replacing(self, name: str) -> Iterator[Descriptor]:
        """There is no fsync, which is slow on a card: what a power cut leaves fails its digest."""
        _make_own_folder(self._folder)
        draft = os.path.join(self._folder, os.urandom(8).hex() + _DRAFT_SUFFIX)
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
        for path, status in self._files(_DRAFT_SUFFIX):
            if abs(time.time() - status.st_mtime) > _SECONDS_TO_ABANDON:
                _remove(path)
        entries = self._files(ENTRY_SUFFIX)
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
