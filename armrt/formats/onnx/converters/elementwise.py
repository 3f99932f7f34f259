"""Converters that treat each element alone."""

from __future__ import annotations

import math
from functools import reduce
from typing import Literal

from armrt import layers
from armrt.formats.onnx.converters.operands import own_dtype, term
from armrt.formats.onnx.converters.table import converter
from armrt.ir.graph import Value
from armrt.ir.primitives import convert, elementwise
from armrt.ir.primitives.elementwise import kind_of
from armrt.ir.primitives.expression import Expr, Term, as_kind, call, clamp
from armrt.ir.tensor import FLOAT64
from armrt.layers.arithmetic import expm1, log1p
from armrt.layers.maps import MapLayer, map_layer, predicate


def _other_side(x: Expr) -> Expr:
    """`sqrt(1 - x²)`, without the cancellation near 1."""
    return call("sqrt", (1 - x) * (1 + x))


def _asinh(x: Expr) -> Expr:
    size = call("abs", x)
    usual = log1p(size + size * size / (1 + call("sqrt", size * size + 1)))
    result = call("select", size > 1e8, call("log", size) + math.log(2), usual)
    return call("select", x < 0, -result, result)


_UNARY: dict[str, MapLayer] = {
    "Abs": layers.abs,
    "Acos": map_layer(lambda x: call("atan2", _other_side(x), x)),
    "Acosh": map_layer(lambda x: call("log", x + call("sqrt", x - 1) * call("sqrt", x + 1))),
    "Asin": map_layer(lambda x: call("atan2", x, _other_side(x))),
    "Asinh": map_layer(_asinh),
    "Atan": map_layer(lambda x: call("atan2", x, 1)),
    "Atanh": map_layer(lambda x: (log1p(x) - log1p(-x)) * 0.5),
    "BitwiseNot": map_layer(lambda x: -1 - x),
    "Ceil": layers.ceil,
    "Cos": layers.cos,
    "Cosh": map_layer(lambda x: (call("exp", x) + call("exp", -x)) * 0.5),
    "Erf": map_layer(lambda x: call("erf", x)),
    "Exp": layers.exp,
    "Expm1": map_layer(expm1),
    "Floor": layers.floor,
    "HardSwish": layers.hard_swish,
    "IsNaN": predicate(lambda x: 1 - call("equal", x, x)),
    "Log": layers.log,
    "Log1p": map_layer(log1p),
    "Neg": layers.neg,
    "Not": layers.logical_not,
    "Reciprocal": map_layer(lambda x: 1 / x),
    "Relu": layers.relu,
    "Round": layers.round,
    "Sigmoid": layers.sigmoid,
    "Sign": layers.sign,
    "Sin": layers.sin,
    "Sinh": map_layer(lambda x: (expm1(x) - expm1(-x)) * 0.5),
    "Softplus": layers.softplus,
    "Softsign": map_layer(lambda x: x / (call("abs", x) + 1)),
    "Sqrt": layers.sqrt,
    "Tan": map_layer(lambda x: call("sin", x) / call("cos", x)),
    "Tanh": layers.tanh,
}

_BINARY: dict[str, MapLayer] = {
    "Add": layers.add,
    "And": layers.logical_and,
    "BitwiseAnd": map_layer(lambda a, b: call("bit_and", a, b)),
    "BitwiseOr": map_layer(lambda a, b: call("bit_or", a, b)),
    "BitwiseXor": map_layer(lambda a, b: call("bit_xor", a, b)),
    "Div": layers.div,
    "Equal": layers.equal,
    "Greater": layers.greater,
    "GreaterOrEqual": layers.greater_equal,
    "Less": layers.less,
    "LessOrEqual": layers.less_equal,
    "Mul": layers.mul,
    "Or": layers.logical_or,
    "PRelu": layers.prelu,
    "Sub": layers.sub,
    "Xor": layers.not_equal,
}

_VARIADIC: dict[str, MapLayer] = {"Max": layers.maximum, "Min": layers.minimum, "Sum": layers.add}


def _add_unary(name: str, layer: MapLayer) -> None:
    @converter(name)
    def unary(x: Value) -> Value:
        return layer(x)


def _add_binary(name: str, layer: MapLayer) -> None:
    @converter(name)
    def binary(a: Value, b: Value) -> Value:
        return layer(a, b)


def _add_variadic(name: str, layer: MapLayer) -> None:
    @converter(name)
    def variadic(first: Value, *others: Value) -> Value:
        return reduce(layer, others, first)


for _table, _add in ((_UNARY, _add_unary), (_BINARY, _add_binary), (_VARIADIC, _add_variadic)):
    for _entry in _table.items():
        _add(*_entry)


@converter("Mean")
def mean(first: Value, *others: Value) -> Value:
    return layers.div(reduce(layers.add, others, first), 1 + len(others))


@converter("Pow")
def power(base: Value, exponent: Value) -> Value:
    """The result has the base's type. Operands of different types meet in float64, as float32 holds few integers."""
    literal = term(exponent) if exponent.rank <= base.rank else exponent
    if isinstance(literal, Value):
        is_plain = own_dtype(base) == own_dtype(exponent) or not (base.type.is_real or exponent.type.is_real)
    elif base.type.is_real:
        is_plain = as_kind(literal, kind_of(base.type)).value == literal
    elif is_plain := literal % 1 == 0 and 0 <= literal < 64:
        literal = int(literal)
    result = layers.power(base if is_plain else convert(base, FLOAT64), literal)
    return convert(result, own_dtype(base))


@converter("Mod")
def mod(a: Value, b: Value, *, fmod: bool = False) -> Value:
    return elementwise(lambda x, y: call("fmod", x, y), a, b) if fmod else layers.mod(a, b)


@converter("BitShift")
def bit_shift(x: Value, counts: Value, *, direction: Literal["LEFT", "RIGHT"]) -> Value:
    """A count that is negative, or as wide as the type, shifts every bit out."""
    bits = x.dtype.itemsize * 8

    def shifted(element: Expr, count: Expr) -> Expr:
        inside = (count >= 0) * (count < bits)
        if direction == "LEFT":
            return inside * element * call("pow", 2, clamp(count, 0, bits - 1))
        divisor = call("pow", 2, clamp(count, 0, 62))
        quotient = call("select", element < 0, -1 - (-1 - element) / divisor, element / divisor)
        return call("select", inside * (count < 63), quotient, -(element < 0))

    return elementwise(shifted, x, counts)


@converter("Where")
def where(condition: Value, a: Value, b: Value) -> Value:
    return layers.select(condition, a, b)


@converter("IsInf")
def is_inf(x: Value, *, detect_negative: bool = True, detect_positive: bool = True) -> Value:
    def detected(element: Expr) -> Expr:
        below, above = call("equal", element, -math.inf), call("equal", element, math.inf)
        return below * int(detect_negative) + above * int(detect_positive)

    return predicate(detected)(x)


@converter("Clip")
def clip(x: Value, min: Value | None = None, max: Value | None = None) -> Value:  # noqa: A002
    def clipped(element: Expr, low: Term | None, high: Term | None) -> Expr:
        element = element if low is None else call("max", element, low)
        return element if high is None else call("min", element, high)

    return map_layer(clipped)(x, min and term(min), max and term(max))


@converter("LeakyRelu")
def leaky_relu(x: Value, *, alpha: float = 0.01) -> Value:
    return layers.leaky_relu(x, alpha)


@converter("ThresholdedRelu")
def thresholded_relu(x: Value, *, alpha: float = 1.0) -> Value:
    return elementwise(lambda element: call("select", element > alpha, element, 0), x)


@converter("Elu")
def elu(x: Value, *, alpha: float = 1.0) -> Value:
    return layers.elu(x, alpha)


@converter("Selu")
def selu(x: Value, *, alpha: float = 1.6732632, gamma: float = 1.050701) -> Value:
    return layers.mul(layers.elu(x, alpha), gamma)


@converter("Celu")
def celu(x: Value, *, alpha: float = 1.0) -> Value:
    return elementwise(lambda e: call("max", e, 0) + call("min", expm1(e / alpha) * alpha, 0), x)


@converter("HardSigmoid")
def hard_sigmoid(x: Value, *, alpha: float = 0.2, beta: float = 0.5) -> Value:
    return layers.hard_sigmoid(x, alpha, beta)


@converter("Mish")
def mish(x: Value) -> Value:
    return layers.mul(x, layers.tanh(layers.softplus(x)))


@converter("Shrink")
def shrink(x: Value, *, bias: float = 0.0, lambd: float = 0.5) -> Value:
    def shrunk(element: Expr) -> Expr:
        return call("select", element < -lambd, element + bias, call("select", element > lambd, element - bias, 0))

    return elementwise(shrunk, x if x.type.is_real else convert(x, FLOAT64), dtype=own_dtype(x))


@converter("Gelu", "com.microsoft.Gelu")
def gelu(x: Value, *, approximate: Literal["none", "tanh"] = "none") -> Value:
    return layers.gelu(x, approximate == "tanh")


@converter("Swish")
def swish(x: Value, *, alpha: float = 1.0) -> Value:
    return layers.silu(x) if alpha == 1 else layers.mul(x, layers.sigmoid(layers.mul(x, alpha)))


@converter("GeGLU")
def gated_gelu(gate: Value, x: Value, *, approximate: Literal["none", "tanh"] = "none") -> Value:
    return layers.mul(gelu(gate, approximate=approximate), x)


@converter("SwiGLU")
def gated_swish(gate: Value, x: Value, *, alpha: float = 1.0) -> Value:
    return layers.mul(swish(gate, alpha=alpha), x)
