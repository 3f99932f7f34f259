"""A schedule, bound to its weights and to an arena."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial

from armrt._kernels.engine import Arena, Program
from armrt._support.budget import reserve
from armrt._support.collector import free_phase_garbage
from armrt._support.locks import cached_property
from armrt._support.records import Frozen, replace
from armrt.backend import Memory, PlannedBlock, Step
from armrt.cpu.assembler import Assembler
from armrt.cpu.machine import Machine
from armrt.cpu.remembering import remembering
from armrt.cpu.schedule import Schedule
from armrt.cpu.weights import stored
from armrt.ir.graph import Graph
from armrt.ir.sizes import Size
from armrt.ir.tensor import Array
from armrt.runtime.native import Native, NativeRunner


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
        weights = stored(schedule.constants.values())
    steps = [entry.step for entry in schedule.entries]
    names = [(step.layers[0] if step.layers else step.op, step.op, step.kernel) for step in steps]
    native = Native(code, weights, names, partial(_described, steps, assembler.registers.of_roots, memos))
    memory = Memory(plan.arena_bytes, plan.lower_bound_bytes, weight_bytes)
    return CpuExecutable(native, [step.with_numbers(None) for step in steps], memory, plan.layout, limit)
