"""Folds what surrounds a window operator into its geometry: padding, cropping and space-to-batch."""

from __future__ import annotations

import math
from collections.abc import Callable

from armrt._support.records import replace
from armrt.ir.graph import Node, Value
from armrt.ir.primitives import Conv, Map, Pad, Pads, Pool, Reshape, Slice, Transpose
from armrt.ir.sizes import is_dynamic
from armrt.ir.tensor import Shape
from armrt.passes.maps import is_per_channel
from armrt.passes.rewrite import Uses, only_input, rule
from armrt.passes.view import View, reshape, view_behind


def _sum(first: Pads, second: Pads) -> Pads:
    return tuple((a + c, b + d) for (a, b), (c, d) in zip(first, second, strict=True))


def _unpadded(x: Value) -> tuple[Value, Pads] | None:
    """`x` before zeros were put around its spatial axes, and that padding. A transpose may lie between."""
    transpose = x.op if isinstance(x.op, Transpose) else None
    pad = (only_input(x, Transpose) or x).node
    if pad is None or not isinstance(pad.op, Pad):
        return None
    if is_dynamic(pad.op.pads):  # bands count on knowing how large a window's pads can be
        return None
    source, fill = pad.inputs
    batch, *space, channels = [pad.op.pads[axis] for axis in (transpose.axes if transpose else range(x.rank))]
    if any((*batch, *channels)) or not source.type.size or not fill.constant or fill.type.decode(fill.array()) != 0:
        return None
    return transpose(source) if transpose else source, tuple(space)


@rule(Conv)
def pad_in_conv(op: Conv, node: Node, uses: Uses) -> Value | None:
    if found := _unpadded(node.inputs[0]):
        source, pads = found
        return replace(op, pads=_sum(op.pads, pads))(source, *node.inputs[1:])
    return None


@rule(Pool)
def pad_in_average(op: Pool, node: Node, uses: Uses) -> Value | None:
    """Folds padding into an average pool. In a max pool a padded zero can win, and the pool's own padding cannot."""
    if op.kind == "average" and (found := _unpadded(node.inputs[0])):
        source, pads = found
        return replace(op, pads=_sum(op.pads, pads), counted=_sum(op.counted, pads) if op.counted else pads)(source)
    return None


def _conv_behind(x: Value, uses: Uses) -> tuple[Conv, Node, Callable[[Value], Value]] | None:
    """The convolution that only `x` comes from, and the map between them if that treats all pixels alike."""
    node, after = x.node, None
    if node is not None and isinstance(node.op, Map) and uses[x] == 1 and all(map(is_per_channel, node.inputs[1:])):
        if node.inputs[0].shape != x.shape or (x.quant and x.quant.axis is not None):
            return None
        x, after = node.inputs[0], node
    if x.node is None or not isinstance(x.node.op, Conv) or uses[x] > 1:
        return None
    return x.node.op, x.node, lambda result: after.op(result, *after.inputs[1:]) if after else result


@rule(Slice)
def crop_in_conv(op: Slice, node: Node, uses: Uses) -> Value | None:
    """Pads less, where a crop would drop the pixels that the padding adds."""
    (x,) = node.inputs
    if set(op.steps) != {1} or 0 in op.shape or not (found := _conv_behind(x, uses)):
        return None
    conv, anchor, finish = found
    batch, *space, channels = [(a, full - a - size) for a, size, full in zip(op.starts, op.shape, x.shape, strict=True)]
    pads = _sum(conv.pads, tuple((-a * step, -b * step) for (a, b), step in zip(space, conv.strides, strict=True)))
    if any((*batch, *channels)) or min(map(min, pads)) < 0:
        return None
    return finish(replace(conv, pads=pads)(*anchor.inputs))


def _space_to_batch(image: View, shape: Shape, block: Shape) -> View | None:
    """`image`, taken as of this shape, with each place in a block as a batch."""
    batch, *space, channels = shape
    split = [part for size, step in zip(space, block, strict=True) for part in (size // step, step)]
    view = image.reshaped((batch, *split, channels))
    last = len(split) + 1
    return view and view.transposed((*range(2, last, 2), 0, *range(1, last, 2), last))


def _is_sole_reader(node: Node, source: Value, uses: Uses) -> bool:
    """Whether nothing branches off the chain of nodes from `source` to `node`."""
    x = node.inputs[0]
    while x is not source and x.node is not None and uses[x] == 1:
        x = x.node.inputs[0]
    return x is source


@rule(Reshape)
def dilate(op: Reshape, node: Node, uses: Uses) -> Value | None:
    """Space to batch, a convolution, and batch to space are together a dilated convolution."""
    if not isinstance(node.inputs[0].op, Transpose) or not (after := view_behind(node.outputs[0])):
        return None
    small = after.base.shape
    if len(small) != len(op.shape) or not (found := _conv_behind(after.base, uses)):
        return None
    conv, anchor, finish = found
    block = tuple(full // size for full, size in zip(op.shape[1:-1], small[1:-1], strict=True))
    before = view_behind(anchor.inputs[0])
    if before is None or set(conv.strides) != {1} or math.prod(block) * op.shape[0] != small[0]:
        return None
    if op.shape[-1] != small[-1] or not _is_sole_reader(node, after.base, uses):
        return None
    _, *space, channels = before.shape
    shape = (op.shape[0], *(size * step for size, step in zip(space, block, strict=True)), channels)
    gathered, undone = _space_to_batch(View.of(before.base), shape, block), _space_to_batch(after, op.shape, block)
    if gathered is None or gathered.runs != before.runs or undone is None or undone.moves_data:
        return None
    dilations = tuple(gap * step for gap, step in zip(conv.dilations, block, strict=True))
    pads = tuple((a * step, b * step) for (a, b), step in zip(conv.pads, block, strict=True))
    return finish(replace(conv, dilations=dilations, pads=pads)(reshape(before.base, shape), *anchor.inputs[1:]))


RULES = (pad_in_conv, pad_in_average, crop_in_conv, dilate)
