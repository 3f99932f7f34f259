"""The bytes of a model, from a path or from memory."""

from __future__ import annotations

import os
import stat
from collections.abc import Callable
from typing import TYPE_CHECKING, NoReturn, TypeVar

from armrt._kernels.engine import KEY_BYTES, Descriptor, Pages, digest_of_bytes, digest_of_file, read_into
from armrt._support.limits import LARGEST_FILE_BYTES
from armrt.errors import InputError, ModelError, UnsupportedError

if TYPE_CHECKING:
    Result = TypeVar("Result")

PathOrBytes = str | os.PathLike[str] | bytes | bytearray | memoryview
_LEAST_BYTES_ON_DISK = 16 << 20


class Source:
    """A model's content. Reading it again gives the same bytes as the first time, or else raises an error.

    A file is copied, never mapped, since a mapping changes with its file and ends in SIGBUS if that is cut short.
    The file stays open, so it can be read again even after it has been deleted or renamed over.
    """

    def __init__(self, source: PathOrBytes) -> None:
        self.path: str | None = None
        self.companions: dict[str, Source] = {}
        """The model's other files, by the names that it has for them."""
        self._file: Descriptor | None = None
        self._data: memoryview | None = None
        self._identity: tuple[bytes, bytes] | None = None
        """A key, and the digest of the content under it."""
        if isinstance(source, bytes | bytearray | memoryview):
            self._data = memoryview(bytes(source))
        elif isinstance(source, str | os.PathLike):
            self.path = os.fsdecode(source)
            self._file = _open(self.path)
        else:
            raise InputError(f"a model is given as a path or as bytes, not as {type(source).__name__}")

    @property
    def data(self) -> memoryview:
        if (data := self._data) is None:
            data = self._data = self._read(None)
        return data

    def head(self, count: int) -> bytes:
        """The first bytes, without reading the rest."""
        if self._data is not None:
            return bytes(self._data[:count])
        return self._from_file(lambda descriptor, _: os.pread(descriptor, count, 0))

    def digest(self, key: bytes) -> bytes:
        if self._identity is None and self._data is None:
            self._identity = key, self._from_file(lambda descriptor, size: digest_of_file(descriptor, size, key))
        elif self._identity is None or self._identity[0] != key:
            self._identity = key, digest_of_bytes(self.data, key)
        return self._identity[1]

    def fetch(self, key: bytes) -> None:
        """Reads the content now, for a caller that will need both it and its digest under this key."""
        if self._data is None:
            self._data = self._read(key)

    def release(self) -> None:
        """Lets go of what can be read again. Its memory is freed with the last view of it."""
        if self._file is not None:
            self._data = None
        for companion in self.companions.values():
            companion.release()

    def detach(self, copy: memoryview | None = None) -> None:
        """Stops depending on the file, by holding on to its content or to a `copy` of that."""
        self._data = self.data if copy is None else copy
        self._file = None

    def _read(self, key: bytes | None) -> memoryview:
        from armrt._support import snapshot  # noqa: PLC0415 - a warm start never reads the model

        def copy(descriptor: int, size: int) -> memoryview:
            if size < _LEAST_BYTES_ON_DISK or (data := snapshot.on_disk(descriptor, size)) is None:
                count = read_into(pages := Pages(max(size, 1)), descriptor)
                data = memoryview(pages)[: min(count, size)].toreadonly()
            return data

        data = self._from_file(copy)
        key = self._identity[0] if self._identity else key or os.urandom(KEY_BYTES)
        found = key, digest_of_bytes(data, key)
        snapshot.drop_pages()
        self._identity = self._identity or found
        if found != self._identity:
            raise ModelError(
                f"{self.path} was rewritten after it was loaded, and more of it is needed; load it again. "
                "To update a model that is in use, write a new file and rename it over the old"
            )
        return data

    def _from_file(self, read: Callable[[int, int], Result]) -> Result:
        """`read` takes the file's descriptor and size."""
        file = self._file
        assert file is not None
        try:
            before = os.fstat(file.number)
            result = read(file.number, min(before.st_size, LARGEST_FILE_BYTES))
            after = os.fstat(file.number)
        except (OSError, ValueError) as error:
            _refuse(str(self.path), error)
        if (before.st_size, before.st_mtime_ns) != (after.st_size, after.st_mtime_ns):
            raise ModelError(f"{self.path} is being written; load it when that has finished")
        return result


def _refuse(path: str, error: OSError | ValueError) -> NoReturn:
    if not isinstance(error, OSError):
        raise ModelError(f"cannot read {path!r:.100}: {error}") from None
    if error.errno is None:  # a signal's handler raised it
        raise error
    is_address = path.startswith(("http:/", "https:/"))
    raise ModelError(f"cannot read {path}: {'download it first' if is_address else error.strerror}") from error


def _open(path: str) -> Descriptor:
    try:
        _check_file(path)
        return Descriptor(os.open(path, os.O_RDONLY))
    except (OSError, ValueError) as error:
        _refuse(path, error)


def _check_file(path: str) -> None:
    """It comes before opening, which on a pipe could wait for ever."""
    status = os.stat(path)
    if stat.S_ISDIR(status.st_mode):
        raise ModelError(f"{path} is a folder; {_advice_on_folder(path)}")
    if not stat.S_ISREG(status.st_mode):
        raise ModelError(f"{path} is a pipe or a device; read it yourself, and pass the bytes")
    if not status.st_size:
        raise ModelError(f"{path} is empty; download or export the model again")
    if status.st_size > LARGEST_FILE_BYTES:
        raise UnsupportedError(f"{path} has {status.st_size:,} bytes, over the limit of {LARGEST_FILE_BYTES:,}")


def _advice_on_folder(path: str) -> str:
    names = sorted(os.listdir(path))
    if models := [name for name in names if name.endswith((".tflite", ".onnx", ".armrt"))]:
        return f"give the path of a model in it, such as {models[0]}"
    if "saved_model.pb" in names:
        return "it holds a TensorFlow SavedModel, so convert it with tf.lite.TFLiteConverter"
    return "give the path of a .tflite, .onnx or .armrt file"
