"""Applies rules to a graph until none fits. A pass is a few such rules."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from armrt._support.records import NamedTuple
from armrt.ir.graph import Graph, Node, Op, Value
from armrt.ir.sizes import Undecided, is_dynamic

Uses = Counter[Value]
"""How many times each value is read. Being an output of the graph counts as once."""
Replacement = Value | Sequence[Value] | None
SomeOp = TypeVar("SomeOp", bound=Op)

_MOST_LAYERS = 64  # layer names on one node. Without a cap, collapsing a long chain would take quadratic time.


class Rule(NamedTuple):
    op_type: type[Op]
    replace: Callable[[Any, Node, Uses], Replacement]


def rule(op_type: type[SomeOp]) -> Callable[[Callable[[SomeOp, Node, Uses], Replacement]], Rule]:
    """Makes a rule of a function that gives new values for a node's outputs, or None to pass.

    The function may look back through the node's inputs, which have been rewritten already. It must
    keep the outputs' types and make progress: no set of rules may undo each other.
    """
    return lambda replace: Rule(op_type, replace)


def count_uses(graph: Graph, nodes: Iterable[Node]) -> Uses:
    kept = [value for node in graph.effects for value in node.outputs]
    return Counter([*graph.outputs, *kept, *[value for node in nodes for value in node.inputs]])


def only_input(x: Value, op_type: type[Op]) -> Value | None:
    """What `x` is computed from, if an operator of this type computes it from one input."""
    node = x.node
    return node.inputs[0] if node is not None and isinstance(node.op, op_type) and len(node.inputs) == 1 else None


def rewrite(graph: Graph, rules: Iterable[Rule], *, once: bool = False) -> bool:
    """Changes a graph in place, and says whether it did.

    One sweep is enough for rules that a change further on cannot bring into play.
    """
    by_type = defaultdict(list)
    for op_type, replace in rules:
        by_type[op_type].append(replace)
    changed = _Sweep(graph).run(by_type)
    while changed and not once and _Sweep(graph).run(by_type):
        pass
    return changed


def _listed(result: Value | Sequence[Value]) -> Sequence[Value]:
    return [result] if isinstance(result, Value) else result


def _keeps_shapes(node: Node, results: Sequence[Value]) -> bool:
    pairs = zip(node.outputs, results, strict=False)
    return not any(a.shape != b.shape and is_dynamic((a.shape, b.shape)) for a, b in pairs)


class _Sweep:
    """One visit to every node, new ones included, from the inputs on."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._pending = graph.nodes()[::-1]
        self._alive = set(self._pending)
        self._uses = count_uses(graph, self._pending)
        self._replaced: dict[Value, Value] = {}

    def run(self, rules: dict[type[Op], list[Callable[[Any, Node, Uses], Replacement]]]) -> bool:
        """Returns whether anything changed."""
        replaced = self._replaced.keys()
        while self._pending:
            node = self._pending.pop()
            if node not in self._alive:
                continue
            if not replaced.isdisjoint(node.inputs):
                node.inputs = tuple(map(self._current, node.inputs))
            for replace in rules.get(type(node.op), ()):
                # A rule applies only where all that it asks of dynamic sizes is provable, its results' shapes included.
                try:
                    result = replace(node.op, node, self._uses)
                except Undecided:
                    continue
                if result is not None and _keeps_shapes(node, results := _listed(result)):
                    self._replace(node, results)
                    break
        self._graph.outputs = list(map(self._current, self._graph.outputs))
        return bool(self._replaced)

    def _current(self, value: Value) -> Value:
        while value in self._replaced:
            value = self._replaced[value]
        return value

    def _replace(self, node: Node, results: Sequence[Value]) -> None:
        fresh: list[Node] = []
        for old, new in zip(node.outputs, results, strict=True):
            assert old.type == new.type, f"a rule on {node!r} gave {new!r}"
            self._adopt(new, fresh)
            self._replaced[old] = new
            self._uses[new] += self._uses.pop(old, 0)
        layers = tuple(dict.fromkeys([layer for gone in reversed(self._release(node)) for layer in gone.layers]))
        if len(layers) > _MOST_LAYERS:
            layers = (*layers[: _MOST_LAYERS - 1], layers[-1])
        for added in fresh:
            added.layers = added.layers or layers
        self._pending += reversed(fresh)

    def _adopt(self, value: Value, fresh: list[Node]) -> None:
        """Records the new nodes behind `value` and their uses, and appends them to `fresh` in order."""
        if value.node is not None and value.node not in self._alive:
            self._alive.add(value.node)
            for source in value.node.inputs:
                self._adopt(source, fresh)
                self._uses[source] += 1
            fresh.append(value.node)

    def _release(self, node: Node) -> list[Node]:
        """Forgets `node` and the nodes that only it needed, and returns them."""
        gone = [node]
        self._alive.discard(node)
        for dead in gone:
            for value in map(self._current, dead.inputs):
                self._uses[value] -= 1
                producer = value.node
                if producer in self._alive and not any(map(self._uses.get, producer.outputs)):
                    self._alive.discard(producer)
                    gone.append(producer)
        return gone
