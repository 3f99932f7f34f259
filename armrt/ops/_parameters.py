"""Reads a user's arguments by the annotations of the layer that they are meant for."""

from __future__ import annotations

import inspect
import operator
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from armrt.errors import InputError, require
from armrt.graph import Value
from armrt.layers import as_dtype
from armrt.tensor import BFLOAT16, DTYPES, FLOAT32, INT32, Array, Quant

Reader = Callable[[Any], Any]

_NUMBERS = (int, float, np.integer, np.floating)


def tensor(given: Any) -> Value | Array:
    """A graph value, or an array of a type on offer. Python's numbers are taken as float32 or int32."""
    if isinstance(given, Value) or (type(given) is np.ndarray and given.dtype in DTYPES):
        return given
    array = np.asarray(given)
    if isinstance(given, list | tuple | int | float):
        if array.dtype.kind == "f":
            return array.astype(FLOAT32)
        if array.dtype.kind == "i" and np.array_equal(array, array.astype(INT32)):
            return array.astype(INT32)
    if array.dtype.name == "bfloat16":
        return array.view(BFLOAT16)
    require(array.dtype.kind in "biuf" or array.dtype == BFLOAT16, f"this {type(given).__name__} is not a tensor")
    native = array.dtype.newbyteorder("=")
    require(native in DTYPES, f"{native} is not on offer; convert it with astype(), to float32 for example")
    return array.astype(native, copy=False)


def _number(given: Any) -> float:
    """An integer stays one, so that arithmetic on integers does too."""
    number = plain(given)
    return number if isinstance(number, int) else float(number)


def _tensor_or_number(given: Any) -> Value | Array | float:
    return _number(given) if isinstance(given, _NUMBERS) else tensor(given)


def _tensors(given: Any) -> list[Value | Array]:
    require(not isinstance(given, Value), "it takes a list of tensors")
    return [tensor(item) for item in given]


def _tensor_or_tensors(given: Any) -> Value | Array | list[Value | Array]:
    is_list = isinstance(given, list | tuple) and any(isinstance(item, Value | np.ndarray) for item in given)
    return _tensors(given) if is_list else tensor(given)


def _quant(given: Any) -> Quant:
    if not isinstance(given, Quant):
        raise InputError(f"it takes an armrt.Quant, not {type(given).__name__}")
    return given


def plain(given: Any) -> Any:
    """An option as plain data, which a saved model can hold."""
    if isinstance(given, np.ndarray | np.generic):
        given = given.tolist()
    return tuple(map(plain, given)) if isinstance(given, list | tuple | range) else given


_TENSOR_READERS: dict[str, Reader] = {
    "Value": tensor,
    "Expr": tensor,
    "Term": _tensor_or_number,
    "Value | float": _tensor_or_number,
    "Sequence[Value]": _tensors,
    "ByGate": _tensor_or_tensors,
}
_OPTION_READERS: dict[str, Reader] = {
    "int": operator.index,
    "float": _number,
    "bool": bool,
    "DTypeLike": as_dtype,
    "Quant": _quant,
}


def is_tensor(parameter: inspect.Parameter) -> bool:
    return parameter.annotation.removesuffix(" | None") in _TENSOR_READERS


def reader(parameter: inspect.Parameter) -> Reader:
    """What brings an argument to the form that the layer takes. An option may be a graph value, for now."""
    kind = parameter.annotation.removesuffix(" | None")
    read = _TENSOR_READERS.get(kind) or _OPTION_READERS.get(kind, plain)
    if is_tensor(parameter) and parameter.default is not None:
        return read
    passes = (type(None), Value) if parameter.default is None else Value
    return lambda given: given if isinstance(given, passes) else read(given)


def public_signature(signature: inspect.Signature) -> inspect.Signature:
    """A layer's signature as users know it, where a tensor is a graph value or an array."""

    def renamed(annotation: str, name: str) -> str:
        annotation = annotation.replace("ByGate", "Value | Sequence[Value]")
        return re.sub(r"\b(Value \| float|Value|Expr|Term)\b", name, annotation)

    parameters = [x.replace(annotation=renamed(x.annotation, "Tensor")) for x in signature.parameters.values()]
    return signature.replace(parameters=parameters, return_annotation=renamed(signature.return_annotation, "Any"))
