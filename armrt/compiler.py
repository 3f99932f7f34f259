"""Takes a network through the pipeline, once for each set of input shapes."""

from __future__ import annotations

import copy
import threading
import warnings
from collections import OrderedDict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from armrt import backend, log, passes
from armrt.backend import Backend, Executable, Options
from armrt.calls import inline
from armrt.core import Custom, convert
from armrt.errors import DeviceError, UnsupportedError, require
from armrt.formats.source import Source
from armrt.graph import Graph, Node, NotYetKnown, Value, constant, graph_of, label, nodes_between
from armrt.partition import Choice, Placement, choose, compile_parts, recall_islands, with_own_outputs
from armrt.tensor import FLOAT32, Array, Shape, Spec, TensorType

_CACHED_SHAPES = 16
_LARGEST_DECIDING_INPUT = 4096  # elements


@dataclass(frozen=True, eq=False)
class Compiled:
    """A network, ready for inputs of one set of shapes. The executable is there to be cloned."""

    executable: Executable
    inputs: Sequence[TensorType]
    outputs: Sequence[TensorType]
    placement: tuple[Placement, ...]
    assumed: Mapping[int, bytes]
    """The contents that it was compiled for, of the inputs that decide a shape or a branch."""
    phases: Mapping[str, float]
    """The seconds that each phase of compiling took."""

    def contents(self) -> dict[int, Array]:
        """`assumed`, as arrays."""
        types = self.inputs
        return {i: np.frombuffer(data, types[i].dtype).reshape(types[i].shape) for i, data in self.assumed.items()}


def _start_backends(options: Options) -> dict[str, Backend]:
    """The chosen back ends, less any whose hardware is missing, and then the reference."""
    started: dict[str, Backend] = {}
    for name in options.backends:
        try:
            started[name] = backend.create(name, options)
        except DeviceError as error:
            if not started and name == options.backends[-1]:
                raise
            warnings.warn(f"running without the {name} back end: {error}", stacklevel=5)
    return started | {"reference": backend.create("reference", options)}


class Compiler:
    """A model and its clones share one, and so share their programs and packed weights."""

    def __init__(self, graph: Graph, options: Options, float_io: bool, source: Source | None) -> None:
        self.graph = graph
        self.options = options
        self._float_io = float_io
        self._source = source
        self._backends = _start_backends(options)
        self._deciding: list[int] = []
        self._cache: OrderedDict[Hashable, Compiled] = OrderedDict()
        self._lock = threading.Lock()
        self._has_warned = False

    def for_graph(self, graph: Graph) -> Compiler:
        """A compiler for other outputs of the same network. It shares the back ends, and does not warn again."""
        other = copy.copy(self)
        other.graph, other._cache, other._has_warned = graph, OrderedDict(), True
        return other

    def outside(self, spec: Spec) -> Spec:
        """An input or output as the caller sees it."""
        return Spec(spec.name, spec.shape, FLOAT32) if self._float_io and spec.quant else spec

    def ahead(self, shapes: Sequence[Shape]) -> Compiled | None:
        """Compiles from shapes alone, unless the contents of an input are needed too."""
        try:
            with self._lock:
                return self._cached(shapes, {})
        except NotYetKnown:
            return None

    def for_inputs(self, arrays: Sequence[Array]) -> Compiled:
        with self._lock:
            while True:
                try:
                    return self._cached([x.shape for x in arrays], {i: arrays[i] for i in self._deciding})
                except _NeedsInputs as needed:
                    self._deciding = sorted({*self._deciding, *needed.indices})

    def settle(self, shapes: Sequence[Shape], contents: Mapping[int, Array]) -> Graph:
        """`build`, and then the passes."""
        graph = self.build(shapes, contents)
        passes.optimize(graph)
        return graph

    def build(self, shapes: Sequence[Shape], contents: Mapping[int, Array]) -> Graph:
        """The core operators for these inputs, before any pass. State follows the inputs, and updates the outputs."""
        inputs, arguments = [], []
        for index, (value, shape) in enumerate(zip(self.graph.inputs, shapes, strict=True)):
            inner = value.spec(self.graph.input_names[index])
            outer = self.outside(inner)
            assert inner.dtype is not None
            assert outer.dtype is not None
            inputs.append(Value(TensorType(shape, outer.dtype, outer.quant)))
            given = constant(contents[index].copy(), quant=outer.quant) if index in contents else inputs[-1]
            arguments.append(convert(given, inner.dtype, inner.quant))
            label(arguments[-1:], (inner.name,))
        states = [Value(state.initial.type) for state in self.graph.states]
        try:
            results = inline(self.graph, [*arguments, *states])
        except NotYetKnown as unknown:
            raise _NeedsInputs(unknown.value, inputs) from None
        for index, name in enumerate(self.graph.output_names):
            if self._float_io and results[index].quant:
                results[index] = convert(results[index], FLOAT32)
                label([results[index]], (name,))
        for state, update in zip(states, results[len(self.graph.outputs) :], strict=True):
            require(state.type == update.type, f"a state of {state.type} cannot be updated with {update.type}")
        return graph_of([*inputs, *states], results)

    def _cached(self, shapes: Sequence[Shape], contents: Mapping[int, Array]) -> Compiled:
        key = (*shapes, *((index, array.tobytes()) for index, array in contents.items()))
        if key not in self._cache:
            self._cache[key] = self._compile(shapes, contents)
            if len(self._cache) > _CACHED_SHAPES:
                self._cache.popitem(last=False)
        self._cache.move_to_end(key)
        return self._cache[key]

    def _compile(self, shapes: Sequence[Shape], contents: Mapping[int, Array]) -> Compiled:
        log.debug("compiling for the shapes %s", shapes)
        stopwatch = log.Stopwatch()
        graph = self.build(shapes, contents)
        stopwatch.lap("build")
        passes.optimize(graph)
        graph = with_own_outputs(graph)
        stopwatch.lap("optimize")
        inputs = [value.type for value in graph.inputs[: len(shapes)]]
        outputs = [value.type for value in graph.outputs[: len(self.graph.outputs)]]
        choices = {node: choose(node, self._backends) for node in graph.nodes()}
        recall_islands(graph, choices, {name: x for name, x in self._backends.items() if name in self.options.backends})
        self._report_fallbacks(choices)
        stopwatch.lap("place")
        executable, placement = compile_parts(graph, choices, self._backends)
        if self._source is not None:
            self._source.drop_pages()
        stopwatch.lap("compile")
        log.debug("%d operators became %d steps, with %s", len(choices), len(placement), executable.memory)
        assumed = {index: array.tobytes() for index, array in contents.items()}
        return Compiled(executable, inputs, outputs, tuple(placement), assumed, stopwatch.phases)

    def _report_fallbacks(self, choices: Mapping[Node, Choice]) -> None:
        strays = {
            node: choice
            for node, choice in choices.items()
            if choice.backend not in self.options.backends and not isinstance(node.op, Custom)  # Python, as asked
        }
        reasons = "; ".join(dict.fromkeys(f"{node.op.name} ({choice.reason})" for node, choice in strays.items()))
        if strays and self.options.strict:
            raise UnsupportedError(f"no chosen back end takes {reasons}. Without strict=True they run in NumPy")
        if strays and not self._has_warned:
            self._has_warned = True
            warnings.warn(f"{len(strays)} step(s) will run slowly, in NumPy: {reasons}", stacklevel=2)


class _NeedsInputs(NotYetKnown):
    """The contents of `value` follow from those of the inputs at `indices`."""

    def __init__(self, value: Value, inputs: Sequence[Value]) -> None:
        behind = {value, *(x for node in nodes_between([], [value]) for x in node.inputs)}
        roots = {x for x in behind if x.node is None and x.constant is None}
        if not roots <= set(inputs) or any(x.type.size > _LARGEST_DECIDING_INPUT for x in roots):
            where = f" that layer {value.node.layers[0]!r} computes" if value.node and value.node.layers else ""
            raise UnsupportedError(f"a shape depends on data{where}, rather than on a small input")
        super().__init__(value)
        self.indices = [index for index, x in enumerate(inputs) if x in roots]
