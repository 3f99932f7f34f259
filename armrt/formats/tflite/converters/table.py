"""The table of converters, and what converters share."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, TypeVar

from armrt import layers
from armrt._support.lazy import Registry
from armrt.errors import InputError, UnsupportedError
from armrt.ir.calls import Layer
from armrt.ir.graph import Value
from armrt.ir.primitives import Reinterpret
from armrt.ir.scope import sizes_of
from armrt.ir.tensor import DType, Quant

_FAMILIES = (  # the most common first
    *("window", "elementwise", "movement", "reduction", "resampling", "indexing", "detection", "blockwise"),
    *("recurrent", "control"),
)
CONVERTERS: Registry[Layer] = Registry(__package__, _FAMILIES)
"""By operator name. A converter's positional parameters are the operator's inputs, with a default of None
if optional. Its keyword-only ones are the options that it understands, and any of these:

    dtype, quant          as the file declares them for the first output
    window                the options for padding, strides and dilations, as keywords for a layer
    count                 the number of outputs
    intermediates         the quantization of each intermediate tensor
    custom_options        the bytes of a custom operator's options
    attributes            the same, read as a FlexBuffer map of numbers

Its results are converted to the outputs' declared types, so it need not requantize.
"""

_Converter = TypeVar("_Converter", bound=Layer)
_CLAMPS = {"RELU": (0, math.inf), "RELU6": (0, 6), "RELU_N1_TO_1": (-1, 1)}


def converter(*names: str) -> Callable[[_Converter], _Converter]:
    def register(function: _Converter) -> _Converter:
        CONVERTERS.update(dict.fromkeys(names, function))
        return function

    return register


def activate(x: Value, activation: str) -> Value:
    """Applies a fused activation."""
    if activation in _CLAMPS:
        return layers.clamp(x, *_CLAMPS[activation])
    if activation not in ("NONE", "TANH"):
        raise UnsupportedError(f"the fused activation {activation} is not offered")
    return layers.tanh(x) if activation == "TANH" else x


def as_stored(x: Value, dtype: DType, quant: Quant | None) -> Value:
    """The bytes of `x`, under another type."""
    return x if (x.dtype, x.quant) == (dtype, quant) else Reinterpret(dtype, quant)(x)


def ints(x: Value) -> list[int]:
    """The contents of a small tensor of sizes, axes or the like."""
    if x.dtype.kind not in "iu" or x.type.size > 4096:
        raise InputError(f"{x.type} stands where a few integers are needed")
    return list(sizes_of(x))


def pairs(x: Value) -> list[list[int]]:
    flat = ints(x)
    return [flat[start : start + 2] for start in range(0, len(flat), 2)]


def number(x: Value) -> Any:
    """The one element of `x`."""
    if x.type.size != 1:
        raise InputError(f"{x.type} stands where one number is needed")
    return x.type.decode(x.array()).item()


def integer(x: Value) -> int:
    found = ints(x)
    if len(found) != 1:
        raise InputError(f"{x.type} stands where one integer is needed")
    return found[0]
