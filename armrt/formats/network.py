"""What a loader makes of a file."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import Any

from armrt._support.records import NamedTuple
from armrt.ir.calls import Call
from armrt.ir.graph import Graph, Value
from armrt.ir.tensor import Array, Shape

CustomOps = Mapping[str, Callable[..., Array | tuple[Array, ...]]]
_NONE: Mapping[str, Any] = MappingProxyType({})


class Carry(NamedTuple):
    """What `carry=` made of a network."""

    before: Network
    graph: Graph
    pairs: Mapping[str, str]
    dimension_names: Mapping[str, Sequence[str | None]]
    """Of each state, in the order that its axes are stored in."""


class Network(NamedTuple):
    """A graph, of deferred calls, with all else that its file carries."""

    graph: Graph
    tensors: Mapping[str, Value] = _NONE
    """Every named tensor, for `outputs=` to choose from."""
    default_shapes: Mapping[str, Shape] = _NONE
    """Shapes that the file suggests for its dynamic inputs."""
    read_labels: Callable[[], tuple[str, ...] | None] = lambda: None
    """Gives the class names. It is put off because unpacking them can cost as much as the load."""
    metadata: Mapping[str, Any] = _NONE
    """Plain data, such as JSON could hold."""
    shapes: Mapping[str, Shape] = _NONE
    float_io: bool = False
    custom_ops: CustomOps = _NONE
    """The options of `load` that have these names. A saved file keeps `shapes` and `float_io`."""
    phases: Mapping[str, float] = _NONE
    """The seconds that it took to read."""
    carry: Carry | None = None

    @property
    def dimension_names(self) -> Mapping[str, Sequence[str | None]]:
        """By input, the names that the file gives its dimensions."""
        names = self.metadata.get("dimension_names")
        own = {key: x for key, x in names.items() if _are_names(x)} if isinstance(names, dict) else {}
        return {**own, **self.carry.dimension_names} if self.carry else own

    def layer_outputs(self) -> dict[str, Value]:
        """The named tensors that a run computes on the way to its outputs, in the order of the layers."""
        graph = self.graph
        varying = {*graph.inputs, *(state.value for state in graph.states)}
        places: dict[Value, int] = {}
        for place, node in enumerate(graph.nodes()):
            if not varying.isdisjoint(node.inputs):
                varying.update(node.outputs)
                places.update(dict.fromkeys(node.outputs, place))
        found = [(places.get(presented(value)), name, value) for name, value in self.tensors.items()]
        needed = sorted((entry for entry in found if entry[0] is not None), key=lambda entry: entry[0] or 0)
        return {name: value for _, name, value in needed}

    def with_outputs(self, outputs: Mapping[str, Value]) -> Network:
        graph = Graph()
        vars(graph).update(vars(self.graph))
        graph.outputs, graph.output_names = list(outputs.values()), list(outputs)
        return self._replace(graph=graph)


def presented(value: Value) -> Value:
    """What `value` stands for. An ONNX tensor is named through a call that only presents it as an output."""
    is_presented = isinstance(value.op, Call) and value.op.layer == "onnx.armrt.Output"
    return value.node.inputs[0] if is_presented and value.node and value.node.inputs else value


def _are_names(names: object) -> bool:
    """A saved file's metadata may hold any data."""
    return isinstance(names, list | tuple) and all(isinstance(name, str | None) for name in names)
