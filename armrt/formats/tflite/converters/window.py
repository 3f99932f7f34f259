"""Convolutions, pools and matrix products."""

from __future__ import annotations

import struct
from collections.abc import Callable
from typing import Any

import numpy as np

from armrt import layers
from armrt._support.records import replace
from armrt.errors import require
from armrt.formats.tflite.converters.table import CONVERTERS, activate, converter, ints
from armrt.ir.calls import Layer
from armrt.ir.graph import Value
from armrt.ir.primitives import Conv, MatMul, Reshape
from armrt.ir.tensor import FLOAT32, Quant

Window = dict[str, Any]
_LEAST_SCALE = np.finfo(FLOAT32).smallest_subnormal


def _bias(bias: Value | None, x: Value, weights: Value) -> Value | None:
    """An integer bias is added to the sums of quantized values, whatever scale the file gives it."""
    if bias is None or not bias.type.size:
        return None
    bias = bias if bias.rank == 1 else layers.reshape(bias, -1)
    if bias.dtype.kind != "i" or x.quant is None or weights.quant is None:
        return bias
    require(x.quant.axis is None, "the input is quantized per axis")
    scale = np.maximum(x.quant.scale * weights.quant.scale, _LEAST_SCALE)
    if bias.quant and bias.quant.scale.tobytes() == scale.tobytes() and bias.quant._zero_range() == (0, 0):
        return bias
    return layers.with_quant(bias, Quant(scale, 0, 0))


def _dynamic_range(y: Value) -> Value:
    """Marks a product of floats and 8-bit weights. In this format, that means the floats may be rounded too."""
    if y.node is None:
        return y
    op, (x, *others) = y.node.op, y.node.inputs
    if isinstance(op, Reshape):
        return op(_dynamic_range(x))
    if isinstance(op, Conv | MatMul) and x.dtype == FLOAT32 and others[0].quant is not None:
        return replace(op, rounds_input=True)(x, *others)
    return y


@converter("CONV_2D")
def _conv_2d(x: Value, weights: Value, bias: Value | None = None, *, window: Window, activation: str) -> Value:
    if (is_image := x.rank == weights.rank == 4 and weights.shape[3] > 0) is not True:
        require(is_image, f"{x.type} and {weights.type} need four axes each")
    groups = max(x.shape[3] // weights.shape[3], 1)
    y = layers.conv(x, weights, _bias(bias, x, weights), groups=groups, **window)
    return activate(_dynamic_range(y), activation)


@converter("DEPTHWISE_CONV_2D")
def _depthwise_conv(x: Value, weights: Value, bias: Value | None = None, *, window: Window, activation: str) -> Value:
    return activate(layers.depthwise_conv(x, weights, _bias(bias, x, weights), **window), activation)


@converter("CONV_3D")
def _conv_3d(x: Value, weights: Value, bias: Value | None = None, *, window: Window, activation: str) -> Value:
    filters = layers.move_axis(weights, 4, 0)
    return activate(layers.conv(x, filters, _bias(bias, x, weights), **window), activation)


@converter("TRANSPOSE_CONV")
def _transpose_conv(
    shape: Value, weights: Value, x: Value, bias: Value | None = None, *, window: Window, activation: str
) -> Value:
    y = layers.conv_transpose(x, weights, _bias(bias, x, weights), size=ints(shape)[1:-1], **window)
    return activate(y, activation)


@converter("CONV_3D_TRANSPOSE")
def _transpose_conv_3d(
    shape: Value, weights: Value, x: Value, bias: Value | None = None, *, window: Window, activation: str
) -> Value:
    return _transpose_conv(shape, layers.move_axis(weights, 3, 0), x, bias, window=window, activation=activation)


@converter("Convolution2DTransposeBias")
def _mediapipe_transpose_conv(x: Value, weights: Value, bias: Value, *, custom_options: bytes) -> Value:
    """Its options are a C struct: the padding (1 for SAME), and the strides across and down."""
    require(len(custom_options) >= 12, "its options are cut short")
    padding, stride_w, stride_h = struct.unpack_from("<3i", custom_options)
    require(x.rank == weights.rank == 4 and min(stride_h, stride_w) > 0, "it needs images and positive strides")
    strides = stride_h, stride_w
    axes = zip(x.shape[1:3], weights.shape[1:3], strides, strict=True)
    totals = [max(taps - (size - 1) % stride - 1, 0) if padding == 1 else 0 for size, taps, stride in axes]
    crops = [layers.split_padding(total, "same") for total in totals]
    return layers.conv_transpose(x, weights, bias, strides=strides, padding=crops)


def _pool(layer: Callable[..., Value]) -> Layer:
    def pool(x: Value, *, window: Window, filter_height: int, filter_width: int, activation: str) -> Value:
        return activate(layer(x, (filter_height, filter_width), **window), activation)

    return pool


CONVERTERS.update(
    AVERAGE_POOL_2D=_pool(layers.average_pool), MAX_POOL_2D=_pool(layers.max_pool), L2_POOL_2D=_pool(layers.l2_pool)
)


@converter("FULLY_CONNECTED")
def _fully_connected(
    x: Value, weights: Value, bias: Value | None = None, *, activation: str = "NONE", keep_num_dims: bool = False
) -> Value:
    rows = x if keep_num_dims else layers.reshape(x, (-1, *weights.shape[1:]))
    # LiteRT rounds the inputs of block-wise weights to int8 too.
    if weights.op and not x.quant and (stored := layers.blocks_behind(weights)):
        return activate(layers.block_matmul(rows, stored, _bias(bias, x, weights), input_type="int8"), activation)
    return activate(_dynamic_range(layers.fully_connected(rows, weights, _bias(bias, x, weights))), activation)


@converter("BATCH_MATMUL")
def _batch_matmul(a: Value, b: Value, *, adj_x: bool = False, adj_y: bool = False) -> Value:
    return _dynamic_range(layers.matmul(a, b, transpose_a=adj_x, transpose_b=adj_y))
