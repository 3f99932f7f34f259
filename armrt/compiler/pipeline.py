"""Runs the parts of a graph that is divided among back ends, one after another."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate

from armrt._support.records import NamedTuple
from armrt.backend import Executable, Memory, PlannedBlock, Step, copy_reasons, planned_blocks
from armrt.ir.tensor import Array, TensorType
from armrt.runtime.sharing import shared_array


class Part(NamedTuple):
    executable: Executable
    inputs: list[int]
    outputs: list[int]


def stacked_blocks(executables: Iterable[Executable]) -> list[PlannedBlock]:
    """One plan for executables that run in a row. Each has an arena of its own, shown above the one before."""
    blocks: list[PlannedBlock] = []
    steps = base = 0
    for executable in executables:
        own = planned_blocks(executable)
        blocks += [PlannedBlock(steps + x.first, steps + x.last, base + x.offset, x.size) for x in own]
        steps += len(executable.steps)
        base += executable.memory.arena_bytes if own else 0
    return blocks


class Pipeline:
    """Executables in a row. Tensors are numbered: inputs, outputs, then those passed between parts."""

    def __init__(self, parts: Sequence[Part], passed: Sequence[TensorType]) -> None:
        self._parts = parts
        self._passed = passed
        self._buffers: list[Array] | None = None

    @property
    def steps(self) -> list[Step]:
        return [step for part in self._parts for step in part.executable.steps]

    @property
    def memory(self) -> Memory:
        passed = sum(tensor.nbytes for tensor in self._passed)
        parts = [part.executable.memory for part in self._parts]
        return Memory(
            passed + sum(part.arena_bytes for part in parts),
            passed + sum(part.lower_bound_bytes for part in parts),
            sum(part.weight_bytes for part in parts),
        )

    @property
    def blocks(self) -> list[PlannedBlock]:
        return stacked_blocks(part.executable for part in self._parts)

    @property
    def copy_reasons(self) -> list[tuple[int, str]]:
        executables = [part.executable for part in self._parts]
        firsts = accumulate((len(executable.steps) for executable in executables), initial=0)
        return [
            (first + step, why) for x, first in zip(executables, firsts, strict=False) for step, why in copy_reasons(x)
        ]

    def run(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        for executable, sources, targets in self._bound(inputs, outputs):
            executable.run(sources, targets)

    def time_steps(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> list[float]:
        parts = self._bound(inputs, outputs)
        return [seconds for executable, *arrays in parts for seconds in executable.time_steps(*arrays)]

    def clone(self) -> Pipeline:
        return Pipeline([part._replace(executable=part.executable.clone()) for part in self._parts], self._passed)

    def _bound(
        self, inputs: Sequence[Array], outputs: Sequence[Array]
    ) -> Iterator[tuple[Executable, list[Array], list[Array]]]:
        if self._buffers is None:
            self._buffers = [shared_array(x.shape, x.dtype) for x in self._passed]  # a GPU uses them in place
        arrays = [*inputs, *outputs, *self._buffers]
        for executable, sources, targets in self._parts:
            yield executable, [arrays[index] for index in sources], [arrays[index] for index in targets]
