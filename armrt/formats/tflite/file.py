"""A TFLite file as it describes itself, whether or not armrt can run it.

Tensors keep the file's own indices. Every index here has been checked against what it indexes.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

from armrt._support.records import NamedTuple
from armrt.errors import ModelError
from armrt.formats.tflite import schema
from armrt.formats.tflite.flatbuffer import Record, read_root, view
from armrt.ir.tensor import Array, Shape

ABSENT = -1
"""The index of an optional input that is left out."""

_Item = TypeVar("_Item")


class Tensor(NamedTuple):
    name: str
    """As in the file: it may be empty, or shared."""
    type: str
    """The schema's name for the element type, such as "INT8"."""
    shape: Shape
    shape_signature: Shape
    """The shape with -1 for each dynamic dimension."""
    has_rank: bool
    scales: Array
    zero_points: Array
    quantized_dimension: int
    quantization_kind: str
    """"NONE" where scales and zero points say all that there is to say."""
    data: memoryview
    sparsity: Record | None
    is_variable: bool
    external_buffer: int
    """The id of the buffer in another file that has its data, or 0."""
    blocks: Record | None
    """The details of block-wise quantization."""


class Operator(NamedTuple):
    name: str
    """A built-in operator's name in the schema, such as "CONV_2D", or a custom operator's own."""
    is_custom: bool
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    intermediates: tuple[int, ...]
    options: Record
    default_options: Record
    custom_options: memoryview


class Subgraph(NamedTuple):
    name: str
    tensors: Sequence[Tensor]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    operators: Sequence[Operator]


class Signature(NamedTuple):
    subgraph: int
    inputs: Mapping[str, int]
    outputs: Mapping[str, int]


class File(NamedTuple):
    description: str
    subgraphs: Sequence[Subgraph]
    signatures: Mapping[str, Signature]
    metadata: Mapping[str, memoryview]
    external_buffers: Mapping[int, Record]
    """By id. Each also has the `location` of its file."""


def parse(data: memoryview) -> File:
    """Reads all but the tensors' data, which stays in `data`. Raises `ModelError` for any damage."""
    model = read_root(schema.MODEL, data)
    if model["version"] != 3:
        raise ModelError(f"the file has version {model['version']} of the TFLite schema, and only 3 is in use")
    if not model["subgraphs"]:
        raise ModelError("the file holds no graph")
    buffers = [_bytes(data, x["data"], x["offset"], x["size"]) for x in model["buffers"]] or [memoryview(b"")]
    codes = [_operator_name(code) for code in model["operator_codes"]]
    subgraphs = [_subgraph(record, buffers, codes, data) for record in model["subgraphs"]]
    signatures = {record["signature_key"]: _signature(record, subgraphs) for record in model["signature_defs"]}
    metadata = {record["name"]: pick(buffers, record["buffer"], "buffer") for record in model["metadata"]}
    groups = model["external_buffer_groups"]
    external = {x["id"]: x | {"location": pick(groups, x["group"], "group")["name"]} for x in model["external_buffers"]}
    return File(model["description"], subgraphs, signatures, metadata, external)


def pick(items: Sequence[_Item], index: int, kind: str) -> _Item:
    if not 0 <= index < len(items):
        raise ModelError(f"the file is damaged: it refers to {kind} {index}, and has {len(items)}")
    return items[index]


def unique_names(names: Iterable[str]) -> list[str]:
    """The names, where one that is empty or already taken gains its index."""
    taken: dict[str, None] = {}
    for index, name in enumerate(names):
        while not name or name in taken:
            name = f"{name or 'tensor'}_{index}"
        taken[name] = None
    return list(taken)


def _bytes(whole: memoryview, inside: memoryview, offset: int, size: int) -> memoryview:
    """Large files keep their data behind the FlatBuffer. An offset of 1 is a placeholder."""
    return view(whole, offset, size) if offset > 1 else inside


def _operator_name(code: Record) -> tuple[str, bool]:
    number = max(code["builtin_code"], code["deprecated_builtin_code"])  # old files have only the latter
    name = schema.OPERATOR_NAMES[number] if 0 <= number < len(schema.OPERATOR_NAMES) else f"BUILTIN_{number}"
    return (code["custom_code"] or name, True) if name == "CUSTOM" else (name, False)


def _tensor(record: Record, buffers: Sequence[memoryview]) -> Tensor:
    quantization = record["quantization"] or schema.QUANTIZATION.defaults
    shape, data = record["shape"], pick(buffers, record["buffer"], "buffer")
    return Tensor(
        record["name"],
        record["type"],
        shape,
        record["shape_signature"] or shape,
        record["has_rank"] or bool(shape),
        quantization["scale"],
        quantization["zero_point"],
        quantization["quantized_dimension"],
        quantization["details_type"],
        data,
        record["sparsity"],
        record["is_variable"],
        record["external_buffer"],
        quantization["details"],
    )


def _operator(record: Record, codes: Sequence[tuple[str, bool]], whole: memoryview) -> Operator:
    name, is_custom = pick(codes, record["opcode_index"], "operator code")
    table = schema.OPTIONS.get(record["builtin_options_type"]) or schema.OPTIONS_2.get(record["builtin_options2_type"])
    defaults = table.defaults if table else {}
    options = record["builtin_options"] or record["builtin_options2"] or defaults
    large = record["large_custom_options_offset"], record["large_custom_options_size"]
    tensors = record["inputs"], record["outputs"], record["intermediates"]
    return Operator(name, is_custom, *tensors, options, defaults, _bytes(whole, record["custom_options"], *large))


def _subgraph(
    record: Record, buffers: Sequence[memoryview], codes: Sequence[tuple[str, bool]], whole: memoryview
) -> Subgraph:
    tensors = [_tensor(tensor, buffers) for tensor in record["tensors"]]
    operators = [_operator(operator, codes, whole) for operator in record["operators"]]
    indices = {*record["inputs"], *record["outputs"]}
    for operator in operators:
        indices.update(operator.outputs, operator.intermediates, set(operator.inputs) - {ABSENT})
    for index in indices:
        pick(tensors, index, "tensor")
    return Subgraph(record["name"], tensors, record["inputs"], record["outputs"], operators)


def _signature(record: Record, subgraphs: Sequence[Subgraph]) -> Signature:
    tensors = pick(subgraphs, record["subgraph_index"], "subgraph").tensors
    inputs, outputs = ({x["name"]: x["tensor_index"] for x in record[side]} for side in ("inputs", "outputs"))
    for index in (*inputs.values(), *outputs.values()):
        pick(tensors, index, "tensor")
    return Signature(record["subgraph_index"], inputs, outputs)
