"""Chooses work groups, and cuts a kernel's range into pieces that no watchdog will end."""

from __future__ import annotations

import itertools
from typing import NamedTuple

from armrt.gpu.code import Grid, Kernel, blocks
from armrt.gpu.traits import USUAL_GROUP, Traits

# Panfrost ends a job after 500 ms. This many multiply-adds take half of that at 1 G a second.
LONGEST_PIECE = 2**28
_MOST_GROUPS = 65535  # along one axis, on NVIDIA's driver


class Wish(NamedTuple):
    """The work group to aim for: its threads, and the most of them that lie along the first axis."""

    threads: int = USUAL_GROUP
    width: int = 16


class Launch(NamedTuple):
    kernel: Kernel
    wish: Wish
    work: int


class Piece(NamedTuple):
    """The arguments of one `enqueue_nd_range_kernel`."""

    extent: tuple[int, ...]
    group: Grid
    offset: tuple[int, ...]


def work_group(launch: Launch, traits: Traits, kernel_limit: int) -> Grid:
    """Powers of two, as near to the wish as the limits allow without leaving many threads idle."""
    if launch.kernel.group:
        return launch.kernel.group
    room = min(launch.wish.threads, traits.largest_group, kernel_limit)
    group = [1, 1, 1]
    for axis, most in ((0, launch.wish.width), (1, room), (2, room), (0, room)):
        count = launch.kernel.grid[axis]
        while room >= 2 and 2 * group[axis] <= min(most, traits.largest_extents[axis]):
            if 3 * blocks(count, 2 * group[axis]) * 2 * group[axis] > 4 * count:
                break
            group[axis] *= 2
            room //= 2
    return group[0], group[1], group[2]


def pieces(launch: Launch, group: Grid) -> list[Piece]:
    counts = list(map(blocks, launch.kernel.grid, group))
    spans = [min(count, _MOST_GROUPS) for count in counts]
    cuts = blocks(launch.work, LONGEST_PIECE)
    for axis in (2, 1, 0):
        spans[axis] = min(spans[axis], max(counts[axis] // max(cuts, 1), 1))
        cuts = blocks(cuts, counts[axis])
    ranges = (
        [(first * size, min(span, count - first) * size) for first in range(0, count, span)]
        for count, span, size in zip(counts, spans, group, strict=True)
    )
    return [
        Piece(tuple(extent for _, extent in parts), group, tuple(offset for offset, _ in parts))
        for parts in itertools.product(*ranges)
    ]
