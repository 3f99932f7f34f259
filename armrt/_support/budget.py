"""Counts the layers and the bytes of one compilation, and stops it at the limits."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from armrt._support.limits import MOST_LAYERS, check_memory, exhaustion_as_errors
from armrt.errors import UnsupportedError


class _Budget:
    def __init__(self, memory_limit: int | None) -> None:
        self.memory_limit, self.nbytes, self.layers = memory_limit, 0, 0


_budget: ContextVar[_Budget | None] = ContextVar("budget", default=None)


@contextmanager
def budget(memory_limit: int | None = None) -> Iterator[None]:
    """Holds one compilation to the limits on memory and layers, however many parts and subgraphs it has."""
    token = _budget.set(_Budget(memory_limit))
    try:
        with exhaustion_as_errors():
            yield
    finally:
        _budget.reset(token)


def count_layers(count: int) -> None:
    if spent := _budget.get():
        spent.layers += count
        if spent.layers > MOST_LAYERS:
            raise UnsupportedError(f"with its loops unrolled, the model passes the limit of {MOST_LAYERS:,} layers")


def reserve(nbytes: int) -> None:
    """A back end calls this before it allocates weights or an arena."""
    if spent := _budget.get():
        spent.nbytes += nbytes
        check_memory(spent.nbytes, spent.memory_limit)
