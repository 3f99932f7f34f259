"""What an interpreter reads from the file itself: the tensors that are neither inputs nor outputs."""

from __future__ import annotations

from typing import Any

import numpy as np

from armrt.errors import ModelError
from armrt.formats.recognition import identify
from armrt.formats.tflite.file import parse, unique_names
from armrt.formats.tflite.flatbuffer import Record
from armrt.formats.tflite.interface import interface_of, tensor_record
from armrt.formats.tflite.tensors import DTYPES, constant_of, spec_of
from armrt.ir.tensor import Array
from armrt.runtime.source import Source


class Contents:
    def __init__(self, source: Source) -> None:
        if identify(source) != "tflite":
            raise ModelError(f"{source.path or 'model_content'} is not a TFLite model; armrt.load() takes it")
        self._file = parse(source.data)

    def interface(self) -> dict[str, Any]:
        return interface_of(self._file)

    def names(self, subgraph: int) -> list[str]:
        """The name that `outputs=` knows each tensor by."""
        return unique_names(tensor.name for tensor in self._file.subgraphs[subgraph].tensors)

    def count(self, subgraph: int) -> int:
        return len(self._file.subgraphs[subgraph].tensors)

    def record(self, subgraph: int, index: int) -> dict[str, Any]:
        tensor = self._file.subgraphs[subgraph].tensors[index]
        return tensor_record(tensor, index) | ({"sparsity": _sparsity(tensor.sparsity)} if tensor.sparsity else {})

    def constant(self, subgraph: int, index: int) -> Array | None:
        tensor = self._file.subgraphs[subgraph].tensors[index]
        return constant_of(tensor, spec_of(tensor, tensor.name, needs_scale=False)).array() if tensor.data else None

    def computed(self, subgraph: int) -> list[int]:
        """The tensors that operators give, and that a model can have as outputs."""
        graph = self._file.subgraphs[subgraph]
        indices = (index for operator in graph.operators for index in operator.outputs)
        return [index for index in indices if graph.tensors[index].type in DTYPES.keys() - {"COMPLEX64"}]


def _sparsity(record: Record) -> dict[str, Any]:
    orders = {key: np.array(record[key], np.int32) for key in ("traversal_order", "block_map") if record[key]}
    return {**orders, "dim_metadata": [_level(level) for level in record["dim_metadata"]]}


def _level(level: Record) -> dict[str, Any]:
    if level["format"] == "DENSE":
        return {"format": 0, "dense_size": level["dense_size"]}
    parts = {key: level[key]["values"].astype(np.int32) for key in ("array_segments", "array_indices") if level[key]}
    return {"format": 1, **parts}
