"""A compiled program as plain data. It holds no address, so it can be stored, and `engine.Program` runs it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from armrt.ir.tensor import DType

Numbers = Sequence[int]


class Code(NamedTuple):
    """A program. Each size is given as the number of the register that holds it.

    Buffers are numbered in this order: inputs, outputs, weights, and buffers in the arena.
    """

    machine: Mapping[str, int]
    """The `Machine` of loops/step.pxd."""
    registers: Numbers
    """The initial value of each register. Those that hold static sizes never change."""
    inputs: Sequence[tuple[DType, Numbers, Sequence[bool]]]
    """Each one's type, its shape, and which of its sizes set their registers. The others must equal them, unless -1."""
    outputs: Sequence[tuple[DType, Numbers, int]]
    """Each one's type, shape, and when that is known: 2 from the start, 1 once it is first written, 0 at the end."""
    lifetimes: Sequence[tuple[int, int]]
    """The first and last steps of each buffer in the arena."""
    steps: Sequence[tuple[int, Numbers, int, int, int, int]]
    """A step has a kernel, or -1 if it enters a segment; settings; a count of operands; the bytes of its outputs and
    of its scratch; and the step that it jumps to, or else the complement of the number of its fault."""
    operands: Numbers
    """A buffer and an offset for each operand of each step, and after those for its scratch."""
    segments: Sequence[tuple[int, int, Numbers, Numbers, Numbers, Numbers, Numbers, Numbers]]
    """The first eight fields of `Segment` in engine.pxd."""
    faults: Sequence[tuple[str | None, Numbers]]
    """A message, and the sizes to format into it. With no message, the inputs need another program."""
