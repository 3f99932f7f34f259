"""Restates a transposed convolution in the cheaper of two forms.

As phases it is a plain convolution or a few, which multiply zeros wherever a window hangs over the input.
As patches it does only its own multiplications, but stores every product before they are added up.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Sequence
from functools import partial, reduce

import numpy as np

from armrt._support.limits import MOST_ELEMENTS, check_folding
from armrt.cpu.elements import is_per_axis, per_output, per_tensor, zero_of
from armrt.cpu.machine import divide_up, round_up
from armrt.cpu.quantized.operands import LARGEST_PRODUCT, LONGEST_SUM, is_quantized
from armrt.ir.graph import Node, Value, constant
from armrt.ir.primitives import (
    Concat,
    Conv,
    ConvTranspose,
    Gather,
    Pad,
    Reinterpret,
    Reshape,
    Slice,
    Transpose,
    convert,
    elementwise,
)
from armrt.ir.primitives.expression import Expr
from armrt.ir.primitives.window import Pads, Spread
from armrt.ir.sizes import maximum, minimum, typical
from armrt.ir.tensor import FLOAT32, INT64, Array, Quant, Shape, TensorType
from armrt.passes.rewrite import Uses, rule

_LONGEST_FLOAT_SUM = 2**24 // LARGEST_PRODUCT  # so many products of bytes are still a whole number in float32
_MOST_WASTE = 4  # how many times its useful work a plain convolution may do

# Costs are in multiply-adds.
_TILE_COLUMNS = 8  # fewer outputs cost as much
_COST_OF_A_MOVE = 16
_COST_OF_AN_ADD = 16  # with the store and the load of the product
_COST_OF_AN_EXACT_ADD = 400  # in int64, which has no vector kernels


class OverlapAdd(Spread):
    """Lays patches [batch, height, width, *window, channels] where `ConvTranspose` would, and adds them up.

    They are float32 or int64. Only this back end makes it, so it is never saved.
    """

    def infer(self, inputs: Sequence[TensorType]) -> Sequence[TensorType]:
        (x,) = inputs
        return [x.with_shape((x.shape[0], *self._cropped(x.shape[1:3], x.shape[3:5]), x.shape[5]))]

    def evaluate(self, inputs: Sequence[Array]) -> Sequence[Array]:
        (x,) = inputs
        return [self._overlap_add(x.shape[:3] + x.shape[5:], x.shape[3:5], lambda tap: x[:, :, :, tap[0], tap[1]])]

    def effort(self, inputs: Sequence[TensorType], outputs: Sequence[TensorType]) -> int:
        return inputs[0].size + outputs[0].size


def _picked(x: Value, indices: Sequence[Array], shape: Shape) -> Value:
    """`x[indices]`, reshaped. The first index picks outputs, and their scales follow them."""
    picks = constant(np.stack(np.broadcast_arrays(*indices), axis=-1))
    if x.quant is None or x.quant.axis is None:
        return Reshape(shape)(Gather(0)(x, picks))
    stored = Reshape(shape)(Gather(0)(Reinterpret(x.dtype)(x), picks))
    return Reinterpret(x.dtype, Quant(x.quant.scale[indices[0].ravel()], 0, 0))(stored)


def _with_zero_taps(weights: Value) -> Value:
    """Appends a tap of zeros along each spatial axis."""
    stored = Reinterpret(weights.dtype)(weights) if is_per_axis(weights) else weights
    padded = Pad(((0, 0), *[(0, 1)] * (weights.rank - 2), (0, 0)))(stored, zero_of(stored))
    return Reinterpret(weights.dtype, weights.quant)(padded)


def _phase_window(op: ConvTranspose, window: Shape) -> tuple[Shape, Shape]:
    """The window and the dilations of a convolution that has room for the taps of every phase."""
    gaps = tuple(1 if gap % stride else gap // stride for stride, gap in zip(op.strides, op.dilations, strict=True))
    return tuple(map(divide_up, op.spans(window), map(operator.mul, op.strides, gaps))), gaps


def _phase_ranges(op: ConvTranspose, x: Value, window: Shape) -> list[list[range]] | None:
    """For each axis, the ranges of phases that can share a convolution. None if some phases can have none.

    A phase that has fewer taps than the others is filled up with zeros. Zero times NaN or infinity would spoil
    outputs whose window does not hold it, so float phases share a convolution only if they have as many taps.
    """
    ranges = []
    for size, stride, dilation in zip(window, op.strides, op.dilations, strict=True):
        if x.quant or stride == 1:
            ranges.append([range(stride)])
        elif size < stride or dilation > 1:
            return None
        else:
            ranges.append([phases for phases in (range(size % stride), range(size % stride, stride)) if phases])
    return ranges


def _convolved(op: ConvTranspose, inputs: Sequence[Value], ranges: Sequence[range], pads: Pads) -> Value:
    """These phases of each axis, as [batch, steps, phases, steps, phases, ..., outputs].

    `pads` are those of the full window. A range that does not start at phase 0 lacks that window's first tap.
    """
    x, weights, *bias = inputs
    (outputs, *window, depth), rank, counts = weights.shape, len(ranges), tuple(map(len, ranges))
    reach, gaps = _phase_window(op, tuple(window))
    lacking = [int(phases.start > 0) for phases in ranges]
    reach, each = tuple(map(operator.sub, reach, lacking)), outputs // op.groups
    check_folding(math.prod((outputs, *counts, *reach, rank + 2)), weights.type.size)
    group, *phases, output = np.indices((op.groups, *counts, each)).reshape(rank + 2, -1, *[1] * rank)
    taps = []
    for axis, (stride, dilation) in enumerate(zip(op.strides, op.dilations, strict=True)):
        behind = np.arange(reach[axis])[::-1].reshape(-1, *[1] * (rank - 1 - axis)) * gaps[axis]
        tap, between = np.divmod(ranges[axis].start + phases[axis] + behind * stride, dilation)
        taps.append(np.where((between == 0) & (tap < window[axis]), tap, window[axis]))

    origin = group * each + output
    weights = _picked(_with_zero_taps(per_output(weights)), [origin, *taps], (origin.size, *reach, depth))
    bias = [_picked(per_output(value), [origin], (origin.size,)) for value in bias]
    pads = tuple((before - less, after) for (before, after), less in zip(pads, lacking, strict=True))
    y = Conv((1,) * rank, gaps, pads, op.groups)(x, weights, *bias)

    interleaved = (axis for index in range(rank) for axis in (1 + index, rank + 2 + index))
    y = Transpose((0, *interleaved, rank + 1, 2 * rank + 2))(Reshape((*y.shape[:-1], op.groups, *counts, each))(y))
    return Reshape((*y.shape[:-2], outputs))(y)


def _as_phases(op: ConvTranspose, inputs: Sequence[Value], ranges: Sequence[Sequence[range]], shape: Shape) -> Value:
    """Outputs that lie a stride apart use the same taps, so each such phase is a plain convolution.

    A convolution computes several phases as further channels, which are then interleaved and cropped.
    """
    (images, *space, outputs), (x, weights, *_) = shape, inputs
    reach, gaps = _phase_window(op, weights.shape[1:-1])
    pads, crops = [], []
    for axis, (stride, (before, _)) in enumerate(zip(op.strides, op.pads, strict=True)):
        farthest = (reach[axis] - 1) * gaps[axis]
        first = minimum(before // stride, farthest - (len(ranges[axis]) > 1))  # leaves no window a negative pad
        pads.append((farthest - first, maximum(divide_up(before + space[axis], stride) - x.shape[1 + axis], 0)))
        crops.append(before - first * stride)

    def joined(*chosen: range) -> Value:
        if len(chosen) == len(ranges):
            return _convolved(op, inputs, chosen, tuple(pads))
        parts = [joined(*chosen, phases) for phases in ranges[len(chosen)]]
        return Concat(2 + 2 * len(chosen))(*parts) if len(parts) > 1 else parts[0]

    y = joined()
    y = Reshape((images, *map(operator.mul, y.shape[1:-1:2], op.strides), outputs))(y)
    return Slice((0, *crops, 0), (1,) * len(shape), shape)(y)


def _is_integer(x: Value, weights: Value) -> bool:
    """Whether the integer kernels would take the layer, so that its sums must be exact."""
    return (
        is_quantized(x.type) and is_quantized(per_output(weights).type, axis=0) and 0 < weights.shape[-1] <= LONGEST_SUM
    )


def _unscaled(x: Value) -> tuple[Value, Array]:
    """The quantized values less their zero point, if `x` is quantized, and the scale that is then left to apply."""
    if x.quant is None:
        return x, np.ones((), FLOAT32)
    return Reinterpret(x.dtype, Quant(1, x.quant.zero_point.max()))(x), x.quant.scale


def _products(x: Value, weights: Value, first: int, end: int) -> Value:
    """[images, pixels, groups, depth] times [groups, columns, depth], over a range of the depth."""
    (images, pixels, groups, _), columns, depth = x.shape, weights.shape[1], end - first
    x, weights = (Slice((*[0] * (v.rank - 1), first), (1,) * v.rank, (*v.shape[:-1], depth))(v) for v in (x, weights))
    x, weights = Reshape((images, pixels, 1, groups * depth))(x), Reshape((groups * columns, 1, 1, depth))(weights)
    return Conv((1, 1), (1, 1), ((0, 0), (0, 0)), groups)(x, weights)


def _added_up(op: ConvTranspose, patches: Value) -> Value:
    """[batch, *space, *window, channels], overlapped along each spatial axis."""
    rank = len(op.strides)
    if rank == 3:  # each plane of a patch first, as a batch
        planes = Transpose((0, 1, 4, 2, 3, 5, 6, 7))(patches)
        flat = OverlapAdd(op.strides[1:], op.dilations[1:], op.pads[1:])
        sums = flat(Reshape((math.prod(planes.shape[:3]), *planes.shape[3:]))(planes))
        patches = Reshape((*planes.shape[:3], math.prod(sums.shape[1:])))(sums)
    if rank == 2:
        return OverlapAdd(op.strides, op.dilations, op.pads)(patches)
    images, length, window, channels = patches.shape
    row = OverlapAdd((1, op.strides[0]), (1, op.dilations[0]), ((0, 0), op.pads[0]))
    return row(Reshape((images, 1, length, 1, window, channels))(patches))


def _as_patches(op: ConvTranspose, inputs: Sequence[Value], shape: Shape) -> Value:
    """One pointwise convolution gives what each pixel adds to the result, and those patches are then overlapped."""
    x, weights, *bias = inputs
    (*pixels, _), (outputs, *window, depth) = x.shape, weights.shape
    groups, each, taps, is_integer = op.groups, outputs // op.groups, math.prod(window), _is_integer(x, weights)
    x, scale = _unscaled(x) if is_integer else (per_tensor(x), np.ones((), FLOAT32))
    weights, scales = _unscaled(per_output(weights))
    x = Reshape((pixels[0], math.prod(pixels[1:]), groups, depth))(x)
    weights = Transpose((0, 2, 1, 3))(Reshape((groups, each, taps, depth))(weights))
    weights = Reshape((groups, taps * each, depth))(weights)
    if is_integer:
        parts = itertools.pairwise([*range(0, depth, _LONGEST_FLOAT_SUM), depth])
        whole = (convert(_products(x, weights, first, end), INT64) for first, end in parts)
        patches = reduce(partial(elementwise, Expr.__add__), whole)
    else:
        patches = _products(x, weights, 0, depth)
    patches = Transpose((0, 2, 1, 3))(Reshape((math.prod(pixels), groups, taps, each))(patches))
    sums = Reshape(shape)(_added_up(op, Reshape((*pixels, *window, outputs))(patches)))
    y = elementwise(Expr.__mul__, sums, constant(scale * scales, FLOAT32))
    return elementwise(Expr.__add__, y, *bias) if bias else y


def _cost_of_product(pixels: int, groups: int, columns: int, depth: int) -> int:
    return pixels * groups * round_up(columns, _TILE_COLUMNS) * depth


def _cost_of_phases(op: ConvTranspose, weights: Value, ranges: Sequence[Sequence[range]], shape: Shape) -> int:
    (images, *space, outputs), (_, *window, depth) = typical(shape), typical(weights.shape)
    pixels, reach = images * math.prod(map(divide_up, space, op.strides)), _phase_window(op, tuple(window))[0]
    moves = 1 + sum(len(axis) > 1 for axis in ranges)
    cost: int = pixels * outputs * math.prod(op.strides) * moves * _COST_OF_A_MOVE
    for chosen in itertools.product(*ranges):
        taps = math.prod(size - (phases.start > 0) for size, phases in zip(reach, chosen, strict=True))
        cost += _cost_of_product(pixels, op.groups, outputs // op.groups * math.prod(map(len, chosen)), taps * depth)
    return cost


def _cost_of_patches(x: Value, weights: Value, groups: int, shape: Shape) -> float:
    pixels, columns, depth = math.prod(typical(x.shape[:-1])), math.prod(weights.shape[:-1]), weights.shape[-1]
    if pixels * columns > MOST_ELEMENTS:
        return math.inf
    adding = (
        _COST_OF_AN_EXACT_ADD * divide_up(depth, _LONGEST_FLOAT_SUM) if _is_integer(x, weights) else _COST_OF_AN_ADD
    )
    product = _cost_of_product(pixels, groups, columns // groups, depth)
    return product + pixels * columns * adding + math.prod(typical(shape)) * _COST_OF_A_MOVE


@rule(ConvTranspose)
def transposed_as_plain(op: ConvTranspose, node: Node, uses: Uses) -> Value:
    (x, weights, *_), shape = node.inputs, node.outputs[0].shape
    ranges = _phase_ranges(op, x, weights.shape[1:-1])
    if ranges is None or _cost_of_patches(x, weights, op.groups, shape) < _cost_of_phases(op, weights, ranges, shape):
        return _as_patches(op, node.inputs, shape)
    return _as_phases(op, node.inputs, ranges, shape)


@rule(Conv)
def padded_as_transposed(op: Conv, node: Node, uses: Uses) -> Value | None:
    """A window that lies almost wholly on padding is cheaper to spread from each pixel, back to front."""
    (x, weights, *bias), shape = node.inputs, node.outputs[0].shape
    outputs, pixels = math.prod(typical(shape[:-1])), math.prod(typical(x.shape[:-1]))
    if outputs <= _MOST_WASTE * pixels or set(op.strides) != {1} or not x.type.size:
        return None
    window, own = weights.shape[1:-1], outputs * typical(weights.type.size)
    if (
        x.quant or _MOST_WASTE * _cost_of_patches(x, weights, op.groups, shape) >= own
    ):  # integer kernels round another way
        return None
    crops = tuple((span - 1 - a, span - 1 - b) for span, (a, b) in zip(op.spans(window), op.pads, strict=True))
    flipped = Slice((0, *(size - 1 for size in window), 0), (1, *[-1] * len(window), 1), weights.shape)(weights)
    return _as_patches(ConvTranspose(op.strides, op.dilations, crops, op.groups), [x, flipped, *bias], shape)


RULES = (transposed_as_plain, padded_as_transposed)
