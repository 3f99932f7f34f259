"""The bytes of a model, from a path or from memory."""

from __future__ import annotations

import mmap
import os
from pathlib import Path

from armrt.errors import InputError, ModelError

PathOrBytes = str | os.PathLike[str] | bytes | bytearray | memoryview


class Source:
    """A file is mapped, so that only the pages being read take up memory."""

    def __init__(self, source: PathOrBytes) -> None:
        self.path: Path | None = None
        self._mapping: mmap.mmap | None = None
        self._companions: dict[Path, Source] = {}
        if isinstance(source, bytes | bytearray | memoryview):
            self.data = memoryview(bytes(source))
        elif isinstance(source, str | os.PathLike):
            self.path = Path(source)
            self._mapping = _map(self.path)
            self.data = memoryview(self._mapping)
        else:
            raise InputError(f"a model is given as a path or as bytes, not as {type(source).__name__}")

    def companion(self, path: Path) -> Source:
        """Another file of the same model, such as one of weights. Its pages are dropped with these."""
        if path not in self._companions:
            self._companions[path] = Source(path)
        return self._companions[path]

    def drop_pages(self) -> None:
        """Gives back the memory of what has been read. It is read from the file again if needed."""
        if self._mapping is not None:
            self._mapping.madvise(mmap.MADV_DONTNEED)
        for companion in self._companions.values():
            companion.drop_pages()


def _map(path: Path) -> mmap.mmap:
    try:
        with path.open("rb") as file:
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except OSError as error:
        raise ModelError(f"cannot read {path}: {error.strerror}") from error
    except ValueError:
        raise ModelError(f"{path} is empty; download or export the model again") from None
