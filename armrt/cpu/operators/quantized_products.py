"""Lowers convolution and matmul of 8-bit operands."""

from __future__ import annotations

import math
from collections.abc import Sequence

from armrt._support.records import replace
from armrt.cpu.gemm import Operands, Product, Staging, padded_as
from armrt.cpu.lowering import Layer, lowers
from armrt.cpu.machine import Machine, MicroKernel, divide_up, round_up
from armrt.cpu.operators.requantization import BLOCK, Sums, take_finishing
from armrt.cpu.quantized.dynamic_range import DynamicConv, rounds_rows
from armrt.cpu.quantized.operands import LONGEST_SUM, Weights, is_quantized, scale_and_zero
from armrt.cpu.quantized.signs import signed
from armrt.cpu.remembering import remembered
from armrt.ir.graph import Op, Value, constant
from armrt.ir.primitives import Concat, Conv, DynamicMatMul, MatMul, Reinterpret, Reshape, Slice, Transpose
from armrt.ir.primitives.movement import broadcast_steps
from armrt.ir.sizes import is_dynamic
from armrt.ir.tensor import INT8, INT32, UINT8, Array, Quant, Shape, TensorType

_ROW_QUANTIZATION_BYTES = 8
_FEWEST_SEVEN_BIT_COLUMNS = 32  # that kernel also adds up each row of its input


@remembered
def as_int8(weights: Value) -> Value:
    return Reinterpret(INT8)(signed(weights))


def repeated(x: Value, shape: Shape) -> Value:
    """`x`, broadcast to a shape of its own rank."""
    return x if x.shape == shape else Slice((0,) * x.rank, broadcast_steps(x.shape, shape), shape)(x)


@remembered
def in_blocks(groups: int, *rows: Value) -> Value:
    """Rows of [1 or matrices, outputs], as [matrices, blocks, rows, BLOCK]. Each group starts a new block."""
    matrices, outputs = rows[0].shape
    blocks = divide_up(outputs // groups, BLOCK)
    data = Concat(1)(*(repeated(row, (matrices, outputs)) for row in rows))
    grouped = (matrices, len(rows), groups, outputs // groups)
    data = padded_as(data, grouped, (*grouped[:3], blocks * BLOCK), (*grouped[:2], groups * blocks, BLOCK))
    return Transpose((0, 2, 1, 3))(data)


def sums_of(layer: Layer, x: TensorType, weights: Weights, is_centred: bool) -> Sums:
    """`is_centred` says that the kernel sees the input less its zero point."""
    return _sums(weights, *scale_and_zero(x), is_centred, *layer.inputs[2:3])


@remembered
def _sums(weights: Weights, scale: float, zero_point: int, is_centred: bool, bias: Value | None = None) -> Sums:
    return Sums(weights.offsets(0 if is_centred else zero_point), weights, scale, zero_point, bias)


def _for_each_image(offsets: Value, layer: Layer) -> Value:
    """Offsets for each matrix of a matmul's weights, broadcast as those are."""
    batch, (*matrices, _, outputs) = layer.outputs[0].shape[:-2], layer.inputs[1].shape
    offsets = Reshape((1,) * (len(batch) - len(matrices)) + (*matrices, outputs))(offsets)
    return Reshape((math.prod(batch), outputs))(repeated(offsets, (*batch, outputs)))


def _has_seven_bits(product: Product, weights: Weights, machine: Machine) -> bool:
    """Whether to use the kernel for weights that a quantizer has kept to half their range, as is common for x86."""
    lowest, highest = weights.extremes
    if "gemm_i7" not in machine.kernels or product.shape.x.quant is None or weights.has_own_zeros:
        return False
    return highest - lowest <= 128 and product.shape.columns >= _FEWEST_SEVEN_BIT_COLUMNS


class _Raised(Op):
    """Adds to constant int8 weights. The results wrap, to be read as unsigned."""

    amount: int
    on_stored = True

    def infer(self, inputs: Sequence[TensorType]) -> Sequence[TensorType]:
        return inputs

    def evaluate(self, inputs: Sequence[Array]) -> Sequence[Array]:
        return [(inputs[0].view(UINT8) + UINT8.type(self.amount % 256)).view(INT8)]


def _staging(product: Product, kernel: MicroKernel, machine: Machine, is_centred: bool) -> Staging:
    x = product.shape.x
    if x.quant is None:  # see quantization_after in micro/quantized.h
        quantize = machine.kernels["quantize_rows_i8"]
        pixel_bytes = round_up(x.shape[-1] * quantize.depth + _ROW_QUANTIZATION_BYTES, BLOCK)
        return Staging(forced=True, convert=quantize, pixel_bytes=pixel_bytes)
    if is_centred:
        return Staging(forced=True, convert=machine.kernels["widen_i8"], pixel_bytes=2 * x.shape[-1])
    # The kernel reads a whole step of depth, which only a staged row has the slack for.
    return Staging(forced=product.shape.depth % kernel.depth != 0, fill=scale_and_zero(x)[1])


def _multiply(layer: Layer, product: Product, weights: Weights) -> Value:
    """A float input is quantized row by row as it is staged. Inputs after the bias are `Operands.dynamic`."""
    machine, dynamic = layer.machine, [*map(signed, layer.inputs[3:])]
    by_rows, is_centred = product.shape.x.quant is None, "widen_i8" in machine.kernels
    x = TensorType(product.shape.x.shape, INT8, Quant(1)) if by_rows else product.shape.x
    kernel = machine.scheduled("gemm_i8" if weights.extremes[0] > -128 else "gemm_i8_full_range")
    shared_zero = weights.shared_zero
    if _has_seven_bits(product, weights, machine):
        kernel, is_centred, lowest = machine.kernels["gemm_i7"], False, weights.extremes[0]
        product, shared_zero = product._replace(weights=_Raised(-lowest)(product.weights)), shared_zero - lowest
    sums = sums_of(layer, x, weights, is_centred)
    if sums.offsets.shape[0] != 1:
        sums = replace(sums, offsets=_for_each_image(sums.offsets, layer))
    finishing = take_finishing(
        layer, sums, is_product=True, is_dynamic=by_rows or bool(dynamic), groups=product.shape.op.groups
    )
    rows = list(finishing.rows)  # those of a channel_block in micro/quantized.h
    if weights.has_own_zeros:
        rows.append(constant(-weights.zero_points[None], INT32))
    if (by_rows or dynamic) and not is_centred:
        rows.append(weights.offsets(1))
    data = in_blocks(product.shape.op.groups, *rows)
    parameters = finishing.parameters(x, shared_zero, weights.has_own_zeros, by_rows)
    operands = Operands(product.packed_weights(kernel), data, parameters, dynamic)
    staging = _staging(product, kernel, machine, is_centred)
    return product.launch(kernel, operands, finishing.output, finishing.epilogue, staging)


def integer_operands(op: Op, layer: Layer, output_axis: int, axes: Shape) -> tuple[Value, Weights] | None:
    """The input as int8, or as floats to be quantized by rows, and the weights, if the integer kernels take them."""
    x, weights = layer.inputs[:2]
    if not (is_quantized(x.type) or rounds_rows(op, layer.inputs)):
        return None
    if not (is_quantized(weights.type, axis=output_axis) and weights.type.size):
        return None
    outputs = weights.shape[output_axis]
    depth = math.prod(weights.shape[axis] for axis in axes)
    if is_dynamic((depth, outputs)) or depth > LONGEST_SUM:
        return None
    return signed(x), Weights.of(weights, outputs, axes)


def _convolve(op: Conv, layer: Layer) -> Value | None:
    if (operands := integer_operands(op, layer, 0, (1, 2, 3))) is None:
        return None
    x, weights = operands
    return _multiply(layer, Product.of_conv(op, x, as_int8(layer.inputs[1])), weights)


def _matmul(op: Op, layer: Layer) -> Value | None:
    b, batch = layer.inputs[1], layer.outputs[0].shape[:-2]
    if (operands := integer_operands(op, layer, b.rank - 1, (b.rank - 2,))) is None:
        return None
    a, weights = operands
    return _multiply(layer, Product.of_matmul(a, as_int8(b), batch), weights)


lowers(Conv, priority=1)(_convolve)
lowers(MatMul, priority=1)(_matmul)


@lowers(DynamicConv, takes_epilogue=True)
def dynamic_conv(op: DynamicConv, layer: Layer) -> Value | None:
    return _convolve(op.conv, layer)


@lowers(DynamicMatMul, takes_epilogue=True)
def dynamic_matmul(op: DynamicMatMul, layer: Layer) -> Value:
    """The kernel subtracts the zero point as it is stored, so it and the input must be int8 with a scale of 1."""
    a, zero_point = layer.inputs[0], layer.inputs[4]
    is_plain = all((x.dtype, x.quant) == (INT8, Quant(1)) for x in map(signed, (a, zero_point)))
    return (_matmul(op, layer) if is_plain else None) or op.expanded(*layer.inputs)
