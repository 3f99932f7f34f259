"""The types, operators, fields and primitives that a file may name.

Files outlive the code, so these are spelled out here and not derived from it. An entry may be added,
but never changed or removed: after a refactor, the old spelling must still give the old meaning.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from string import Formatter
from typing import Any, TypeVar

import numpy as np

from armrt._support.limits import MOST_ELEMENTS
from armrt._support.records import NamedTuple
from armrt.errors import InputError, require
from armrt.ir import primitives, tensor
from armrt.ir.graph import Graph, Op
from armrt.ir.primitives import expression
from armrt.ir.primitives.creation import Listed, Range, Uniform
from armrt.ir.primitives.effects import Check, ReadSizes
from armrt.ir.primitives.expression import Expr
from armrt.ir.primitives.indexing import TrueIndices
from armrt.ir.primitives.suppression import AdjustableSuppression
from armrt.ir.sizes import Ratio, Size
from armrt.ir.tensor import DType, Quant, TensorType

DTYPES: dict[str, DType] = {
    "float64": tensor.FLOAT64,
    "float32": tensor.FLOAT32,
    "float16": tensor.FLOAT16,
    "bfloat16": tensor.BFLOAT16,
    "int8": tensor.INT8,
    "uint8": tensor.UINT8,
    "int16": tensor.INT16,
    "uint16": tensor.UINT16,
    "int32": tensor.INT32,
    "int64": tensor.INT64,
    "bool": tensor.BOOL,
}

KINDS = {"int": expression.Kind.INT64, "real": expression.Kind.FLOAT32, "float64": expression.Kind.FLOAT64}
"""How the name of an expression's input or number begins."""

PRIMITIVES = {
    **dict.fromkeys(("abs", "neg", "floor", "ceil", "round", "sqrt", "exp", "log", "sigmoid", "tanh"), 1),
    **dict.fromkeys(("erf", "sin", "cos", "to_int", "to_real", "to_float32", "to_float64"), 1),
    **dict.fromkeys(("add", "sub", "mul", "div", "fmod", "pow", "min", "max", "equal", "less", "less_equal"), 2),
    **dict.fromkeys(("atan2", "bit_and", "bit_or", "bit_xor"), 2),
    "select": 3,
}
"""The number of operands that each takes."""

SIZE_FUNCTIONS = ("div", "mod", "is_not_negative", "is_zero", "min", "max", "select", "broadcast")

Kind = Callable[[Any], Any]
"""Returns a field in the one form that its operator expects, or raises."""
_Class = TypeVar("_Class")


def instance(kind: type[_Class], value: object) -> _Class:
    if not isinstance(value, kind):
        raise InputError(f"{type(value).__name__} stands where {kind.__name__} is needed")
    return value


def integer(value: Any) -> int:
    is_integer = isinstance(value, int | np.integer) and not isinstance(value, bool)
    require(is_integer and -(1 << 63) <= value < 1 << 63, "a 64-bit integer is needed")
    return int(value)


def size(value: Any) -> Any:
    """An integer, or a dynamic size."""
    return value if isinstance(value, Size) else integer(value)


def _number(value: Any) -> Any:
    """An integer or a float, which stays the one that it is, or a dynamic size."""
    value = value.item() if isinstance(value, np.generic) else value
    require(isinstance(value, int | float | Size), "a number is needed")
    return value


def _float_or_ratio(value: Any) -> Any:
    return value if isinstance(value, Ratio) else float(value)


def _root(value: Any) -> Size:
    require(instance(Size, value).kind == "root", "a size that gets a value must be a root")
    return instance(Size, value)


def _changing(entry: Any) -> tuple[Size, int, int]:
    """A root that a branch or a loop changes. Checks trust its bounds, so those must allow every size."""
    root, index, axis = entry
    require(_root(root).low == 0 and root.high >= MOST_ELEMENTS, "a size that changes is bounded")
    return root, integer(index), integer(axis)


def _tensor_type(value: Any) -> TensorType:
    shape, dtype, quant = value
    return TensorType(tuple(map(integer, shape)), instance(np.dtype, dtype), quant and instance(Quant, quant))


def _message(text: Any) -> str | None:
    """The message of a check. Only `{}` fields are allowed, since others could read attributes of Python objects."""
    fields = () if text is None else Formatter().parse(instance(str, text))
    require(not any(name or spec or conversion for _, name, spec, conversion in fields), "a message is malformed")
    return None if text is None else str(text)


def _of(kind: type) -> Kind:
    return lambda value: instance(kind, value)


def _optional(kind: Kind) -> Kind:
    return lambda value: None if value is None else kind(value)


def _many(kind: Kind) -> Kind:
    return lambda values: tuple(map(kind, values))


def _pair(kind: Kind) -> Kind:
    def checked(values: Any) -> tuple[Any, Any]:
        first, second = values
        return kind(first), kind(second)

    return checked


class Choice(tuple[str, ...]):
    """One of these words."""

    def __call__(self, word: str) -> str:
        require(word in self, f"{word!r} is none of {', '.join(self)}")
        return word


class Spelling(NamedTuple):
    op_type: type[Op]
    fields: Mapping[str, Kind]
    optional: Mapping[str, Kind] = {}
    """Further fields, which are false or empty unless a file has them."""


_INTEGERS = _many(integer)
_SIZES = _many(size)
_PADS = _many(_pair(size))
_CHANGING = {"changing": _many(_changing)}
_SUPPRESSION = {"capacity": size, "iou_threshold": float, "score_threshold": float, "sigma": float}
_STORAGE = {"dtype": _of(np.dtype), "quant": _optional(_of(Quant))}
_WINDOW = {"strides": _SIZES, "dilations": _INTEGERS, "pads": _PADS}
_BLOCKS = {"bits": integer, "block_size": integer, "length": integer}

OPERATORS = {
    "adjustable_suppression": Spelling(AdjustableSuppression, _SUPPRESSION),
    "arg_reduce": Spelling(
        primitives.ArgReduce, {"kind": Choice(("min", "max")), "axis": integer, "dtype": _of(np.dtype)}
    ),
    "attention": Spelling(
        primitives.Attention,
        {
            "scale": float,
            "softcap": float,
            "window": _pair(integer),
            "zero_if_masked": bool,
            "has_mask": bool,
            "has_spans": bool,
            "key_axes": _INTEGERS,
            "value_axes": _INTEGERS,
        },
    ),
    "block_dequantize": Spelling(primitives.BlockDequantize, _BLOCKS),
    "block_gather": Spelling(primitives.BlockGather, _BLOCKS),
    "block_mat_mul": Spelling(
        primitives.BlockMatMul, {**_BLOCKS, "input_type": Choice(("float32", "float16", "int8"))}
    ),
    "check": Spelling(Check, {"condition": _number, "message": _message, "shown": _SIZES}),
    "concat": Spelling(primitives.Concat, {"axis": integer}),
    "conv": Spelling(primitives.Conv, {**_WINDOW, "groups": integer}, {"rounds_input": bool}),
    "conv_transpose": Spelling(primitives.ConvTranspose, {**_WINDOW, "groups": integer}),
    "cum_sum": Spelling(primitives.CumSum, {"axis": integer}),
    "dynamic_mat_mul": Spelling(primitives.DynamicMatMul, {}),
    "gather": Spelling(primitives.Gather, {"axis": integer}),
    "grid_sample": Spelling(primitives.GridSample, {"outside": Choice(("zeros", "border")), "align_corners": bool}),
    "if": Spelling(primitives.If, {"then": _of(Graph), "otherwise": _of(Graph)}, _CHANGING),
    "listed": Spelling(Listed, {"elements": _many(_number), "tensor": _tensor_type}),
    "map": Spelling(primitives.Map, {"expr": _of(Expr), **_STORAGE}),
    "mat_mul": Spelling(primitives.MatMul, {}, {"rounds_input": bool}),
    "non_max_suppression": Spelling(primitives.NonMaxSuppression, _SUPPRESSION),
    "normalize": Spelling(primitives.Normalize, {"axes": _INTEGERS, "epsilon": float, "center": bool}),
    "pad": Spelling(primitives.Pad, {"pads": _PADS}),
    "pool": Spelling(
        primitives.Pool, {**_WINDOW, "window": _SIZES, "kind": Choice(("max", "average")), "counted": _PADS}
    ),
    "range": Spelling(Range, {"start": _number, "step": _number, "count": size, "dtype": _of(np.dtype)}),
    "read_sizes": Spelling(ReadSizes, {"roots_read": _many(_root)}),
    "real_fft": Spelling(primitives.RealFft, {}),
    "reduce": Spelling(
        primitives.Reduce, {"kind": Choice(("sum", "mean", "product", "min", "max")), "axes": _INTEGERS}
    ),
    "reinterpret": Spelling(primitives.Reinterpret, _STORAGE),
    "reshape": Spelling(primitives.Reshape, {"shape": _SIZES}),
    "resize": Spelling(
        primitives.Resize,
        {
            "kind": Choice(("nearest", "linear")),
            "size": _pair(size),
            "steps": _pair(_float_or_ratio),
            "offsets": _pair(_float_or_ratio),
        },
    ),
    "rotary": Spelling(primitives.Rotary, {"size": integer, "interleaved": bool}),
    "scatter": Spelling(primitives.Scatter, {"kind": Choice(("replace", "add", "mul", "min", "max"))}),
    "slice": Spelling(primitives.Slice, {"starts": _SIZES, "steps": _SIZES, "shape": _SIZES}),
    "softmax": Spelling(primitives.Softmax, {"axis": integer, "log": bool}),
    "top_k": Spelling(primitives.TopK, {"count": size, "largest": bool}),
    "transpose": Spelling(primitives.Transpose, {"axes": _INTEGERS}),
    "true_indices": Spelling(TrueIndices, {}),
    "uniform": Spelling(Uniform, {"shape": _SIZES, "seed": _optional(lambda seed: instance(int, seed))}),
    "while": Spelling(primitives.While, {"condition": _of(Graph), "body": _of(Graph)}, _CHANGING),
}
