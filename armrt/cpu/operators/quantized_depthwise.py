"""Lowers depthwise convolution of 8-bit operands. loops/depthwise_i8.pxd explains planes and phases."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from armrt.cpu.gemm import padded_to
from armrt.cpu.lowering import Layer, launch, lowers, window_axes
from armrt.cpu.machine import divide_up
from armrt.cpu.operators.depthwise import is_depthwise
from armrt.cpu.operators.quantized_products import as_int8, in_blocks, integer_operands, repeated, sums_of
from armrt.cpu.operators.requantization import BLOCK, take_finishing
from armrt.cpu.quantized.operands import Weights, scale_and_zero
from armrt.cpu.remembering import remembered
from armrt.ir.graph import Value, constant
from armrt.ir.primitives import Concat, Conv, Gather, Reshape, Transpose, convert, elementwise
from armrt.ir.primitives.expression import Expr, clamp
from armrt.ir.sizes import is_dynamic
from armrt.ir.tensor import INT8, INT16, Array

_MOST_JOINED_CHANNELS = 256


def _parts(values: Value, weights: Weights, is_wide: bool) -> list[Value]:
    """Tensors that add up to the weights less their zero points. Each is int16, or else from -127 to 127."""
    if weights.extremes[0] > -128 and not weights.has_zeros:
        return [convert(values, INT16 if is_wide else INT8)]
    centred = elementwise(Expr.__sub__, values, constant(weights.zero_points), dtype=INT16)
    if is_wide:
        return [centred]

    def part(index: int) -> Value:
        return elementwise(lambda w: _within(w, index + 1) - _within(w, index), centred, dtype=INT8)

    return [part(index) for index in range(max(divide_up(weights.reach, 127), 1))]


def _within(weight: Expr, parts: int) -> Expr:
    return clamp(weight, -127 * parts, 127 * parts)


@remembered
def _window_rows(height: int, dilation: int, plane_rows: int, phases: int) -> tuple[Array, Array]:
    """The planes that a window needs, as the rows they start at, and [phases, planes, plane_rows] of its own rows.

    Where a plane's row is none of the window's, the entry is `height`.
    """
    below_start = np.arange(phases)[:, None] + np.arange(height) * dilation
    planes, plane_of = np.unique(below_start // plane_rows, return_inverse=True)
    rows = np.full((phases, len(planes), plane_rows), height)
    rows[np.arange(phases)[:, None], plane_of.reshape(phases, height), below_start % plane_rows] = np.arange(height)
    return planes * plane_rows, rows


def _joined(x: Value, pixels: int) -> Value:
    """Repeats the last axis, for pixels that count as one."""
    if pixels == 1:
        return x
    *outer, channels = x.shape
    return Reshape((*outer, pixels * channels))(repeated(Reshape((*outer, 1, channels))(x), (*outer, pixels, channels)))


def _packed(parts: Sequence[Value], rows: Array, pixels: int) -> Value:
    """Parts of [height, width, channels], as [phases, blocks, planes, parts and columns, BLOCK, plane rows]."""
    weights = _joined(Concat(1)(*parts) if len(parts) > 1 else parts[0], pixels)
    height, width, channels = weights.shape
    blocks = divide_up(channels, BLOCK)
    weights = Gather(0)(padded_to(weights, (height + 1, width, blocks * BLOCK)), constant(rows[..., None]))
    return Transpose((0, 4, 1, 3, 5, 2))(Reshape((*rows.shape, width, blocks, BLOCK))(weights))


def _pixels_to_join(op: Conv, width: int, channels: int) -> int:
    """Neighbouring pixels can pass for further channels, where that fills the last block."""
    pixels = math.gcd(BLOCK // math.gcd(BLOCK, channels), 1 if is_dynamic(width) else width)
    return pixels if op.strides[1] == 1 and pixels * channels <= _MOST_JOINED_CHANNELS else 1


@lowers(Conv, priority=2)
def depthwise(op: Conv, layer: Layer) -> Value | None:
    if not is_depthwise(op, layer.inputs[1]) or (operands := integer_operands(op, layer, 0, (1, 2, 3))) is None:
        return None
    (x, weights), machine = operands, layer.machine
    (images, height, width, channels), window = x.shape, layer.inputs[1].shape[1:3]
    kernel, (output_height, output_width) = machine.kernels["depthwise_i8"], layer.outputs[0].shape[1:3]
    plane_rows, is_wide = kernel.rows, kernel.depth > 1  # its depth is the size of an operand

    plane_step = plane_rows if output_height == 1 else min(plane_rows, 2)
    phases = plane_step if output_height != 1 and op.strides[0] % plane_step else 1
    starts, rows = _window_rows(window[0], op.dilations[0], plane_rows, phases)
    values = Transpose((1, 2, 0))(Reshape((channels, *window))(as_int8(layer.inputs[1])))
    parts, pixels = _parts(values, weights, is_wide), _pixels_to_join(op, output_width, channels)
    packed = _packed(parts, rows, pixels)
    finishing = take_finishing(layer, sums_of(layer, x.type, weights, is_wide), is_product=False)

    zero_point = scale_and_zero(x.type)[1]
    settings = {
        "convolve": kernel.number,
        "interleave": machine.kernels["interleave_i8"].number,
        "images": images,
        "channels": channels,
        "output_itemsize": finishing.output.dtype.itemsize,
        **window_axes(op, (height, width), window),
        "zero_point": zero_point,
        "plane_fill": 0 if is_wide else zero_point,
        "plane_step": plane_step,
        "window_planes": len(starts),
        "parts": len(parts),
        "joined_pixels": pixels,
        "phase_bytes": packed.type.nbytes // phases,
        **finishing.epilogue.settings,
    }
    data = in_blocks(1, *(_joined(row, pixels) for row in finishing.rows))
    step = launch("depthwise_i8", settings, str(kernel), [finishing.output], listed=starts // plane_step)
    return step(x, packed, data, finishing.parameters(x.type), *finishing.epilogue.operands)
