"""Orders the branches of a graph so that fewer bytes are alive at once.

The depth-first order keeps each chain together, which suits the caches, so it stands except around
its peak. There a beam search tries the other orders of a window of nodes.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from armrt.core import Reinterpret, Reshape
from armrt.graph import Graph, Node, Value

_WINDOW = 40  # nodes
_BEAM = 12  # partial orders
_MOST_PEAKS = 8
_SMALL_PEAK = 32 * 1024  # bytes; less than this is not worth the time of a search

Readers = dict[Value, list[Node]]
"""For each tensor that takes room in the arena: its producer, then what reads it or an alias of it."""


def schedule(graph: Graph) -> list[Node]:
    """The nodes of `graph`, each after those that feed it. The same graph always gets the same order."""
    best = order = graph.nodes()
    readers = _readers(graph, order)
    alive = _bytes_alive(order, readers)
    lowest = max(alive, default=0)
    for _ in range(_MOST_PEAKS if lowest > _SMALL_PEAK else 0):
        start = max(alive.index(max(alive)) - _WINDOW // 2, 0)
        end = start + _WINDOW
        window = _search(order[start:end], set(order[end:]), readers, alive[start], max(alive))
        if window is None:
            break
        order = [*order[:start], *window, *order[end:]]
        alive = _bytes_alive(order, readers)
        if max(alive) < lowest:
            best, lowest = order, max(alive)
    return best


def _readers(graph: Graph, order: Sequence[Node]) -> Readers:
    storage: dict[Value, Value] = {}
    readers: Readers = {}
    for node in order:
        for value in node.inputs:
            if storage.get(value) in readers:
                readers[storage[value]].append(node)
        if isinstance(node.op, Reshape | Reinterpret):
            storage[node.outputs[0]] = storage.get(node.inputs[0], node.inputs[0])
        else:
            for value in node.outputs:
                storage[value], readers[value] = value, [node]
    for value in graph.outputs:
        readers.pop(storage.get(value, value), None)
    return readers


def _bytes_alive(order: Sequence[Node], readers: Readers) -> list[int]:
    step = {node: index for index, node in enumerate(order)}
    changes = [0] * (len(order) + 1)
    for value, nodes in readers.items():
        changes[step[nodes[0]]] += value.type.nbytes
        changes[max(map(step.__getitem__, nodes)) + 1] -= value.type.nbytes
    return list(accumulate(changes[:-1]))


class _Partial(NamedTuple):
    """The start of an order. They sort best first."""

    peak: int
    alive: int
    order: tuple[int, ...]


def _search(window: list[Node], later: set[Node], readers: Readers, first: int, peak: int) -> list[Node] | None:
    """An order of `window` that stays under `peak`, given the bytes alive at its `first` node.

    Sets of nodes are bit masks.
    """
    bit = {node: 1 << index for index, node in enumerate(window)}
    needs = [sum({bit.get(x.node, 0) for x in node.inputs if x.node}) for node in window]
    takes = [sum(x.type.nbytes for x in node.outputs if x in readers) for node in window]
    frees: dict[int, list[tuple[int, int]]] = {mask: [] for mask in bit.values()}
    for value, nodes in readers.items():
        if later.isdisjoint(nodes):
            masks = {bit[node] for node in nodes if node in bit}
            for mask in masks:
                frees[mask].append((sum(masks), value.type.nbytes))
    beam = {0: _Partial(0, first - takes[0], ())}
    for _ in window:
        extended: dict[int, _Partial] = {}
        for done, partial in beam.items():
            for index, mask in enumerate(bit.values()):
                if done & mask or needs[index] & ~done or (during := partial.alive + takes[index]) >= peak:
                    continue
                freed = sum(size for waiting, size in frees[mask] if not waiting & ~(done | mask))
                longer = _Partial(max(partial.peak, during), during - freed, (*partial.order, index))
                extended[done | mask] = min(extended.get(done | mask, longer), longer)
        beam = dict(sorted(extended.items(), key=lambda item: item[1])[:_BEAM])
    return [window[index] for partial in beam.values() for index in partial.order] or None
