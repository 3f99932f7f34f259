"""What a model tells of its steps and its memory."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import accumulate
from typing import TYPE_CHECKING

from armrt._support.records import Frozen

if TYPE_CHECKING:
    from armrt.ir.tensor import Array

_ALIGNMENT = 64


class Placement(Frozen):
    """Where one step runs. `reason` says why back ends that were preferred did not take it.

    On the GPU it also says why an input or output of the last call was copied.
    """

    name: str
    op: str
    backend: str
    kernel: str
    reason: str | None


class Memory(Frozen):
    """What a model holds for one set of input shapes."""

    arena_bytes: int
    lower_bound_bytes: int
    """The most aligned bytes alive at once, scratch included. No plan could do with fewer."""
    weight_bytes: int


def placement_of(step_names: Iterable[tuple[str, str, str]]) -> list[Placement]:
    """For a native program."""
    return [Placement(name, op, "cpu", kernel, None) for name, op, kernel in step_names]


def memory_of(blocks: Iterable[tuple[int, int, int, int]], steps: int, weights: Iterable[Array]) -> Memory:
    """For a native program, from the first step, last step, offset and size of each buffer in its arena."""
    changes, top = [0] * (steps + 2), 0
    for first, last, offset, size in blocks:
        aligned = -(-size // _ALIGNMENT) * _ALIGNMENT
        changes[first] += aligned
        changes[last + 1] -= aligned
        top = max(top, offset + aligned)
    # The buffers of a branch that was not taken may be left from a larger call.
    return Memory(top, min(max(accumulate(changes)), top), sum(x.nbytes for x in weights))
