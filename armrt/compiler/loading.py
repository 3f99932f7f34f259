"""From a model and the options of `load` to a blueprint. A warm start needs none of it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from armrt._kernels.engine import Arena
from armrt._support import log
from armrt._support.limits import exhaustion_as_errors
from armrt.backend import Options
from armrt.compiler.driver import Compiler, Stopwatch, outside
from armrt.errors import InputError, ModelError, require
from armrt.formats.network import CustomOps, Network
from armrt.formats.reading import read_network
from armrt.ir.sizes import is_dynamic
from armrt.ir.tensor import Shape, Spec, check_size, fits, fixed_shape
from armrt.runtime.blueprint import CARRY_KEY, Blueprint, Description
from armrt.runtime.native import Native
from armrt.runtime.source import Source

if TYPE_CHECKING:
    from armrt.runtime.variant import Variant

Shapes = Mapping[str, Sequence[int]] | Sequence[Sequence[int]]


def read(source: Source, signature: str | None, custom_ops: CustomOps, shapes: Shapes | None) -> Network:
    stopwatch = Stopwatch()
    with exhaustion_as_errors():
        log.debug("loading %d bytes from %r", len(source.data), source.path or "memory")
        network = read_network(source, signature, custom_ops, shapes if isinstance(shapes, Mapping) else ())
    stopwatch.lap("read")
    return network._replace(custom_ops=dict(custom_ops), phases=stopwatch.phases)


class Loader:
    """Gives a network the inputs and outputs that the user asked for, and a compiler."""

    def __init__(
        self,
        network: Network,
        options: Mapping[str, Any],
        shapes: Shapes | None = None,
        outputs: Sequence[str] | None = None,
        float_io: bool = False,
        carry: Mapping[str, str] | bool | None = None,
    ) -> None:
        if outputs is not None:
            network = _with_outputs(network, outputs)
        metadata = dict(network.metadata)
        saved, network = metadata.pop(CARRY_KEY, None), network._replace(metadata=metadata)
        if carry is None or carry is False:
            carry = saved.get("pairs") if isinstance(saved, Mapping) else None
        if carry is not None:
            from armrt.compiler.carrying import with_carry  # noqa: PLC0415 - most models carry nothing

            network, shapes = with_carry(network, carry, shapes, options["backends"])
        graph, float_io = network.graph, float_io or network.float_io
        inputs = [outside(x.spec(name), float_io) for x, name in zip(graph.inputs, graph.input_names, strict=True)]
        self._given = given = {} if shapes is None else _shapes_by_name(inputs, shapes)
        self._resized = [spec for spec in inputs if spec.name in given and not fits(spec.shape, given[spec.name])]
        network = network._replace(shapes={**network.shapes, **given}, float_io=float_io)
        inputs = [_overridden(spec, network.shapes.get(spec.name)) for spec in inputs]
        self.compiler = Compiler(network, inputs, Options(**options))

    def blueprint(self, is_from_file: bool) -> Blueprint:
        """Compiles the first variant, unless that has to wait for a call."""
        compiler = self.compiler
        network, inputs, memory_limit = compiler.network, compiler.inputs, compiler.options.memory_limit
        graph, float_io = network.graph, network.float_io
        results = [outside(x.spec(name), float_io) for x, name in zip(graph.outputs, graph.output_names, strict=True)]
        states = [np.array(x.initial.array()) for x in graph.states]
        known = [{**network.default_shapes, **network.shapes}.get(spec.name, fixed_shape(spec)) for spec in inputs]
        first = None if None in known else [*(shape or () for shape in known), *(x.shape for x in states)]
        is_static = all(fixed_shape(spec) is not None for spec in inputs)
        if CARRY_KEY in network.metadata:  # the shapes of its state are not known yet
            first, is_static = None, False

        variant = None
        try:
            with exhaustion_as_errors():
                variant = compiler.compile_for(first)
                if variant is not None and first is not None:
                    variant.start(Arena(memory_limit, sum(x.nbytes for x in variant.weights))).prepare(first)
        except InputError as error:
            if self._resized and is_from_file:
                spec = self._resized[0]
                problem = f"the model seems to have the shape {spec.shape} of input {spec.name!r} baked in"
                raise InputError(f"{error}; {problem}, so export it again with dynamic axes") from None
            if self._given or (is_static and not is_from_file):
                raise
            if is_static:
                raise ModelError(f"the model's own shapes do not agree: {error}") from None
            first = None  # a file's suggestion for a dynamic dimension is often 1, too small for its layers

        if is_static and variant is not None and variant.details is not None and not variant.details.has_guards:
            types = zip(results, variant.details.outputs, strict=False)
            results = [spec if is_dynamic(tensor.shape) else Spec(spec.name, *tensor) for spec, tensor in types]
        about = network.metadata, network.read_labels, "gpu" in compiler.options.backends
        specs = tuple(inputs), tuple(results)
        description = Description(lambda: specs, states, first, *about)
        variants = [variant] if variant else []
        return Blueprint(description, variants, memory_limit, lambda: compiler, _takes_all(variant, inputs))


def _takes_all(variant: Variant | None, inputs: Sequence[Spec]) -> bool:
    if not isinstance(variant, Native) or variant.details is None or variant.details.has_guards:
        return False
    return all(spec.shape is not None for spec in inputs) and all(
        text is not None for text, _ in variant.code["faults"]
    )


def _with_outputs(network: Network, names: Sequence[str]) -> Network:
    if unknown := [name for name in names if name not in network.tensors]:
        from difflib import get_close_matches  # noqa: PLC0415 - only a mistake pays for the import

        similar = get_close_matches(unknown[0], network.tensors, cutoff=0.3)
        hint = f"the closest are {similar}" if similar else "model.trace() gives every name"
        raise InputError(f"the model has no tensor named {unknown[0]!r}; {hint}")
    return network.with_outputs({name: network.tensors[name] for name in names})


def _shapes_by_name(inputs: Sequence[Spec], shapes: Shapes) -> dict[str, Shape]:
    specs = {spec.name: spec for spec in inputs}
    if not isinstance(shapes, Mapping):
        one_each = isinstance(shapes, Sequence) and len(shapes) == len(specs)
        require(one_each, f"shapes must be a dict by name, or a list with a shape for each of {list(specs)}")
        shapes = dict(zip(specs, shapes, strict=True))
    for name, shape in shapes.items():
        require(name in specs, f"shapes names {name!r}, but the model's inputs are {list(specs)}")
        sizes = hasattr(shape, "__len__") and all(isinstance(size, Integral) and size >= 0 for size in shape)
        require(sizes, f"the shape of {name!r} must be a tuple of sizes, not {shape!r}")
        declared = specs[name].shape
        require(declared is None or len(declared) == len(shape), f"input {name!r} has shape {declared}, not {shape}")
        check_size(map(int, shape))
    return {name: tuple(map(int, shape)) for name, shape in shapes.items()}


def _overridden(spec: Spec, shape: Shape | None) -> Spec:
    """Replaces the fixed dimensions by those of `shape`. Dynamic ones stay dynamic."""
    if shape is None or spec.shape is None:
        return spec
    return spec._with_shape(tuple(None if old is None else new for old, new in zip(spec.shape, shape, strict=True)))
