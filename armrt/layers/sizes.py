"""Makes tensors of dynamic sizes."""

from __future__ import annotations

from typing import Any

from armrt.ir.graph import Value
from armrt.ir.primitives import convert, elementwise
from armrt.ir.primitives.creation import Listed
from armrt.ir.sizes import Ratio, Size
from armrt.ir.tensor import FLOAT32, INT32, INT64, DType, Shape, TensorType

_LARGEST_INT32 = 2**31 - 1


def listed(sizes: Shape, dtype: DType) -> Value:
    """A vector of sizes."""
    return Listed(tuple(sizes), TensorType((len(sizes),), dtype))()


def as_operand(number: Any, real: DType = FLOAT32) -> Any:
    """A dynamic number as a scalar tensor, which is int32 if the number fits. Anything else is returned as it is."""
    if isinstance(number, Size):
        dtype = INT32 if max(number.high, -number.low) <= _LARGEST_INT32 else INT64
        return Listed((number,), TensorType((), dtype))()  # type: ignore[arg-type]
    if isinstance(number, Ratio):
        terms = (convert(Listed((size,), TensorType((), INT64))(), real) for size in number[:2])
        return elementwise(lambda above, below: above * number.scale / below + number.shift, *terms, dtype=real)
    return number
