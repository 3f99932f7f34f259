"""Operators that pick boxes."""

from __future__ import annotations

import math
from collections.abc import Mapping

from armrt import layers
from armrt.errors import UnsupportedError, require
from armrt.formats.tflite.converters.table import converter, integer, number
from armrt.ir.graph import Value

_SCALES = ("y_scale", "x_scale", "h_scale", "w_scale")
_REQUIRED = ("max_detections", "max_classes_per_detection", "num_classes", "nms_iou_threshold", "nms_score_threshold")
_OPTIONAL = {"use_regular_nms": False, "detections_per_class": 100}
_MOST_DETECTIONS = 1 << 20


@converter("TFLite_Detection_PostProcess")
def _detection_postprocess(
    encodings: Value, scores: Value, anchors: Value, *, attributes: Mapping[str, float | None]
) -> tuple[Value, ...]:
    known = (*_REQUIRED, *_SCALES, *_OPTIONAL)
    if unknown := [name for name in attributes if name not in known and not name.startswith("_")]:  # "_" is private
        raise UnsupportedError(f"its options {', '.join(unknown)} are not offered")
    given: dict[str, float] = _OPTIONAL | {name: x for name, x in attributes.items() if x is not None}
    for name in known:
        require(math.isfinite(given.get(name, math.nan)), f"its option {name} is missing, or is not a number")
    detections, classes_each = int(given["max_detections"]), int(given["max_classes_per_detection"])
    require(0 < detections * classes_each <= _MOST_DETECTIONS, f"it must report 1 to {_MOST_DETECTIONS:,} detections")
    return layers.detection_postprocess(
        encodings,
        scores,
        anchors,
        max_detections=detections,
        iou_threshold=given["nms_iou_threshold"],
        score_threshold=given["nms_score_threshold"],
        scales=[given[name] for name in _SCALES],
        classes=int(given["num_classes"]),
        classes_per_detection=classes_each,
        detections_per_class=int(given["detections_per_class"]) if given["use_regular_nms"] else None,
    )


@converter("NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5")
def _non_max_suppression(
    boxes: Value, scores: Value, capacity: Value, overlap: Value, least: Value, sigma: Value | None = None
) -> list[Value]:
    """Only the later version, which has a `sigma`, returns scores."""
    results = layers.non_max_suppression(
        layers.expand_dims(boxes, 0),
        layers.expand_dims(scores, (0, 1)),
        integer(capacity),
        iou_threshold=layers.just_below(number(overlap)),
        score_threshold=number(least),
        sigma=0.0 if sigma is None else number(sigma),
    )
    return [layers.squeeze(result, (0, 1)) for result in results[:: 2 if sigma is None else 1]]
