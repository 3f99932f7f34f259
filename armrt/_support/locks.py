"""Locks that survive a fork. The child has none of the other threads, so nothing would release theirs."""

from __future__ import annotations

import _imp
import os
import sys
import time
from _thread import LockType, allocate_lock, get_ident  # what `threading` offers, without the import
from _weakref import ref
from collections.abc import Callable
from types import FrameType
from typing import TYPE_CHECKING, Any

_locks: set[ref[LockType]] = set()


def new_lock() -> LockType:
    """A lock that a forked child finds free. So what it guards must stay valid wherever its holder stops."""
    lock = allocate_lock()
    _locks.add(ref(lock, _locks.discard))  # see interning.pyx for why this is no WeakSet
    return lock


def _release_all() -> None:
    for lock in [reference() for reference in list(_locks)]:
        if lock and lock.locked():
            lock.release()


def _is_importing(frame: FrameType | None) -> bool:
    """Whether a thread that has reached this frame is importing a part of armrt, or something for armrt."""
    is_in_import = False
    while frame is not None:
        is_in_import |= frame.f_code.co_filename.startswith("<frozen importlib") or frame.f_code.co_name == "<module>"
        if is_in_import and str(frame.f_globals.get("__name__")).partition(".")[0] == "armrt":
            return True
        frame = frame.f_back
    return False


def _await_imports() -> None:
    """Holds a fork back while another thread imports, since the child would wait for that module for ever.

    It returns with Python's import lock, so that no other import begins.
    """
    _imp.acquire_lock()
    while any(_is_importing(frame) for thread, frame in sys._current_frames().items() if thread != get_ident()):
        _imp.release_lock()
        time.sleep(0.001)
        _imp.acquire_lock()


os.register_at_fork(before=_await_imports, after_in_parent=_imp.release_lock, after_in_child=_imp.release_lock)
os.register_at_fork(after_in_child=_release_all)


if TYPE_CHECKING:
    from functools import cached_property as cached_property
else:

    class cached_property:  # noqa: N801 - it stands in for the one in functools
        """Before Python 3.12 the standard one takes a lock, which all instances share and a fork can leave held."""

        def __init__(self, compute: Callable[[Any], Any]) -> None:
            self._compute = compute

        def __get__(self, instance: object, owner: type | None = None) -> Any:
            result = vars(instance)[self._compute.__name__] = self._compute(instance)
            return result
