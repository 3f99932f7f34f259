"""Restates the rarer convolutions as 2-D ones and data movement, so that each element type needs two kernels."""

# ruff: noqa: PLC0415 - a load imports only the rules that its graph may need

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import starmap

from armrt._support.records import replace
from armrt.cpu.elements import per_output, per_tensor, zero_of
from armrt.cpu.machine import divide_up
from armrt.ir.graph import Graph, Node, Value
from armrt.ir.primitives import Concat, Conv, ConvTranspose, DynamicMatMul, MatMul, Pad, Reshape, Slice, Transpose
from armrt.ir.sizes import typical
from armrt.ir.tensor import FLOAT32, UINT8
from armrt.passes import optimize
from armrt.passes.rewrite import Rule, Uses, rewrite, rule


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


def _is_overpadded(op: Conv, weights: Value) -> bool:
    """Whether padding makes the output larger than the input."""
    pads, spans = typical((op.pads, op.spans(weights.shape[1:-1])))
    return any(sum(pad) >= span for pad, span in zip(pads, spans, strict=True))


def _rules_for(nodes: Sequence[Node]) -> Iterator[Rule]:
    convolutions = [(node.op, node.inputs[1]) for node in nodes if isinstance(node.op, Conv)]
    products = [node.inputs[:2] for node in nodes if isinstance(node.op, Conv | MatMul)]
    if any(op.groups == 1 == weights.shape[-1] and weights.dtype == FLOAT32 for op, weights in convolutions):
        from armrt.cpu.spectra import fourier_basis_as_fft

        yield fourier_basis_as_fft
    yield without_idle_taps
    is_spread = any(isinstance(node.op, ConvTranspose) for node in nodes) or any(starmap(_is_overpadded, convolutions))
    if is_spread:
        from armrt.cpu import transposed

        yield from transposed.RULES
    yield from (one_axis_as_two, three_axes_as_two, depth_multiplier_as_copies)
    if is_spread or any(x.quant or weights.quant for x, weights in products):
        from armrt.cpu.quantized import dynamic_range, splits

        yield from (dynamic_range.round_images, *splits.RULES)


def _last_rules_for(nodes: Sequence[Node]) -> Iterator[Rule]:
    if any(isinstance(node.op, DynamicMatMul) for node in nodes):
        from armrt.cpu.quantized.dynamic import fold_scale_and_bias

        yield fold_scale_and_bias
    if any(x.quant and x.dtype == UINT8 for node in nodes for x in node.outputs):
        from armrt.cpu.quantized import signs

        yield from signs.RULES


def simplify(graph: Graph) -> None:
    if rewrite(graph, _rules_for(graph.nodes())):
        optimize(graph)  # brings each map back to the convolution that can take it as an epilogue
    if rules := list(_last_rules_for(graph.nodes())):
        rewrite(graph, rules, once=True)
