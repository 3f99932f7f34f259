"""Reads FlatBuffers from a declaration of their tables, checking every offset and length.

Generated bindings check nothing, and importing them takes longer than loading a model does.
"""

from __future__ import annotations

import struct
from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np

from armrt.errors import ModelError

Record = dict[str, Any]
_Layout = tuple[list[tuple[str, Any, int, str]], tuple[int, ...]]
"""The name, declaration, offset and preceding name of each field that is there; and the offsets of undeclared ones."""

DAMAGED = "the file is damaged or cut short; download or export it again"
_MOST_TABLES = 2_000_000
_UINT32, _INT32, _UINT16 = struct.Struct("<I"), struct.Struct("<i"), struct.Struct("<H")


class Reader:
    """The bytes of one FlatBuffer.

    Any number of offsets may point at the same bytes, so a small file can describe a vast tree.
    Reading is therefore charged to an allowance in proportion to the size of the file.
    """

    def __init__(self, data: memoryview) -> None:
        self.data, self._size = data, len(data)
        self._tables_left = min(len(data) // 4, _MOST_TABLES)
        self._bytes_left = 4 * len(data)
        self.layouts: dict[tuple[Table, int], _Layout] = {}
        """By a table's declaration and where its vtable is. Writers share one vtable among all tables alike."""

    def charge(self, tables: int = 0, nbytes: int = 0) -> None:
        self._tables_left -= tables
        self._bytes_left -= nbytes
        if self._tables_left < 0 or self._bytes_left < 0:
            raise ModelError(f"the file describes more than its size could hold, or over {_MOST_TABLES:,} tables")

    def view(self, start: int, size: int) -> memoryview:
        if start < 0 or size < 0 or start + size > self._size:
            raise ModelError(DAMAGED)
        return self.data[start : start + size]

    def number(self, layout: struct.Struct, position: int) -> Any:
        if not 0 <= position <= self._size - layout.size:
            raise ModelError(DAMAGED)
        return layout.unpack_from(self.data, position)[0]

    def follow(self, position: int) -> int:
        """Where the offset that is stored at `position` leads."""
        target: int = position + self.number(_UINT32, position)
        return target

    def vector(self, position: int, itemsize: int) -> tuple[int, memoryview]:
        """Where the elements start, of the vector that `position` points to, and their bytes."""
        start = self.follow(position)
        return start + 4, self.view(start + 4, self.number(_UINT32, start) * itemsize)


class Field(Protocol):
    @property
    def default(self) -> Any: ...

    def read(self, reader: Reader, position: int, /) -> Any: ...


class Scalar:
    """A number, given by its `struct` code."""

    def __init__(self, code: str, default: float = 0) -> None:
        self.layout = struct.Struct(f"<{code}")
        self.default = bool(default) if code == "?" else default

    def read(self, reader: Reader, position: int) -> Any:
        return reader.number(self.layout, position)


class Enum:
    """A byte, read as the name of its value. A value from a newer schema reads as "#7" or the like."""

    def __init__(self, *names: str) -> None:
        self.names = names
        self.default = names[0]

    def read(self, reader: Reader, position: int) -> str:
        value = reader.view(position, 1)[0]
        return self.names[value] if value < len(self.names) else f"#{value}"


class Bytes:
    """A vector of bytes, as a view of the file."""

    default = memoryview(b"")

    def read(self, reader: Reader, position: int) -> memoryview:
        return reader.vector(position, 1)[1]


class Text:
    default = ""

    def read(self, reader: Reader, position: int) -> str:
        encoded = reader.vector(position, 1)[1]
        reader.charge(nbytes=len(encoded))
        return str(encoded, "utf-8", "replace")


class Numbers:
    """A short vector of numbers, as a tuple."""

    default = ()

    def __init__(self, code: str) -> None:
        self.code = code
        self._itemsize = struct.calcsize(f"<{code}")

    def read(self, reader: Reader, position: int) -> tuple[Any, ...]:
        packed = reader.vector(position, self._itemsize)[1]
        reader.charge(nbytes=len(packed))
        return struct.unpack(f"<{len(packed) // self._itemsize}{self.code}", packed)


class NumberArray:
    """A vector of numbers that may be long, as an array that views the file."""

    def __init__(self, dtype: str) -> None:
        self.default = np.zeros(0, dtype)

    def read(self, reader: Reader, position: int) -> Any:
        return np.frombuffer(reader.vector(position, self.default.itemsize)[1], self.default.dtype)


class Union:
    """One of several tables. The field before it, which must be declared too, holds the key."""

    default = None

    def __init__(self, tables: Mapping[Any, Table]) -> None:
        self.tables = tables


class Table:
    """Fields in the schema's order, read into a dict. One that is declared as None is skipped."""

    default = None

    def __init__(self, **fields: Field | Union | None) -> None:
        self.fields = fields
        self.defaults: Record = {name: field.default for name, field in fields.items() if field is not None}

    def read(self, reader: Reader, position: int) -> Record:
        reader.charge(tables=1)
        start = reader.follow(position)
        vtable = start - reader.number(_INT32, start)
        if (layout := reader.layouts.get((self, vtable))) is None:
            layout = reader.layouts[self, vtable] = self._layout(reader, vtable)
        record, (present, newer) = self.defaults.copy(), layout
        for name, field, offset, previous in present:
            if kind := field.tables.get(record[previous]) if isinstance(field, Union) else field:
                record[name] = kind.read(reader, start + offset)
        self.note_newer_fields(record, newer)
        return record

    def _layout(self, reader: Reader, vtable: int) -> _Layout:
        count = max(reader.number(_UINT16, vtable) // 2 - 2, 0)
        if count > 256:  # several times what any table has
            raise ModelError(DAMAGED)
        reader.charge(nbytes=2 * count)
        offsets = struct.unpack(f"<{count}H", reader.view(vtable + 4, 2 * count))
        fields = zip(self.fields.items(), offsets, ["", *self.fields], strict=False)
        present = [(name, field, offset, previous) for (name, field), offset, previous in fields if field and offset]
        return present, offsets[len(self.fields) :]

    def note_newer_fields(self, record: Record, offsets: tuple[int, ...]) -> None:
        """Sees the offsets of fields beyond those declared, which by default are ignored."""


class Tables:
    """A vector of tables, as a list."""

    default = ()

    def __init__(self, table: Table) -> None:
        self.table = table

    def read(self, reader: Reader, position: int) -> list[Record]:
        start, offsets = reader.vector(position, 4)
        return [self.table.read(reader, place) for place in range(start, start + len(offsets), 4)]


def read_root(table: Table, data: memoryview) -> Record:
    return table.read(Reader(data), 0)


def read_flexible_map(data: memoryview) -> dict[str, float | None]:
    """A FlexBuffer map, in which custom operators keep their options. Only numbers are read."""
    reader = Reader(data)

    def integer(position: int, width: int, signed: bool = False) -> int:
        if width not in (1, 2, 4, 8):
            raise ModelError(DAMAGED)
        return int.from_bytes(reader.view(position, width), "little", signed=signed)

    def key(position: int, width: int) -> str:
        start = position - integer(position, width)
        longest = reader.view(start, min(64, len(data) - start))
        return bytes(longest).partition(b"\0")[0].decode(errors="replace")

    def value(position: int, width: int, kind: int) -> float | None:
        if kind == 3 and width >= 4:
            return float(reader.number(struct.Struct("<f" if width == 4 else "<d"), position))
        return integer(position, width, signed=kind == 1) if kind in (1, 2, 26) else None  # int, uint, bool

    root_type, root_width = reader.view(len(data) - 2, 2)
    if root_type >> 2 != 9:
        raise ModelError("a custom operator's options are not a FlexBuffer map")
    root, width = len(data) - 2 - root_width, 1 << (root_type & 3)
    values = root - integer(root, root_width)
    keys = values - 3 * width - integer(values - 3 * width, width)
    key_width, count = integer(values - 2 * width, width), integer(values - width, width)
    types = reader.view(values + count * width, count)
    return {key(keys + i * key_width, key_width): value(values + i * width, width, types[i] >> 2) for i in range(count)}
