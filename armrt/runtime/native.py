"""A variant that is one native program, and what runs it."""

# ruff: noqa: PLC0415 - a model that only runs needs no reports

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from armrt._kernels.engine import Program

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

    from armrt._kernels.engine import Arena
    from armrt.ir.tensor import Array, Shape
    from armrt.runtime.code import Code
    from armrt.runtime.reports import Memory, Placement
    from armrt.runtime.variant import Details


class Native:
    def __init__(
        self,
        code: Code,
        weights: Sequence[Array],
        step_names: Sequence[tuple[str, str, str]],
        describe: Callable[[Program], Sequence[Any]] | None = None,
    ) -> None:
        self.code, self.weights = code, weights
        self.step_names = step_names
        """The layer, the operator and the kernel of each step."""
        self.describe = describe
        """Gives the steps, with the sizes that a program last ran them for."""
        self.details: Details | None = None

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
        times = np.zeros(self.program.step_count)
        results = self.program.run(inputs, outputs, times)
        seconds += times.tolist()
        return results

    @property
    def shapes(self) -> list[Shape] | None:
        return self.program.input_shapes()

    @property
    def placement(self) -> list[Placement]:
        from armrt.runtime.reports import placement_of

        return placement_of(self._native.step_names)

    @property
    def blocks(self) -> list[tuple[int, int, int, int]]:
        if not self.program.is_sized:
            self.prepare(self.shapes or ())
        return [block for block in self.program.layout() if block[3]]

    @property
    def memory(self) -> Memory:
        from armrt.runtime.reports import memory_of

        return memory_of(self.blocks, self.program.step_count, self._native.weights)

    @property
    def steps(self) -> Sequence[Any]:
        assert self._native.describe is not None
        return self._native.describe(self.program)
