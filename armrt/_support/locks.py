"""Locks that survive a fork. The child has none of the other threads, so nothing would release theirs."""

from __future__ import annotations

import os
from _thread import LockType, allocate_lock  # what `threading` offers, without the import
from _weakref import ref
from collections.abc import Callable
from typing import Any, Generic, TypeVar

Result = TypeVar("Result")

_locks: set[ref[LockType]] = set()


def new_lock() -> LockType:
    """A lock that a forked child finds free. So what it guards must stay valid wherever its holder stops."""
    lock = allocate_lock()
    _locks.add(ref(lock, _locks.discard))  # see interning.py for why this is no WeakSet
    return lock


def _release_all() -> None:
    for lock in [reference() for reference in list(_locks)]:
        if lock and lock.locked():
            lock.release()


os.register_at_fork(after_in_child=_release_all)


class cached_property(Generic[Result]):  # noqa: N801 - it stands in for the one in functools
    """Before Python 3.12 the standard one takes a lock, which all instances share and a fork can leave held."""

    def __init__(self, compute: Callable[[Any], Result]) -> None:
        self._compute = compute

    def __get__(self, instance: object, owner: type | None = None) -> Result:
        result = vars(instance)[self._compute.__name__] = self._compute(instance)
        return result
