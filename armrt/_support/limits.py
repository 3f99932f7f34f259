"""How large a model may be. Each limit is well above real use; docs/limits.md lists them."""

from __future__ import annotations

import sys

from armrt.errors import UnsupportedError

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


def check_folding(elements: int, stored: int = 0) -> None:
    """Call it before computing a constant or a table whose size a file chooses, from `stored` elements of data."""
    if elements > MOST_FOLDED_ELEMENTS + _FOLDED_FOR_EACH_STORED * stored:
        raise UnsupportedError(f"computing a constant would pass the limit of {MOST_FOLDED_ELEMENTS:,} elements")


def endless_loop() -> UnsupportedError:
    return UnsupportedError(
        f"a loop has passed the limit of {MOST_ITERATIONS:,} iterations in a call, and may never end"
    )
