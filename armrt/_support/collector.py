"""Keeps the garbage collector out of compiling, which makes many objects and few that die early."""

from __future__ import annotations

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager

_is_paused = False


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


def free_young_garbage() -> None:
    """All that was made during a pause is young, so this finds its cycles without visiting the rest of the program."""
    gc.collect(0)
