"""What a file says about itself: its TFLITE_METADATA FlatBuffer, and the labels in its appended zip."""

from __future__ import annotations

import io
from collections.abc import Mapping
from typing import Any

from armrt.errors import ModelError
from armrt.formats.tflite.file import File
from armrt.formats.tflite.flatbuffer import Numbers, Record, Scalar, Table, Tables, Text, Union, read_root

_LARGEST_LABEL_FILE = 16 << 20
_LABEL_FILE_TYPES = (2, 3)  # of the indices along an axis, and of the tensor's values
_CONTENTS = {1: "feature", 2: "image", 3: "bounding_box", 4: "audio"}
_COLOR_SPACES = {1: "rgb", 2: "grayscale"}

_TEXT, _BYTE, _FLOATS = Text(), Scalar("B"), Numbers("f")
_PROPERTIES = {
    2: Table(color_space=_BYTE),
    3: Table(box_order=Numbers("I")),
    4: Table(sample_rate=Scalar("I"), channels=Scalar("I")),
}
_TENSOR = Table(
    name=_TEXT,
    description=_TEXT,
    dimension_names=None,
    content=Table(kind=_BYTE, properties=Union(_PROPERTIES)),
    process_units=Tables(Table(kind=_BYTE, normalization=Union({1: Table(mean=_FLOATS, std=_FLOATS)}))),
    stats=None,
    associated_files=Tables(Table(name=_TEXT, description=None, type=_BYTE)),
)
_SUBGRAPH = Table(name=None, description=None, inputs=Tables(_TENSOR), outputs=Tables(_TENSOR))
_MODEL = Table(name=_TEXT, description=_TEXT, version=_TEXT, subgraphs=Tables(_SUBGRAPH), author=_TEXT, license=_TEXT)


def describe(file: File, subgraph: int) -> dict[str, Any]:
    """The metadata as plain data, without what the file leaves blank. docs/tflite.md lists the keys."""
    described: Record = {"producer": file.description, "signatures": list(file.signatures)}
    if "TFLITE_METADATA" in file.metadata:
        model = read_root(_MODEL, file.metadata["TFLITE_METADATA"])
        for record in model.pop("subgraphs")[subgraph : subgraph + 1]:
            described |= {side: [_tensor(tensor) for tensor in record[side]] for side in ("inputs", "outputs")}
        described |= model
    return _without_blanks(described)


def _tensor(record: Record) -> Record:
    described = {"name": record["name"], "description": record["description"]}
    if content := record["content"]:
        described |= {"content": _CONTENTS.get(content["kind"]), **(content["properties"] or {})}
        described["color_space"] = _COLOR_SPACES.get(described.get("color_space", 0))
    for unit in record["process_units"]:
        described |= unit["normalization"] or {}
    label_files = [file["name"] for file in record["associated_files"] if file["type"] in _LABEL_FILE_TYPES]
    described["label_file"] = next(iter(label_files), None)  # any others are translations
    return _without_blanks(described)


def _without_blanks(record: Record) -> Record:
    return {key: list(value) if isinstance(value, tuple) else value for key, value in record.items() if value}


def read_labels(data: memoryview, metadata: Mapping[str, Any]) -> tuple[str, ...] | None:
    """The lines of the label file that the metadata names, or else of one that is named like one."""
    import zipfile  # noqa: PLC0415 - it takes as long to import as a model does to load
    import zlib  # noqa: PLC0415

    whole = io.BytesIO(data)
    try:
        if not zipfile.is_zipfile(whole):
            return None
        with zipfile.ZipFile(whole) as archive:
            members = archive.namelist()
            named = [output.get("label_file") for output in metadata.get("outputs", ())]
            candidates = [name for name in named if name in members] or [x for x in members if "label" in x.lower()]
            if not candidates:
                return None
            with archive.open(candidates[0]) as member:
                text = member.read(_LARGEST_LABEL_FILE + 1)
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError) as error:
        raise ModelError(f"the zip of labels at the end of the model is damaged: {error}") from None
    if len(text) > _LARGEST_LABEL_FILE:
        raise ModelError(f"the model's label file {candidates[0]!r} is over the limit of 16 MiB")
    return tuple(line.strip() for line in text.decode("utf-8-sig", "replace").rstrip().splitlines())
