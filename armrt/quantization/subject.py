"""All that quantization needs of the loader and the compiler: a graph from a source, and a model from a graph."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from armrt import loading
from armrt._support import log
from armrt.compiler.inputs import Example
from armrt.compiler.loading import Loader
from armrt.errors import UnsupportedError
from armrt.ir.graph import Graph, Node, NotYetKnown, State, Value, graph_of, nodes_between
from armrt.ir.primitives.effects import Check
from armrt.ir.sizes import Undecided, roots_in
from armrt.ir.tensor import Array
from armrt.model import Model
from armrt.runtime.arguments import fixed_shape

Runner = Callable[[Sequence[Array]], Sequence[Array]]


class Subject:
    """The float model. In `graph`, its state follows its inputs, and the next state follows its outputs."""

    def __init__(self, model: Model, first_sample: Callable[[], Sequence[Array] | None]) -> None:
        self._network, self._options = model._compiler.network, model._compiler.options
        self.first_state = model._copy_of_state()
        shapes = {**self._network.default_shapes, **self._network.shapes}
        if any(fixed_shape(spec) is None for spec in model.inputs) and (sample := first_sample()):
            shapes = {spec.name: array.shape for spec, array in zip(model.inputs, sample, strict=True)}
        compiler = model._compiler.for_network(replace(self._network, shapes=shapes))  # these sizes count as typical
        try:
            self.graph = compiler.graph_for(None, static=False)
        except (Undecided, NotYetKnown):
            known = [shapes.get(spec.name, fixed_shape(spec)) for spec in model.inputs]
            if sample := first_sample():
                example = Example.of([*sample, *self.first_state])
            elif None not in known:
                example = Example([*(shape or () for shape in known), *(x.shape for x in self.first_state)])
            else:
                raise UnsupportedError("this model's form depends on its inputs; give samples or shapes=") from None
            self.graph = compiler.graph_for(example, static=False)
        if any(isinstance(node.op, Check) and node.op.message is None for node in self.graph.effects):
            log.warn("this model's form depends on its inputs, so the result will refuse those that need another")

    def runner(self, outputs: Iterable[Value], effects: Sequence[Node]) -> Runner:
        """Compiles for the CPU what leads from the float graph's inputs to `outputs`."""
        graph = graph_of(self.graph.inputs, outputs, effects)
        model = loading.compile(graph, threads=self._options.threads, memory_limit=self._options.memory_limit)
        return lambda arrays: list(model.run(dict(zip(graph.input_names, arrays, strict=True))).values())

    def model(self, quantized: Graph, metadata: Mapping[str, Any]) -> Model:
        """A model like the source, with `quantized` in place of the float graph, and with more metadata."""
        original, inputs, results = self._network.graph, quantized.inputs, quantized.outputs
        input_count, output_count = len(original.inputs), len(original.outputs)
        graph = graph_of(inputs[:input_count], results[:output_count], quantized.effects)
        graph.input_names, graph.output_names = original.input_names, original.output_names
        initials = (state.initial for state in original.states)
        graph.states = list(map(State, inputs[input_count:], initials, results[output_count:]))
        tensors = {node.layers[-1]: node.outputs[0] for node in graph.nodes() if node.layers and node.outputs}
        tensors.update(zip(graph.output_names, graph.outputs, strict=True))
        network = replace(self._network, graph=graph, tensors=tensors, metadata={**self._network.metadata, **metadata})
        return Model(Loader(network, vars(self._options)).blueprint(is_from_file=False))


def effects_for(outputs: Iterable[Value], graph: Graph) -> list[Node]:
    """The graph's effects, without the last ones that give sizes which `outputs` do not use, and their checks.

    They would keep all of a detector's suppression alive, which can take longer to compile than its network.
    """
    nodes = set(nodes_between(graph.inputs, list(outputs)))
    used = roots_in(tuple([x.shape for node in nodes for x in node.outputs])).union(*(node.op.roots for node in nodes))
    needed = (place for place, node in enumerate(graph.effects, 1) if node in nodes or used & set(node.op.new_roots))
    count = max(needed, default=0)
    unknown = {root for node in graph.effects[count:] for root in node.op.new_roots}
    checks = (node for node in graph.effects[count:] if isinstance(node.op, Check) and not unknown & node.op.roots)
    return [*graph.effects[:count], *checks]
