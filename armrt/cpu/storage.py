"""Where each tensor lives, and for how long.

Every result starts in a block of its own. A block is then embedded in another wherever that saves a
copy or a buffer, and those left over are packed into the arena.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from armrt import memory
from armrt.backend import PlannedBlock


@dataclass(eq=False, slots=True)
class Block:
    size: int
    home: Hashable = None
    """What it is outside the arena: the number of an input or output, or a `Constant`."""
    scope: object = None
    """The graph that writes it. Blocks share memory only within one, as a branch or loop may not run."""
    first: int | None = None
    last: int = 0
    """The first and last steps that touch it."""
    within: Place | None = None
    offset: int = 0
    """Its place in the arena, once packed."""

    def touch(self, step: int) -> None:
        if self.first is None or step < self.first:
            self.first = step
        self.last = max(self.last, step)


class Place(NamedTuple):
    block: Block
    offset: int
    size: int

    @staticmethod
    def of(block: Block) -> Place:
        return Place(block, 0, block.size)

    def part(self, offset: int, size: int) -> Place:
        return Place(self.block, self.offset + offset, size)

    def resolved(self) -> Place:
        """The same bytes, in a block that is embedded in no other."""
        if self.block.within is None:
            return self
        path, place = [], self
        while place.block.within is not None:
            path.append(place)
            place = place.block.within.part(place.offset, place.size)
        for step in path:  # a long chain of in-place steps is walked only once
            step.block.within = place.part(-step.offset, step.block.size)
        return place


NOWHERE = Place.of(Block(0))
"""The scratch of a step that needs none."""


def touch(places: Iterable[Place], step: int) -> None:
    """Keeps them alive at this step. What has a home outside the arena always is."""
    for place in places:
        if place.block.home is None:
            place.resolved().block.touch(step)


def can_move(place: Place, scope: object) -> bool:
    """Whether `place` is the whole of an arena block of this scope."""
    block, _, size = place.resolved()
    return block.home is None and block.scope is scope and size == block.size


def move(place: Place, target: Place) -> None:
    """Embeds a place that `can_move`, so that whatever writes it writes `target`."""
    block, target = place.resolved().block, target.resolved()
    block.within = target
    if block.first is not None:
        target.block.touch(block.first)
        target.block.touch(block.last)


def pack(candidates: Iterable[Block]) -> tuple[list[PlannedBlock], int, int]:
    """Gives each block that lies in no other its offset. Returns those, the arena's bytes and their lower bound."""
    blocks = [block for block in candidates if block.within is None and block.first is not None and block.size]
    offsets, arena_bytes, lower_bound = memory.pack([(b.first or 0, b.last + 1, b.size) for b in blocks])
    for block, offset in zip(blocks, offsets, strict=True):
        block.offset = offset
    return [PlannedBlock(b.first or 0, b.last, b.offset, b.size) for b in blocks], arena_bytes, lower_bound
