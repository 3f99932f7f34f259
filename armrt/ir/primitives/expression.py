"""Scalar expressions: what `Map` computes for each element.

Each part of an expression has a `Kind`: int64, float32 or float64. Truth values are 0 and 1 of any kind.
Mixing kinds gives the later of them, and a Python float takes the precision of what it meets.
Expressions are interned, so `is` compares them and equal parts are shared.
"""

from __future__ import annotations

import ctypes
import math
from collections.abc import Callable, Hashable, Sequence
from enum import IntEnum
from functools import cache
from typing import Any

import numpy as np

from armrt._support.collector import memoized
from armrt._support.interning import Interned
from armrt._support.records import NamedTuple
from armrt.ir.sizes import Size
from armrt.ir.tensor import FLOAT32, FLOAT64, INT64, Array, DType


class Kind(IntEnum):
    """The type in which a part of an expression is computed."""

    INT64 = 0
    FLOAT32 = 1
    FLOAT64 = 2

    @property
    def dtype(self) -> DType:
        return (INT64, FLOAT32, FLOAT64)[self]


_KINDS = tuple(Kind)


def _divide(a: Array, b: Array) -> Any:
    """Integers divide towards zero, and by zero give zero."""
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


def _power(a: Array, b: Array) -> Any:
    """A negative power of an integer is truncated like a quotient."""
    if a.dtype.kind == "f":
        return np.power(a, b)
    return np.where(b < 0, np.where(abs(a) == 1, np.power(a, b & 1), 0), np.power(a, np.maximum(b, 0)))


def _to_int(a: Array) -> Any:
    """Truncates and saturates; NaN gives zero."""
    largest = np.nextafter(a.dtype.type(2.0**63), a.dtype.type(0))
    return np.where(np.isnan(a), 0, np.clip(a, -largest, largest)).astype(np.int64)


class Primitive(NamedTuple):
    arity: int
    kinds: str  # which operands it is defined on: "real", "int" or "both"
    evaluate: Callable[..., Any]


PRIMITIVES = {
    "add": Primitive(2, "both", np.add),
    "sub": Primitive(2, "both", np.subtract),
    "mul": Primitive(2, "both", np.multiply),
    "div": Primitive(2, "both", _divide),
    "fmod": Primitive(2, "both", np.fmod),
    "pow": Primitive(2, "both", _power),
    "min": Primitive(2, "both", np.minimum),
    "max": Primitive(2, "both", np.maximum),
    "equal": Primitive(2, "both", np.equal),
    "less": Primitive(2, "both", np.less),
    "less_equal": Primitive(2, "both", np.less_equal),
    "select": Primitive(3, "both", lambda condition, a, b: np.where(condition != 0, a, b)),
    "abs": Primitive(1, "both", np.abs),
    "neg": Primitive(1, "both", np.negative),
    "floor": Primitive(1, "real", np.floor),
    "ceil": Primitive(1, "real", np.ceil),
    "round": Primitive(1, "real", np.rint),
    "sqrt": Primitive(1, "real", np.sqrt),
    "exp": Primitive(1, "real", np.exp),
    "log": Primitive(1, "real", np.log),
    "sigmoid": Primitive(1, "real", lambda a: 1 / (1 + np.exp(-a.astype(np.float64)))),
    "tanh": Primitive(1, "real", np.tanh),
    "erf": Primitive(1, "real", np.vectorize(math.erf, otypes=[np.float64])),
    "sin": Primitive(1, "real", np.sin),
    "cos": Primitive(1, "real", np.cos),
    "atan2": Primitive(2, "real", np.arctan2),
    "bit_and": Primitive(2, "int", np.bitwise_and),
    "bit_or": Primitive(2, "int", np.bitwise_or),
    "bit_xor": Primitive(2, "int", np.bitwise_xor),
    "to_int": Primitive(1, "real", _to_int),
    "to_real": Primitive(1, "int", lambda a: a),
    "to_float32": Primitive(1, "real", lambda a: a),
    "to_float64": Primitive(1, "both", lambda a: a),
}
_CONVERSIONS = {"to_int": Kind.INT64, "to_real": Kind.FLOAT32, "to_float32": Kind.FLOAT32, "to_float64": Kind.FLOAT64}
"""The kind that each gives. "to_real" takes an integer, and "to_float32" a float64."""


class Expr:
    """A primitive over `operands`, or a leaf: an "input" or a "number", told apart by `value`."""

    __slots__ = ("__weakref__", "is_real", "key", "kind", "name", "operands", "value")
    _interned: Interned[Expr] = Interned()
    key: Hashable

    name: str
    kind: Kind
    is_real: bool
    operands: tuple[Expr, ...]
    value: float

    def __new__(cls, name: str, kind: int, operands: tuple[Expr, ...] = (), value: float = 0) -> Expr:  # noqa: PYI034
        key = (name, kind, operands or repr(value))  # repr tells -0.0 from 0.0, and equates NaNs
        return cls._interned.item(key, _new_expr, name, kind, operands, value)

    def __add__(self, other: Term) -> Expr:
        return call("add", self, other)

    def __sub__(self, other: Term) -> Expr:
        return call("sub", self, other)

    def __mul__(self, other: Term) -> Expr:
        return call("mul", self, other)

    def __truediv__(self, other: Term) -> Expr:
        return call("div", self, other)

    def __rsub__(self, other: Term) -> Expr:
        return call("sub", other, self)

    def __rtruediv__(self, other: Term) -> Expr:
        return call("div", other, self)

    def __neg__(self) -> Expr:
        return call("neg", self)

    def __lt__(self, other: Term) -> Expr:
        return call("less", self, other)

    def __le__(self, other: Term) -> Expr:
        return call("less_equal", self, other)

    def __gt__(self, other: Term) -> Expr:
        return call("less", other, self)

    def __ge__(self, other: Term) -> Expr:
        return call("less_equal", other, self)

    __radd__ = __add__
    __rmul__ = __mul__

    def __repr__(self) -> str:
        if self.operands:
            return f"{self.name}({', '.join(map(repr, self.operands))})"
        return f"x{self.value}" if self.name == "input" else f"{self.value:g}"


def _new_expr(name: str, kind: int, operands: tuple[Expr, ...], value: float) -> Expr:
    made = object.__new__(Expr)
    made.name, made.operands, made.value = name, operands, value
    made.kind, made.is_real = _KINDS[kind], kind != Kind.INT64
    return made


Term = Expr | float
_WHOLE = (int, np.integer, np.bool_, Size)
COMMUTATIVE = {"add", "mul", "min", "max", "equal", "bit_and", "bit_or", "bit_xor"}


@cache
def operand(index: int, kind: int = Kind.FLOAT32) -> Expr:
    """The current element of a map's input."""
    return Expr("input", kind, value=index)


def literal(value: float, kind: Kind) -> Expr:
    """`value`, rounded to this kind."""
    if kind == Kind.INT64:
        return Expr("number", kind, value=int(value))
    return Expr("number", kind, value=ctypes.c_float(value).value if kind == Kind.FLOAT32 else float(value))


def number(value: Term) -> Expr:
    """A literal: float32 if it is a float. An expression passes through."""
    if isinstance(value, Expr):
        return value
    return literal(value, Kind.INT64 if isinstance(value, _WHOLE) else Kind.FLOAT32)


def as_kind(term: Term, kind: Kind) -> Expr:
    """`term`, converted if it is of another kind."""
    if kind == Kind.INT64:
        x = number(term)
        return Expr("to_int", kind, (x,)) if x.is_real else x
    if not isinstance(term, Expr):
        return literal(term, kind)
    if term.kind == kind:
        return term
    if term.name == "number":
        return literal(term.value, kind)
    name = "to_float64" if kind == Kind.FLOAT64 else "to_float32" if term.is_real else "to_real"
    return Expr(name, kind, (term,))


def to_real(term: Term) -> Expr:
    """An integer as float32. A float keeps its precision."""
    x = number(term)
    return x if x.is_real else as_kind(x, Kind.FLOAT32)


def to_int(term: Term) -> Expr:
    return as_kind(term, Kind.INT64)


def call(name: str, *terms: Term) -> Expr:
    """Applies a primitive. A literal that commutes goes last, so patterns need only one form."""
    if name in _CONVERSIONS:
        return as_kind(terms[0], _CONVERSIONS[name])
    operands, domain = tuple(map(number, terms)), PRIMITIVES[name].kinds
    kinds = [x.kind for x in operands]
    kind = Kind.INT64 if domain == "int" else max(kinds[1:] if name == "select" else kinds)
    if domain == "real":
        kind = max(kind, Kind.FLOAT32)
    if name == "select" and kinds[0] > kind:  # narrowing the condition could make it 0
        operands = tuple([as_kind(term, kind) for term in (call("equal", terms[0], 0), terms[2], terms[1])])
    elif kinds.count(kind) < len(kinds):
        operands = tuple([as_kind(term, kind) for term in terms])
    is_swapped = name in COMMUTATIVE and number(terms[0]).name == "number"
    return Expr(name, kind, operands[::-1] if is_swapped else operands)


def clamp(x: Term, low: float, high: float) -> Expr:
    """Limits `x`; NaN stays NaN. An infinite bound leaves no trace in the expression."""
    x = number(x) if low == -math.inf else call("max", x, low)
    return x if high == math.inf else call("min", x, high)


def split_clamp(expr: Expr) -> tuple[Expr, float, float]:
    """The inverse of `clamp`: what is inside any outermost literal bounds, and those bounds."""
    if expr.name not in ("min", "max") or expr.operands[1].name != "number":
        return expr, -math.inf, math.inf
    inner, low, high = split_clamp(expr.operands[0])
    bound = expr.operands[1].value
    if math.isnan(bound):
        return expr, -math.inf, math.inf
    limit = min if expr.name == "min" else max
    return inner, limit(low, bound), limit(high, bound)


@memoized
def walk(expr: Expr) -> tuple[Expr, ...]:
    """Each distinct part of `expr`, after its operands."""
    parts: dict[Expr, None] = {}

    def visit(part: Expr) -> None:
        if part not in parts:
            for inner in part.operands:
                visit(inner)
            parts[part] = None

    visit(expr)
    return tuple(parts)


def substitute(expr: Expr, inputs: Sequence[Expr]) -> Expr:
    """`expr` with `inputs[i]` in place of input `i`."""
    new: dict[Expr, Expr] = {}
    for part in walk(expr):
        if part.name == "input":
            new[part] = as_kind(inputs[int(part.value)], part.kind)
        else:
            operands = tuple([new[x] for x in part.operands])
            new[part] = part if operands == part.operands else call(part.name, *operands)
    return new[expr]


def evaluate(expr: Expr, inputs: Sequence[Array]) -> Array:
    """Computes `expr` over arrays of numbers that broadcast together."""
    results: dict[Expr, Array] = {}
    for part in walk(expr):
        if part.operands:
            result = PRIMITIVES[part.name].evaluate(*(results[x] for x in part.operands))
        else:
            result = inputs[int(part.value)] if part.name == "input" else part.value
        results[part] = np.asarray(result).astype(part.kind.dtype, copy=False)
    return results[expr]
