"""What layers share in reading their arguments."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from armrt.errors import InputError, require
from armrt.ir.graph import Value, constant
from armrt.ir.primitives import Reinterpret, Reshape, convert
from armrt.ir.sizes import is_dynamic
from armrt.ir.tensor import FLOAT32, DType, Quant, Shape, TensorType

Ints = int | Sequence[int]
"""One integer for each axis, or a single one for them all."""


def integers(given: Ints) -> Shape:
    """Plain integers, from one or several of any integer type. A dynamic size stays as it is."""
    numbers = given if isinstance(given, Iterable) else [given]
    return tuple([number if is_dynamic(number) else operator.index(number) for number in numbers])


def is_literally(size: int, number: int) -> bool:
    """Whether `size` is this plain integer. A dynamic size never is, and adds no guard."""
    return not is_dynamic(size) and size == number


def is_same(a: Sequence[int], b: Sequence[int]) -> bool:
    """Whether two shapes are the same expressions. It adds no guard, so it suits a shortcut."""
    return len(a) == len(b) and all(m is n or (not is_dynamic((m, n)) and m == n) for m, n in zip(a, b, strict=True))


def per_axis(given: Ints, rank: int) -> Shape:
    return integers(given) if isinstance(given, Iterable) else integers(given) * rank


def axis_of(axis: int, rank: int) -> int:
    """Counts from 0 an axis that may count from the end."""
    axis = operator.index(axis)
    if not -rank <= axis < rank:
        raise InputError(f"there is no axis {axis} among {rank}")
    return axis % rank


def axes_of(axes: Ints | None, rank: int) -> Shape:
    """Distinct axes in ascending order. None is all of them."""
    return tuple(range(rank) if axes is None else sorted({axis_of(axis, rank) for axis in integers(axes)}))


def replaced(shape: Shape, axis: int, *sizes: int) -> Shape:
    """`shape` with any number of sizes in place of one axis."""
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def present(*values: Value | None) -> list[Value]:
    return [value for value in values if value is not None]


def static(x: Value, first: int = 0) -> Value:
    """`x` with plain numbers for its sizes from the axis `first` on. Other sizes then need another variant."""
    return Reshape((*x.shape[:first], *map(int, x.shape[first:])))(x) if is_dynamic(x.shape[first:]) else x


def quantized_axis(x: Value) -> int | None:
    return x.quant.axis if x.quant else None


def stored_values(x: Value) -> Value:
    """The stored elements of `x`, as plain integers if it is quantized."""
    return Reinterpret(x.dtype)(x) if x.quant else x


def movable(x: Value) -> Value:
    """`x` in a storage whose elements can change places, which per-axis quantization is not."""
    return x if quantized_axis(x) is None else convert(x, FLOAT32)


def move_along(x: Value, axes: Shape, move: Callable[[Value], Value]) -> Value:
    """Applies `move`, which changes only `axes`. Scales along any other axis survive it."""
    if quantized_axis(x) in (None, *axes):
        return move(movable(x))
    return Reinterpret(x.dtype, x.quant)(move(stored_values(x)))


def scalar(number: float, dtype: DType, quant: Quant | None = None) -> Value:
    """A constant in this storage. A plain integer type must be able to hold it."""
    if dtype.kind in "iu" and quant is None:
        require(np.iinfo(dtype).min <= number <= np.iinfo(dtype).max, f"{dtype} cannot hold {number}")
    with np.errstate(all="ignore"):
        return constant(TensorType((), dtype, quant).encode(np.asarray(number)), quant=quant)
