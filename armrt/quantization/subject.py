"""All that quantization needs of the loader and the compiler: a graph from a source, and a model from a graph."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from armrt import loading
from armrt._support import log
from armrt.compiler.carrying import with_carry
from armrt.compiler.inputs import Example
from armrt.compiler.loading import Loader
from armrt.errors import UnsupportedError
from armrt.formats.network import Network
from armrt.ir.graph import Graph, Node, NotYetKnown, State, Value, graph_of, nodes_between
from armrt.ir.primitives.effects import Check
from armrt.ir.sizes import Undecided, roots_in
from armrt.ir.tensor import Array, fixed_shape
from armrt.model import Model
from armrt.quantization.noise import draws_of, with_fixed_noise
from armrt.quantization.samples import Sample
from armrt.runtime.blueprint import CARRY_KEY
from armrt.runtime.carried import Carried

Runner = Callable[[Sequence[Array]], Sequence[Array]]


class Subject:
    """The float model. In `graph`, its state follows its inputs, and the next state follows its outputs."""

    def __init__(self, model: Model, first_sample: Callable[[], Sample | None]) -> None:
        self._network, self._options = _with_plain_state(model._compiler.network), model._compiler.options
        shapes = {**self._network.default_shapes, **self._network.shapes}
        if any(fixed_shape(spec) is None for spec in model.inputs) and (sample := first_sample()):
            shapes = {spec.name: array.shape for spec, array in zip(model.inputs, sample, strict=True)}
        compiler = model._compiler.for_network(self._network._replace(shapes=shapes))  # these sizes count as typical
        try:
            self.graph = compiler.graph_for(None, static=False)
        except (Undecided, NotYetKnown):
            known = [shapes.get(spec.name, fixed_shape(spec)) for spec in model.inputs]
            if sample := first_sample():
                example = Example.of([*sample, *self.first_state(sample)])
            elif None not in known:
                blanks = [np.broadcast_to(0, shape or ()) for shape in known]
                example = Example([x.shape for x in (*blanks, *self.first_state(blanks))])
            else:
                raise UnsupportedError("this model's form depends on its inputs; give samples or shapes=") from None
            self.graph = compiler.graph_for(example, static=False)
        if any(isinstance(node.op, Check) and node.op.message is None for node in self.graph.effects):
            log.warn("this model's form depends on its inputs, so the result will refuse those that need another")
        self.next_state = self.graph.outputs[len(self._network.graph.outputs) :]
        self._draws = draws_of(self.graph)

    def first_state(self, inputs: Sample) -> list[Array]:
        state = [np.array(x.initial.array()) for x in self._network.graph.states]
        carry = self._network.metadata.get(CARRY_KEY)
        return Carried(carry["rules"]).fitted(state, inputs) if carry else state

    def runner(self, outputs: Iterable[Value], effects: Sequence[Node]) -> Runner:
        """Compiles for the CPU what leads from the float graph's inputs to `outputs`."""
        graph = graph_of(self.graph.inputs, outputs, effects)
        graph = with_fixed_noise(graph, self._draws) if self._draws else graph
        model = loading.compile(graph, threads=self._options.threads, memory_limit=self._options.memory_limit)
        return lambda arrays: list(model.run(dict(zip(graph.input_names, arrays, strict=True))).values())

    def model(self, quantized: Graph, metadata: Mapping[str, Any]) -> Model:
        """A model like the source, with `quantized` in place of the float graph, and with more metadata."""
        original, inputs, results = self._network.graph, quantized.inputs, quantized.outputs
        pairs = self._network.carry.pairs if self._network.carry else {}
        # The carried states come last. They become inputs and outputs again, for the loader to carry.
        fed, given, own = len(original.inputs), len(original.outputs), len(original.states) - len(pairs)
        graph = graph_of(
            [*inputs[:fed], *inputs[fed + own :]], [*results[:given], *results[given + own :]], quantized.effects
        )
        graph.input_names = [*original.input_names, *pairs.values()]
        graph.output_names = [*original.output_names, *pairs]
        initials = [state.initial for state in original.states[:own]]
        graph.states = list(map(State, inputs[fed:], initials, results[given:]))
        tensors = {node.layers[-1]: node.outputs[0] for node in graph.nodes() if node.layers and node.outputs}
        tensors.update(zip(graph.output_names, graph.outputs, strict=True))
        metadata = {key: entry for key, entry in self._network.metadata.items() if key != CARRY_KEY} | dict(metadata)
        network = self._network._replace(graph=graph, tensors=tensors, metadata=metadata, carry=None)
        return Model(Loader(network, vars(self._options), carry=pairs or None).blueprint(is_from_file=False))


def _with_plain_state(network: Network) -> Network:
    """The CPU stores a carried cache with its axes in another order. This keeps the model's own."""
    if network.carry is None:
        return network
    before, graph, pairs, _ = network.carry
    pasts = (state.value.spec(name) for state, name in zip(graph.states[-len(pairs) :], pairs.values(), strict=True))
    fixed = {past.name: past.shape for past in pasts if fixed_shape(past) is not None}
    plain, _ = with_carry(before, pairs, fixed, ["reference"])
    return plain._replace(shapes=network.shapes, float_io=network.float_io)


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
