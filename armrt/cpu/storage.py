"""Where each tensor lives, and for how long.

Every result starts in a block of its own. A block is then embedded in another wherever that saves a
copy or a buffer, and those left over are packed into the arena.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable

from armrt import memory
from armrt._support.records import NamedTuple
from armrt.backend import PlannedBlock
from armrt.ir.sizes import typical


class Block:
    __slots__ = ("births", "first", "home", "last", "scope", "size", "within")

    def __init__(self, size: int, home: Hashable = None, scope: object = None) -> None:
        self.size = size
        self.home = home
        """What it is outside the arena: the number of an input or output, or a `Constant`."""
        self.scope = scope
        """The graph that writes it. Blocks share memory only within one, as a branch or loop may not run."""
        self.first: int | None = None
        self.last = 0
        """The first and last steps that touch it."""
        self.within: Place | None = None
        self.births: dict[int, int] | None = None
        """For a block whose size depends on the path taken: each step that gives it a new size, and that size."""

    def all_births(self, otherwise: int) -> dict[int, int]:
        return {otherwise if self.first is None else self.first: self.size} if self.births is None else self.births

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


def touch(places: Iterable[Place], step: int) -> None:
    """Extends the lifetimes of their blocks to include this step."""
    for place in places:
        place.resolved().block.touch(step)


def can_move(place: Place, scope: object) -> bool:
    """Whether `place` is the whole of an arena block of this scope."""
    block, _, size = place.resolved()
    return block.home is None and block.scope is scope and size == block.size


def move(place: Place, target: Place) -> None:
    """Embeds a place that `can_move`, so that whatever writes it writes `target`."""
    block, target = place.resolved().block, target.resolved()
    block.within = target
    if block.births is not None or target.block.births is not None:
        target.block.births = (target.block.births or {}) | block.all_births(target.block.last)
    if block.first is not None:
        target.block.touch(block.first)
        target.block.touch(block.last)


class Plan(NamedTuple):
    """The arena, as it is searched for typical sizes."""

    blocks: list[Block]
    """The blocks that are embedded in no other, in the order of their offsets."""
    layout: list[PlannedBlock]
    arena_bytes: int
    lower_bound_bytes: int


def pack(candidates: Iterable[Block]) -> Plan:
    blocks = [block for block in candidates if block.within is None and block.first is not None and block.size]
    buffers = [(block.first or 0, block.last + 1, max(typical(block.size), 1)) for block in blocks]
    offsets, arena_bytes, lower_bound = memory.pack(buffers)
    layout = [PlannedBlock(first, end - 1, at, size) for (first, end, size), at in zip(buffers, offsets, strict=True)]
    order = sorted(range(len(blocks)), key=offsets.__getitem__)
    return Plan([blocks[index] for index in order], layout, arena_bytes, lower_bound)
