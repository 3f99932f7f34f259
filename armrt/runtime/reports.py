"""What a model tells of its steps and its memory."""

from __future__ import annotations

from armrt._support.records import Frozen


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
