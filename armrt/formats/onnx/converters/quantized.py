"""QuantizeLinear, DequantizeLinear and the QLinear operators, which are the two around a float one.

With constant scales, dequantizing only labels the integers. The operator after it then sees quantized
operands, and a back end fuses it with the next quantization into one integer kernel.
"""

from __future__ import annotations

from typing import Literal

from armrt import layers
from armrt.errors import require
from armrt.formats.onnx.converters import products, reduction, window
from armrt.formats.onnx.converters.operands import along, positions
from armrt.formats.onnx.converters.table import CONVERTERS, Unpack, converter
from armrt.ir.graph import Value, constant
from armrt.ir.primitives import Reinterpret, elementwise
from armrt.ir.primitives.expression import call
from armrt.ir.tensor import UINT8, DType, Quant
from armrt.layers.maps import MapLayer

UNIT = Quant(1)
"""A scale of 1. With it, arithmetic on plain integers uses the vector float kernels, and storing saturates."""


def _constant_quant(x: Value, scale: Value, zero_point: Value, axis: int) -> Quant | None:
    """The quantization, if it is one that a value can carry. Only weights have a scale for each channel."""
    if not (scale.constant and zero_point.constant) or max(scale.rank, zero_point.rank) > 1:
        return None
    per_axis, scales = max(scale.type.size, zero_point.type.size) > 1, scale.type.decode(scale.array())
    if (per_axis and not x.constant) or not (scales > 0).all():
        return None
    return Quant(scales, zero_point.array(), layers.axis_of(axis, x.rank) if per_axis else None)


def _spread(parameter: Value, x: Value, axis: int, block_size: int) -> Value:
    """A scale or a zero point, shaped to broadcast over `x`."""
    if parameter.type.size == 1:
        return layers.reshape(parameter, ())
    if block_size > 0:
        blocks = layers.div(positions(x.shape[layers.axis_of(axis, x.rank)], 0, 1), block_size)
        return layers.gather(parameter, blocks, axis)
    return along(parameter, axis, x.rank) if parameter.rank == 1 else parameter


def labelled(values: Value, quant: Quant) -> Value:
    """`layers.with_quant`. If `values` only strips the quantization from another tensor, it uses that tensor."""
    if values.node and isinstance(values.op, Reinterpret) and values.node.inputs[0].dtype == values.dtype:
        values = values.node.inputs[0]
    return layers.with_quant(values, quant)


@converter("DequantizeLinear", "com.microsoft.DequantizeLinear")
def dequantize(
    x: Value,
    scale: Value,
    zero_point: Value | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: DType | None = None,
) -> Value:
    require(not x.type.is_real, f"{x.type} holds no plain integers")
    if block_size and x.constant and scale.rank:
        return layers.dequantize_blocks(x, scale, zero_point, axis, block_size)
    zero_point = zero_point or constant(0, x.dtype)
    if not block_size and (quant := _constant_quant(x, scale, zero_point, axis)):
        return labelled(x, quant)
    scale, zero_point = _spread(scale, x, axis, block_size), _spread(zero_point, x, axis, block_size)
    return layers.mul(layers.sub(labelled(x, UNIT), labelled(zero_point, UNIT)), scale)


@converter("QuantizeLinear", "com.microsoft.QuantizeLinear")
def quantize(
    x: Value,
    scale: Value,
    zero_point: Value | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: DType | None = None,
    precision: int = 0,
    saturate: bool = True,
) -> Value:
    zero_point = zero_point or constant(0, UINT8 if output_dtype is None else output_dtype)
    if not block_size and (quant := _constant_quant(x, scale, zero_point, axis)):
        return layers.stored_values(layers.quantize(x, quant, zero_point.dtype))
    scale, zero_point = _spread(scale, x, axis, block_size), _spread(zero_point, x, axis, block_size)
    values = elementwise(
        lambda element, step, zero: call("round", element / step) + zero,
        *(x, scale, labelled(zero_point, UNIT)),
        dtype=zero_point.dtype,
        quant=UNIT,
    )
    return layers.stored_values(values)


def _like(x: Value, result: Value, scale: Value, zero_point: Value | None) -> Value:
    """Quantizes a result to the type of `x`, unless its zero point has another."""
    return quantize(result, scale, zero_point, axis=-2, output_dtype=x.dtype)


def _bias(values: Value | None, x_scale: Value, w_scale: Value) -> Value | None:
    return values and dequantize(values, layers.mul(x_scale, w_scale), axis=-1)


@converter("QLinearConv")
def conv(
    x: Value,
    x_scale: Value,
    x_zero: Value,
    w: Value,
    w_scale: Value,
    w_zero: Value,
    scale: Value,
    zero: Value,
    bias: Value | None = None,
    *,
    group: int = 1,
    **sliding: Unpack[window.Sliding],
) -> Value:
    inputs = dequantize(x, x_scale, x_zero), dequantize(w, w_scale, w_zero, axis=0), _bias(bias, x_scale, w_scale)
    return quantize(window.conv(*inputs, group=group, **sliding), scale, zero)


@converter("QLinearMatMul")
def matmul(
    a: Value, a_scale: Value, a_zero: Value, b: Value, b_scale: Value, b_zero: Value, scale: Value, zero: Value
) -> Value:
    product = layers.matmul(dequantize(a, a_scale, a_zero, axis=-2), dequantize(b, b_scale, b_zero, axis=-1))
    return _like(a, product, scale, zero)


@converter("com.microsoft.QGemm")
def gemm(
    a: Value,
    a_scale: Value,
    a_zero: Value,
    b: Value,
    b_scale: Value,
    b_zero: Value,
    bias: Value | None = None,
    scale: Value | None = None,
    zero: Value | None = None,
    *,
    alpha: float = 1.0,
    trans_a: bool = False,
    trans_b: bool = False,
) -> Value:
    left, right = dequantize(a, a_scale, a_zero), dequantize(b, b_scale, b_zero, axis=0 if trans_b else 1)
    addend = _bias(bias, a_scale, b_scale)
    result = products.gemm(left, right, addend, alpha=alpha, beta=alpha, trans_a=trans_a, trans_b=trans_b)
    return result if scale is None else _like(a, result, scale, zero)


def _add_binary(name: str, layer: MapLayer) -> None:
    @converter(name)
    def binary(
        a: Value,
        a_scale: Value,
        a_zero: Value | None,
        b: Value,
        b_scale: Value,
        b_zero: Value | None,
        scale: Value,
        zero: Value | None = None,
    ) -> Value:
        return _like(a, layer(dequantize(a, a_scale, a_zero), dequantize(b, b_scale, b_zero)), scale, zero)


_add_binary("com.microsoft.QLinearAdd", layers.add)
_add_binary("com.microsoft.QLinearMul", layers.mul)


@converter("com.microsoft.QLinearSigmoid")
def sigmoid(x: Value, x_scale: Value, x_zero: Value | None, scale: Value, zero: Value | None = None) -> Value:
    return _like(x, layers.sigmoid(dequantize(x, x_scale, x_zero)), scale, zero)


@converter("com.microsoft.QLinearLeakyRelu")
def leaky_relu(
    x: Value, x_scale: Value, x_zero: Value | None, scale: Value, zero: Value | None = None, *, alpha: float = 0.01
) -> Value:
    return _like(x, layers.leaky_relu(dequantize(x, x_scale, x_zero), alpha), scale, zero)


@converter("com.microsoft.QLinearSoftmax")
def softmax(
    x: Value,
    x_scale: Value,
    x_zero: Value | None,
    scale: Value,
    zero: Value | None = None,
    *,
    axis: int = -1,
    opset: int,
) -> Value:
    return _like(x, CONVERTERS["onnx.Softmax"](dequantize(x, x_scale, x_zero), axis=axis, opset=opset), scale, zero)


@converter("com.microsoft.QLinearGlobalAveragePool")
def global_average_pool(
    x: Value, x_scale: Value, x_zero: Value, scale: Value, zero: Value, *, channels_last: Literal[0] = 0
) -> Value:
    return quantize(reduction.global_average_pool(dequantize(x, x_scale, x_zero)), scale, zero)


@converter("com.microsoft.QLinearAveragePool")
def average_pool(
    x: Value,
    x_scale: Value,
    x_zero: Value | None,
    scale: Value,
    zero: Value | None = None,
    *,
    ceil_mode: bool = False,
    count_include_pad: bool = False,
    channels_last: Literal[0] = 0,
    **sliding: Unpack[window.Sliding],
) -> Value:
    real = dequantize(x, x_scale, x_zero)
    means = window.average_pool(real, ceil_mode=ceil_mode, count_include_pad=count_include_pad, **sliding)
    return _like(x, means, scale, zero)


@converter("com.microsoft.QLinearConcat")
def concat(scale: Value, zero: Value, *triples: Value, axis: int) -> Value:
    require(len(triples) % 3 == 0, "each part needs a scale and a zero point")
    parts = [dequantize(*triples[start : start + 3]) for start in range(0, len(triples), 3)]
    return layers.concat([quantize(part, scale, zero) for part in parts], axis)


@converter("com.microsoft.QLinearWhere")
def where(
    condition: Value,
    a: Value,
    a_scale: Value,
    a_zero: Value,
    b: Value,
    b_scale: Value,
    b_zero: Value,
    scale: Value,
    zero: Value,
) -> Value:
    chosen = layers.select(condition, dequantize(a, a_scale, a_zero), dequantize(b, b_scale, b_zero))
    return quantize(chosen, scale, zero)
