"""Finds the data of tensors that a model keeps in other files."""

from __future__ import annotations

from armrt.errors import ModelError, UnsupportedError
from armrt.formats.external import external_data
from armrt.formats.tflite.file import File, Tensor
from armrt.runtime.source import Source


def with_external_data(file: File, source: Source) -> File:
    def filled(tensor: Tensor) -> Tensor:
        if not tensor.external_buffer:
            return tensor
        buffer = file.external_buffers.get(tensor.external_buffer)
        if buffer is None:
            raise ModelError(
                f"tensor {tensor.name!r} is in external buffer {tensor.external_buffer}, which is not listed"
            )
        if buffer["packing"] not in ("", "unpacked"):
            raise UnsupportedError(f"external buffers that are packed as {buffer['packing']!r} are not offered")
        data = external_data(source, buffer["location"], buffer["offset"], buffer["length"], tensor.name)
        return tensor._replace(data=data)

    return file._replace(subgraphs=[x._replace(tensors=list(map(filled, x.tensors))) for x in file.subgraphs])
