from collections.abc import Callable, Hashable
from typing import Any, Generic, Protocol, TypeVar

class _Keyed(Protocol):
    key: Any

_Item = TypeVar("_Item", bound=_Keyed)

class Interned(Generic[_Item]):
    def item(self, key: Hashable, make: Callable[..., _Item], *arguments: Any) -> _Item: ...
