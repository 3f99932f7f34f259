"""How large a model may be, and the errors beyond that. Each limit is well above real use; see docs/limits.md."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from armrt.errors import OutOfMemoryError, UnsupportedError

LARGEST_BYTES = sys.maxsize
"""The size of a tensor, or of all that a model holds. Every offset then fits a `Py_ssize_t`, on 32-bit too."""
LARGEST_FILE_BYTES = min(16 << 30, LARGEST_BYTES)
LARGEST_EXPANSION_BYTES = 1 << 30
"""The size of a tensor whose elements are not all in the file: a sparse one, or a state."""
MOST_ELEMENTS = (1 << 31) - 1
MOST_AXES = 24
LONGEST_SIDE = 1 << 24
"""The length of an axis that is resized or transformed. Beyond it, float32 cannot tell positions apart."""
LONGEST_WINDOW = 1 << 20
"""Along one axis. It also bounds strides, dilations and padding."""
MOST_LAYERS = 100_000
"""With functions expanded and loops unrolled."""
DEEPEST_NESTING = 32
MOST_FOLDED_ELEMENTS = 1 << 26
"""The elements that one operator may compute at load, plus an allowance for each stored element that it reads."""
_FOLDED_FOR_EACH_STORED = 64  # ample for padding weights out to whole tiles, or transforming them
MOST_ITERATIONS = 1 << 22
"""The iterations of all loops in one call."""
MOST_GROWING_ITERATIONS = 1 << 16
"""Those of them that make a tensor larger. Each copies more than the last, so millions would take days."""


def check_folding(elements: int, stored: int = 0) -> None:
    """Call it before computing a constant or a table whose size a file chooses, from `stored` elements of data."""
    if elements > MOST_FOLDED_ELEMENTS + _FOLDED_FOR_EACH_STORED * stored:
        raise UnsupportedError(f"computing a constant would pass the limit of {MOST_FOLDED_ELEMENTS:,} elements")


def endless_loop() -> UnsupportedError:
    limits = f"{MOST_ITERATIONS:,} iterations in a call, or {MOST_GROWING_ITERATIONS:,} that make a tensor grow"
    return UnsupportedError(f"a loop has passed the limit of {limits}, and may never end")


def most_memory(memory_limit: int | None) -> int:
    """By default the limit is the machine's memory: Linux would promise more, and then kill the process."""
    return min(memory_limit or os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), LARGEST_BYTES)


def check_memory(nbytes: int, memory_limit: int | None) -> None:
    needs = f"the model needs at least {nbytes:,} bytes"
    if nbytes > LARGEST_BYTES:
        raise OutOfMemoryError(f"{needs}, which is more than this Python can address")
    if memory_limit is not None and nbytes > memory_limit:
        raise OutOfMemoryError(f"{needs}, and memory_limit is {memory_limit:,}; raise it, or use smaller inputs")
    if memory_limit is None and nbytes > (installed := most_memory(None)):
        raise OutOfMemoryError(f"{needs}, and this machine has {installed:,}; to use swap, set a higher memory_limit")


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
