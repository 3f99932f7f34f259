"""A table of objects by their keys, which keeps none of them alive.

The standard weak tables run Python code when a value dies. Python drops any exception that is raised there, and so
would drop a Ctrl-C that arrived at that moment. Here an object holds its own key, so a dead entry holds nothing, and
can wait to be swept away.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, Generic, Protocol, TypeVar
from weakref import ref

_LEAST_SWEPT = 1024


class Keyed(Protocol):
    key: Any


Item = TypeVar("Item", bound=Keyed)


class Interned(Generic[Item]):
    def __init__(self) -> None:
        self._by_hash: dict[int, tuple[ref[Item], ...]] = {}
        self._sweep_at = _LEAST_SWEPT

    def get(self, key: Hashable) -> Item | None:
        for reference in self._by_hash.get(hash(key), ()):
            if (item := reference()) is not None and item.key == key:
                return item
        return None

    def add(self, key: Hashable, item: Item) -> Item:
        item.key, code = key, hash(key)
        self._by_hash[code] = (*self._alive(code), ref(item)) if code in self._by_hash else (ref(item),)
        if len(self._by_hash) > self._sweep_at:
            for code, references in list(self._by_hash.items()):
                if references[-1]() is None and not self._alive(code):
                    self._by_hash.pop(code, None)
            self._sweep_at = max(2 * len(self._by_hash), _LEAST_SWEPT)
        return item

    def _alive(self, code: int) -> list[ref[Item]]:
        return [reference for reference in self._by_hash.get(code, ()) if reference() is not None]
