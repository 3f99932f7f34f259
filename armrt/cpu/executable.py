"""A schedule, bound to its weights and to an arena."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from armrt._kernels.engine import Arena, Pages, Program, copy_densely
from armrt._support import snapshot
from armrt._support.budget import reserve
from armrt._support.collector import free_phase_garbage
from armrt._support.locks import cached_property
from armrt._support.records import Frozen, replace
from armrt.backend import Memory, PlannedBlock, Step
from armrt.cpu.assembler import Assembler
from armrt.cpu.machine import Machine
from armrt.cpu.remembering import remembered, remembering
from armrt.cpu.schedule import Schedule
from armrt.ir.graph import Graph, Value
from armrt.ir.sizes import Size
from armrt.ir.tensor import Array
from armrt.memory import ALIGNMENT
from armrt.runtime.native import Native, NativeRunner

_FEWEST_MAPPED_BYTES = 1 << 15


def _room(size: int) -> Array:
    """Aligned memory that is not touched yet. Large blocks that are made together can share huge pages."""
    if size >= _FEWEST_MAPPED_BYTES:
        try:
            return np.frombuffer(memoryview(Pages(size + ALIGNMENT, is_lazy=True)), np.uint8, size)
        except OSError as error:
            raise MemoryError(f"the system refused {size:,} bytes for weights") from error
    block = np.empty(size + ALIGNMENT, np.uint8)
    return block[-block.__array_interface__["data"][0] % ALIGNMENT :][:size]


@remembered
def _stored(value: Value, *, block: Array) -> Array:
    """A constant's elements, dense and aligned, in memory that owes nothing to the model's file."""
    snapshot.drop_pages()
    copy_densely(block, value.array())
    return block


class CpuExecutable(Frozen, eq=False):
    """A native program as one part of a model, with an arena of its own."""

    native: Native
    steps: Sequence[Step]
    memory: Memory
    blocks: Sequence[PlannedBlock]
    memory_limit: int | None

    @cached_property
    def _runner(self) -> NativeRunner:
        return self.native.start(Arena(self.memory_limit, self.memory.weight_bytes))

    def call(
        self, inputs: Sequence[Array], seconds: list[float] | None, outputs: Sequence[Array] | None = None
    ) -> list[Array]:
        """The outputs, whatever their shapes turn out to be."""
        results = self._runner.run(inputs, outputs, seconds)
        if results is None:
            raise ValueError("the program was compiled for other inputs")
        return results

    def run(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        self.call(inputs, None, outputs)

    def time_steps(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> list[float]:
        seconds: list[float] = []
        self.call(inputs, seconds, outputs)
        return seconds

    def clone(self) -> CpuExecutable:
        return replace(self)


def _described(steps: Sequence[Step], registers: Mapping[Size, int], memos: object, program: Program) -> list[Step]:
    """`memos` is held only to keep what lowerings remember alive, for as long as the program."""
    numbers = {root: program.register(register) for root, register in registers.items()}
    return [step.with_numbers(numbers) for step in steps]


def build(graph: Graph, machine: Machine, limit: int | None) -> CpuExecutable:
    with remembering() as memos:
        schedule = Schedule(graph, machine)
        free_phase_garbage()
        plan, assembler = schedule.plan, Assembler(graph, schedule)
        code, weight_bytes = assembler.code(), sum(value.type.nbytes for value in schedule.constants.values())
        reserve(weight_bytes + (0 if graph.is_dynamic else plan.arena_bytes))
        # A weight is in memory twice while it is being packed, so the largest go first, when there is least else.
        largest_first = sorted(schedule.constants.items(), key=lambda item: -item[1].type.nbytes)
        rooms = {key: _room(value.type.nbytes) for key, value in largest_first}
        blocks = {key: _stored(value, block=rooms.pop(key)) for key, value in largest_first}
    weights = [blocks[key] for key in schedule.constants]
    steps = [entry.step for entry in schedule.entries]
    names = [(step.layers[0] if step.layers else step.op, step.op, step.kernel) for step in steps]
    native = Native(code, weights, names, None, partial(_described, steps, assembler.registers.of_roots, memos))
    memory = Memory(plan.arena_bytes, plan.lower_bound_bytes, weight_bytes)
    return CpuExecutable(native, [step.with_numbers(None) for step in steps], memory, plan.layout, limit)
