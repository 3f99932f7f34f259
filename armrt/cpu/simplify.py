"""Restates the rarer convolutions as 2-D ones and data movement, so that each element type needs two kernels."""

from __future__ import annotations

from armrt._support.frozen import replace
from armrt.cpu import spectra, transposed
from armrt.cpu.elements import per_output, per_tensor, zero_of
from armrt.cpu.machine import divide_up
from armrt.cpu.quantized import dynamic, dynamic_range, signs, splits
from armrt.ir.graph import Graph, Node, Value
from armrt.ir.primitives import Concat, Conv, Pad, Reshape, Slice, Transpose
from armrt.passes import optimize
from armrt.passes.rewrite import Uses, rewrite, rule


def _idle_taps(padding: int, travel: int, dilation: int) -> int:
    """How many taps at one end of a window stay on that much padding, as it travels this far."""
    return max(min(divide_up(padding - travel, dilation), padding // dilation), 0)


@rule(Conv)
def without_idle_taps(op: Conv, node: Node, uses: Uses) -> Value | None:
    """Drops the taps that only ever meet padding. The float depthwise kernel skips them by itself."""
    x, weights, *bias = node.inputs
    if weights.shape[-1] == 1 < op.groups:
        return None
    starts, window, pads = [], [], []
    axes = zip(node.outputs[0].shape[1:-1], weights.shape[1:-1], op.strides, op.dilations, op.pads, strict=True)
    for positions, size, stride, dilation, (before, after) in axes:
        travel = positions * stride - 1  # at most: the last stride may fall short of the end
        first = min(_idle_taps(before, travel, dilation), size - 1)
        last = min(_idle_taps(after, travel, dilation), size - 1 - first)
        starts.append(first)
        window.append(size - first - last)
        pads.append((before - first * dilation, after - last * dilation))
    if tuple(pads) == op.pads:
        return None
    kept = Slice((0, *starts, 0), (1,) * x.rank, (weights.shape[0], *window, weights.shape[-1]))(weights)
    return replace(op, pads=tuple(pads))(x, kept, *bias)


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
    x, weights, planes = per_tensor(x), per_output(weights), node.outputs[0].shape[1]
    (images, _, height, width, _), (outputs, depth, *window, channels) = x.shape, weights.shape
    x = Pad(((0, 0), op.pads[0], (0, 0), (0, 0), (0, 0)))(x, zero_of(x))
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
    channels = Reshape((x.type.size, 1))(per_tensor(x))
    copies = Slice((0, 0), (1, 0), (x.type.size, outputs // op.groups))(channels)
    return replace(op, groups=outputs)(Reshape((*x.shape[:-1], outputs))(copies), weights, *bias)


def simplify(graph: Graph) -> None:
    rules = [spectra.fourier_basis_as_fft, without_idle_taps, *transposed.RULES]
    rules += [one_axis_as_two, three_axes_as_two, depth_multiplier_as_copies]
    if rewrite(graph, [*rules, dynamic_range.round_images, *splits.RULES]):
        optimize(graph)  # brings each map back to the convolution that can take it as an epilogue
    rewrite(graph, [dynamic.fold_scale_and_bias, *signs.RULES], once=True)
