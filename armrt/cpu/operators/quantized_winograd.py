"""Lowers 3x3 convolution of 8-bit operands by Winograd's method, where that wins and is exact."""

from __future__ import annotations

from armrt.cpu import winograd
from armrt.cpu.lowering import Layer, lowers
from armrt.cpu.operators.quantized_products import as_int8, in_blocks, integer_operands, sums_of
from armrt.cpu.operators.requantization import take_requantization
from armrt.ir.graph import Value, constant
from armrt.ir.primitives import Conv
from armrt.ir.tensor import FLOAT32, INT16, Array

# What micro/winograd_i8.c needs in order to be exact.
_LARGEST_INTEGER_SUM = 2**25
_LARGEST_INTEGER_WEIGHT = 2**15 // 12**2
_MOST_INTEGER_MATRIX = 128 * 128  # the weights grow eightfold, and a model is quantized to be small


def _stays_exact(centred: Array) -> bool:
    sizes = abs(centred)
    return bool(sizes.max() <= _LARGEST_INTEGER_WEIGHT and 255 * sizes.sum((1, 2, 3)).max() < _LARGEST_INTEGER_SUM)


@lowers(Conv, priority=2)
def in_integers(op: Conv, layer: Layer) -> Value | None:
    """Where there is sdot, a direct product has eight times the rate of a 16-bit one, and always wins."""
    kernels = layer.machine.kernels
    if "gemm_i16" not in kernels or kernels["gemm_i8"].depth > 2 or layer.inputs[0].quant is None:
        return None
    size = winograd.tile_size(op, layer, winograd.INTEGERS)
    if size is None or not (found := integer_operands(op, layer, 0, (1, 2, 3))):
        return None
    (x, weights), channels = found, layer.inputs[1].shape[3]
    if channels % 8 or channels * weights.outputs > _MOST_INTEGER_MATRIX:
        return None
    centred = as_int8(layer.inputs[1]).array() - weights.zero_points.astype(INT16)[:, None, None, None]
    sums = sums_of(layer, x.type, weights, is_centred=True)
    if not _stays_exact(centred) or not (finishing := take_requantization(layer, sums, can_add=True)):
        return None
    data, parameters = in_blocks(1, *finishing.rows), finishing.parameters(x.type)
    operands = winograd.Operands(x, constant(centred, FLOAT32), data, parameters, finishing.epilogue, finishing.output)
    return winograd.launch_tiles(op, operands, winograd.INTEGERS, size, layer.machine)
