"""Dynamic quantization: 8-bit values whose scale and zero point are found anew in each run.

Their product with a matrix is a `DynamicMatMul`. Any other product treats them as if their zero point were the
middle value, and then subtracts the difference, times the sums of the other operand.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from armrt import layers
from armrt._support.records import NamedTuple
from armrt.errors import require
from armrt.formats.onnx.converters import window
from armrt.formats.onnx.converters.operands import along
from armrt.formats.onnx.converters.quantized import UNIT, dequantize, labelled, quantize
from armrt.formats.onnx.converters.table import AsFloat, Unpack, converter
from armrt.ir.graph import Value, constant
from armrt.ir.primitives import DynamicMatMul, Map, convert, elementwise
from armrt.ir.primitives.expression import Expr, call, operand
from armrt.ir.tensor import FLOAT32, INT8, INT32, UINT8, Quant

_ONE = constant(1, FLOAT32)
_MIDDLES = {INT8: 0, UINT8: 128}
_UNSIGNED = Map(operand(0), UINT8, Quant(1, _MIDDLES[UINT8]))
_EXACT_FLOAT_BITS = 24


@converter("DynamicQuantizeLinear")
def dynamic_quantize(x: Value) -> list[Value]:
    """Works in int8, which is what integer kernels read. The uint8 results are computed only if they are used."""

    def step(low: Expr, high: Expr) -> Expr:
        width = call("max", high, 0) - call("min", low, 0)
        return call("select", width > 0, width / 255, 1)

    def zero(low: Expr, size: Expr) -> Expr:
        return call("round", -call("min", low, 0) / size) - _MIDDLES[UINT8]

    lowest = layers.reduce(x, "min")
    scale = elementwise(step, lowest, layers.reduce(x, "max"))
    zero_point = elementwise(zero, lowest, scale, dtype=INT8, quant=UNIT)
    values = labelled(quantize(x, scale, layers.stored_values(zero_point)), UNIT)
    return [layers.stored_values(_UNSIGNED(values)), scale, layers.stored_values(_UNSIGNED(zero_point))]


def _less_middle(values: Value) -> Value:
    """The values, with the middle of their range as the zero point. uint8 that came from int8 gives that int8."""
    centred = labelled(values, Quant(1, _MIDDLES[values.dtype]))
    source = centred.node.inputs[0] if centred.node and centred.op == _UNSIGNED else centred
    return source if (source.dtype, source.quant) == (INT8, UNIT) else centred


class _Operand(NamedTuple):
    """8-bit values under a constant zero point, and how far the true one is from that if it is found at run time."""

    centred: Value
    zero_point: Value | None

    @property
    def is_static(self) -> bool:
        return self.zero_point is None and self.centred.quant is not None

    def corrected(self, product: Value, sums: Callable[[], Value]) -> Value:
        """The product of the true numbers, from that of the centred ones and the `sums` of the other operand."""
        if self.zero_point is None:
            return product
        return layers.sub(product, elementwise(Expr.__mul__, self.zero_point, sums()))

    def numbers(self) -> Value:
        return self.corrected(self.centred, lambda: _ONE)


def _centred(values: Value, zero_point: Value | None, axis: int) -> _Operand:
    require(values.dtype in _MIDDLES and not values.quant, "an operand is not of plain 8-bit integers")
    if zero_point is None or (zero_point.constant and zero_point.rank <= 1):
        return _Operand(dequantize(values, _ONE, zero_point, axis=axis), None)
    require(zero_point.dtype == values.dtype, "a zero point differs in type from its tensor")
    zero_point = _less_middle(zero_point)
    zero_point = (
        along(zero_point, axis, values.rank) if zero_point.shape > (1,) and zero_point.rank == 1 else zero_point
    )
    return _Operand(_less_middle(values), zero_point)


def _sums(x: Value, axis: int) -> Value:
    return layers.reduce(x, "sum", axis, keepdims=True)


def _exact(multiply: Callable[[Value], Value], x: Value, depth: int) -> Value:
    """`multiply(x)` as exact int32.

    A kernel hands over its sums as float32, so `x` goes in a few bits at a time, which keeps them whole.
    """
    bits = min(max(_EXACT_FLOAT_BITS - (255 * int(depth)).bit_length(), 1), 7)
    rest, parts = convert(x, INT32), []
    for shift in range(0, 8, bits):
        digit = layers.mod(rest, 2**bits) if shift + bits < 8 else rest
        sums = multiply(layers.with_quant(convert(digit, INT8), UNIT))
        parts.append(layers.mul(convert(sums, INT32), 2**shift))
        rest = layers.floor_div(rest, 2**bits)
    return reduce(layers.add, parts)


@converter("MatMulInteger")
def matmul(
    a: Value, b: Value, a_zero: Value | None = None, b_zero: Value | None = None, *, as_float: AsFloat | None = None
) -> Value:
    left, right = _centred(a, a_zero, -2), _centred(b, b_zero, -1)
    if not as_float or min(a.rank, b.rank) < 2:
        return _exact(partial(layers.matmul, b=right.numbers()), left.numbers(), math.prod(a.shape[-1:]))
    if left.zero_point and left.zero_point.type.size == 1 and b.rank == 2 and b.constant and right.is_static:
        no_bias = constant(np.zeros(b.shape[1], FLOAT32))
        return DynamicMatMul()(left.centred, right.centred, no_bias, _ONE, layers.reshape(left.zero_point, ()))
    product = left.corrected(layers.matmul(left.centred, right.centred), lambda: _sums(right.centred, -2))
    return right.corrected(product, lambda: _sums(left.numbers(), -1))


@converter("ConvInteger")
def conv(
    x: Value,
    w: Value,
    x_zero: Value | None = None,
    w_zero: Value | None = None,
    *,
    group: int = 1,
    as_float: AsFloat | None = None,
    **sliding: Unpack[window.Sliding],
) -> Value:
    image, weights = _centred(x, x_zero, 1), dequantize(w, _ONE, w_zero, axis=0)
    convolve = partial(window.conv, weights=weights, group=group, **sliding)
    if not as_float:
        return _exact(convolve, image.numbers(), math.prod(w.shape[1:]))

    def sums() -> Value:
        """Padding stands for the true zero point already, so only the taps on the image count."""
        return window.conv(layers.fill((1, 1, *x.shape[2:]), 1.0), _sums(weights, 1), **sliding)

    return image.corrected(convolve(image.centred), sums)


@converter("com.microsoft.MatMulIntegerToFloat")
def matmul_to_float(
    a: Value,
    b: Value,
    a_scale: Value,
    b_scale: Value,
    a_zero: Value | None = None,
    b_zero: Value | None = None,
    bias: Value | None = None,
) -> Value:
    result = layers.mul(matmul(a, b, a_zero, b_zero, as_float=AsFloat(True)), layers.mul(a_scale, b_scale))
    return result if bias is None else layers.add(result, bias)


@converter("com.microsoft.DynamicQuantizeMatMul")
def dynamic_matmul(a: Value, b: Value, b_scale: Value, b_zero: Value | None = None, bias: Value | None = None) -> Value:
    values, scale, zero_point = dynamic_quantize(a)
    return matmul_to_float(values, b, scale, b_scale, zero_point, b_zero, bias)
