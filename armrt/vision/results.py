"""From the outputs of classifiers and detectors to named results."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from numbers import Integral, Real
from typing import NamedTuple

import numpy as np

from armrt.errors import InputError, require
from armrt.ir.tensor import Array
from armrt.model import Model
from armrt.vision.detection import Detection
from armrt.vision.frames import Size, checked_size
from armrt.vision.heads import find_head
from armrt.vision.labels import Labels, Names, class_names
from armrt.vision.outputs import output_of, outputs_of
from armrt.vision.preprocessor import stated_size


class Label(NamedTuple):
    name: str
    """The class's label, or its number as text if it has none."""
    score: float
    class_id: int


class NotADetectorError(InputError):
    """The outputs are like those of no detector."""


def top_labels(model: Model, scores: Array, count: int = 5, *, labels: Labels | None = None) -> list[Label]:
    """The `count` best classes in a classifier's first output, the best first. `labels` replace the model's own."""
    labels = _chosen(model, labels)
    require(isinstance(count, Integral) and count >= 0, f"count must be a whole number, not {count!r}")
    require(isinstance(scores, np.ndarray), "scores must be one array: the model's first output")
    require(scores.size in scores.shape, f"scores must be those of one image, but have shape {list(scores.shape)}")
    output, names = output_of(model, 0, scores), class_names(labels, scores.size)
    numbers = output.calibrated(output.floats().ravel(), np.arange(scores.size))
    best = np.argsort(-numbers, kind="stable")[:count].tolist()
    return [Label(names.get(index, str(index)), float(numbers[index]), index) for index in best]


def detections(
    model: Model,
    outputs: Array | Sequence[Array],
    threshold: float = 0.5,
    *,
    labels: Labels | None = None,
    head: str | None = None,
    iou: float | None = None,
    input_size: Size | None = None,
) -> list[Detection]:
    """What an SSD or a YOLO found in one image with at least this score, the best first.

    Args:
        model: The detector.
        outputs: What a call of it returned.
        threshold: The least score.
        labels: Names in place of the model's own: a list, a dict that pairs them with numbers, or a file's path.
        head: The kind of YOLO, such as "yolov8-pose", where neither the file nor the numbers tell.
        iou: A box is dropped if it overlaps a better one of its class by more. By default, as in the YOLO's own tools.
        input_size: The input's (width, height), where the model leaves them dynamic.
    """
    are_own, labels = labels is None, _chosen(model, labels)
    require(isinstance(threshold, Real | np.ndarray), f"threshold must be a number, not {threshold!r}")
    require(iou is None or (isinstance(iou, Real) and 0 <= float(iou) <= 1), f"iou must be from 0 to 1, not {iou!r}")
    size = stated_size(model) if input_size is None else checked_size(input_size, "input_size")
    given = outputs_of(model, outputs)
    reader = find_head(model, given, size, head, labels)
    if reader is None:
        shapes = [list(output.array.shape) for output in given]
        raise NotADetectorError(f"outputs of shapes {shapes} are not those of an SSD or a YOLO for one image")
    names = _own_names(model, reader.classes) if are_own else class_names(labels, reader.classes or _own_count(model))
    with np.errstate(all="ignore"):
        found = reader.decode(size, threshold, iou)
    listed = zip(found.scores.tolist(), found.classes.tolist(), found.boxes.tolist(), strict=True)
    results = [Detection(names.get(number, str(number)), score, number, tuple(box)) for score, number, box in listed]
    for attribute, arrays in found.extras.items():
        for result, array in zip(results, arrays, strict=True):
            setattr(result, attribute, array)
    return results


def _chosen(model: Model, labels: Labels | None) -> Labels:
    require(isinstance(model, Model), f"the first argument must be the model, not {type(model).__name__}")
    if labels is None:
        return model.labels or ()
    return list(labels) if isinstance(labels, Iterator) else labels


def _own_names(model: Model, classes: int | None) -> Names:
    """The model's own labels. They are in the order of the classes, so a list that is too short still serves."""
    own = model.labels or ()
    with suppress(InputError):
        return class_names(own, classes)
    return dict(enumerate(own))


def _own_count(model: Model) -> int | None:
    """How many classes a detector has by its own labels, for one whose outputs do not tell."""
    return max(_own_names(model, None), default=-1) + 1 or None
