"""A variant that is one native program: plain data that holds no address, so it can be stored, and what runs it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate
from typing import TYPE_CHECKING, Any

import numpy as np

from armrt._kernels.engine import Program
from armrt._support.records import NamedTuple

if TYPE_CHECKING:
    from armrt._kernels.engine import Arena
    from armrt.ir.tensor import Array, DType, Shape
    from armrt.runtime.reports import Memory, Placement
    from armrt.runtime.variant import Details

_ALIGNMENT = 64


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


class Native(NamedTuple):
    code: Code
    weights: Sequence[Array]
    step_names: Sequence[tuple[str, str, str]]
    """The layer, the operator and the kernel of each step."""
    details: Details | None = None
    describe: Callable[[Program], Sequence[Any]] | None = None
    """Gives the steps, with the sizes that a program last ran them for."""

    def start(self, arena: Arena) -> NativeRunner:
        return NativeRunner(self, arena)


class NativeRunner:
    def __init__(self, native: Native, arena: Arena) -> None:
        self.program = Program(native.code, native.weights, arena)
        self.prepare = self.program.prepare
        self._native = native

    def run(
        self, inputs: Sequence[Array], outputs: Sequence[Any] | None = None, seconds: list[float] | None = None
    ) -> list[Array] | None:
        if seconds is None:
            return self.program.run(inputs, outputs)
        times = np.zeros(len(self._native.code.steps))
        results = self.program.run(inputs, outputs, times)
        seconds += times.tolist()
        return results

    @property
    def shapes(self) -> list[Shape] | None:
        inputs = self._native.code.inputs
        if not self.program.is_sized and any(any(are_roots) for _, _, are_roots in inputs):
            return None
        return [tuple(map(self.program.register, shape)) for _, shape, _ in inputs]

    @property
    def placement(self) -> list[Placement]:
        from armrt.runtime.reports import Placement  # noqa: PLC0415 - a model that only runs never needs it

        return [Placement(name, op, "cpu", kernel, None) for name, op, kernel in self._native.step_names]

    @property
    def blocks(self) -> list[tuple[int, int, int, int]]:
        if not self.program.is_sized:
            self.prepare(self.shapes or ())
        return [block for block in self.program.layout() if block[3]]

    @property
    def memory(self) -> Memory:
        from armrt.runtime.reports import Memory  # noqa: PLC0415 - as above

        changes, top = [0] * (len(self._native.code.steps) + 2), 0
        for first, last, offset, size in self.blocks:
            aligned = -(-size // _ALIGNMENT) * _ALIGNMENT
            changes[first] += aligned
            changes[last + 1] -= aligned
            top = max(top, offset + aligned)
        # The buffers of a branch that was not taken may be left from a larger call.
        return Memory(top, min(max(accumulate(changes)), top), sum(x.nbytes for x in self._native.weights))

    @property
    def steps(self) -> Sequence[Any]:
        assert self._native.describe is not None
        return self._native.describe(self.program)
