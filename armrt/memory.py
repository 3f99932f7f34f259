"""Places buffers in one block of memory, so that those alive at the same time never overlap."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import accumulate

from armrt.errors import InputError, require

__all__ = ["plan"]

ALIGNMENT = 64
_LARGEST = 2**62  # the search counts in 64 bits

Buffer = tuple[int, int, int]
"""Start, end and size. It is alive from its start up to, but not at, its end."""


def plan(buffers: Iterable[Sequence[int]]) -> list[int]:
    """An offset for each `(start, end, size)`, chosen to keep the highest `offset + size` low.

    Lifetimes are half-open, so a buffer may take the place of one that ends as it starts. The same
    buffers always get the same offsets.

    >>> plan([(0, 2, 100), (1, 3, 50), (2, 4, 100)])
    [0, 100, 0]
    """
    return _place(_checked(buffers))


def pack(buffers: Sequence[Buffer]) -> tuple[list[int], int, int]:
    """For back ends: aligned offsets, the bytes of the arena, and the least that any plan needs."""
    aligned = [(start, end, -(-size // ALIGNMENT) * ALIGNMENT) for start, end, size in buffers]
    offsets = _place(aligned)
    arena = max((offset + size for offset, (_, _, size) in zip(offsets, aligned, strict=True)), default=0)
    return offsets, arena, _most_alive(aligned)


def _checked(buffers: Iterable[Sequence[int]]) -> list[Buffer]:
    try:
        checked = [(operator.index(start), operator.index(end), operator.index(size)) for start, end, size in buffers]
    except (TypeError, ValueError) as error:
        raise InputError(f"plan takes a list of (start, end, size), all integers: {error}") from None
    for index, (start, end, size) in enumerate(checked):
        require(start <= end, f"buffer {index} ends at {end}, before its start at {start}")
        require(size >= 0, f"buffer {index} has the negative size {size}")
    require(sum(size for _, _, size in checked) < _LARGEST, "the sizes must total less than 2**62")
    return checked


def _most_alive(buffers: Sequence[Buffer]) -> int:
    changes: Counter[int] = Counter()
    for start, end, size in buffers:
        changes[start] += size
        changes[end] -= size
    return max(accumulate(changes[time] for time in sorted(changes)), default=0)


def _place(buffers: Sequence[Buffer]) -> list[int]:
    """Largest first, each in the lowest gap that holds it."""
    offsets = [0] * len(buffers)
    placed: list[tuple[int, int, int, int]] = []
    for index in sorted(range(len(buffers)), key=lambda i: -buffers[i][2]):
        start, end, size = buffers[index]
        for low, high, _, _ in sorted(other for other in placed if other[2] < end and start < other[3]):
            if low >= offsets[index] + size:
                break
            offsets[index] = max(offsets[index], high)
        placed.append((offsets[index], offsets[index] + size, start, end))
    return offsets
