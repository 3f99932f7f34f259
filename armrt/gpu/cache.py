"""What one device keeps in the disk cache: an entry for each program's binary, and one for all of its notes."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from typing import Any, Literal

from armrt._kernels.engine import digest_of_bytes
from armrt._support.log import warn
from armrt.runtime.cache import chosen_limit
from armrt.runtime.writable_cache import WritableCache

_NOTES = "notes"
_MOST_NOTES = 10_000


def short_name(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


class DeviceCache:
    """A note is a small fact, such as the result of tuning a layer. Each load reads them, so they are evicted last."""

    def __init__(self, directory: str | Literal[False] | None, identity: str) -> None:
        self._store, self._identity = WritableCache(directory or None), identity
        self.is_writable = directory is not False and chosen_limit() != 0
        """It is until a write fails."""
        self._key = self._store.key() if self.is_writable else None
        self._notes = self._stored_notes()

    def read(self, name: str) -> bytes | None:
        data = self._store.read(self._digest(name, self._key), self._key) if self._key else None
        return None if data is None else bytes(data)

    def write(self, name: str, data: bytes) -> None:
        if self.is_writable and not (self._key and self._store.write(self._digest(name, self._key), self._key, [data])):
            self.is_writable = False
            warn(f"GPU kernels cannot be cached in {self._store.directory}; name a writable cache_dir with room")

    def note(self, name: str) -> Any:
        return self._notes.get(short_name(name))

    def add_notes(self, notes: Mapping[str, Any]) -> None:
        """Keeps those that other processes have added meanwhile, and drops the oldest if there are too many."""
        if any(self.note(name) != value for name, value in notes.items()):
            merged = self._notes | self._stored_notes() | {short_name(name): x for name, x in notes.items()}
            self._notes = dict(list(merged.items())[-_MOST_NOTES:])
            self.write(_NOTES, json.dumps(self._notes).encode())

    def _stored_notes(self) -> dict[str, Any]:
        return dict(json.loads(self.read(_NOTES) or "{}"))

    def _digest(self, name: str, key: bytes) -> bytes:
        return digest_of_bytes(f"gpu {self._identity} {name}".encode(), key)
