"""Frees what compiling leaves behind, between its phases and at the end. Few of its many objects die in between."""

from __future__ import annotations

import gc
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])

_FEWEST_WORTH_COLLECTING = 100_000  # new objects, which take about 10 MB

_is_paused = False
_memos: list[Any] = []


@contextmanager
def collector_paused() -> Iterator[None]:
    """Pauses the collector. If threads overlap, the one that stopped it is the one that starts it again."""
    global _is_paused
    was_enabled = gc.isenabled()
    try:
        if was_enabled:
            _is_paused = True
            gc.disable()
        yield
    finally:
        if was_enabled:
            _is_paused = False
            gc.enable()


def _resume_in_child() -> None:
    """Ends a pause after a fork, since the thread that began it does not exist in the child."""
    global _is_paused
    if _is_paused:
        _is_paused = False
        gc.enable()


os.register_at_fork(after_in_child=_resume_in_child)


def memoized(function: Function) -> Function:
    """For a pure function that compiling calls again and again. Its results are dropped with the other garbage."""
    _memos.append(memo := lru_cache(maxsize=1024)(function))
    return cast("Function", memo)


def free_phase_garbage() -> None:
    """Lets the next phase reuse the last one's memory, which Python would seldom give back to the system."""
    if gc.get_count()[0] >= _FEWEST_WORTH_COLLECTING:
        _collect(0)


def free_young_garbage() -> None:
    """All that a pause made is in the two young generations, so this need not visit the rest of the program."""
    _collect(1)


def _collect(generation: int) -> None:
    for memo in _memos:
        memo.cache_clear()
    gc.collect(generation)
