"""Lowers float convolution and matmul. `armrt.cpu.simplify` has left only 2-D convolutions."""

from __future__ import annotations

from armrt._support.records import NamedTuple
from armrt.cpu.elements import zeros
from armrt.cpu.epilogue import take_epilogue
from armrt.cpu.gemm import Operands, Product, Staging
from armrt.cpu.lowering import Layer, lowers
from armrt.ir.graph import Value
from armrt.ir.primitives import Conv, MatMul, convert
from armrt.ir.tensor import FLOAT16, FLOAT32, TensorType


class FloatOperands(NamedTuple):
    """A layer's operands and result, all in the precision that its kernel works in."""

    x: Value
    weights: Value
    bias: Value
    output: TensorType

    @staticmethod
    def of(layer: Layer) -> FloatOperands:
        # The map that `use_half_precision` puts after each product reads a half result as well as a single.
        is_half = layer.machine.uses_half and layer.inputs[0].dtype == FLOAT16 and layer.epilogue
        output = TensorType(layer.outputs[0].shape, FLOAT16 if is_half else FLOAT32)
        x, weights, *bias = (convert(value, output.dtype) for value in layer.inputs)
        return FloatOperands(x, weights, bias[0] if bias else zeros(output.shape[-1:], output.dtype), output)

    @property
    def precision(self) -> str:
        return "f16" if self.output.dtype == FLOAT16 else "f32"


def _multiply(product: Product, operands: FloatOperands, layer: Layer) -> Value:
    kernel = layer.machine.scheduled(f"gemm_{operands.precision}")
    epilogue = take_epilogue(layer, operands.output, can_add=True)
    packed = Operands(product.packed_weights(kernel), product.packed_columns(operands.bias, kernel), epilogue.bounds)
    return product.launch(kernel, packed, operands.output, epilogue, Staging())


@lowers(Conv, priority=-1, takes_epilogue=True)
def conv(op: Conv, layer: Layer) -> Value:
    operands = FloatOperands.of(layer)
    return _multiply(Product.of_conv(op, operands.x, operands.weights), operands, layer)


@lowers(MatMul, takes_epilogue=True)
def matmul(op: MatMul, layer: Layer) -> Value:
    operands = FloatOperands.of(layer)
    return _multiply(Product.of_matmul(operands.x, operands.weights, operands.output.shape[:-2]), operands, layer)
