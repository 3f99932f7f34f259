"""Orders the branches of a graph so that fewer bytes are alive at once.

The depth-first order keeps each chain together, which suits the caches, so it stands except around
its peak. There a beam search tries the other orders of a window of nodes.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import accumulate

from armrt._support.records import NamedTuple
from armrt.ir.graph import Graph, Node, Value
from armrt.ir.primitives import Reinterpret, Reshape
from armrt.ir.sizes import typical

_WINDOW = 40  # nodes
_BEAM = 12  # partial orders
_MOST_PEAKS = 8
_SMALL_PEAK = 32 * 1024  # bytes; less than this is not worth the time of a search

Hosts = dict[Value, Value]
"""For each value that takes no room of its own, one whose bytes include its own."""


class _Buffer(NamedTuple):
    """It is alive from the first of its `users`, which write or read it, to the last."""

    size: int
    users: list[Node]


def reshaped(nodes: Sequence[Node]) -> Hosts:
    return {node.outputs[0]: node.inputs[0] for node in nodes if isinstance(node.op, Reshape | Reinterpret)}


def schedule(graph: Graph, hosts_of: Callable[[Sequence[Node]], Hosts] = reshaped) -> list[Node]:
    """The nodes of `graph`, each after those that feed it. The same graph always gets the same order."""
    best = order = graph.nodes()
    buffers = _buffers(graph, order, hosts_of(order))
    alive = _bytes_alive(order, buffers)
    lowest = max(alive, default=0)
    for _ in range(_MOST_PEAKS if lowest > _SMALL_PEAK else 0):
        start = max(alive.index(max(alive)) - _WINDOW // 2, 0)
        end = start + _WINDOW
        window = _search(
            order[start:end], set(order[:start]), set(order[end:]), set(graph.effects), buffers, max(alive)
        )
        if window is None:
            break
        order = [*order[:start], *window, *order[end:]]
        alive = _bytes_alive(order, buffers)
        if max(alive) < lowest:
            best, lowest = order, max(alive)
    return best


def _buffers(graph: Graph, order: Sequence[Node], hosts: Hosts) -> list[_Buffer]:
    """What takes room in the arena."""

    def root(value: Value) -> Value:
        while value in hosts:
            hosts[value] = hosts.get(hosts[value], hosts[value])  # path halving, as in union-find
            value = hosts[value]
        return value

    users = defaultdict(list)
    for node in order:
        for value in (*node.inputs, *node.outputs):
            if value.constant is None:
                users[root(value) if value in hosts else value].append(node)
    outputs = set(map(root, graph.outputs))
    return [_Buffer(typical(x.type.nbytes), nodes) for x, nodes in users.items() if x.node and x not in outputs]


def _bytes_alive(order: Sequence[Node], buffers: Sequence[_Buffer]) -> list[int]:
    step = {node: index for index, node in enumerate(order)}
    changes = [0] * (len(order) + 1)
    for size, users in buffers:
        steps = [step[node] for node in users]
        changes[min(steps)] += size
        changes[max(steps) + 1] -= size
    return list(accumulate(changes[:-1]))


class _Partial(NamedTuple):
    """The start of an order. They sort best first."""

    peak: int
    alive: int
    order: tuple[int, ...]


def _search(
    window: list[Node], earlier: set[Node], later: set[Node], effects: set[Node], buffers: Sequence[_Buffer], peak: int
) -> list[Node] | None:
    """An order of `window` that stays under `peak`. Sets of its nodes are bit masks."""
    bit = {node: 1 << index for index, node in enumerate(window)}
    needs, effect = [], 0
    for node in window:  # a node may rely on any effect before it
        needs.append(sum({effect, *(bit.get(x.node, 0) for x in node.inputs if x.node)}))
        effect = bit[node] if node in effects else effect
    if all(needed >> index for index, needed in enumerate(needs[1:])):  # a chain has only one order
        return None
    # For each node, the buffers that it may be the first or the last to use: their users, and their sizes.
    takes: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)
    frees: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)
    alive = 0
    for size, users in buffers:
        masks = {bit[node] for node in users if node in bit}
        is_new, is_done = earlier.isdisjoint(users), later.isdisjoint(users)
        alive += size if not is_new and (masks or not is_done) else 0
        for mask in masks:
            takes[mask] += [(sum(masks), size)] * is_new
            frees[mask] += [(sum(masks), size)] * is_done
    # A node can run next if, of itself and the nodes that feed it, just those are done.
    candidates = [(index, mask, needs[index], mask | needs[index]) for index, mask in enumerate(bit.values())]
    beam = {0: _Partial(0, alive, ())}
    for _ in window:
        extended: dict[int, _Partial] = {}
        for done, partial in beam.items():
            for index, mask in [(index, mask) for index, mask, needed, both in candidates if done & both == needed]:
                during = partial.alive + sum([size for users, size in takes[mask] if not users & done])
                if during < peak:
                    freed = sum([size for users, size in frees[mask] if not users & ~(done | mask)])
                    longer = _Partial(max(partial.peak, during), during - freed, (*partial.order, index))
                    extended[done | mask] = min(extended.get(done | mask, longer), longer)
        beam = dict(sorted(extended.items(), key=lambda item: item[1])[:_BEAM])
    return [window[index] for partial in beam.values() for index in partial.order] or None
