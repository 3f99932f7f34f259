"""Chooses a back end for each node, and compiles each run of nodes on its back end."""

from __future__ import annotations

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from armrt._support import log
from armrt._support.budget import budget, reserve
from armrt._support.limits import check_memory
from armrt._support.records import NamedTuple, replace
from armrt.backend import Accelerator, Backend, Executable, Options, copy_reasons, core
from armrt.compiler.pipeline import Part, Pipeline
from armrt.errors import UnsupportedError
from armrt.ir.calls import copy_of
from armrt.ir.graph import Graph, Node, Value, graph_of
from armrt.ir.tensor import TensorType
from armrt.runtime.reports import Placement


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


def _boundary(run: Sequence[Node], uses: Counter[Value]) -> tuple[list[Value], list[Value]]:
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
        copied = sum(value.type.nbytes for side in _boundary(run, uses) for value in side)
        if sum(map(_work, run)) < accelerator.crossing_cost(copied):
            later = names[names.index(name) + 1 :]
            if taker := next((x for x in later if not any(map(backends[x].refuses, run))), None):
                choices.update(dict.fromkeys(run, Choice(taker, f"{name}: too little work to pay for its copies")))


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
    parts: list[Part] = []
    placement: list[Placement] = []
    for run in _runs(nodes, choices):
        inputs, outputs = _boundary(run, uses)
        backend = backends[choices[run[0]].backend]
        compile_part = backend.compile_island if isinstance(backend, Accelerator) else backend.compile
        executable = compile_part(copy_of(graph_of(inputs, outputs)))
        numbered = ([numbers.setdefault(value, len(numbers)) for value in side] for side in (inputs, outputs))
        parts.append(Part(executable, *numbered))
        placement += _placement(executable, run, choices)
    return Pipeline(parts, [value.type for value in numbers][len(graph.inputs) + len(graph.outputs) :]), placement


class Placed(NamedTuple):
    executable: Executable
    placement: Sequence[Placement]

    def after_a_run(self) -> list[Placement]:
        """`placement`, with the reasons for any copies that the last run made."""
        records = list(self.placement)
        for step, reason in copy_reasons(self.executable):
            records[step] = replace(records[step], reason="; ".join(filter(None, [records[step].reason, reason])))
        return records


class Placer:
    """Compiles graphs on a model's back ends. `kept` are the tensors that count towards the limit beside theirs."""

    def __init__(self, backends: Mapping[str, Backend], options: Options) -> None:
        self.backends, self.options = backends, options
        self._has_warned = False

    def compile(self, graph: Graph, kept: Sequence[TensorType]) -> Placed:
        """For a graph with static shapes."""
        choices = {node: choose(node, self.backends) for node in graph.nodes()}
        recall_islands(graph, choices, {name: x for name, x in self.backends.items() if name in self.options.backends})
        self._report_fallbacks(choices)
        other_bytes = sum(tensor.nbytes for tensor in kept)
        with budget(self.options.memory_limit):
            reserve(other_bytes)
            executable, placement = compile_parts(graph, choices, self.backends)
        memory = executable.memory  # not every back end reserves it ahead
        check_memory(other_bytes + memory.arena_bytes + memory.weight_bytes, self.options.memory_limit)
        return Placed(executable, placement)

    def compile_control(self, graph: Graph) -> Placed:
        """For a branch or a loop with dynamic sizes, which only the CPU and the reference can run."""
        able = {name: self.backends[name] for name in ("cpu", "reference") if name in self.backends}
        choice = choose(graph.effects[-1], able)
        if (first := next(iter(self.backends))) not in able:
            choice = choice._replace(
                reason="; ".join(filter(None, [f"{first}: its sizes change as it runs", choice.reason]))
            )
        self._report_fallbacks({graph.effects[-1]: choice})
        choices = dict.fromkeys(graph.nodes(), choice)
        executable = able[choice.backend].compile(graph)
        return Placed(executable, list(_placement(executable, list(choices), choices)))

    def _report_fallbacks(self, choices: Mapping[Node, Choice]) -> None:
        strays = {
            node: choice
            for node, choice in choices.items()
            if choice.backend not in self.options.backends and not isinstance(node.op, core.Custom)  # no fallback
        }
        reasons = "; ".join(dict.fromkeys(f"{node.op.name} ({choice.reason})" for node, choice in strays.items()))
        if strays and self.options.strict:
            raise UnsupportedError(f"no chosen back end takes {reasons}. Without strict=True they run in NumPy")
        if strays and not self._has_warned:
            self._has_warned = True
            log.warn(f"{len(strays)} step(s) will run slowly, in NumPy: {reasons}")
