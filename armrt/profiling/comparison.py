"""Runs one network two ways, and says which layers give different results for the same inputs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from armrt.errors import require
from armrt.formats.network import Network, presented
from armrt.ir.calls import defer
from armrt.ir.graph import DeferredValue, Node, State, Value, graph_of
from armrt.ir.primitives import convert
from armrt.ir.tensor import FLOAT32, Array, Spec, TensorType
from armrt.profiling.subject import Model
from armrt.profiling.text import printable

_TOLERANCE = 0.01

_Tensor = tuple[TensorType, Array]


@dataclass(frozen=True)
class Difference:
    """How a layer's output stands to what the reference computes from the same inputs."""

    name: str
    error: float
    """The largest difference, less one step if quantized, as a share of the reference's largest magnitude."""
    problem: str | None
    """None if the two agree."""
    accumulated: float = 0.0
    """The error when each model computes from its own earlier results."""

    def __str__(self) -> str:
        return f"{printable(self.name)} {self.problem or 'agrees'} (error {self.error:.3g})"


def compare(model: Model, reference: Model, *arrays: Any, tolerance: float = _TOLERANCE) -> list[Difference]:
    """Runs both on `arrays`, and compares the tensors that they both name, in the order of the layers.

    Each layer of the reference is given what the model's layer was given, so that rounding does not add up.
    Each model starts from its current state, and keeps it.
    """
    require(isinstance(model, Model) and isinstance(reference, Model), "the first two arguments must be loaded models")
    require(isinstance(tolerance, Real) and tolerance >= 0, f"tolerance must be 0 or more, not {tolerance!r}")
    ours, theirs = (x._traced(arrays, advances=False) for x in (model, reference))
    shared = [name for name in ours if name in theirs]
    require(shared, "the two models name no tensor alike; load both from the same file")
    drifted = {name: _as_input(ours[name]) for name in shared if _has_drifted(ours[name], theirs[name])}
    guided = _trace_guided(reference, arrays, drifted) if drifted else theirs
    return [
        replace(
            _difference(name, ours[name], guided[name], tolerance),
            accumulated=_difference(name, ours[name], theirs[name], tolerance).error,
        )
        for name in shared
    ]


def first_divergence(model: Model, reference: Model, *arrays: Any, tolerance: float = _TOLERANCE) -> Difference | None:
    """The first tensor that turns NaN in either model, or whose error passes `tolerance`."""
    return next((x for x in compare(model, reference, *arrays, tolerance=tolerance) if x.problem), None)


def _difference(name: str, ours: _Tensor, theirs: _Tensor, limit: float) -> Difference:
    got, wanted = (tensor.decode(array).astype(np.float64) for tensor, array in (ours, theirs))
    if got.shape != wanted.shape:
        return Difference(name, np.inf, f"has shape {list(got.shape)} against {list(wanted.shape)}")
    if sides := [side for side, array in (("the model", got), ("the reference", wanted)) if np.isnan(array).any()]:
        return Difference(name, np.inf, f"turns NaN in {' and '.join(sides)}")
    step = max(_step(ours[0]), _step(theirs[0]))
    differs = got != wanted  # equal infinities do not
    excess = np.abs(got[differs] - wanted[differs]).max(initial=0) - step * 1.001  # decoding rounds
    error = float(max(excess, 0) / (np.abs(wanted[np.isfinite(wanted)]).max(initial=0) or 1))
    return Difference(name, error, "diverges" if error > limit else None)


def _step(tensor: TensorType) -> float:
    """What one rounding can change. ONNX shows quantized values as plain integers of 8 or 16 bits."""
    if tensor.quant:
        return float(tensor.quant.scale.max())
    return float(tensor.dtype.kind in "iu" and tensor.dtype.itemsize <= 2)


def _has_drifted(ours: _Tensor, theirs: _Tensor) -> bool:
    """Tensors that are equal stay in the graph, since some of them decide shapes."""
    got, wanted = (tensor.decode(array) for tensor, array in (ours, theirs))
    return got.shape == wanted.shape and not np.array_equal(got, wanted, equal_nan=True)


def _as_input(traced: _Tensor) -> Array:
    """Quantized values become floats, because the two models may quantize a tensor differently."""
    tensor, array = traced
    return tensor.decode(array).astype(FLOAT32) if tensor.quant else array


def _trace_guided(model: Model, arrays: Sequence[Any], given: Mapping[str, Array]) -> dict[str, _Tensor]:
    """A trace in which each layer reads the `given` tensors in place of those that the model computes."""
    specs = [Spec(f"given {name}", array.shape, array.dtype) for name, array in given.items()]
    network = _cut(model._compiler.network, dict(zip(given, specs, strict=True)))
    twin = model._for_network(network, (*model.inputs, *specs))
    return twin._traced([*arrays, *given.values()], advances=False)


def _cut(network: Network, cuts: Mapping[str, Spec]) -> Network:
    """A network with a further input for each of the `cuts`, whose outputs are all the tensors that it computes."""
    old = network.graph
    named = network.layer_outputs() | dict(zip(old.output_names, old.outputs, strict=True))
    inputs = {name: DeferredValue(spec) for name, spec in cuts.items()}
    replacements = {presented(named[name]): value for name, value in inputs.items()}
    computed: dict[Value, Value] = {}
    read: dict[Value, Value] = {}
    for node in network.with_outputs(named).graph.nodes():
        is_presenting = presented(node.outputs[0]) is not node.outputs[0]
        operands = [(computed if is_presenting else read).get(x, x) for x in node.inputs]
        results = Node(node.op, operands, [x.declared or x.type for x in node.outputs], node.layers).outputs
        for value, result in zip(node.outputs, results, strict=True):
            computed[value] = read[value] = result
            if value in replacements:
                arguments = result, replacements[value]
                (read[value],) = defer("given", _in_place_of, arguments, {}, [Spec("", None, None)], "given")
    graph = graph_of([*old.inputs, *inputs.values()], [computed.get(x, x) for x in named.values()])
    graph.input_names, graph.output_names = [*old.input_names, *(x.name for x in cuts.values())], list(named)
    graph.states = [State(x.value, x.initial, computed.get(x.update, x.update)) for x in old.states]
    return network._replace(graph=graph, tensors={})


def _in_place_of(computed: Value, given: Value) -> Value:
    return convert(given, computed.dtype, computed.quant)
