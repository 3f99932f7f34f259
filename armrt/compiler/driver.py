"""Takes a network through the pipeline: build, optimize, place and compile. That happens once for nearly any model."""

# ruff: noqa: PLC0415 - a load imports only what its model needs

from __future__ import annotations

import time
from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import TYPE_CHECKING

from armrt import passes
from armrt._support import log
from armrt._support.budget import budget, reserve
from armrt._support.collector import collector_paused, free_phase_garbage
from armrt._support.locks import cached_property
from armrt._support.records import Frozen
from armrt.backend import Options
from armrt.compiler.backends import start_backends
from armrt.compiler.inputs import Dimension, Example, typed_inputs
from armrt.errors import require
from armrt.formats.network import Network
from armrt.ir.calls import inline
from armrt.ir.graph import Graph, NotYetKnown, Value, graph_of, label
from armrt.ir.primitives import MatMul, Reshape, Slice, convert
from armrt.ir.primitives.control import Evaluation
from armrt.ir.primitives.effects import Check
from armrt.ir.scope import Scope
from armrt.ir.sizes import Size, Undecided, is_dynamic, same_shape
from armrt.ir.tensor import FLOAT32, Array, Shape, Spec, TensorType
from armrt.passes.outputs import with_own_outputs
from armrt.passes.rewrite import Rule
from armrt.runtime.native import Native

if TYPE_CHECKING:
    from armrt.compiler.placement import Placer
    from armrt.runtime.variant import Variant


class Stopwatch:
    """Times phases that follow one another. A phase that comes again adds up."""

    def __init__(self) -> None:
        self.phases: dict[str, float] = {}
        self._start = time.perf_counter()

    def lap(self, phase: str) -> None:
        now = time.perf_counter()
        seconds, self._start = now - self._start, now
        self.phases[phase] = self.phases.get(phase, 0) + seconds
        log.debug("%s took %.1f ms", phase, seconds * 1e3)


class Details(Frozen, eq=False):
    phases: Mapping[str, float]
    outputs: Sequence[TensorType]
    has_guards: bool


def outside(spec: Spec, float_io: bool) -> Spec:
    """An input or output as the caller sees it."""
    return Spec(spec.name, spec.shape, FLOAT32) if float_io and spec.quant else spec


class Compiler:
    """Compiles the variants of a network. A model and its clones share one, so a caller must hold their lock."""

    def __init__(self, network: Network, inputs: Sequence[Spec], options: Options) -> None:
        self.network, self.inputs, self.options = network, inputs, options
        self._backends = start_backends(options)
        self._static: set[Dimension] = set()
        self._groups: dict[Dimension, Hashable] = {}

    def for_network(self, network: Network, inputs: Sequence[Spec] | None = None) -> Compiler:
        """A compiler for a changed form of the same network. It shares the back ends, and so their packed weights."""
        from copy import copy

        other = copy(self)
        other.network, other.inputs, other._static = network, inputs or self.inputs, set(self._static)
        other._groups = {}
        return other

    @collector_paused()
    def compile_for(self, shapes: Sequence[Shape] | None, arrays: Sequence[Array] | None = None) -> Variant | None:
        """A variant that takes such inputs and state, or None if more must be known of them."""
        log.debug("compiling for the shapes %s", shapes)
        try:
            return self._compile(None if shapes is None else Example(shapes, arrays))
        except (Undecided, NotYetKnown):
            if arrays is not None:
                raise
            return None

    def _compile(self, example: Example | None) -> Variant:
        while True:
            stopwatch, origins = Stopwatch(), dict[Size, Dimension]()
            try:
                with budget():
                    graph = self._built(example, self._static, origins)
                    free_phase_garbage()
                    stopwatch.lap("build")
                    return self._compiled(graph, stopwatch)
            except Undecided as error:
                # An operator or a kernel needs this size as a number, so each value gets a variant.
                if example is None or not error.size.roots <= origins.keys():
                    raise
                self._static.update(map(origins.__getitem__, error.size.roots))

    def _compiled(self, graph: Graph, stopwatch: Stopwatch) -> Variant:
        self.optimize(graph)
        graph = with_own_outputs(graph)
        free_phase_garbage()
        stopwatch.lap("optimize")
        has_guards = bool(self._static) or any(isinstance(x.op, Check) and x.op.message is None for x in graph.effects)
        details = Details(stopwatch.phases, [x.type for x in graph.outputs], has_guards)
        kept = [x.type for x in (*graph.inputs[len(self.inputs) :], *graph.outputs)]
        name, first = next(iter(self._backends.items()))
        is_native = name == "cpu" and not any(map(first.refuses, graph.nodes()))
        stopwatch.lap("place")
        variant: Variant
        if is_native:
            with budget(self.options.memory_limit):
                reserve(sum(x.nbytes for x in kept if not is_dynamic(x.shape)))
                native: Native = first.compile(graph).native  # type: ignore[attr-defined]
            variant, native.details = native, details
        else:
            from armrt.compiler.pieces import Pieces

            variant = Pieces(graph, self._placer, kept, details)
        stopwatch.lap("compile")
        return variant

    @cached_property
    def _placer(self) -> Placer:
        from armrt.compiler.placement import Placer

        return Placer(self._backends, self.options)

    def optimize(self, graph: Graph) -> None:
        rules: list[Rule] = []
        if self.network.carry or _may_be_transformer(graph):
            from armrt.compiler.fusions import fusion_rules

            rules = fusion_rules(list(self._backends), carries=bool(self.network.carry))
        passes.optimize(graph, rules)

    def graph_for(self, example: Example | None, *, static: bool = True, optimized: bool = True) -> Graph:
        """A graph of primitives for the example's shapes or, unless `static`, for any.

        State follows the inputs, and its updates follow the outputs.
        """
        shapes = example.shapes if example and static else ()
        with budget():
            graph = self._built(
                example, [(i, axis) for i, shape in enumerate(shapes) for axis in range(len(shape))], {}
            )
            if optimized:
                self.optimize(graph)
        return graph

    def _built(self, example: Example | None, static: Collection[Dimension], origins: dict[Size, Dimension]) -> Graph:
        """Builds the graph. It first notes in `origins` where each root comes from, for a caller that retries."""
        network, source = self.network, self.network.graph
        states = [_state_spec(state.value, index) for index, state in enumerate(source.states)]
        specs = [*self.inputs, *states]
        if example is None and (
            unranked := [x for x, spec in zip(source.inputs, specs, strict=False) if spec.shape is None]
        ):
            raise NotYetKnown(unranked[0])
        types, roots = typed_inputs(specs, example, network.shapes, network.dimension_names, static, self._groups)
        origins.update(roots)
        inputs = list(map(Value, types))

        scope = Scope(example=example and _evaluation(inputs, origins, example))
        scope.roots.update(origins)
        with scope.entered():
            arguments = [
                _as_taken(x, formal, spec.name) for x, formal, spec in zip(inputs, source.inputs, specs, strict=False)
            ]
            results = inline(source, [*arguments, *inputs[len(arguments) :]])
            outputs = [self._as_given(x, name) for x, name in zip(results, source.output_names, strict=False)]
            outputs += map(_as_update, results[len(outputs) :], inputs[len(arguments) :], states)
        graph = graph_of(inputs, outputs, scope.effects)
        graph.input_names = [spec.name for spec in specs]
        graph.output_names = [*source.output_names, *(f"next {spec.name}" for spec in states)]
        return graph

    def _as_given(self, output: Value, name: str) -> Value:
        if self.network.float_io and output.quant:
            output = convert(output, FLOAT32)
            label([output], (name,))
        return output


def _may_be_transformer(graph: Graph) -> bool:
    """Attention multiplies two computed tensors, and a rotary embedding cuts rows in two."""
    return any(
        node.op.name.startswith(("attention", "rotary", "block_"))
        or (isinstance(node.op, MatMul) and not any(x.constant for x in node.inputs[:2]))
        or (isinstance(node.op, Slice) and node.op.shape[-1:] != node.inputs[0].shape[-1:])
        or any(map(_may_be_transformer, node.op.graphs))
        for node in graph.nodes()
    )


def _state_spec(state: Value, index: int) -> Spec:
    """A carried input keeps its name."""
    return state.declared or state.spec(f"state {index}")


def _evaluation(inputs: Sequence[Value], origins: Mapping[Size, Dimension], example: Example) -> Evaluation:
    numbers = {root: example.shapes[index][axis] for root, (index, axis) in origins.items()}
    return Evaluation(dict(zip(inputs, example.arrays or (), strict=False)), numbers)


def _as_taken(given: Value, formal: Value, name: str) -> Value:
    spec = formal.spec(name)
    assert spec.dtype is not None
    taken = convert(given, spec.dtype, spec.quant)
    label([taken], (name,))
    return taken


def _as_update(update: Value, state: Value, spec: Spec) -> Value:
    problem = f"a state of {state.type} cannot be updated with {update.type} ({spec.name})"
    require(update.type[1:] == state.type[1:] and update.rank == state.rank, problem)
    shape: Shape = tuple([new if old is None else old for old, new in zip(spec.shape or (), update.shape, strict=True)])
    require(same_shape(update.shape, shape), problem)
    return (
        update
        if all(a is b or type(a) is int for a, b in zip(update.shape, shape, strict=True))
        else Reshape(shape)(update)
    )
