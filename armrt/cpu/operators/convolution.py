"""Lowers float32 convolution and matmul. `armrt.cpu.simplify` has left only 2-D convolutions."""

from __future__ import annotations

import numpy as np

from armrt.core import Conv, MatMul
from armrt.cpu.epilogue import take_epilogue
from armrt.cpu.gemm import Product, Staging
from armrt.cpu.lowering import Layer, as_float32, lowers
from armrt.graph import Value, constant


def float_operands(layer: Layer) -> tuple[Value, Value, Value]:
    """The input, the weights and the bias."""
    x, weights, *bias = map(as_float32, layer.inputs)
    return x, weights, bias[0] if bias else constant(np.zeros(layer.outputs[0].shape[-1], np.float32))


def _multiply(product: Product, bias: Value, layer: Layer) -> Value:
    kernel, epilogue = layer.machine.kernels["gemm_f32"], take_epilogue(layer, can_add=True)
    weights, bias = product.packed_weights(kernel), product.packed_columns(bias, kernel)
    return product.launch(layer.machine, kernel, weights, bias, epilogue.bounds, layer.outputs[0], epilogue, Staging())


@lowers(Conv, priority=-1, takes_epilogue=True)
def conv(op: Conv, layer: Layer) -> Value:
    x, weights, bias = float_operands(layer)
    return _multiply(Product.of_conv(op, x, weights), bias, layer)


@lowers(MatMul, takes_epilogue=True)
def matmul(op: MatMul, layer: Layer) -> Value:
    a, b, bias = float_operands(layer)
    return _multiply(Product.of_matmul(a, b, layer.outputs[0].shape[:-2]), bias, layer)
