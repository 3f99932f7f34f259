"""Puts nodes in an order that can run. ONNX asks for one, but graph editors often save without."""

from __future__ import annotations

from collections.abc import Sequence

from armrt.errors import ModelError
from armrt.formats.onnx.schema import Message


def in_order(nodes: Sequence[Message]) -> list[Message]:
    listed = list(nodes)
    producers = {name: index for index, node in enumerate(listed) for name in node.output if name}
    feeders = {i: [producers[name] for name in _needs(node) if name in producers] for i, node in enumerate(listed)}
    if all(feeder < index for index, found in feeders.items() for feeder in found):
        return listed
    from graphlib import CycleError, TopologicalSorter  # noqa: PLC0415 - most files are in order

    try:
        return [listed[index] for index in TopologicalSorter(feeders).static_order()]
    except CycleError as error:
        raise ModelError(f"the graph has a cycle through {listed[error.args[1][0]].output[0]!r}") from None


def _needs(node: Message) -> set[str]:
    """The names that a node reads, directly or from inside its subgraphs."""
    names = set(node.input)
    for attribute in node.attribute:
        if "g" in vars(attribute):
            graph = attribute.g
            used = {output.name for output in graph.output}.union(*map(_needs, graph.node))
            given = {item.name for item in (*graph.input, *graph.initializer)}
            names |= used.difference(given, *(inner.output for inner in graph.node))
    return names
