"""Places buffers in one block of memory, so that those alive at the same time never overlap."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import accumulate

from armrt._kernels import planner
from armrt.errors import InputError, require

__all__ = ["plan"]

ALIGNMENT = 64
_LARGEST = 2**62  # the search counts in 64 bits

# A step is the placing of one buffer. Counting steps, not seconds, makes a plan the same everywhere.
_PLAN_STEPS = 1_500_000
_LOAD_STEPS = 40_000
_TRIALS_A_BUFFER = 200

Buffer = tuple[int, int, int]
"""Start, end and size. It is alive from its start up to, but not at, its end."""


def plan(buffers: Iterable[Sequence[int]]) -> list[int]:
    """An offset for each `(start, end, size)`, chosen to keep the highest `offset + size` low.

    Lifetimes are half-open, so a buffer may take the place of one that ends as it starts. The same
    buffers always get the same offsets.

    >>> plan([(0, 2, 100), (1, 3, 50), (2, 4, 100)])
    [0, 100, 0]
    """
    checked = _checked(buffers)
    return _place(checked, _most_alive(checked), _PLAN_STEPS)


def pack(buffers: Sequence[Buffer]) -> tuple[list[int], int, int]:
    """For back ends: aligned offsets, the bytes of the arena, and the least that any plan needs."""
    aligned = [(start, end, -(-size // ALIGNMENT) * ALIGNMENT) for start, end, size in buffers]
    bound = _most_alive(aligned)
    offsets = _place(aligned, bound, _LOAD_STEPS)
    arena = max((offset + size for offset, (_, _, size) in zip(offsets, aligned, strict=True)), default=0)
    return offsets, arena, bound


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


def _place(buffers: Sequence[Buffer], bound: int, steps: int) -> list[int]:
    """A buffer with no size or no lifetime is in nobody's way, and gets offset 0."""
    offsets = [0] * len(buffers)
    solid = sorted((buffer, index) for index, buffer in enumerate(buffers) if buffer[0] < buffer[1] and buffer[2])
    if solid:
        times = sorted({time for (start, end, _), _ in solid for time in (start, end)})
        rank = {time: index for index, time in enumerate(times)}
        ranked = [(rank[start], rank[end], size) for (start, end, size), _ in solid]
        trials = min(steps // len(solid), _TRIALS_A_BUFFER * len(solid))
        for (_, index), offset in zip(solid, planner.search(ranked, bound, trials), strict=True):
            offsets[index] = offset
    return offsets
