"""The zip that may be appended to a TFLite file, which holds its labels and other small files."""

# ruff: noqa: PLC0415 - zipfile takes as long to import as a model does to load

from __future__ import annotations

import io
import os
from collections.abc import Callable

from armrt.errors import ModelError

_LARGEST_MEMBER = 16 << 20
_END_RECORD_BYTES = 22 + 65535  # with the longest comment


class _View(io.RawIOBase):
    """A file over a buffer. `BytesIO` would copy the whole model."""

    def __init__(self, data: memoryview) -> None:
        self._data, self._position = data, 0

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(offset + (0, self._position, len(self._data))[whence], 0)
        return self._position

    def read(self, size: int = -1) -> bytes:
        part = bytes(self._data[self._position :][: None if size < 0 else size])
        self._position += len(part)
        return part


def may_hold(data: memoryview, part_of_name: bytes) -> bool:
    """A quick look, which spares most loads the import of zipfile."""
    tail = bytes(data[-_END_RECORD_BYTES:])
    return part_of_name in tail.partition(b"PK\1\2")[2].lower()


def read_text(data: memoryview, choose: Callable[[list[str]], list[str]]) -> str | None:
    """The first of the members that `choose` picks from their names."""
    if b"PK\5\6" not in bytes(data[-_END_RECORD_BYTES:]):
        return None
    import zipfile
    import zlib

    try:
        if not zipfile.is_zipfile(_View(data)):
            return None
        with zipfile.ZipFile(_View(data)) as archive:
            chosen = choose(archive.namelist())
            if not chosen:
                return None
            with archive.open(chosen[0]) as member:
                text = member.read(_LARGEST_MEMBER + 1)
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError) as error:
        raise ModelError(f"the zip of labels at the end of the model is damaged: {error}") from None
    if len(text) > _LARGEST_MEMBER:
        raise ModelError(f"the model's attached file {chosen[0]!r} is over the limit of 16 MiB")
    return text.decode("utf-8-sig", "replace")
