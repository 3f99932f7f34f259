"""Operators that treat each element alone, and those on complex numbers."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from armrt import layers
from armrt.errors import require
from armrt.formats.tflite.converters.table import CONVERTERS, activate, as_stored, converter, ints
from armrt.ir.calls import Layer
from armrt.ir.graph import Value, constant
from armrt.ir.primitives import convert
from armrt.ir.primitives.expression import Expr, call
from armrt.ir.tensor import BOOL, FLOAT32, DType, Quant

Complex = tuple[Value, Value]
"""The real parts and the imaginary ones."""


@layers.map_layer
def _right_shift(x: Expr, count: Expr) -> Expr:
    divisor = call("pow", 2, call("min", call("max", count, 0), 62))
    return x / divisor - (call("fmod", x, divisor) < 0)


def _unary(layer: Callable[..., Value], *arguments: object) -> Layer:
    return lambda x: layer(x, *arguments)


def _binary(layer: Callable[..., Value]) -> Layer:
    return lambda a, b, *, activation="NONE": activate(layer(a, b), activation)


CONVERTERS.update(
    ABS=_unary(layers.abs),
    CEIL=_unary(layers.ceil),
    COS=_unary(layers.cos),
    ELU=_unary(layers.elu),
    EXP=_unary(layers.exp),
    FLOOR=_unary(layers.floor),
    HARD_SWISH=_unary(layers.hard_swish),
    LOG=_unary(layers.log),
    LOGICAL_NOT=_unary(layers.logical_not),
    LOGISTIC=_unary(layers.sigmoid),
    NEG=_unary(layers.neg),
    RELU=_unary(activate, "RELU"),
    RELU6=_unary(activate, "RELU6"),
    RELU_N1_TO_1=_unary(activate, "RELU_N1_TO_1"),
    RELU_0_TO_1=_unary(layers.clamp, 0, 1),
    ROUND=_unary(layers.round),
    RSQRT=_unary(layers.rsqrt),
    SIGN=_unary(layers.sign),
    SIN=_unary(layers.sin),
    SQRT=_unary(layers.sqrt),
    SQUARE=_unary(layers.square),
    TANH=_unary(layers.tanh),
    ADD=_binary(layers.add),
    ATAN2=_binary(layers.map_layer(lambda y, x: call("atan2", y, x))),
    BITWISE_XOR=_binary(layers.map_layer(lambda a, b: call("bit_xor", a, b))),
    DIV=_binary(layers.div),
    EQUAL=_binary(layers.equal),
    FLOOR_DIV=_binary(layers.floor_div),
    FLOOR_MOD=_binary(layers.mod),
    GREATER=_binary(layers.greater),
    GREATER_EQUAL=_binary(layers.greater_equal),
    LESS=_binary(layers.less),
    LESS_EQUAL=_binary(layers.less_equal),
    LOGICAL_AND=_binary(layers.logical_and),
    LOGICAL_OR=_binary(layers.logical_or),
    MAXIMUM=_binary(layers.maximum),
    MINIMUM=_binary(layers.minimum),
    MUL=_binary(layers.mul),
    NOT_EQUAL=_binary(layers.not_equal),
    POW=_binary(layers.power),
    PRELU=_binary(layers.prelu),
    RIGHT_SHIFT=_binary(_right_shift),
    SQUARED_DIFFERENCE=_binary(layers.squared_difference),
    SUB=_binary(layers.sub),
)


@converter("QUANTIZE", "DEQUANTIZE", "DENSIFY")
def _same_numbers(x: Value) -> Value:
    """Nothing to do: every result is converted to its declared type, and sparse tensors are read as dense ones."""
    return x


@converter("CAST")
def _cast(x: Value, *, dtype: DType, quant: Quant | None) -> Value:
    """Unlike other operators, it takes no notice of scales."""
    return as_stored(convert(layers.stored_values(x), dtype), dtype, quant)


@converter("BITCAST")
def _bitcast(x: Value, *, dtype: DType, quant: Quant | None) -> Value:
    return as_stored(x, dtype, quant)


@converter("FAKE_QUANT")
def _fake_quant(x: Value, *, min: float, max: float, num_bits: int, narrow_range: bool) -> Value:  # noqa: A002
    return layers.fake_quantize(x, min, max, bits=num_bits, narrow_range=narrow_range)


@converter("LEAKY_RELU")
def _leaky_relu(x: Value, *, alpha: float = 0.0) -> Value:
    return layers.leaky_relu(x, alpha)


@converter("GELU")
def _gelu(x: Value, *, approximate: bool = False) -> Value:
    return layers.gelu(x, approximate)


@converter("ADD_N")
def _add_n(first: Value, *others: Value) -> Value:
    return functools.reduce(layers.add, others, first)


@converter("SELECT_V2")
def _select_v2(condition: Value, a: Value, b: Value) -> Value:
    require(condition.dtype == BOOL, f"the condition is {condition.type}, not bools")
    return layers.select(condition, a, b)


@converter("SELECT")
def _select(condition: Value, a: Value, b: Value) -> Value:
    """A condition with one axis chooses along the first axis, not the last."""
    if condition.rank == 1:
        condition = layers.expand_dims(condition, range(1, a.rank))
    return _select_v2(condition, a, b)


@converter("BUCKETIZE")
def _bucketize(x: Value, *, boundaries: tuple[float, ...]) -> Value:
    passed = layers.greater_equal(layers.expand_dims(x, -1), constant(np.array(boundaries, FLOAT32)))
    return layers.reduce(layers.cast(passed, np.int32), "sum", -1)


@converter("RFFT2D")
def _rfft_2d(x: Value, lengths: Value) -> list[Value]:
    return layers.unstack(layers.rfft(x, ints(lengths)), -1)


@converter("REAL")
def _real(z: Complex) -> Value:
    return z[0]


@converter("IMAG")
def _imaginary(z: Complex) -> Value:
    return z[1]


@converter("COMPLEX_ABS")
def _complex_abs(z: Complex) -> Value:
    return layers.map_layer(lambda real, imaginary: call("sqrt", real * real + imaginary * imaginary))(*z)
