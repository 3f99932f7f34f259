"""The few element types that most micro-kernels come in, and the way to them from all the others."""

from __future__ import annotations

from armrt.core import Reinterpret, convert
from armrt.graph import Value
from armrt.tensor import BOOL, FLOAT32, INT8, INT64, UINT8, TensorType

SUFFIXES = {FLOAT32: "f32", INT8: "i8", UINT8: "u8", INT64: "i64"}
"""How each appears in the name of a micro-kernel."""


def widened(x: Value) -> Value:
    """The same numbers as float32 or, if they are integers, as int64."""
    return convert(x, FLOAT32 if x.type.is_real else INT64)


def _is_ordered_as_bytes(tensor: TensorType) -> bool:
    return tensor.dtype.itemsize == 1 and (tensor.quant is None or tensor.quant.axis is None)


def comparable(x: Value) -> Value:
    """Elements in the same order, of a type in `SUFFIXES`. 8-bit codes stay as they are."""
    return Reinterpret(UINT8 if x.dtype == BOOL else x.dtype)(x) if _is_ordered_as_bytes(x.type) else widened(x)


def restored(x: Value, tensor: TensorType) -> Value:
    """Undoes `comparable` or `widened`, giving the storage of `tensor`."""
    if x.dtype.itemsize == 1:
        return Reinterpret(tensor.dtype, tensor.quant)(x)
    return convert(x, tensor.dtype, tensor.quant)
