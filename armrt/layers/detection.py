"""What turns a detector's raw outputs into a short list of boxes."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from armrt.errors import require
from armrt.ir.graph import Value, constant
from armrt.ir.primitives import NonMaxSuppression, convert, elementwise
from armrt.ir.primitives.expression import Expr, call
from armrt.ir.sizes import same_shape
from armrt.ir.tensor import FLOAT32
from armrt.layers.arithmetic import div, less, minimum, mul, select
from armrt.layers.creation import arange
from armrt.layers.indexing import gather
from armrt.layers.movement import broadcast_to, expand_dims, move_axis, reshape, tile
from armrt.layers.padding import pad
from armrt.layers.reduction import reduce, top_k
from armrt.layers.slicing import slice_axis


def just_below(threshold: float) -> float:
    """The float32 before `threshold`, so that "above" it means "at or above" the threshold."""
    return float(np.nextafter(np.float32(threshold), np.float32(-math.inf)))


def non_max_suppression(
    boxes: Value,
    scores: Value,
    capacity: int,
    *,
    iou_threshold: float,
    score_threshold: float = -math.inf,
    sigma: float = 0.0,
) -> tuple[Value, Value, Value]:
    """`NonMaxSuppression`, for float or quantized boxes and scores: indices, scores and counts."""
    op = NonMaxSuppression(capacity, iou_threshold, score_threshold, sigma)
    indices, picked, counts = op.apply(convert(boxes, FLOAT32), convert(scores, FLOAT32))
    return indices, picked, counts


def _decode(encodings: Value, anchors: Value, scales: Sequence[float]) -> Value:
    """Corners (top, left, bottom, right), from a centre and a size that are relative to each anchor's."""

    def pairs(x: Value) -> list[Value]:
        return [tile(slice_axis(x, -1, start, start + 2), [1] * (x.rank - 1) + [2]) for start in (0, 2)]

    def corner(
        shift: Expr, growth: Expr, centre: Expr, size: Expr, per_shift: Expr, per_growth: Expr, side: Expr
    ) -> Expr:
        return shift / per_shift * size + centre + call("exp", growth / per_growth) * (side * size)

    sides = constant([-0.5, -0.5, 0.5, 0.5], FLOAT32)
    return elementwise(corner, *pairs(encodings), *pairs(anchors), *pairs(constant(scales, FLOAT32)), sides)


def _is_filled(counts: Value, capacity: int) -> Value:
    return less(arange(0, capacity), expand_dims(counts, -1))


def detection_postprocess(
    encodings: Value,
    scores: Value,
    anchors: Value,
    *,
    max_detections: int,
    iou_threshold: float,
    score_threshold: float,
    scales: Sequence[float] = (10.0, 10.0, 5.0, 5.0),
    classes: int | None = None,
    classes_per_detection: int = 1,
    detections_per_class: int | None = None,
) -> tuple[Value, Value, Value, Value]:
    """Decodes SSD boxes and suppresses overlaps, as TFLite_Detection_PostProcess does.

    `encodings` [batch, n, 4 or more], `anchors` [n, 4] and `scales` are in the order (y, x, height,
    width). Of `scores` [batch, n, columns], the last `classes` count, which leaves out a background.

    With `detections_per_class`, each class is suppressed apart. Without it, boxes compete by their best
    score, and each reports its `classes_per_detection` best classes.

    The results are float32, best first: boxes as (top, left, bottom, right), classes and scores, each
    with `max_detections * classes_per_detection` entries an image, and how many boxes were found.
    """
    require(encodings.rank == 3 and encodings.shape[2] >= 4, "the encodings must be [batch, n, 4 or more]")
    batch, count, _ = encodings.shape
    require(
        scores.rank == 3 and same_shape(scores.shape[:2], (batch, count)),
        f"the scores must be [{batch}, {count}, classes]",
    )
    require(anchors.shape == (count, 4) and count > 0, "there must be one anchor or more, [n, 4], for n boxes")
    classes = scores.shape[2] if classes is None else classes
    require(0 < classes <= scores.shape[2], f"the scores do not have {classes} classes")
    require(len(scales) == 4 and classes_per_detection > 0, "it needs four scales, and a class or more a detection")
    boxes, scores = _decode(encodings, anchors, scales), slice_axis(scores, 2, -classes, None)

    def suppress(by_class: Value, capacity: int) -> tuple[Value, Value, Value]:
        lowest = just_below(score_threshold)
        return non_max_suppression(boxes, by_class, capacity, iou_threshold=iou_threshold, score_threshold=lowest)

    if detections_per_class is None:
        picks, _, found = suppress(expand_dims(reduce(scores, "max", 2), 1), max_detections)
        reported = min(classes_per_detection, classes)
        best, labels = top_k(gather(scores, reshape(picks, (batch, max_detections)), 1, batch_dims=1), reported)
        picks = broadcast_to(move_axis(picks, 1, 2), best.shape)
        picks, best, labels = (reshape(x, (batch, max_detections * reported)) for x in (picks, best, labels))
        found = reshape(found, batch)
        entries = mul(found, reported)
    else:
        capacity = min(detections_per_class, max_detections)
        picks, best, found = suppress(move_axis(scores, 2, 1), capacity)
        candidates = reshape(select(_is_filled(found, capacity), best, -math.inf), (batch, classes * capacity))
        best, places = top_k(candidates, min(max_detections, classes * capacity))
        picks, labels = gather(reshape(picks, candidates.shape), places, 1, batch_dims=1), div(places, capacity)
        entries = found = minimum(reduce(found, "sum", 1), max_detections)
    filled = _is_filled(entries, picks.shape[1])
    spare = [(0, 0), (0, max_detections * classes_per_detection - picks.shape[1])]
    return (
        pad(select(expand_dims(filled, -1), gather(boxes, picks, 1, batch_dims=1), 0.0), [*spare, (0, 0)]),
        pad(select(filled, labels, 0.0), spare),
        pad(select(filled, best, 0.0), spare),
        convert(found, FLOAT32),
    )
