"""The part of ONNX's protobuf schema that armrt reads. Fields that are not declared here are skipped."""

from __future__ import annotations

from typing import Any

from armrt._kernels.protobuf import decode, message_classes
from armrt.errors import ModelError

Message = Any
"""A parsed message. Its class is made from `MESSAGES`, and `vars` gives the fields that the file has."""

# `message_classes` explains the notation. Enums are read as int32. Free text is read as bytes, so that a description
# in another encoding does not make the file unreadable.
MESSAGES = {
    "Model": {
        "ir_version": "1 int64",
        "producer_name": "2 bytes",
        "producer_version": "3 bytes",
        "domain": "4 bytes",
        "model_version": "5 int64",
        "doc_string": "6 bytes",
        "graph": "7 Graph",
        "opset_import": "8 OperatorSet*",
        "metadata_props": "14 Entry*",
        "functions": "25 Function*",
    },
    "OperatorSet": {"domain": "1 string", "version": "2 int64"},
    "Entry": {"key": "1 bytes", "value": "2 bytes"},
    "Function": {
        "name": "1 string",
        "input": "4 string*",
        "output": "5 string*",
        "node": "7 Node*",
        "opset_import": "9 OperatorSet*",
        "domain": "10 string",
        "attribute_proto": "11 Attribute*",
        "overload": "13 string",
    },
    "Graph": {
        "node": "1 Node*",
        "name": "2 bytes",
        "initializer": "5 Tensor*",
        "doc_string": "10 bytes",
        "input": "11 ValueInfo*",
        "output": "12 ValueInfo*",
        "sparse_initializer": "15 SparseTensor*",
    },
    "Node": {
        "input": "1 string*",
        "output": "2 string*",
        "name": "3 string",
        "op_type": "4 string",
        "attribute": "5 Attribute*",
        "domain": "7 string",
        "overload": "8 string",
    },
    "Attribute": {
        "name": "1 string",
        "f": "2 float",
        "i": "3 int64",
        "s": "4 bytes",
        "t": "5 Tensor",
        "g": "6 Graph",
        "floats": "7 float*",
        "ints": "8 int64*",
        "strings": "9 bytes*",
        "type": "20 int32",
        "ref_attr_name": "21 string",
        "sparse_tensor": "22 SparseTensor",
    },
    "Tensor": {
        "dims": "1 int64*",
        "data_type": "2 int32",
        "float_data": "4 float[]",
        "int32_data": "5 int32[]",
        "int64_data": "7 int64[]",
        "name": "8 string",
        "raw_data": "9 view",
        "double_data": "10 double[]",
        "external_data": "13 Entry*",
        "data_location": "14 int32",
    },
    "SparseTensor": {"values": "1 Tensor", "indices": "2 Tensor", "dims": "3 int64*"},
    "ValueInfo": {"name": "1 string", "type": "2 Type"},
    "Type": {
        "tensor_type": "1 TensorType",
        "sequence_type": "4 Unread",
        "map_type": "5 Unread",
        "opaque_type": "7 Unread",
        "sparse_tensor_type": "8 Unread",
        "optional_type": "9 Unread",
    },
    "TensorType": {"elem_type": "1 int32", "shape": "2 Shape"},
    "Shape": {"dim": "1 Dimension*"},
    "Dimension": {"dim_value": "1 int64", "dim_param": "2 string"},
    "Unread": {},
}

# By code, from 0.
ELEMENT_TYPES = (
    *("undefined", "float", "uint8", "int8", "uint16", "int16", "int32", "int64", "string", "bool"),
    *("float16", "double", "uint32", "uint64", "complex64", "complex128", "bfloat16", "float8e4m3fn"),
    *("float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz", "uint4", "int4", "float4e2m1", "float8e8m0"),
    *("uint2", "int2"),
)
# The field that holds an attribute's value, by the code of its type.
ATTRIBUTE_FIELDS = {1: "f", 2: "i", 3: "s", 4: "t", 5: "g", 6: "floats", 7: "ints", 8: "strings", 11: "sparse_tensor"}


_MODEL = message_classes(MESSAGES)["Model"]


def parse(data: memoryview) -> Message:
    """The model's weights stay where they lie."""
    try:
        return decode(_MODEL, data)
    except ValueError:
        raise ModelError("this ONNX file is cut short or damaged; download or export it again") from None
    except OverflowError as error:
        raise ModelError(f"this ONNX file {error}") from None


def text(data: bytes) -> str:
    return data.decode(errors="replace")
