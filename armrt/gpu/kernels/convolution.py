"""Casts convolutions and matrix products as the two templates that multiply, and packs their weights.

Packing is done with primitives. Constant weights therefore fold, once for all input shapes, and
weights that arrive at run time are packed by launches.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from armrt.gpu.builder import Builder
from armrt.gpu.code import blocks
from armrt.gpu.kernels.gemm import WIDEST_TILE, Gemm
from armrt.gpu.kernels.sliding import Geometry, Sliding
from armrt.gpu.results import Result
from armrt.gpu.textures import fits_an_image, in_an_image
from armrt.gpu.views import View, coalesce
from armrt.ir.graph import Node, Value, constant
from armrt.ir.primitives import (
    Conv,
    ConvTranspose,
    MatMul,
    Pad,
    Reduce,
    Reinterpret,
    Reshape,
    Slice,
    Transpose,
    convert,
    elementwise,
)
from armrt.ir.tensor import FLOAT16, FLOAT32, INT8, INT16, INT32, UINT8, Array, TensorType

_LONGEST_INTEGER_SUM = 2**15 - 1  # products of bytes less their zero points, within an int32
_LONGEST_HALF_SUM = 25
_USES_WORTH_A_COPY = 128  # multiply-adds for each element
_MOST_PHASES = 4096
_MOST_OVERHANG = 64
_LONG_PRODUCT = 1 << 30  # multiply-adds: wasting fewer is no reason to divide a model


class _Weights(NamedTuple):
    """Weights as plain floats, or as plain stored values with the zero point of each output."""

    scalar: str
    value: Value
    zero_points: Array | None = None


def _is_bytes(x: View | Value, axis: int | None = None) -> bool:
    if x.quant is None or x.dtype not in (INT8, UINT8) or x.quant.axis not in (None, axis):
        return False
    limits = np.iinfo(x.dtype)
    return bool(limits.min <= x.quant.zero_point.min() and x.quant.zero_point.max() <= limits.max)


def _prepare(
    builder: Builder, x: View, operands: Sequence[Value], axis: int, terms: int, result: Result
) -> tuple[_Weights, Result]:
    """Chooses the arithmetic, and leaves scale and bias to the result. Outputs lie along `axis` of the weights."""
    weights, *bias = operands
    if bias:
        result = result.after(lambda total, bias: total + bias, builder.view(convert(bias[0], FLOAT32)))
    if x.quant and weights.quant and _is_bytes(x) and _is_bytes(weights, axis) and terms <= _LONGEST_INTEGER_SUM:
        scales = builder.view(constant(x.quant.scale * weights.quant.scale))
        zero_points = np.broadcast_to(weights.quant.zero_point, weights.shape[axis])
        stored = _Weights("int", Reinterpret(weights.dtype)(weights), zero_points)
        return stored, result.after(lambda total, scale: total * scale, scales)
    halved = builder.half_storage and x.quant is None
    if weights.constant or weights.quant:
        weights = convert(weights, FLOAT16 if halved else FLOAT32)
    return _Weights("half" if halved and builder.traits.half_arithmetic else "float", weights), result


def _widened(value: Value, *multiples: int) -> Value:
    """Pads the last axes with zeros, to these multiples."""
    multiples = (1,) * (value.rank - len(multiples)) + multiples
    pads = tuple((0, -size % multiple) for size, multiple in zip(value.shape, multiples, strict=True))
    return Pad(pads)(value, constant(np.zeros((), value.dtype))) if any(map(any, pads)) else value


def _packed(builder: Builder, value: Value) -> View:
    if fits_an_image(value, builder.traits):
        return in_an_image(value)
    view = builder.view(value)
    return builder.dense(view) if view.is_padded or view.axes[-1].stride not in (0, 1) else view


def _in_whole_vectors(builder: Builder, x: View, weights: _Weights, uses: int) -> View:
    """Copies an image of two or three channels, such as a photo, so that one load brings each pixel."""
    if x.shape[-1] not in (2, 3) or uses < _USES_WORTH_A_COPY:
        return x
    x = builder.pad(x, ((0, 0),) * (len(x.axes) - 1) + ((0, 4 - x.shape[-1]),), x.zero)
    target = View.dense(TensorType(x.shape, FLOAT16) if weights.scalar == "half" else x.type)
    builder.copy(x, target)
    return target


def _multiply(builder: Builder, x: View, weights: _Weights, geometry: Geometry, result: Result) -> None:
    """Launches a `Gemm`. The group axes of the weights [*groups, taps, depth, columns] may need broadcasting."""
    matrices = weights.value
    *groups, taps, depth, columns = matrices.shape
    rank = len(groups)
    all_groups = result.shape[:rank]
    if math.prod(geometry.window) == 1:  # a matrix product, whose rows may run on from one line to the next
        steps = (1,) * (len(x.axes) - 1 - len(geometry.window)) + (*geometry.strides, 1)
        x = x.slice([0] * len(steps), steps, (*result.shape[:-1], depth))
        x, *views = coalesce([x, *result.views], rank, len(steps) - 1, batched=2)  # the rest are mostly scales
        geometry, result = Geometry(), result.with_views(views)
    x = _in_whole_vectors(builder, x, weights, taps * columns)
    if weights.zero_points is None:
        is_paired = matrices.constant and matrices.dtype == FLOAT16 and builder.traits.lanes == 4
        widened = _widened(matrices, WIDEST_TILE) if matrices.constant else matrices
        interleaved = 2 if is_paired and x.shape[-1] % 2 == 0 and not fits_an_image(widened, builder.traits) else 1
        if interleaved == 2:
            pairs = Reshape((*groups, taps, blocks(depth, 2), 2, blocks(columns, 4), 4))(_widened(matrices, 2, 4))
            pairs = Transpose((*range(rank + 2), rank + 3, rank + 2, rank + 4))(pairs)
            matrices = Reshape((*pairs.shape[:-3], 8 * pairs.shape[-3]))(pairs)
        packed = _packed(builder, matrices if interleaved == 2 else widened)
        packed = packed.broadcast(all_groups + packed.shape[rank:])
        Gemm(weights.scalar, x, packed, geometry, result, depth, interleaved).launch(builder)
        return

    # Dot products are of signed bytes, in fours. With x, w and their zero points a, b shifted to suit:
    # sum((x - a) * (w - b)) = sum(x * w) - b * sum(x) - a * sum(w - b). Padding has x = a, and adds nothing.
    x_zero, shift = x.zero - 128 * (x.dtype == UINT8), 128 * (matrices.dtype == UINT8)
    signed = elementwise(lambda stored: stored - shift, matrices, dtype=INT8) if shift else matrices
    quads = blocks(depth, 4)
    fours = Reshape((*groups, taps, quads, 4, blocks(columns, 4) * 4))(_widened(signed, 4, 4))
    fours = Transpose((*range(rank + 2), rank + 3, rank + 2))(fours)
    packed = _packed(builder, Reshape((*groups, taps, quads, 4 * fours.shape[-2]))(fours))
    zero_points = constant(weights.zero_points - shift, INT32)
    sums = Reshape((*groups, columns))(Reduce("sum", (rank, rank + 1))(convert(signed, INT32)))
    offsets = elementwise(lambda total, zero: (zero * (taps * quads * 4) - total) * x_zero, sums, zero_points)
    Gemm(
        "int",
        builder.pad(x, ((0, 0),) * (len(x.axes) - 1) + ((0, -x.shape[-1] % 4),), x.zero),
        packed.broadcast(all_groups + packed.shape[rank:]),
        geometry,
        result,
        4 * quads,
        4,
        builder.view(offsets).broadcast((*all_groups, columns)),
        builder.view(zero_points).broadcast((*all_groups, columns)) if zero_points.array().any() else None,
    ).launch(builder)


def _depthwise(builder: Builder, x: View, weights: _Weights, geometry: Geometry, result: Result) -> None:
    scalar, filters = weights.scalar, weights.value
    filters = Transpose((*range(1, filters.rank - 1), 0))(Reshape(filters.shape[:-1])(filters))
    if weights.zero_points is not None:
        filters = elementwise(lambda value, zero: value - zero, filters, constant(weights.zero_points), dtype=INT16)
    if scalar == "half" and math.prod(geometry.window) > _LONGEST_HALF_SUM:
        scalar = "float"
    Sliding("depthwise", scalar, x, geometry, result, _packed(builder, filters)).launch(builder)


def _convolve(builder: Builder, x: View, weights: _Weights, geometry: Geometry, groups: int, result: Result) -> None:
    """`x` has its padding already."""
    outputs, depth = weights.value.shape[0], weights.value.shape[-1]
    if depth == 1 and outputs == groups:
        _depthwise(builder, x, weights, geometry, result)
        return

    def by_group(view: View) -> View:
        *pixels, channels = view.shape
        split = builder.reshape(view, (*pixels, groups, channels // groups))
        return split.transpose((len(pixels), *range(len(pixels)), len(pixels) + 1))

    taps = math.prod(geometry.window)
    if groups == 1:
        matrices = Transpose((1, 2, 0))(Reshape((outputs, taps, depth))(weights.value))
        _multiply(builder, x, weights._replace(value=matrices), geometry, result)
        return
    matrices = Reshape((groups, outputs // groups, taps, depth))(weights.value)
    weights = weights._replace(value=Transpose((0, 2, 3, 1))(matrices))
    if weights.zero_points is not None:
        weights = weights._replace(zero_points=weights.zero_points.reshape(groups, -1))
    _multiply(builder, by_group(x), weights, geometry, result.arranged(by_group))


def conv(builder: Builder, op: Conv, inputs: Sequence[Value], result: Result) -> None:
    x, shape = builder.numbers(inputs[0]), inputs[1].shape
    weights, result = _prepare(builder, x, inputs[1:], 0, math.prod(shape[1:]), result)
    x = builder.pad(x, ((0, 0), *op.pads, (0, 0)), x.zero)
    _convolve(builder, x, weights, Geometry(shape[1:-1], op.strides, op.dilations), op.groups, result)


class _Phase(NamedTuple):
    """Along one axis, the outputs of a transposed convolution that are a multiple of its stride past `first`.

    They are an ordinary convolution, with every few taps in reverse order.
    """

    first: int
    outputs: int
    last_tap: int
    tap_step: int
    taps: int
    dilation: int
    pads: tuple[int, int]


def _phases(op: ConvTranspose, axis: int, size: int, window: int, outputs: int) -> list[_Phase]:
    stride, gap, cropped = op.strides[axis], op.dilations[axis], op.pads[axis][0]
    common, phases = math.gcd(stride, gap), []
    for first in range(min(stride, outputs)):
        taps = [tap for tap in range(window) if (first + cropped - tap * gap) % stride == 0]
        count, last = blocks(outputs - first, stride), max(taps, default=0)
        before = (last * gap - first - cropped) // stride
        after = count + max(len(taps) - 1, 0) * (gap // common) - size - before
        phases.append(_Phase(first, count, last, -stride // common, len(taps), gap // common, (before, after)))
    return phases


def transposed_refusal(op: ConvTranspose, node: Node) -> str | None:
    """Each phase costs a launch, and multiplies all of its taps even where they hang over the input."""
    pixels, positions = math.prod(node.inputs[0].shape[:-1]), node.outputs[0].shape[:-1]
    if math.prod(map(min, op.strides, positions[1:])) > _MOST_PHASES:
        return f"its strides make more than {_MOST_PHASES} phases"
    in_a_phase = math.prod(positions) // math.prod(op.strides)
    if in_a_phase > _MOST_OVERHANG * pixels and in_a_phase * node.inputs[1].type.size > _LONG_PRODUCT:
        return "its window lies almost wholly outside its input"
    return None


def conv_transpose(builder: Builder, op: ConvTranspose, inputs: Sequence[Value], result: Result) -> None:
    """One launch for each phase, so that no thread multiplies by the zeros between pixels."""
    x, (outputs, *window, depth) = builder.numbers(inputs[0]), inputs[1].shape
    weights, result = _prepare(builder, x, inputs[1:], 0, math.prod(window) * depth, result)
    axes = zip(x.shape[1:-1], window, result.shape[1:-1], strict=True)
    for phases in itertools.product(*(_phases(op, axis, *sizes) for axis, sizes in enumerate(axes))):
        firsts, counts, last_taps, tap_steps, taps, dilations, pads = zip(*phases, strict=True)
        filters = Slice((0, *last_taps, 0), (1, *tap_steps, 1), (outputs, *taps, depth))(weights.value)
        place = (0, *firsts, 0), (1, *op.strides, 1), (result.shape[0], *counts, outputs)
        _convolve(
            builder,
            builder.pad(x, ((0, 0), *pads, (0, 0)), x.zero),
            weights._replace(value=filters),
            Geometry(taps, (1,) * len(taps), dilations),
            op.groups,
            result.with_views([view.slice(*place) for view in result.views]),
        )


def matmul(builder: Builder, op: MatMul, inputs: Sequence[Value], result: Result) -> None:
    a, (*batch, depth, columns) = builder.numbers(inputs[0]), inputs[1].shape
    weights, result = _prepare(builder, a, inputs[1:], inputs[1].rank - 1, depth, result)
    groups = [] if math.prod(batch) == 1 else [1] * (len(result.shape) - 2 - len(batch)) + batch
    weights = weights._replace(value=Reshape((*groups, 1, depth, columns))(weights.value))
    _multiply(builder, a.broadcast((*result.shape[:-1], depth)), weights, Geometry(), result)
