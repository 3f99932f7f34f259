"""Divides a graph among back ends, and runs the parts one after another."""

from __future__ import annotations

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from armrt.backend import Accelerator, Backend, Executable, Memory, PlannedBlock, Step, planned_blocks
from armrt.calls import copy_of
from armrt.graph import Graph, Node, Value, graph_of
from armrt.tensor import Array, TensorType


@dataclass(frozen=True)
class Placement:
    """Where one step runs. `reason` says why back ends that were preferred did not take it."""

    name: str
    op: str
    backend: str
    kernel: str
    reason: str | None


class Choice(NamedTuple):
    backend: str
    reason: str | None


def choose(node: Node, backends: Mapping[str, Backend]) -> Choice:
    """The first back end that takes `node`. The last of them must take everything."""
    reasons = []
    for name, backend in backends.items():
        refusal = backend.refuses(node)
        if refusal is None:
            break
        reasons.append(f"{name}: {refusal}")
    return Choice(name, "; ".join(reasons) or None)


def _runs(nodes: Sequence[Node], choices: Mapping[Node, Choice]) -> Iterator[list[Node]]:
    """Orders the nodes into runs on one back end, staying on each for as long as there is work."""
    readers = defaultdict(list)
    waiting: Counter[int] = Counter()
    ready: defaultdict[str, list[int]] = defaultdict(list)
    for index, node in enumerate(nodes):
        for producer in {value.node for value in node.inputs if value.node}:
            readers[producer].append(index)
            waiting[index] += 1
        if not waiting[index]:
            ready[choices[node].backend].append(index)
    while queue := min(filter(None, ready.values()), default=None):
        run = []
        while queue:
            run.append(nodes[heapq.heappop(queue)])
            for index in readers[run[-1]]:
                waiting[index] -= 1
                if not waiting[index]:
                    heapq.heappush(ready[choices[nodes[index]].backend], index)
        yield run


def _uses(graph: Graph, nodes: Sequence[Node]) -> Counter[Value]:
    return Counter([*graph.outputs, *(value for node in nodes for value in node.inputs)])


def _ends(run: Sequence[Node], uses: Counter[Value]) -> tuple[list[Value], list[Value]]:
    """What a run needs from outside, and what is needed of it."""
    inside = Counter(value for node in run for value in node.inputs if not value.constant)
    written = dict.fromkeys(value for node in run for value in node.outputs)
    return [x for x in inside if x not in written], [x for x in written if uses[x] > inside[x]]


def _work(node: Node) -> int:
    """Multiply-adds, counting one for each element read."""
    inputs, outputs = ([value.type for value in side] for side in (node.inputs, node.outputs))
    return node.op.multiply_adds(inputs, outputs) + sum(tensor.size for tensor in inputs)


def recall_islands(graph: Graph, choices: dict[Node, Choice], backends: Mapping[str, Backend]) -> None:
    """Hands a run on an accelerator to a later back end, if that would finish it before the copies were made.

    A model that the accelerator takes whole stays there, as the user asked.
    """
    if len({choice.backend for choice in choices.values()}) == 1:
        return
    nodes, names = list(choices), list(backends)
    uses = _uses(graph, nodes)
    for run in list(_runs(nodes, choices)):
        name = choices[run[0]].backend
        if not isinstance(accelerator := backends.get(name), Accelerator):
            continue
        copied = sum(value.type.nbytes for side in _ends(run, uses) for value in side)
        if sum(map(_work, run)) < accelerator.crossing_cost(copied):
            later = names[names.index(name) + 1 :]
            if taker := next((x for x in later if not any(map(backends[x].refuses, run))), None):
                choices.update(dict.fromkeys(run, Choice(taker, f"{name}: too little work to pay for its copies")))


class _Part(NamedTuple):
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

    def __init__(self, parts: Sequence[_Part], passed: Sequence[TensorType]) -> None:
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
            self._buffers = [np.empty(tensor.shape, tensor.dtype) for tensor in self._passed]
        arrays = [*inputs, *outputs, *self._buffers]
        for executable, sources, targets in self._parts:
            yield executable, [arrays[index] for index in sources], [arrays[index] for index in targets]


def _placement(executable: Executable, nodes: Sequence[Node], choices: Mapping[Node, Choice]) -> Iterator[Placement]:
    backend = choices[nodes[0]].backend
    # A layer of several nodes gives the reason of its first, which is what a fused step is named after.
    reasons = {layer: choices[x].reason for x in reversed(nodes) if choices[x].reason for layer in x.layers}
    for step in executable.steps:
        reason = next(filter(None, map(reasons.get, step.layers)), None)
        yield Placement(step.layers[0] if step.layers else step.op, step.op, backend, step.kernel, reason)


def compile_parts(
    graph: Graph, choices: Mapping[Node, Choice], backends: Mapping[str, Backend]
) -> tuple[Executable, list[Placement]]:
    """Compiles each node of `graph`, which `choices` lists in order, on the back end chosen for it."""
    nodes = list(choices)
    if len({choice.backend for choice in choices.values()}) == 1:
        executable = backends[choices[nodes[0]].backend].compile(graph)
        return executable, list(_placement(executable, nodes, choices))
    numbers = {value: index for index, value in enumerate([*graph.inputs, *graph.outputs])}
    uses = _uses(graph, nodes)
    parts: list[_Part] = []
    placement: list[Placement] = []
    for run in _runs(nodes, choices):
        inputs, outputs = _ends(run, uses)
        backend = backends[choices[run[0]].backend]
        compile_part = backend.compile_island if isinstance(backend, Accelerator) else backend.compile
        executable = compile_part(copy_of(graph_of(inputs, outputs)))
        ends = ([numbers.setdefault(value, len(numbers)) for value in side] for side in (inputs, outputs))
        parts.append(_Part(executable, *ends))
        placement += _placement(executable, run, choices)
    return Pipeline(parts, [value.type for value in numbers][len(graph.inputs) + len(graph.outputs) :]), placement
