"""What a file says about itself: in its TFLITE_METADATA FlatBuffer, its attached files, and its last operators."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from armrt.errors import ModelError
from armrt.formats import ultralytics
from armrt.formats.tflite import attachments
from armrt.formats.tflite.file import File, Subgraph
from armrt.formats.tflite.flatbuffer import (
    Enum,
    Numbers,
    Record,
    Scalar,
    Table,
    Tables,
    Text,
    Union,
    read_root,
)

_LABEL_FILE_TYPES = (2, 3)  # of the indices along an axis, and of the tensor's values
_CALIBRATION_FILE_TYPE = 4
_NORMALIZATION, _CALIBRATION = 1, 2
_CONTENTS = {1: "feature", 2: "image", 3: "bounding_box", 4: "audio"}
_COLOR_SPACES = {1: "rgb", 2: "grayscale"}
_ULTRALYTICS_FILES = ("meta.txt", "metadata.json")  # how the name ends, in older and in newer versions
_DETECTOR_ROLES = ("boxes", "classes", "scores", "count")
_PASSING_ON = ("CAST", "DEQUANTIZE", "QUANTIZE", "RESHAPE", "SQUEEZE")

_TEXT, _BYTE, _FLOATS = Text(), Scalar("B"), Numbers("f")
_PROPERTIES = {
    2: Table(color_space=_BYTE),
    3: Table(
        box_order=Numbers("I"),
        box_type=Enum("", "boundaries", "upper_left", "center"),
        box_coordinates=Enum("", "pixel"),
    ),
    4: Table(sample_rate=Scalar("I"), channels=Scalar("I")),
}
_PROCESSES = {
    _NORMALIZATION: Table(mean=_FLOATS, std=_FLOATS),
    _CALIBRATION: Table(transform=Enum("identity", "log", "inverse_logistic"), default_score=Scalar("f")),
}
_TENSOR = Table(
    name=_TEXT,
    description=_TEXT,
    dimension_names=None,
    content=Table(kind=_BYTE, properties=Union(_PROPERTIES)),
    process_units=Tables(Table(kind=_BYTE, options=Union(_PROCESSES))),
    stats=None,
    associated_files=Tables(Table(name=_TEXT, description=None, type=_BYTE)),
)
_SUBGRAPH = Table(name=None, description=None, inputs=Tables(_TENSOR), outputs=Tables(_TENSOR))
_MODEL = Table(name=_TEXT, description=_TEXT, version=_TEXT, subgraphs=Tables(_SUBGRAPH), author=_TEXT, license=_TEXT)


def describe(
    data: memoryview, file: File, subgraph: int, tensor_names: Sequence[str], output_names: Sequence[str]
) -> dict[str, Any]:
    """The metadata as plain data, without what the file leaves blank. docs/tflite.md lists the keys."""
    described: Record = {"producer": file.description, "signatures": list(file.signatures)}
    if "TFLITE_METADATA" in file.metadata:
        model = read_root(_MODEL, file.metadata["TFLITE_METADATA"])
        for record in model.pop("subgraphs")[subgraph : subgraph + 1]:
            described |= {side: [_tensor(data, tensor) for tensor in record[side]] for side in ("inputs", "outputs")}
            described["_output_names"] = list(output_names)
        described |= model
    described["_detection"] = _detection(file.subgraphs[subgraph], tensor_names, output_names)
    with suppress(ModelError):  # a damaged zip is reported when the labels are asked for
        described |= ultralytics.describe(_ultralytics_fields(data))
    return _without_blanks(described)


def _tensor(data: memoryview, record: Record) -> Record:
    described = {"name": record["name"], "description": record["description"]}
    if content := record["content"]:
        described |= {"content": _CONTENTS.get(content["kind"]), **(content["properties"] or {})}
        described["color_space"] = _COLOR_SPACES.get(described.get("color_space", 0))
        if described.get("box_type") and not described["box_order"]:
            described["box_order"] = [0, 1, 2, 3]
    processes = {unit["kind"]: unit["options"] for unit in record["process_units"] if unit["options"]}
    described |= processes.get(_NORMALIZATION, {})
    files = record["associated_files"]
    tables = [file["name"] for file in files if file["type"] == _CALIBRATION_FILE_TYPE]
    if _CALIBRATION in processes and tables:
        described["score_calibration"] = processes[_CALIBRATION] | {"sigmoids": _sigmoids(data, tables[0])}
    label_files = [file["name"] for file in files if file["type"] in _LABEL_FILE_TYPES]
    described["label_file"] = next(iter(label_files), None)  # any others are translations
    return _without_blanks(described)


def _sigmoids(data: memoryview, name: str) -> list[list[float]] | None:
    """For each class a scale, a slope, an offset and perhaps a least score, or nothing. None if the file is bad."""
    with suppress(ModelError, ValueError):
        text = attachments.read_text(data, lambda members: [x for x in members if x == name]) or ""
        rows = [[float(cell) for cell in line.split(",")] if line.strip() else [] for line in text.splitlines()]
        if rows and all(len(row) in (0, 3, 4) and all(map(math.isfinite, row)) for row in rows):
            return rows
    return None


def _without_blanks(record: Record) -> Record:
    return {key: list(value) if isinstance(value, tuple) else value for key, value in record.items() if value}


def _detection(subgraph: Subgraph, tensor_names: Sequence[str], output_names: Sequence[str]) -> Record:
    """Which tensors hold each result of the detection post-processing, and how many classes it has."""
    roles: dict[int, str] = {}
    classes = None
    for operator in subgraph.operators:
        if operator.name == "TFLite_Detection_PostProcess":
            roles |= zip(operator.outputs, _DETECTOR_ROLES, strict=False)
            with suppress(ModelError):  # `custom_ops=` may stand in for it, with options of any form
                from armrt.formats.tflite.flexbuffer import read_flexible_map  # noqa: PLC0415 - few models have one

                classes = read_flexible_map(operator.custom_options).get("num_classes")
        elif operator.name in _PASSING_ON and operator.inputs and operator.inputs[0] in roles:
            roles |= dict.fromkeys(operator.outputs, roles[operator.inputs[0]])
    if not roles:
        return {}
    names = [*enumerate(tensor_names), *zip(subgraph.outputs, output_names, strict=True)]
    outputs = {name: roles[index] for index, name in names if index in roles}
    return _without_blanks({"outputs": outputs, "classes": int(classes) if classes and 0 < classes < 2**31 else None})


def _ultralytics_fields(data: memoryview) -> Mapping[str, Any]:
    if not attachments.may_hold(data, b"meta"):
        return {}
    text = attachments.read_text(data, lambda members: [x for x in members if x.endswith(_ULTRALYTICS_FILES)])
    fields = ultralytics.parsed(text or "")
    return fields if isinstance(fields, dict) else {}


def read_labels(data: memoryview, metadata: Mapping[str, Any]) -> tuple[str, ...] | None:
    """Ultralytics' names, or the lines of the label file that the metadata names, or of one that is named like one."""
    named = [output.get("label_file") for output in metadata.get("outputs", ())]

    def choose(members: list[str]) -> list[str]:
        return [name for name in named if name in members] or [x for x in members if "label" in x.lower()]

    if names := ultralytics.class_names(_ultralytics_fields(data)):
        return names
    text = attachments.read_text(data, choose) if any(named) or attachments.may_hold(data, b"label") else None
    return None if text is None else tuple(line.strip() for line in text.rstrip().splitlines())
