"""Decides what of a model goes into an .armrt file, and puts the file in place."""

from __future__ import annotations

import io
import os

import numpy as np

from armrt._support import atomic, log
from armrt.compiler.driver import Compiler
from armrt.errors import UnsupportedError, require
from armrt.formats.network import CustomOps, Network
from armrt.formats.saved.writing import write
from armrt.ir.constant import SMALL_BYTES
from armrt.ir.graph import Graph, NotYetKnown, State, Value, graph_of
from armrt.ir.primitives import Custom, Map, convert
from armrt.ir.primitives.creation import Uniform
from armrt.ir.primitives.suppression import AdjustableSuppression
from armrt.ir.sizes import Undecided
from armrt.ir.tensor import FLOAT16, FLOAT32, fixed_shape
from armrt.runtime.blueprint import CARRY_KEY


def save(compiler: Compiler, path: str | os.PathLike[str]) -> None:
    require(isinstance(path, str | os.PathLike), f"save() takes a path, not {type(path).__name__}")
    if (suffix := os.path.splitext(path)[1]) in (".tflite", ".onnx", ".tosa"):
        log.warn(f"save() writes an .armrt file, which other programs cannot read as {suffix}")
    optimized = _optimized(compiler)
    with atomic.replacing(path) as file:
        write(optimized or _as_loaded(compiler.network), file)


def to_bytes(network: Network) -> tuple[bytes, CustomOps]:
    """The graph as it was loaded, so that a copy does all that the original can, and the functions that it calls."""
    file = io.BytesIO()
    functions = write(_as_loaded(network), file)
    return file.getvalue(), functions


def _inputs_and_outputs(graph: Graph) -> dict[str, Value]:
    return dict(zip([*graph.input_names, *graph.output_names], [*graph.inputs, *graph.outputs], strict=True))


def _as_loaded(network: Network) -> Network:
    """A state of dynamic shape is saved as the input and the output that it was, and a load carries it again."""
    if network.carry and CARRY_KEY in network.metadata:
        if network.graph is not network.carry.graph:
            raise UnsupportedError("this model was changed after carry= was applied; save it without, then load it so")
        before, carried = network.carry.before, {CARRY_KEY: {"pairs": network.carry.pairs}}
        network = network._replace(graph=before.graph, tensors=before.tensors, metadata={**before.metadata, **carried})
    return network._replace(tensors=network.layer_outputs() | _inputs_and_outputs(network.graph))


def _optimized(compiler: Compiler) -> Network | None:
    """The graph after the passes, unless it depends on what a call brings, or on the user's functions."""
    network, count = compiler.network, len(compiler.inputs)
    if CARRY_KEY in network.metadata or any(fixed_shape(spec) is None for spec in compiler.inputs):
        return None
    original = network.graph
    own = dict(zip(original.output_names, original.outputs, strict=True))
    named = {name: value for name, value in network.layer_outputs().items() if name not in own}
    try:
        built = compiler.for_network(network.with_outputs(own | named)).graph_for(None, optimized=False)
    except (Undecided, NotYetKnown):
        return None
    if built.is_dynamic:
        return None
    inner = built.outputs[len(own) : len(own) + len(named)]
    whole = graph_of(built.inputs, [*built.outputs[: len(own)], *built.outputs[len(own) + len(named) :]])
    compiler.optimize(whole)
    if _has_unsaved_operator(whole):
        return None

    graph = graph_of(whole.inputs[:count], whole.outputs[: len(own)])
    graph.input_names, graph.output_names = original.input_names, original.output_names
    initials = (state.initial for state in original.states)
    graph.states = list(map(State, whole.inputs[count:], initials, whole.outputs[len(own) :]))
    _halve_weights(graph)
    alive = set(graph.nodes())
    candidates = zip(named, map(_quantized, inner) if network.float_io else inner, strict=True)
    tensors = {name: value for name, value in candidates if value.node in alive}
    return network._replace(graph=graph, tensors=tensors | _inputs_and_outputs(graph), shapes={}, default_shapes={})


def _halve_weights(graph: Graph) -> None:
    """Stores as float16 each large weight that loses nothing by it, behind a conversion that folds at load."""
    nodes = graph.nodes()
    weights = {x for node in nodes for x in node.inputs if x.constant and x.dtype == FLOAT32}
    widened = {x: _from_halves(x) for x in weights if x.type.nbytes > SMALL_BYTES}
    for node in nodes:
        node.inputs = tuple(widened.get(x, x) for x in node.inputs)


def _from_halves(weight: Value) -> Value:
    halves = convert(weight, FLOAT16)
    if not np.array_equal(halves.array(), weight.array()):
        return weight
    widened = convert(Value(halves.type), FLOAT32)  # a placeholder input, since a constant would fold now
    assert widened.node is not None
    widened.node.inputs = (halves,)
    return widened


def _quantized(value: Value) -> Value:
    """The quantized source of `value`, if it is only a dequantization. `float_io` adds that again at load."""
    node = value.node
    converts = node and isinstance(node.op, Map) and node.op.expr.name == "input" and len(node.inputs) == 1
    return node.inputs[0] if node and converts and node.inputs[0].quant and value.dtype == FLOAT32 else value


def _has_unsaved_operator(graph: Graph) -> bool:
    ops = [node.op for node in graph.nodes()]
    inner = (graph for op in ops for graph in op.graphs)
    return any(isinstance(op, Custom | Uniform | AdjustableSuppression) for op in ops) or any(
        map(_has_unsaved_operator, inner)
    )
