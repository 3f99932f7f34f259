"""Converters that pick or place elements by index."""

from __future__ import annotations

import math
from typing import Literal

from armrt import layers
from armrt.errors import require
from armrt.formats.onnx.converters.operands import (
    along,
    integers,
    number,
    own_dtype,
    positions,
    unquantized,
    whole_number,
)
from armrt.formats.onnx.converters.table import converter
from armrt.ir.graph import Value, constant
from armrt.ir.primitives import convert, elementwise
from armrt.ir.primitives.creation import Listed
from armrt.ir.primitives.expression import call
from armrt.ir.sizes import maximum, minimum
from armrt.ir.tensor import FLOAT32, INT64

Reduction = Literal["none", "add", "mul", "min", "max"]


@converter("Gather")
def gather(x: Value, indices: Value, *, axis: int = 0) -> Value:
    if indices.rank == 0 and (indices.constant or isinstance(indices.op, Listed)):
        return layers.subscript(x, [*[slice(None)] * layers.axis_of(axis, x.rank), *integers(indices)])
    return layers.gather(x, indices, axis)


@converter("GatherElements")
def gather_elements(x: Value, indices: Value, *, axis: int = 0) -> Value:
    return layers.gather_elements(x, indices, axis)


@converter("GatherND")
def gather_nd(x: Value, indices: Value, *, batch_dims: int = 0) -> Value:
    return layers.gather_nd(x, indices, batch_dims=batch_dims)


@converter("Scatter", "ScatterElements")
def scatter_elements(
    x: Value, indices: Value, updates: Value, *, axis: int = 0, reduction: Reduction = "none"
) -> Value:
    return layers.scatter_elements(
        unquantized(x), indices, updates, axis, "replace" if reduction == "none" else reduction
    )


@converter("ScatterND")
def scatter_nd(x: Value, indices: Value, updates: Value, *, reduction: Reduction = "none") -> Value:
    return layers.scatter_nd(unquantized(x), indices, updates, "replace" if reduction == "none" else reduction)


@converter("OneHot")
def one_hot(indices: Value, depth: Value, values: Value, *, axis: int = -1) -> Value:
    require(values.shape == (2,), "the values must be [off, on]")
    size, (off, on) = whole_number(depth), layers.unstack(values)
    indices = convert(indices, INT64)
    wrapped = layers.select(layers.less(indices, 0), layers.add(indices, size), indices)
    return layers.one_hot(wrapped, size, on, off, axis)


@converter("Trilu")
def trilu(x: Value, k: Value | None = None, *, upper: bool = True) -> Value:
    require(x.rank >= 2, f"{x.type} holds no matrices")
    diagonals = layers.sub(positions(x.shape[-1], 1, 2), positions(x.shape[-2], 0, 2))
    kept = (layers.greater_equal if upper else layers.less_equal)(diagonals, layers.reshape(k, ()) if k else 0)
    return layers.select(kept, x, constant(0, own_dtype(x)))


@converter("ReverseSequence")
def reverse_sequence(x: Value, lengths: Value, *, batch_axis: int = 1, time_axis: int = 0) -> Value:
    require(x.rank >= 2 and {batch_axis, time_axis} == {0, 1}, "batch and time must be the first two axes")
    times, ends = positions(x.shape[time_axis], 1, 2), along(lengths, 0, 2)
    sources = elementwise(lambda time, end: call("select", time < end, end - 1 - time, time), times, ends)
    return layers.move_axis(layers.gather(layers.move_axis(x, batch_axis, 0), sources, 1, batch_dims=1), 0, batch_axis)


@converter("NonZero")
def non_zero(x: Value) -> Value:
    return layers.transpose(layers.argwhere(x if x.rank else layers.reshape(x, (1,))))


@converter("Compress")
def compress(x: Value, condition: Value, *, axis: int | None = None) -> Value:
    source = layers.reshape(x, (x.type.size,)) if axis is None else x
    return layers.gather(source, layers.true_indices(condition), axis or 0)


@converter("NonMaxSuppression")
def non_max_suppression(
    boxes: Value,
    scores: Value,
    most: Value | None = None,
    iou_threshold: Value | None = None,
    score_threshold: Value | None = None,
    *,
    center_point_box: bool = False,
) -> Value:
    """Gives (image, class, box) for each pick."""
    require(boxes.rank == scores.rank == 3, "the boxes and the scores need three axes")
    if center_point_box:
        centres, sizes = layers.split(boxes, 2, -1)
        boxes = layers.concat([layers.add(centres, layers.mul(sizes, side)) for side in (-0.5, 0.5)], -1)
    capacity = minimum(maximum(whole_number(most), 0), boxes.shape[1]) if most else 0
    thresholds = [iou_threshold or constant(0, FLOAT32), score_threshold or constant(-math.inf, FLOAT32)]
    if all(x.constant for x in thresholds):
        overlap, score = map(number, thresholds)
        picks, _, counts = layers.non_max_suppression(
            boxes, scores, capacity, iou_threshold=overlap, score_threshold=score
        )
    else:
        from armrt.ir.primitives.suppression import AdjustableSuppression  # noqa: PLC0415 - few models need it

        given = layers.concat([layers.reshape(convert(x, FLOAT32), (1,)) for x in thresholds])
        picks, _, counts = AdjustableSuppression(capacity, 0.0).apply(
            convert(boxes, FLOAT32), convert(scores, FLOAT32), given
        )
    places = layers.argwhere(layers.less(positions(capacity, 2, 3), layers.expand_dims(counts, -1)))
    chosen = convert(layers.gather_nd(picks, places), INT64)
    return layers.concat([layers.slice_axis(places, 1, 0, 2), along(chosen, 0, 2)], 1)
