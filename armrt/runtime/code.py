"""A native program as plain data. It holds no address, so it can be stored."""

from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

Numbers = bytes
"""Packed 32-bit integers."""


class Code(TypedDict):
    """Each size is given as the number of the register that holds it.

    Buffers are numbered in this order: inputs, outputs, weights, and buffers in the arena.
    """

    machine: Mapping[str, int]
    """The `Machine` of loops/step.pxd."""
    registers: bytes
    """The initial value of each register, in 64 bits. Those that hold static sizes never change."""
    inputs: Sequence[tuple[Any, Numbers, bytes]]
    """Each one's type, its shape, and which of its sizes set their registers. The others must equal them, unless -1."""
    outputs: Sequence[tuple[Any, Numbers, int]]
    """Each one's type, shape, and when that is known: 2 from the start, 1 once it is first written, 0 at the end."""
    lifetimes: Numbers
    """The first and last steps of each buffer in the arena."""
    steps: Numbers
    """A step has a kernel, or -1 if it enters a segment; counts of settings and of operands; the bytes of its outputs
    and of its scratch; and the step that it jumps to, or else the complement of the number of its fault."""
    settings: Numbers
    """Those of each step in turn."""
    operands: Numbers
    """A buffer and an offset for each operand of each step, and after those for its scratch."""
    segments: Sequence[tuple[int, int, Numbers, Numbers, Numbers, Numbers, Numbers, Numbers]]
    """The first eight fields of `Segment` in engine.pxd."""
    faults: Sequence[tuple[str | None, Sequence[int]]]
    """A message, and the sizes to format into it. With no message, the inputs need another program."""
