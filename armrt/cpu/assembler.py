"""Turns a schedule into `Code`: every size gets a register and the instructions that compute it."""

from __future__ import annotations

import functools
from collections import ChainMap
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from armrt._kernels.engine import OPERATIONS
from armrt.cpu.schedule import Entry, Schedule, Segment
from armrt.cpu.storage import Block, Place
from armrt.ir.graph import Graph
from armrt.ir.sizes import Size, equal, is_dynamic, select
from armrt.ir.tensor import plain_type

if TYPE_CHECKING:
    from armrt.runtime.code import Code


def _packed(numbers: Sequence[int], dtype: type = np.int32) -> bytes:
    return np.array(numbers, dtype).tobytes()


class Registers:
    """Gives out registers, and writes the instructions of one segment after another."""

    def __init__(self) -> None:
        self.initial: list[int] = []
        self.instructions: list[int] = []
        self.of_roots: dict[Size, int] = {}
        self.computed = ChainMap[Any, int]()
        """The sizes that have been computed on every path to this segment."""
        self._static: dict[int, int] = {}

    def new(self, number: int = 0) -> int:
        self.initial.append(number)
        return len(self.initial) - 1

    def of(self, size: Any) -> int:
        if type(size) is not Size:
            return self._static[size] if size in self._static else self._static.setdefault(size, self.new(int(size)))
        if size.kind == "root":
            return self.of_roots[size]
        if size not in self.computed:
            self.computed[size] = self._compute(size)
        return self.computed[size]

    def of_all(self, sizes: Iterable[Any]) -> list[int]:
        return [self._static.get(size) or self.of(size) for size in sizes]

    def define(self, root: Size) -> int:
        return self.of_roots[root] if root in self.of_roots else self.of_roots.setdefault(root, self.new())

    def emit(self, operation: str, *operands: int, target: int | None = None) -> int:
        target = self.new() if target is None else target
        self.instructions += OPERATIONS.index(operation), target, *(operands * 3)[:3]
        return target

    def forget(self, roots: set[Size]) -> None:
        for computed in self.computed.maps:
            for size in [size for size in computed if not roots.isdisjoint(size.roots)]:
                del computed[size]

    def _compute(self, size: Size) -> int:
        if size.kind == "broadcast":
            return self.of(functools.reduce(lambda a, b: select(equal(a, 1), b, a), size.operands))
        if size.kind != "sum":
            return self.emit(size.kind, *self.of_all(size.operands))
        products = (
            self._folded("mul", [*monomial, *[n] * (n != 1 or not monomial)]) for monomial, n in size.terms.items()
        )
        return functools.reduce(functools.partial(self.emit, "add"), products)

    def _folded(self, operation: str, sizes: Sequence[Any]) -> int:
        return functools.reduce(functools.partial(self.emit, operation), self.of_all(sizes))


class Assembler:
    def __init__(self, graph: Graph, schedule: Schedule) -> None:
        self.registers = Registers()
        self._graph, self._schedule = graph, schedule
        self._ports = len(graph.inputs) + len(graph.outputs)
        homes = [*range(self._ports), *schedule.constants]
        self._numbers: dict[object, int] = {home: number for number, home in enumerate(homes)}
        self._numbers |= {block: number for number, block in enumerate(schedule.plan.blocks, len(homes))}
        self._steps: list[int] = []
        self._settings: list[int] = []
        self._operands: list[int] = []
        self._faults: list[Any] = []
        self._scratch_bytes: dict[Block, int] = {}
        self._outputs: dict[int, Any] = {}
        self._scopes: dict[object, ChainMap[Any, int]] = {None: ChainMap()}

    def code(self) -> Code:
        graph, schedule = self._graph, self._schedule
        inputs = [(plain_type(x.dtype), *self._input_shape(x.shape)) for x in graph.inputs]
        starts = [segment.first_step for segment in schedule.segments]
        births: list[list[tuple[Block, Any, int]]] = [[] for _ in starts]
        segment_of = (np.searchsorted(starts, np.arange(len(schedule.entries) + 1), "right") - 1).tolist()
        for block in (*schedule.plan.blocks, *schedule.output_blocks):
            for step, size in block.all_births(len(schedule.entries)).items():
                births[segment_of[step]].append((block, size, step))

        segments, alive = [], dict[Block, None]()
        for segment, end, born in zip(schedule.segments, [*starts[1:], len(schedule.entries)], births, strict=True):
            alive = {block: None for block in alive if block.last >= segment.first_step}
            segments.append(self._segment(segment, end, born, alive))
            alive |= {block: None for block, _, _ in born if block.home is None}

        return {
            "machine": schedule.machine.limits,
            "registers": _packed(self.registers.initial, np.int64),
            "inputs": inputs,
            "outputs": [self._outputs[index] for index in range(len(graph.outputs))],
            "lifetimes": _packed([step for block in schedule.plan.blocks for step in (block.first or 0, block.last)]),
            "steps": _packed(self._steps),
            "settings": _packed(self._settings),
            "operands": _packed(self._operands),
            "segments": segments,
            "faults": self._faults,
        }

    def _input_shape(self, shape: Sequence[Any]) -> tuple[bytes, bytes]:
        """Registers for an input's sizes. An expression of other roots gets -1, and is trusted to be right."""
        registers, are_roots = [], []
        for size in shape:
            are_roots.append(type(size) is Size and size.kind == "root" and size not in self.registers.of_roots)
            is_expression = type(size) is Size and size.kind != "root"
            registers.append(
                self.registers.define(size) if are_roots[-1] else -1 if is_expression else self.registers.of(size)
            )
        return _packed(registers), bytes(are_roots)

    def _segment(
        self, segment: Segment, end: int, born: Sequence[tuple[Block, Any, int]], alive: Iterable[Block]
    ) -> Any:
        registers, schedule = self.registers, self._schedule
        registers.instructions, registers.computed = [], self._computed_in(segment.scope)
        roots = [registers.define(root) for root in segment.reads]
        # Each value is set aside first, as it may be made of another of the roots.
        values = [registers.emit("add", registers.of(size), registers.of(0)) for size in segment.assignments.values()]
        for root, value in zip(segment.assignments, values, strict=True):
            registers.emit("assign", value, target=registers.define(root))
        registers.forget(set(segment.assignments))
        for check in segment.checks:
            fault = self._fault(check.message, check.shown)
            registers.emit("check", registers.of(check.condition), target=fault)

        first_operand = len(self._operands) // 2
        for entry in schedule.entries[segment.first_step : end]:
            self._add_step(entry)
        patches = [x for x in range(first_operand, len(self._operands) // 2) if self._operands[2 * x] < self._ports]

        in_arena, outputs = list[int](), list[int]()
        for block, size, step in born:
            size_register = self._scratch_bytes[block] if block in self._scratch_bytes else registers.of(size)
            (in_arena if block.home is None else outputs).extend([self._number_of(block), size_register, step])
        self._add_output_shapes([block for block, _, _ in born], segment)
        registers.forget(set(segment.assignments))
        inherited = [self._numbers[block] for block in alive]
        lists = roots, registers.instructions, in_arena, outputs, inherited, patches
        return segment.first_step, end, *map(_packed, lists)

    def _computed_in(self, scope: object) -> ChainMap[Any, int]:
        if scope not in self._scopes:
            self._scopes[scope] = self._computed_in(self._schedule.parents[scope]).new_child()
        return self._scopes[scope]

    def _add_output_shapes(self, born: Sequence[Block], segment: Segment) -> None:
        """An output's shape is computed at the start if it can be, else as the output is born, else at the end."""
        schedule, newborn = self._schedule, set(born)
        for index, (block, value) in enumerate(zip(schedule.output_blocks, self._graph.outputs, strict=True)):
            is_due = segment is schedule.segments[0] or block in newborn
            is_known = is_due and block.births is None and schedule.knows(value.shape, segment.first_step)
            if index not in self._outputs and (is_known or segment is schedule.segments[-1]):
                when = 0 if not is_known else 1 + (segment is schedule.segments[0])
                self._outputs[index] = plain_type(value.dtype), _packed(self.registers.of_all(value.shape)), when

    def _add_step(self, entry: Entry) -> None:
        registers, launch, places = self.registers, entry.launch, [*entry.inputs, *entry.outputs]
        for place in map(Place.resolved, [*places, entry.scratch]):
            self._operands += self._number_of(place.block), registers.of(place.offset)
        # A step with static outputs always runs, and its bytes need not fit a register of their own.
        written = entry.written if is_dynamic(entry.written) else 1
        scratch_bytes = self._scratch_bytes[entry.scratch.block] = registers.new()
        jump = ~self._fault(entry.fault, launch.shown) if entry.jump is None and launch.fault else entry.jump or 0
        self._settings += registers.of_all(launch.settings)
        self._steps += launch.kernel, len(launch.settings), len(places), registers.of(written), scratch_bytes, jump

    def _number_of(self, block: Block) -> int:
        """A block that takes no room is never read or written, so any buffer will do for it."""
        return self._numbers.get(block if block.home is None else block.home, self._ports)

    def _fault(self, message: str | None, shown: Sequence[Any]) -> int:
        self._faults.append((message, self.registers.of_all(shown)))
        return len(self._faults) - 1
