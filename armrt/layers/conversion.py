"""Changes of element type and of quantization."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from armrt.errors import require
from armrt.ir.graph import Value
from armrt.ir.primitives import Reinterpret, convert, elementwise
from armrt.ir.primitives.expression import Expr, call, clamp
from armrt.ir.tensor import BFLOAT16, FLOAT32, DType, Quant

if TYPE_CHECKING:
    from numpy.typing import DTypeLike


def as_dtype(dtype: DTypeLike) -> DType:
    """A NumPy dtype, or ours for "bfloat16"."""
    return BFLOAT16 if isinstance(dtype, str) and dtype == "bfloat16" else np.dtype(dtype)


def cast(x: Value, dtype: DTypeLike) -> Value:
    """The same numbers as another dtype, or as "bfloat16". A float becomes an integer by truncation."""
    return convert(x, as_dtype(dtype))


def quantize(x: Value, quant: Quant, dtype: DTypeLike = "int8") -> Value:
    """The nearest quantized values for the numbers in `x`, which may itself be quantized. Ties go to even."""
    return convert(x, as_dtype(dtype), quant)


def with_quant(x: Value, quant: Quant | None) -> Value:
    """The same integers, standing for numbers by `quant`. Layers take the result to integer kernels."""
    return x if x.quant == quant else Reinterpret(x.dtype, quant)(x)


def dequantize(x: Value, quant: Quant | None = None) -> Value:
    """The float32 numbers that `x` stands for. Plain integers, such as an array, need their `quant`."""
    require(quant is not None or x.type.is_real, f"{x.type} has no quantization, so pass one")
    return convert(x if quant is None else with_quant(x, quant), FLOAT32)


def fake_quantize(x: Value, low: float, high: float, *, bits: int = 8, narrow_range: bool = False) -> Value:
    """Rounds float numbers to `2 ** bits` levels from `low` to `high`, or to one fewer if `narrow_range`.

    As in TensorFlow, the range is first nudged so that zero is a level.
    """
    require(-math.inf < low < high < math.inf and 2 <= bits <= 16, "it needs low < high, and from 2 to 16 bits")
    steps = 2**bits - 1 - narrow_range
    with np.errstate(all="ignore"):
        scale = (np.float32(high) - np.float32(low)) / np.float32(steps)
    require(0 < scale < math.inf, f"float32 cannot divide the range from {low} to {high} into levels")
    below_zero = min(max(math.floor(-np.float32(low) / scale + 0.5), 0), steps)
    least, most = float(-below_zero * scale), float((steps - below_zero) * scale)

    def rounded(element: Expr) -> Expr:
        return call("floor", (clamp(element, least, most) - least) * float(1 / scale) + 0.5) * float(scale) + least

    return elementwise(rounded, x)
