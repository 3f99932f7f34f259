"""Lays a graph out as one list of steps, with a place for every operand.

Branches and loops are inlined between jumps. With dynamic sizes the list is divided into segments: a new one begins
wherever a root gets its value, and wherever a jump may or may not lead.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence

from armrt._kernels.engine import work_of
from armrt.backend import Step
from armrt.cpu import storage
from armrt.cpu.lowering import Launch, launch
from armrt.cpu.machine import Machine, round_up
from armrt.cpu.routines import lower
from armrt.cpu.storage import Block, Place
from armrt.cpu.views import Join, View, hosts_of
from armrt.ir.calls import copy_of
from armrt.ir.graph import Graph, Node, Value
from armrt.ir.primitives import If, While
from armrt.ir.primitives.effects import Check, ReadSizes
from armrt.ir.sizes import Size, is_dynamic, roots_in, typical
from armrt.ir.tensor import UINT8, TensorType
from armrt.memory import ALIGNMENT
from armrt.passes import order

_ENTER = Launch(-1, (), "sizes", ())


class Entry:
    __slots__ = ("inputs", "jump", "launch", "outputs", "scope", "scratch", "step", "written")

    def __init__(
        self,
        launch: Launch,
        step: Step,
        inputs: Sequence[Place],
        outputs: Sequence[Place],
        written: int,
        scratch: Place,
        scope: Graph,
    ) -> None:
        self.launch, self.step, self.inputs, self.outputs = launch, step, inputs, outputs
        self.written = written
        """The bytes of its outputs. It is skipped if there are none."""
        self.scratch, self.scope = scratch, scope
        self.jump: int | None = None

    @property
    def fault(self) -> str:
        layers = self.step.layers
        return (
            f"layer {layers[0]!r}: ".replace("{", "{{").replace("}", "}}") + self.launch.fault
            if layers
            else self.launch.fault
        )

    def may_overwrite(self, source: Place) -> bool:
        """Whether the first output can lie on `source`, a resolved place, as far as this step goes."""
        inputs = (place.resolved() for place in self.inputs)
        readers = {number: place for number, place in enumerate(inputs) if place.block is source.block}
        return bool(readers) and all(place == source and n in self.launch.in_place for n, place in readers.items())


class Segment:
    """Steps that are sized together. The step before them enters it, and holds the tensor that it `reads`."""

    def __init__(self, first_step: int, scope: Graph, reads: Sequence[Size] = ()) -> None:
        self.first_step, self.scope, self.reads = first_step, scope, reads
        self.assignments: Mapping[Size, int] = {}
        self.checks: list[Check] = []


class Schedule:
    def __init__(self, graph: Graph, machine: Machine) -> None:
        self.machine = machine
        self.entries: list[Entry] = []
        self.segments = [Segment(0, graph)]
        self.parents: dict[object, Graph | None] = {graph: None}
        self.constants: dict[object, Value] = {}
        """One value for each `Constant` that is a block's home."""
        self._scope = graph
        self._is_dynamic = graph.is_dynamic
        self._are_typical_sizes_valid = True
        self._known_from: dict[Size, int] = {}
        self._arena_blocks: list[Block] = []
        self._constant_places: dict[object, Place] = {}

        places = [Place.of(Block(x.type.nbytes, home=i)) for i, x in enumerate([*graph.inputs, *graph.outputs])]
        self.output_blocks = [place.block for place in places[len(graph.inputs) :]]
        self._add_nodes(graph, places[: len(graph.inputs)], places[len(graph.inputs) :])
        self.plan = storage.pack(self._arena_blocks)

    def knows(self, sizes: object, step: int) -> bool:
        """Whether these sizes can be computed before that step runs."""
        return all(self._known_from.get(root, 0) <= step for root in roots_in(sizes))

    def _add_nodes(self, graph: Graph, arguments: Sequence[Place], targets: Sequence[Place]) -> None:
        """Adds steps that fill `targets`, which must be apart from `arguments`."""
        start, lowered = len(self.entries), lower(graph, self.machine)
        places = dict(zip(graph.inputs, arguments, strict=True))
        nodes = order.schedule(lowered, hosts_of)
        joins = Counter(x for node in nodes if isinstance(node.op, Join) for x in set(node.inputs))
        for node in nodes:
            op, inputs = node.op, [places.get(value) or self._place_of_constant(value) for value in node.inputs]
            if isinstance(op, View):
                places[node.outputs[0]] = inputs[0].part(op.offset, node.outputs[0].type.nbytes)
                continue
            outputs = [self._new_place(value.type.nbytes) for value in node.outputs]
            places.update(zip(node.outputs, outputs, strict=True))
            if isinstance(op, Launch):
                assert op.step is not None
                self._add(op, op.step._replace(layers=node.layers), inputs, outputs)
            elif isinstance(op, Join):
                self._add_concat(node, inputs, outputs[0], joins)
            elif isinstance(op, Check):
                self.segments[-1].checks.append(op)
                self._are_typical_sizes_valid &= bool(typical(op.condition))
            elif isinstance(op, ReadSizes):
                self._add_segment(node, inputs, reads=op.new_roots)
            elif isinstance(op, If):
                self._add_if(op, node, inputs, outputs)
            else:
                assert isinstance(op, While)
                self._add_while(op, node, inputs, outputs)
        for value, original, target in zip(lowered.outputs, graph.outputs, targets, strict=True):
            source = places.get(value) or self._place_of_constant(value)
            self._deliver(source, target, original.node.layers if original.node else ())
        self._work_in_place(start)

    def _add_subgraph(self, graph: Graph, node: Node, arguments: Sequence[Place], targets: Sequence[Place]) -> None:
        outer, self._scope = self._scope, copy_of(graph)
        self.parents[self._scope] = outer
        self._add_segment(node)
        self._add_nodes(self._scope, arguments, targets)
        self._scope = outer

    def _add_segment(self, node: Node, source: Sequence[Place] = (), reads: Sequence[Size] = ()) -> None:
        if self._is_dynamic:
            self._add(_ENTER, Step(node.layers, "sizes", "sizes", (), (), 0), source, [])
            self.segments.append(Segment(len(self.entries), self._scope, reads))
            self._known_from |= dict.fromkeys(reads, len(self.entries))

    def _assign(self, op: If | While, node: Node, values: Sequence[Value]) -> None:
        """Gives the roots that a branch or a loop changes the sizes that these values have."""
        if op.changing:
            scope = self.segments[-1].scope
            self._add_segment(node)
            self.segments[-1].scope = scope
            self.segments[-1].assignments = {root: values[index].shape[axis] for root, index, axis in op.changing}
            self._known_from |= dict.fromkeys(self.segments[-1].assignments, len(self.entries))

    def _add_concat(self, node: Node, parts: Sequence[Place], whole: Place, joins: Mapping[Value, int]) -> None:
        """Places the parts in `whole`. One that several joins share is copied, so each can be updated in place."""
        offset = 0
        for value, part in zip(node.inputs, parts, strict=True):
            deliver = self._add_copy if joins[value] > 1 else self._deliver
            deliver(part, whole.part(offset, part.size), node.layers)
            offset += part.size

    def _add_if(self, op: If, node: Node, inputs: Sequence[Place], outputs: Sequence[Place]) -> None:
        (flag, *arguments), changing = inputs, {index for _, index, _ in op.changing}
        for index, place in enumerate(outputs):
            if index in changing:
                place.block.births = {}
            elif self._is_dynamic:  # it must be placed whichever branch is taken
                place.block.touch(len(self.entries))
        skip_then = self._add_jump(node, flag)
        self._add_subgraph(op.then, node, arguments, outputs)
        self._assign(op, node, op.then.outputs)
        skip_otherwise = self._add_jump(node)
        skip_then.jump = len(self.entries)
        self._add_subgraph(op.otherwise, node, arguments, outputs)
        self._assign(op, node, op.otherwise.outputs)
        skip_otherwise.jump = len(self.entries)
        self._add_segment(node)

    def _add_while(self, op: While, node: Node, inputs: Sequence[Place], carried: Sequence[Place]) -> None:
        changing = [carried[index].block for _, index, _ in op.changing]
        for block in changing:
            block.births, block.scope = {}, None
        self._assign(op, node, node.inputs)
        for source, target in zip(inputs, carried, strict=False):
            self._add_copy(
                source._replace(size=target.size), target, node.layers, in_place=target.block not in changing
            )
        arguments = [*carried, *inputs[len(carried) :]]
        flag, results = self._new_place(1), [self._new_place(x.type.nbytes) for x in op.body.outputs]

        start = len(self.entries)
        self._add_subgraph(op.condition, node, arguments, [flag])
        leave = self._add_jump(node, flag)
        self._add_subgraph(op.body, node, arguments, results)
        copies = []
        for source, target in zip(results, carried, strict=True):
            if target.block not in changing and self._can_update_in_place(target, source):
                storage.move(source, target)
            else:
                copies.append((source._replace(size=target.size), target))
        self._assign(op, node, op.body.outputs)
        for source, target in copies:
            self._add_copy(source, target, node.layers, in_place=False)
        self._add_jump(node).jump = start
        leave.jump = len(self.entries)
        storage.touch(arguments, len(self.entries) - 1)  # the next iteration reads them again
        self._add_segment(node)

    def _can_update_in_place(self, carried: Place, result: Place) -> bool:
        """Whether a loop's body is done with a carried tensor by the time that it writes the next one."""
        last_read, first_write = carried.block.last, result.block.first
        if result.block.births is not None:
            return False
        if last_read != first_write:
            return first_write is None or last_read < first_write
        entry = self.entries[last_read]
        return entry.may_overwrite(carried) and entry.outputs[0].resolved() == result

    def _can_move(self, source: Place, target: Place) -> bool:
        """Whether whatever writes `source` can write `target` instead."""
        block, (whole, offset, size) = source.resolved().block, target.resolved()
        if not storage.can_move(source, self._scope) or block is whole:
            return False
        if whole.births is not None:
            return target.block is whole
        if block.births is not None:
            return size == whole.size and (whole.first is None or whole.first >= (block.first or 0))
        return self.knows((whole.size, offset), len(self.entries) if block.first is None else block.first)

    def _deliver(self, source: Place, target: Place, layers: tuple[str, ...]) -> None:
        """Gets a finished tensor to `target`: by having had it written there, or else by a copy."""
        if source.size and self._can_move(source, target):
            storage.move(source, target)
        else:
            self._add_copy(source, target, layers)

    def _add_copy(self, source: Place, target: Place, layers: tuple[str, ...], in_place: bool = True) -> None:
        if target.block.births is not None:
            target.block.births[len(self.entries)], in_place = source.size, False
            target.block.touch(len(self.entries))
        if source.size:
            step = launch("copy", {"nbytes": source.size}, "memmove", (), in_place=[0] * in_place)
            copied = (TensorType((source.size,), UINT8),)
            self._add(
                step,
                Step(layers, "copy", step.description, copied, copied, 0),
                [source],
                [target._replace(size=source.size)],
            )

    def _add_jump(self, node: Node, unless: Place | None = None) -> Entry:
        step = launch("jump", {"is_taken": True, "has_flag": unless is not None}, "jump", ())
        return self._add(step, Step(node.layers, node.op.name, "jump", (), (), 0), [unless] if unless else [], [])

    def _add(self, kernel: Launch, step: Step, inputs: Sequence[Place], outputs: Sequence[Place]) -> Entry:
        written = sum(place.size for place in outputs) if outputs else 1
        scratch = self._new_place(self._scratch_bytes(kernel, written))
        storage.touch([*inputs, *outputs, scratch], len(self.entries))
        self.entries.append(Entry(kernel, step, inputs, outputs, written, scratch, self._scope))
        return self.entries[-1]

    def _scratch_bytes(self, kernel: Launch, written: int) -> int:
        """For typical sizes. A kernel's `reshape` may be given only sizes that pass the checks."""
        least = int(is_dynamic(kernel.settings))
        if kernel is _ENTER or (least and not (self._are_typical_sizes_valid and typical(written) > 0)):
            return least
        tasks, each = work_of(kernel.kernel, list(typical(kernel.settings)), self.machine.limits)
        return max(round_up(each, ALIGNMENT) * (self.machine.threads if tasks > 1 else 1), least)

    def _new_place(self, size: int) -> Place:
        self._arena_blocks.append(Block(size, None, self._scope))
        return Place(self._arena_blocks[-1], 0, size)

    def _place_of_constant(self, value: Value) -> Place:
        place = self._constant_places.get(value.constant)
        if place is None:
            self.constants[value.constant] = value
            place = self._constant_places[value.constant] = Place.of(Block(value.type.nbytes, value.constant))
        return place

    def _work_in_place(self, start: int) -> None:
        """Lets each step of this scope, from `start` on, overwrite an input that nothing reads afterwards."""
        for index, entry in enumerate(self.entries[start:], start):
            for number in entry.launch.in_place if entry.scope is self._scope else ():
                source, target = entry.inputs[number].resolved(), entry.outputs[0].resolved()
                # Part of a larger block would bring that block to life early.
                fits = source.block.last == index and source.size == target.size == target.block.size
                if (
                    fits
                    and target.block.births is None
                    and self._can_move(source, target)
                    and entry.may_overwrite(source)
                ):
                    storage.move(source, target)
                    break
