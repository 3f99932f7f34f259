"""Layers that make a tensor from numbers or from a shape."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from armrt.errors import require
from armrt.ir import scope
from armrt.ir.graph import Value, constant
from armrt.ir.primitives import elementwise
from armrt.ir.primitives.creation import Range
from armrt.ir.primitives.expression import call
from armrt.ir.sizes import Size, at_least, every, is_dynamic, maximum
from armrt.ir.tensor import FLOAT32, INT32, DType
from armrt.layers.conversion import as_dtype, cast
from armrt.layers.movement import broadcast_to, reshape
from armrt.layers.operands import integers, scalar
from armrt.layers.sizes import listed

if TYPE_CHECKING:
    from numpy.typing import DTypeLike


def fill(shape: Sequence[int], value: Value | float, dtype: DTypeLike | None = None) -> Value:
    """A tensor of `shape` that is `value` everywhere. A Python number gives float32 unless `dtype` is set."""
    if isinstance(value, Value):
        return broadcast_to(reshape(value if dtype is None else cast(value, dtype), ()), shape)
    return broadcast_to(scalar(value, FLOAT32 if dtype is None else as_dtype(dtype)), shape)


def arange(start: float, stop: float, step: float = 1, dtype: DTypeLike | None = None) -> Value:
    """The numbers from `start` up to but not including `stop`: int32 if all three are integers, else float32."""
    is_finite = all(is_dynamic(number) or math.isfinite(number) for number in (start, stop, step))
    require(is_finite and step != 0, "the step is zero, or a number is not finite")
    if is_whole := all(isinstance(number, int | np.integer | Size) for number in (start, stop, step)):
        start, stop, step = integers((start, stop, step))  # type: ignore[arg-type]
        count = -((start - stop) // step)
    else:
        count = math.ceil((float(stop) - float(start)) / float(step))
    return Range(
        start, step, maximum(count, 0), (INT32 if is_whole else FLOAT32) if dtype is None else as_dtype(dtype)
    )()


def range_between(start: Value, stop: Value, step: Value, dtype: DType, count_type: DType) -> Value:
    """`arange`, of scalars that may be computed at run time.

    A span of floats is divided by the step in `count_type`, whose rounding can add or drop the last element.
    """
    bounds = start, stop, step
    require(every(x.type.size == 1 for x in bounds), "the start, the stop and the step must each be one number")
    if not any(x.type.is_real for x in bounds):
        first, end, stride = (scope.sizes_of(x)[0] for x in bounds)
        return arange(first, end, stride, dtype)
    start, stop, step = (reshape(x, ()) for x in bounds)
    span = elementwise(lambda a, b: b - a, start, stop, dtype=dtype)
    steps = elementwise(lambda a, b: call("ceil", a / b), cast(span, count_type), step, dtype=count_type)
    counted = elementwise(
        lambda n: call("select", call("abs", n) < math.inf, call("max", n, 0), -1), steps, dtype=INT32
    )
    (count,) = scope.sizes_of(counted, least=-1)
    require(at_least(count, 0), "the step is zero, or a number is not finite")
    if start.constant and step.constant:
        first, stride = (x.type.decode(x.array()).item() for x in (start, step))
        return Range(first, stride, maximum(count, 0), dtype)()
    return elementwise(lambda place, a, gap: place * gap + a, arange(0, count), start, step, dtype=dtype)


def shape(x: Value) -> Value:
    """The sizes of the axes of `x`, as int32."""
    return listed(x.shape, INT32)


def rank(x: Value) -> Value:
    """The number of axes of `x`, as an int32 scalar."""
    return constant(x.rank, INT32)
