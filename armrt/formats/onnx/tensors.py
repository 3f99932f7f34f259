"""Element types, and the constants that a file holds or points to."""

from __future__ import annotations

import math

import numpy as np

from armrt._support.limits import LARGEST_EXPANSION_BYTES
from armrt.errors import ModelError, UnsupportedError, require
from armrt.formats.onnx.schema import ELEMENT_TYPES, Message, text
from armrt.ir.graph import Value, constant
from armrt.ir.primitives import convert
from armrt.ir.tensor import (
    BFLOAT16,
    BOOL,
    DTYPES,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    FLOATS,
    INT64,
    UINT8,
    Array,
    DType,
    Spec,
    dtype_name,
)
from armrt.runtime.source import Source

_DTYPES = {dtype_name(dtype): dtype for dtype in DTYPES} | {"float": FLOAT32, "double": FLOAT64}
_TYPED_FIELDS = {FLOAT32: "float_data", FLOAT64: "double_data", INT64: "int64_data"}
_EXTERNAL = 1
NIBBLE_TYPES = {ELEMENT_TYPES.index(name): name for name in ("int4", "uint4")}


def element_type(code: int) -> DType:
    name = ELEMENT_TYPES[code] if 0 <= code < len(ELEMENT_TYPES) else f"number {code}"
    if name not in _DTYPES:
        raise UnsupportedError(f"type {name}")
    return _DTYPES[name]


def declared_spec(info: Message) -> Spec:
    """What the file says of an input or output. Exporters write a dynamic size as a name, a blank, 0 or -1."""
    for field in vars(info.type):
        if field != "tensor_type":
            raise UnsupportedError(f"type {field.removesuffix('_type')}")
    tensor = info.type.tensor_type
    dtype = element_type(tensor.elem_type) if tensor.elem_type else None
    shape = tuple(dim.dim_value if dim.dim_value > 0 else None for dim in tensor.shape.dim)
    return Spec(info.name, shape if "shape" in vars(tensor) else None, dtype)


class Tensors:
    """Makes constants of a file's tensors. Large ones are views of the file, and 16-bit floats become float32."""

    def __init__(self, source: Source) -> None:
        self._source = source

    def dense(self, tensor: Message) -> Value:
        return _computable(self._array(tensor))

    def nibbles(self, tensor: Message) -> Value:
        """The bytes of a tensor of 4-bit numbers."""
        count = (math.prod(tensor.dims) + 1) // 2
        try:
            return constant(self._elements(tensor, UINT8, count).reshape(count))
        except ValueError:
            raise ModelError(f"the data of tensor {tensor.name!r} does not fit its shape {list(tensor.dims)}") from None

    def sparse(self, tensor: Message) -> Value:
        values, indices, shape = self._array(tensor.values), self._array(tensor.indices), tuple(tensor.dims)
        require(math.prod(shape) * values.itemsize <= LARGEST_EXPANSION_BYTES, "a sparse tensor expands to over 1 GiB")
        try:
            array = np.zeros(shape, values.dtype)
            array.reshape(-1)[indices if indices.ndim == 1 else np.ravel_multi_index(tuple(indices.T), shape)] = values
        except (ValueError, IndexError, TypeError) as error:
            raise ModelError(f"sparse tensor {tensor.values.name!r} is damaged: {error}") from None
        return _computable(array)

    def _array(self, tensor: Message) -> Array:
        dtype, shape = element_type(tensor.data_type), tuple(tensor.dims)
        try:
            require(min(shape, default=0) >= 0, f"tensor {tensor.name!r} has a negative dimension")
            return self._elements(tensor, dtype, math.prod(shape) * dtype.itemsize).reshape(shape)
        except ValueError:
            raise ModelError(f"the data of tensor {tensor.name!r} does not fit its shape {list(shape)}") from None

    def _elements(self, tensor: Message, dtype: DType, nbytes: int) -> Array:
        if tensor.data_location == _EXTERNAL:
            return np.frombuffer(self._external(tensor, nbytes), dtype)
        if raw := tensor.raw_data:
            return np.frombuffer(raw, dtype)
        if dtype in _TYPED_FIELDS:
            return np.frombuffer(getattr(tensor, _TYPED_FIELDS[dtype]), dtype)
        words = np.frombuffer(tensor.int32_data, np.int32)
        return words.astype(np.uint16).view(dtype) if dtype in (FLOAT16, BFLOAT16) else words.astype(dtype)

    def _external(self, tensor: Message, nbytes: int) -> memoryview:
        from armrt.formats.external import external_data  # noqa: PLC0415 - few models have external data

        entries = {text(entry.key): text(entry.value) for entry in tensor.external_data}
        start, length = int(entries.get("offset", 0)), int(entries.get("length", 0)) or nbytes
        return external_data(self._source, entries.get("location", ""), start, length, tensor.name)


def _computable(array: Array) -> Value:
    if array.dtype == BOOL:
        return constant(array.view(np.uint8) != 0)  # kernels count on exactly 0 or 1
    return convert(constant(array), FLOAT32) if array.dtype in FLOATS else constant(array)
