"""What a loader would make of a graph that was built by hand."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from armrt.errors import require
from armrt.formats.network import Network
from armrt.ir.graph import Graph, Node, State, Value


def network_of(graph: Graph) -> Network:
    """The network holds a copy of the graph, so that the caller may go on building."""
    require(isinstance(graph, Graph), f"compile() takes an armrt.Graph, not {type(graph).__name__}")
    require(graph.outputs, "the graph has no outputs; mark them with graph.output()")
    known = {*graph.inputs, *(state.value for state in graph.states)}
    used = {*graph.outputs, *(value for node in graph.nodes() for value in node.inputs)}
    require(all(x.node or x.constant or x in known for x in used), "the graph uses an input of another graph")
    copy = _with_numbered_layers(graph)
    return Network(copy, _tensors_by_layer(copy))


class _Names:
    """Hands out each name once, and after that with a number."""

    def __init__(self, separator: str, taken: Iterable[str] = ()) -> None:
        self._separator, self._taken, self._counts = separator, set(taken), Counter[str]()

    def take(self, stem: str) -> str:
        name = stem
        while name in self._taken:
            self._counts[stem] += 1
            name = f"{stem}{self._separator}{self._counts[stem]}"
        self._taken.add(name)
        return name


def _with_numbered_layers(graph: Graph) -> Graph:
    """A copy whose layers are "conv2d", "conv2d_1" and so on. The nodes of one layer share one tuple of names."""
    names = _Names("_")
    renamed: dict[int, tuple[str, ...]] = {}
    copies: dict[Value, Value] = {}
    nodes: dict[Node, Node] = {}
    for node in graph.nodes():
        if id(node.layers) not in renamed:
            renamed[id(node.layers)] = tuple(map(names.take, node.layers))
        inputs, types = (copies.get(x, x) for x in node.inputs), (x.declared or x.type for x in node.outputs)
        nodes[node] = Node(node.op, inputs, types, renamed[id(node.layers)])
        copies.update(zip(node.outputs, nodes[node].outputs, strict=True))
    copy = Graph()
    copy.effects = [nodes[effect] for effect in graph.effects]
    copy.inputs, copy.outputs = list(graph.inputs), [copies.get(x, x) for x in graph.outputs]
    copy.input_names, copy.output_names = list(graph.input_names), list(graph.output_names)
    copy.states = [State(x.value, x.initial, copies.get(x.update, x.update)) for x in graph.states]
    return copy


def _tensors_by_layer(graph: Graph) -> dict[str, Value]:
    """The outputs, and what one layer passes to another: "conv2d", or "split" and "split:1" if there are several."""
    nodes = graph.nodes()
    passed = {x for node in nodes for x in node.inputs if x.node and x.node.layers != node.layers}
    passed -= set(graph.outputs)
    tensors = dict(zip(graph.output_names, graph.outputs, strict=True))
    names = _Names(":", tensors)
    for node in nodes:
        for value in filter(passed.__contains__, node.outputs):
            tensors[names.take(node.layers[0] if node.layers else node.op.name)] = value
    return tensors
