"""Restates the rarer convolutions as 2-D ones and data movement, so that each element type needs two kernels."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from armrt.core import Concat, Conv, ConvTranspose, Gather, Pad, Reinterpret, Reshape, Slice, Transpose, convert
from armrt.cpu.machine import divide_up
from armrt.cpu.quantized import signs, splits
from armrt.graph import Graph, Node, Value, constant
from armrt.limits import check_folding
from armrt.passes import optimize
from armrt.passes.rewrite import Uses, rewrite, rule
from armrt.tensor import FLOAT32, Array, Quant, Shape


def _zero(x: Value) -> Value:
    return constant(x.quant.zero_point if x.quant else np.zeros((), x.dtype), x.dtype, x.quant)


def _is_per_axis(x: Value) -> bool:
    return x.quant is not None and x.quant.axis is not None


def _per_tensor(x: Value) -> Value:
    return convert(x, FLOAT32) if _is_per_axis(x) else x


def _per_output(x: Value) -> Value:
    """Weights whose scales, if they are several, follow the outputs and have no zero points."""
    if x.quant is not None and x.quant.axis is not None and (x.quant.axis != 0 or x.quant.zero_point.any()):
        return convert(x, FLOAT32)
    return x


@rule(Conv)
def one_axis_as_two(op: Conv, node: Node, uses: Uses) -> Value | None:
    """A dense convolution runs down a column, which threads can divide; a depthwise one along a row."""
    x, weights, *bias = node.inputs
    if x.rank != 3:
        return None
    order = 1 if weights.shape[-1] > 1 or op.groups == 1 else -1
    flat = Conv((*op.strides, 1)[::order], (*op.dilations, 1)[::order], (*op.pads, (0, 0))[::order], op.groups)
    images = (Reshape((v.shape[0], *(v.shape[1], 1)[::order], v.shape[2]))(v) for v in (x, weights))
    return Reshape(node.outputs[0].shape)(flat(*images, *bias))


@rule(Conv)
def three_axes_as_two(op: Conv, node: Node, uses: Uses) -> Value | None:
    """The planes under the window become channels, and the planes of the output a batch."""
    x, weights, *bias = node.inputs
    if x.rank != 5:
        return None
    x, weights, planes = _per_tensor(x), _per_output(weights), node.outputs[0].shape[1]
    (images, _, height, width, _), (outputs, depth, *window, channels) = x.shape, weights.shape
    x = Pad(((0, 0), op.pads[0], (0, 0), (0, 0), (0, 0)))(x, _zero(x))
    grouped = Reshape((images * planes, height, width, op.groups, channels))
    steps, shape = (1, op.strides[0], 1, 1, 1), (images, planes, *x.shape[2:])
    under = (grouped(Slice((0, tap * op.dilations[0], 0, 0, 0), steps, shape)(x)) for tap in range(depth))
    x = Reshape((images * planes, height, width, op.groups * depth * channels))(Concat(4)(*under))
    weights = Reshape((outputs, *window, depth * channels))(Transpose((0, 2, 3, 1, 4))(weights))
    flat = Conv(op.strides[1:], op.dilations[1:], op.pads[1:], op.groups)
    return Reshape(node.outputs[0].shape)(flat(x, weights, *bias))


@rule(Conv)
def depth_multiplier_as_copies(op: Conv, node: Node, uses: Uses) -> Value | None:
    """Repeats each channel for each of its filters, which leaves a plain depthwise convolution."""
    x, weights, *bias = node.inputs
    outputs = weights.shape[0]
    if weights.shape[-1] != 1 or not 1 < op.groups < outputs:
        return None
    channels = Reshape((x.type.size, 1))(_per_tensor(x))
    copies = Slice((0, 0), (1, 0), (x.type.size, outputs // op.groups))(channels)
    return replace(op, groups=outputs)(Reshape((*x.shape[:-1], outputs))(copies), weights, *bias)


def _picked(x: Value, indices: Sequence[Array], shape: Shape) -> Value:
    """`x[indices]`, reshaped. The first index picks outputs, and their scales follow them."""
    picks = constant(np.stack(np.broadcast_arrays(*indices), axis=-1))
    if x.quant is None or x.quant.axis is None:
        return Reshape(shape)(Gather(0)(x, picks))
    codes = Reshape(shape)(Gather(0)(Reinterpret(x.dtype)(x), picks))
    return Reinterpret(x.dtype, Quant(x.quant.scale[indices[0].ravel()], 0, 0))(codes)


def _with_zero_taps(weights: Value) -> Value:
    """Appends a tap of zeros along each spatial axis."""
    codes = Reinterpret(weights.dtype)(weights) if _is_per_axis(weights) else weights
    padded = Pad(((0, 0), *[(0, 1)] * (weights.rank - 2), (0, 0)))(codes, _zero(codes))
    return Reinterpret(weights.dtype, weights.quant)(padded)


@rule(ConvTranspose)
def transposed_as_phases(op: ConvTranspose, node: Node, uses: Uses) -> Value:
    """Outputs that lie a stride apart use the same taps, so each such phase is a plain convolution.

    One convolution computes every phase as further channels, which are then interleaved and cropped.
    """
    x, weights, *bias = node.inputs
    images, *space, outputs = node.outputs[0].shape
    rank, window, each = len(space), weights.shape[1:-1], outputs // op.groups
    reach = [divide_up(span, stride) for span, stride in zip(op.spans(window), op.strides, strict=True)]
    check_folding(math.prod((outputs, *op.strides, *reach, rank + 2)), weights.type.size)
    group, *phases, output = np.indices((op.groups, *op.strides, each)).reshape(rank + 2, -1, *[1] * rank)
    taps, pads, crops = [], [], []
    for axis, (stride, dilation, (before, _)) in enumerate(zip(op.strides, op.dilations, op.pads, strict=True)):
        behind = np.arange(reach[axis])[::-1].reshape(-1, *[1] * (rank - 1 - axis))
        tap, between = np.divmod(phases[axis] + behind * stride, dilation)
        taps.append(np.where((between == 0) & (tap < window[axis]), tap, window[axis]))
        first, end = min(before // stride, reach[axis] - 1), divide_up(before + space[axis], stride)
        pads.append((reach[axis] - 1 - first, max(end - x.shape[1 + axis], 0)))
        crops.append(before - first * stride)

    origin = group * each + output
    weights = _picked(_with_zero_taps(_per_output(weights)), [origin, *taps], (origin.size, *reach, weights.shape[-1]))
    bias = [_picked(_per_output(value), [origin], (origin.size,)) for value in bias]
    y = Conv((1,) * rank, (1,) * rank, tuple(pads), op.groups)(x, weights, *bias)

    steps = y.shape[1:-1]
    interleaved = (axis for index in range(rank) for axis in (1 + index, rank + 2 + index))
    y = Reshape((images, *steps, op.groups, *op.strides, each))(y)
    y = Transpose((0, *interleaved, rank + 1, 2 * rank + 2))(y)
    y = Reshape((images, *map(math.prod, zip(steps, op.strides, strict=True)), outputs))(y)
    return Slice((0, *crops, 0), (1,) * (rank + 2), node.outputs[0].shape)(y)


def simplify(graph: Graph) -> None:
    rules = [one_axis_as_two, three_axes_as_two, depth_multiplier_as_copies, transposed_as_phases, *splits.RULES]
    if rewrite(graph, rules):
        optimize(graph)  # brings each map back to the convolution that can take it as an epilogue
    rewrite(graph, signs.RULES)
