"""The bytes of a file: a preamble, aligned blocks of data, and a description in JSON."""

from __future__ import annotations

import json
import math
import struct
import zlib
from typing import Any, BinaryIO

import numpy as np

from armrt.errors import ModelError, require
from armrt.formats.recognition import SAVED_MAGIC
from armrt.ir.tensor import Array, DType, Shape
from armrt.runtime.source import Source

VERSION = 1
ALIGNMENT = 64

_PREAMBLE = struct.Struct("<8sIIQQ32s")  # magic, version, checksum, start of the description, file size, zeros
_REMEDY = "copy or convert the model again"


class Writer:
    """Writes blocks as they come, so that no more than one tensor is in memory."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._checksum = 0
        self._size = file.write(bytes(_PREAMBLE.size))

    def add(self, array: Array) -> int:
        """Returns the block's offset."""
        self._write(bytes(-self._size % ALIGNMENT))
        offset = self._size
        self._write(np.ascontiguousarray(array, array.dtype.newbyteorder("<")).reshape(-1).view(np.uint8).data)
        return offset

    def finish(self, description: object) -> None:
        start = self._size
        self._write(json.dumps(description, allow_nan=False, separators=(",", ":")).encode())
        self._file.seek(0)
        self._file.write(_PREAMBLE.pack(SAVED_MAGIC, VERSION, self._checksum, start, self._size, b""))

    def _write(self, data: bytes | memoryview) -> None:
        self._checksum = zlib.crc32(data, self._checksum)
        self._size += self._file.write(data)


class Container:
    """A file whose version, size and checksum have been checked."""

    def __init__(self, source: Source) -> None:
        data = source.data
        if len(data) < _PREAMBLE.size:
            raise ModelError(f"this .armrt file is cut short, at {len(data)} bytes; {_REMEDY}")
        _, version, checksum, start, size, spare = _PREAMBLE.unpack_from(data)
        if version > VERSION:
            raise ModelError(
                f"this .armrt file is of format version {version}, and this armrt reads up to {VERSION}; upgrade armrt"
            )
        if len(data) < size:
            raise ModelError(f"this .armrt file is cut short, at {len(data)} bytes of {size}; {_REMEDY}")
        if not version or any(spare) or len(data) > size or zlib.crc32(data[_PREAMBLE.size :]) != checksum:
            raise ModelError(f"this .armrt file is damaged: it does not match its checksum; {_REMEDY}")
        self._blocks, self._description = data[:start], data[start:]

    def description(self) -> Any:
        return json.loads(str(self._description, "utf-8"))

    def array(self, offset: int, shape: Shape, dtype: DType) -> Array:
        """A view of a block."""
        require(offset >= _PREAMBLE.size and offset % ALIGNMENT == 0, "a block is out of line")
        return np.frombuffer(self._blocks, dtype.newbyteorder("<"), math.prod(shape), offset).reshape(shape)
