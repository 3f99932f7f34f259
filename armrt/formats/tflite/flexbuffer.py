"""Reads the FlexBuffer maps in which custom operators keep their options."""

from __future__ import annotations

import struct

from armrt.errors import ModelError
from armrt.formats.tflite.flatbuffer import DAMAGED, view


def read_flexible_map(data: memoryview) -> dict[str, float | None]:
    """Only numbers are read."""

    def integer(position: int, width: int, signed: bool = False) -> int:
        if width not in (1, 2, 4, 8):
            raise ModelError(DAMAGED)
        return int.from_bytes(view(data, position, width), "little", signed=signed)

    def key(position: int, width: int) -> str:
        start = position - integer(position, width)
        longest = view(data, start, min(64, len(data) - start))
        return bytes(longest).partition(b"\0")[0].decode(errors="replace")

    def value(position: int, width: int, kind: int) -> float | None:
        if kind == 3 and width in (4, 8):
            return float(*struct.unpack("<f" if width == 4 else "<d", view(data, position, width)))
        return integer(position, width, signed=kind == 1) if kind in (1, 2, 26) else None  # int, uint, bool

    root_type, root_width = view(data, len(data) - 2, 2)
    if root_type >> 2 != 9:
        raise ModelError("a custom operator's options are not a FlexBuffer map")
    root, width = len(data) - 2 - root_width, 1 << (root_type & 3)
    values = root - integer(root, root_width)
    keys = values - 3 * width - integer(values - 3 * width, width)
    key_width, count = integer(values - 2 * width, width), integer(values - width, width)
    types = view(data, values + count * width, count)
    return {key(keys + i * key_width, key_width): value(values + i * width, width, types[i] >> 2) for i in range(count)}
