"""A model as its file lists it. This needs no support for its operators, so it serves for one that cannot run."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from armrt.errors import UnsupportedError
from armrt.formats.reading import read_network
from armrt.formats.recognition import identify
from armrt.ir.calls import Call
from armrt.ir.tensor import Spec, dtype_name
from armrt.runtime.source import Source

End = dict[str, Any]
"""An input or an output: its name, shape, dtype and quantization."""


class Outline(NamedTuple):
    format: str
    inputs: list[End]
    outputs: list[End]
    layers: Counter[str]
    """How often each operator is used, by the format's own name for it."""


def outline(path: Path, signature: str | None) -> Outline:
    source = Source(path)
    return {"tflite": _tflite, "onnx": _onnx, "saved": _saved}[identify(source)](source, signature)


def end_of(spec: Spec) -> End:
    quant = spec.quant and {"scale": spec.quant.scale, "zero_point": spec.quant.zero_point, "axis": spec.quant.axis}
    return _end(spec.name, spec.shape, None if spec.dtype is None else dtype_name(spec.dtype)) | {"quant": quant}


def _end(name: str, shape: Sequence[int | None] | None, dtype: str | None) -> End:
    return {"name": name, "shape": shape, "dtype": dtype, "quant": None}


def _tflite(source: Source, signature: str | None) -> Outline:
    from armrt.formats.tflite.file import parse  # noqa: PLC0415 - a command imports only the format that it meets

    file = parse(source.data)
    subgraph = file.subgraphs[file.signatures[signature].subgraph if signature else 0]

    def end(index: int) -> End:
        tensor = subgraph.tensors[index]
        shape = [None if extent < 0 else extent for extent in tensor.shape_signature] if tensor.has_rank else None
        return _end(tensor.name, shape, tensor.type.lower())

    layers = Counter(operator.name for operator in subgraph.operators)
    return Outline("tflite", list(map(end, subgraph.inputs)), list(map(end, subgraph.outputs)), layers)


def _onnx(source: Source, signature: str | None) -> Outline:
    from armrt.formats.onnx.schema import parse  # noqa: PLC0415
    from armrt.formats.onnx.tensors import declared_spec  # noqa: PLC0415

    def end(info: Any) -> End:
        try:
            return end_of(declared_spec(info))
        except UnsupportedError:  # the loader's own message names the type
            return _end(info.name, None, None)

    graph = parse(source.data).graph
    weights = {tensor.name for tensor in graph.initializer}
    inputs = [end(info) for info in graph.input if info.name not in weights]
    return Outline("onnx", inputs, list(map(end, graph.output)), Counter(node.op_type for node in graph.node))


def _saved(source: Source, signature: str | None) -> Outline:
    graph = read_network(source, signature, {}).graph
    sides = zip(graph.inputs, graph.input_names, strict=True), zip(graph.outputs, graph.output_names, strict=True)
    inputs, outputs = ([end_of(value.spec(name)) for value, name in side] for side in sides)
    layers = Counter(node.op.layer if isinstance(node.op, Call) else node.op.name for node in graph.nodes())
    return Outline("armrt", inputs, outputs, layers)
