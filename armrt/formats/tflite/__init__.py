"""The TFLite format. `file` reads it, `converters` says what each operator means, and `translate` joins the two."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache

from armrt.errors import InputError, ModelError, UnsupportedError
from armrt.formats.network import CustomOps, Network
from armrt.formats.tflite import metadata, operators
from armrt.formats.tflite.file import File, Signature, parse, unique_names
from armrt.formats.tflite.interface import interface_of
from armrt.formats.tflite.scope import Scope, Translation
from armrt.formats.tflite.translate import translate
from armrt.ir.graph import graph_of
from armrt.runtime.source import Source


def read(source: Source, signature: str | None, custom_ops: CustomOps) -> Network:
    """The file's first subgraph under its tensors' names, or else a signature under that one's names."""
    file = parse(source.data)
    if any(tensor.external_buffer for subgraph in file.subgraphs for tensor in subgraph.tensors):
        from armrt.formats.tflite.external import with_external_data  # noqa: PLC0415 - few models have any

        file = with_external_data(file, source)
    chosen = _signature(file, signature)
    if any(missing := operators.missing(file, chosen.subgraph, custom_ops)):
        raise UnsupportedError(_explanation(missing))

    scope = Scope(Translation(file, custom_ops), chosen.subgraph)
    subgraph = scope.subgraph
    if len(set(subgraph.inputs)) < len(subgraph.inputs) or not subgraph.outputs:
        raise ModelError("the model lists an input twice, or has no outputs")
    inputs = [scope.add_input(index) for index in subgraph.inputs]
    translate(scope)
    graph = graph_of(inputs, map(scope.value, subgraph.outputs))
    graph.input_names = _names(subgraph.inputs, scope.names, chosen.inputs)
    graph.output_names = _names(subgraph.outputs, scope.names, chosen.outputs)
    graph.states = scope.variables.states()

    tensors = {scope.names[index]: value for index, value in scope.named_values().items()}
    tensors |= zip([*graph.input_names, *graph.output_names], [*inputs, *graph.outputs], strict=True)
    declared = dict(zip(graph.input_names, (subgraph.tensors[index] for index in subgraph.inputs), strict=True))
    suggested = {name: x.shape for name, x in declared.items() if x.shape != x.shape_signature and min(x.shape) >= 0}
    described = metadata.describe(source.data, file, chosen.subgraph, scope.names, graph.output_names)
    read_labels = cache(lambda: metadata.read_labels(source.data, described))
    interface = interface_of(file) | {"variables": [repr(key) for key in scope.variables.entering]}
    return Network(graph, tensors, suggested, read_labels, described | {"_interface": interface})


def _signature(file: File, key: str | None) -> Signature:
    if key is None:
        return Signature(0, {}, {})
    if not isinstance(key, str) or key not in file.signatures:
        raise InputError(f"the model has no signature {key!r}; it has {list(file.signatures) or 'none'}")
    return file.signatures[key]


def _names(indices: Sequence[int], tensor_names: Sequence[str], aliases: Mapping[str, int]) -> list[str]:
    unused: dict[int, list[str]] = {}
    for alias, index in aliases.items():
        unused.setdefault(index, []).append(alias)
    return unique_names(unused[index].pop(0) if unused.get(index) else tensor_names[index] for index in indices)


def _explanation(missing: operators.Missing) -> str:
    if "edgetpu-custom-op" in missing.operators:
        return "this model is compiled for an Edge TPU (edgetpu-custom-op); use the file that it was compiled from"
    advice = "Convert the model without these"
    if not missing.tensors:
        advice += ", or supply an operator as a Python function, with custom_ops={name: function}"
    if any(name.startswith("Flex") for name in missing.operators):
        advice += ". Flex operators are TensorFlow's own: convert the model without SELECT_TF_OPS"
    return (
        f"the model needs what armrt does not offer: {', '.join(sorted(missing.operators | missing.tensors))}. {advice}"
    )
