"""How large a model may be. Each limit is well above real use; docs/limits.md lists them."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from armrt.errors import OutOfMemoryError, UnsupportedError

LARGEST_BYTES = sys.maxsize
"""Of a tensor, or of all that a model holds. Every offset then fits a `Py_ssize_t`, on 32-bit too."""
LARGEST_FILE_BYTES = min(16 << 30, LARGEST_BYTES)
LARGEST_EXPANSION_BYTES = 1 << 30
"""Of a tensor that a file does not spell out: a sparse one, or a state."""
MOST_ELEMENTS = (1 << 31) - 1
MOST_AXES = 24
LONGEST_SIDE = 1 << 24
"""Of what a window slides over, or is resized, mirrored or transformed: each builds a table as long."""
LONGEST_WINDOW = 1 << 20
"""Along one axis. It also bounds strides, dilations and padding."""
MOST_LAYERS = 100_000
"""With functions expanded and loops unrolled."""
DEEPEST_NESTING = 32
MOST_FOLDED_ELEMENTS = 1 << 26
"""That one operator may compute at load, beyond what the size of the weights behind it explains."""
_FOLDED_FOR_EACH_STORED = 64  # ample for padding weights out to whole tiles, or transforming them
MOST_TURNS = 1 << 22
"""Of loops, in one call."""


@dataclass
class _Budget:
    memory_limit: int | None
    nbytes: int = 0
    layers: int = 0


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


def check_memory(nbytes: int, memory_limit: int | None) -> None:
    """By default the limit is the machine's memory: Linux would promise more, and then kill the process."""
    needs = f"the model needs at least {nbytes:,} bytes"
    if nbytes > LARGEST_BYTES:
        raise OutOfMemoryError(f"{needs}, which is more than this Python can address")
    if memory_limit is not None and nbytes > memory_limit:
        raise OutOfMemoryError(f"{needs}, and memory_limit is {memory_limit:,}; raise it, or use smaller inputs")
    if memory_limit is None and nbytes > (installed := os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")):
        raise OutOfMemoryError(f"{needs}, and this machine has {installed:,}; to use swap, set a higher memory_limit")


def check_folding(elements: int, stored: int = 0) -> None:
    """Call it before computing a constant or a table whose size a file chooses, from `stored` elements of data."""
    if elements > MOST_FOLDED_ELEMENTS + _FOLDED_FOR_EACH_STORED * stored:
        raise UnsupportedError(f"computing a constant would pass the limit of {MOST_FOLDED_ELEMENTS:,} elements")


def endless_loop() -> UnsupportedError:
    return UnsupportedError(f"a loop has passed the limit of {MOST_TURNS:,} turns in a call, and may never end")


def out_of_memory(error: MemoryError) -> OutOfMemoryError:
    return OutOfMemoryError(f"out of memory{f' ({error})' if str(error) else ''}; free some, or use a smaller model")


@contextmanager
def exhaustion_as_errors() -> Iterator[None]:
    """Reports the limits that Python itself enforces. Cython checks each number that it narrows for a kernel."""
    try:
        yield
    except OutOfMemoryError:
        raise
    except MemoryError as error:
        raise out_of_memory(error) from error
    except OverflowError as error:
        raise UnsupportedError(f"a size or an offset in the model is too large: {error}") from error
    except RecursionError:
        raise UnsupportedError("the model nests deeper than Python's recursion limit allows") from None
