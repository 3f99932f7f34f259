"""Weights that a model keeps in files beside its own."""

from __future__ import annotations

from pathlib import Path

from armrt.errors import ModelError
from armrt.runtime.source import Source


def external_data(source: Source, location: str, start: int, length: int, tensor_name: str) -> memoryview:
    file = companion(source, location)
    data = file.data
    if not 0 <= start <= start + length <= len(data):
        raise ModelError(f"{file.path} is too short for tensor {tensor_name!r}; download or export it again")
    return data[start : start + length]


def companion(source: Source, location: str) -> Source:
    if location not in source.companions:
        source.companions[location] = Source(_path_beside(Path(source.path) if source.path else None, location))
    return source.companions[location]


def _path_beside(model: Path | None, location: str) -> Path:
    if model is None:
        raise ModelError(f"the model keeps its weights in {location!r}; load it from its path, not from bytes")
    try:
        path = (model.parent / location).resolve()
        # A download cache links both the model and its data into one other folder.
        if not any(map(path.is_relative_to, (model.parent.resolve(), model.resolve().parent))):
            raise ModelError(f"the external data {location!r} is outside the model's folder; move it there")
        if not path.is_file():
            raise ModelError(f"the external data {location!r} is missing; put it beside {model.name}")
    except (OSError, ValueError, RuntimeError) as error:
        raise ModelError(f"cannot read the external data {location!r}: {error}") from None
    return path
