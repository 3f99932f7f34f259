"""Tells which kind of detector gave some outputs: from the user's word, the file's metadata, or the numbers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from armrt.errors import InputError, require
from armrt.ir.tensor import Array
from armrt.model import Model
from armrt.vision.frames import Size
from armrt.vision.labels import Labels, class_names
from armrt.vision.outputs import Output
from armrt.vision.ssd import SsdHead, ssd_head
from armrt.vision.yolo import LEADING, STRIDES, YoloHead, cell_count

_TASKS = {"": "detect", "-seg": "segment", "-pose": "pose", "-obb": "obb"}
HEADS = {
    "yolov5": ("yolov5", "detect"),
    "yolov5-seg": ("yolov5", "segment"),
    "yolox": ("yolox", "detect"),
    **{family + suffix: (family, task) for family in ("yolov8", "end2end") for suffix, task in _TASKS.items()},
}
"""The family and the task that each name stands for."""

_SAMPLES = 256  # candidates, which are enough to tell scores from coordinates


class AmbiguousHeadError(InputError):
    def __init__(self, output: Output, doubt: str, choices: str) -> None:
        problem = f"output {output.spec.name!r} of shape {list(output.array.shape)} looks like a YOLO's, but {doubt}"
        super().__init__(f"{problem}; name its kind with head=: {choices}")


def find_head(
    model: Model, outputs: Sequence[Output], size: Size | None, name: str | None, labels: Labels
) -> SsdHead | YoloHead | None:
    """None if the outputs are no detector's. Raises `AmbiguousHeadError` if they could be read in several ways."""
    require(name is None or (isinstance(name, str) and name in HEADS), f"head must be one of {', '.join(HEADS)}")
    if name is None and (ssd := ssd_head(model, outputs)):
        return ssd
    # Early exports of YOLOv5 also give each level's raw output, in five dimensions.
    lists, maps = ([x for x in outputs if x.array.ndim == rank and x.array.size] for rank in (3, 4))
    image = (model.inputs[0].shape or ()) if model.inputs else ()
    if len(lists) != 1 or len(maps) > 1 or len(lists[0].array) != 1 or (name is None and len(image) != 4):
        require(name is None, f"outputs of shapes {[list(x.array.shape) for x in outputs]} are not one image's {name}")
        return None
    prototypes = maps[0].floats()[0] if maps else None
    if prototypes is not None and image[-1:] in ((1,), (3,)):
        prototypes = prototypes.transpose(2, 0, 1)
    reader = _Reader(lists[0], prototypes, size, model.metadata.get("_ultralytics", {}), labels)
    if name is not None:
        head = reader.read_as(*HEADS[name])
        require(head, f"outputs of shapes {[list(x.array.shape) for x in outputs]} do not fit the head {name!r}")
        return head
    return reader.as_stated() if reader.stated else reader.by_contents()


class _Reader:
    def __init__(
        self, output: Output, prototypes: Array | None, size: Size | None, stated: Mapping[str, Any], labels: Labels
    ) -> None:
        self.stated = stated
        self._output, self._prototypes, self._size, self._labels = output, prototypes, size, labels
        self._table = output.array[0]
        self._cells = {cell_count(size, strides) for strides in STRIDES} if size else set()

    def read_as(self, family: str, task: str) -> YoloHead | None:
        """The head, if the shapes allow it. YOLOv8 has a candidate in each column, unless an exporter transposed it."""
        rows, columns = self._table.shape
        tables = [self._table]
        if family == "yolov8":
            is_transposed = rows in self._cells if (rows in self._cells) != (columns in self._cells) else rows > columns
            tables = [self._table, self._table.T] if is_transposed else [self._table.T, self._table]
        return next(filter(None, (self._laid_out(family, task, table) for table in tables)), None)

    def _laid_out(self, family: str, task: str, candidates: Array) -> YoloHead | None:
        if (task == "segment") != (self._prototypes is not None):
            return None
        rest, classes = candidates.shape[1] - LEADING[family], self.stated.get("classes")
        extras, each = {"segment": len(() if self._prototypes is None else self._prototypes), "obb": 1}.get(task, 0), 3
        if task == "pose":
            extras = rest if family == "end2end" else rest - (classes or len(class_names(self._labels, None)) or 1)
            count, each = self.stated.get("keypoints") or ((extras // 2, 2) if extras % 3 else (extras // 3, 3))
            extras = max(count, 1) * each
        if family == "end2end":
            fits = rest == extras
        else:
            fits = rest > extras and classes in (None, rest - extras)
            classes = rest - extras
        return YoloHead(family, task, self._output, candidates, classes, self._prototypes, each) if fits else None

    def as_stated(self) -> YoloHead | None:
        """YOLOv5's own repository states no task. Older exports do not state that they are end to end."""
        family, task = self.stated.get("family"), self.stated.get("task", "")
        if family == "yolov5":
            return self.read_as("yolov5", self._plain_task()) or self.read_as("end2end", self._plain_task())
        if family != "yolo" or task not in _TASKS.values():
            return None
        is_listed = self.stated.get("end2end") or len(self._table) not in self._cells
        return (is_listed and self.read_as("end2end", task)) or self.read_as("yolov8", task)

    def _plain_task(self) -> str:
        return "detect" if self._prototypes is None else "segment"

    def by_contents(self) -> YoloHead | None:
        rows, columns = self._table.shape
        if columns in self._cells and rows > LEADING["yolov8"]:
            return self._checked("yolov8", "yolov8, yolov8-pose or yolov8-obb")
        if rows in {3 * cells for cells in self._cells} and columns > LEADING["yolov5"]:
            return self._checked("yolov5", "yolov5 or yolov5-seg")
        if rows in self._cells and columns > LEADING["yolov8"]:
            return self._with_a_row_for_each_cell()
        if rows > 1 and columns >= LEADING["end2end"] and self._holds_scores_and_classes():
            return self.read_as("end2end", self._plain_task()) or self._refuse(
                "it has more than boxes", "end2end-pose or end2end-obb"
            )
        if self._size is None and max(rows, columns) % 21 == 0:  # three levels have 16, 4 and 1 cells in proportion
            return self._refuse("its input has no set size", "yolov8, yolov5 or yolox; or give input_size=")
        return None

    def _refuse(self, doubt: str, choices: str) -> YoloHead:
        raise AmbiguousHeadError(self._output, doubt, choices)

    def _sample(self, candidates: Array) -> Array:
        return self._output.floats(candidates[:: max(len(candidates) // _SAMPLES, 1)])

    def _checked(self, family: str, choices: str) -> YoloHead:
        """Refuses columns that look like keypoints or angles: unlike scores, they pass 1 or are high in every cell."""
        head = self.read_as(family, self._plain_task())
        if head is not None:
            scores = self._sample(head.candidates)[:, 4 : LEADING[family] + (head.classes or 0)]
            is_mostly_empty = family != "yolov8" or np.median(scores.max(axis=1)) < 0.5
            if scores.min() >= 0 and scores.max() <= 1.01 and is_mostly_empty:  # quantization can round 1 upwards
                return head
        return self._refuse("not all of its numbers are boxes and scores", choices)

    def _with_a_row_for_each_cell(self) -> YoloHead:
        """YOLOX leaves its boxes relative to their cells. Once decoded, only the labels tell the families apart."""
        assert self._size is not None
        boxes, choices = self._sample(self._table)[:, :4], "yolox, yolov5 (with objectness) or yolov8 (without)"
        if boxes[:, :2].max() < min(self._size) / 4 and (boxes.min() < -0.25 or boxes[:, 2:].max() > 2):
            return self._checked("yolox", choices)
        for family in ("yolov8", "yolov5"):
            head = self.read_as(family, self._plain_task())
            if head is not None and head.classes == len(class_names(self._labels, None)):
                return self._checked(family, choices)
        return self._refuse("its fifth column may be objectness or a class", choices)

    def _holds_scores_and_classes(self) -> bool:
        boxes, scores, classes = np.split(self._output.floats(self._table[:, :6]), [4, 5], axis=1)
        are_corners = self._table.shape[1] == 7 or np.mean(boxes[:, 2:] >= boxes[:, :2]) > 0.9
        are_sorted = (np.diff(scores, axis=0) <= 0).all() and scores.min() >= 0 and scores.max() <= 1
        return bool(are_corners and are_sorted and classes.min() >= 0 and (classes % 1 == 0).all())
