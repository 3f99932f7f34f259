"""Tables that import a module only when one of its entries is wanted, since a model needs few of them."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib import import_module
from typing import TypeVar

Item = TypeVar("Item")


class Registry(Mapping[str, Item]):
    """The `modules` of a package add their entries as they are imported. A look-up imports them in turn."""

    def __init__(self, package: str, modules: Sequence[str]) -> None:
        self._modules = [f"{package}.{module}" for module in modules]
        self._items: dict[str, Item] = {}
        self.update = self._items.update

    def __getitem__(self, name: str) -> Item:
        for module in self._modules:
            if name in self._items:
                break
            import_module(module)
        return self._items[name]

    def __iter__(self) -> Iterator[str]:
        for module in self._modules:
            import_module(module)
        return iter(self._items)

    def __len__(self) -> int:
        return sum(1 for _ in self)


def exports(package: str, names: Mapping[str, str]) -> Callable[[str], object]:
    """A `__getattr__` for a package that offers these names of each of its modules."""
    homes = {name: module for module, listed in names.items() for name in listed.split()}

    def find(name: str) -> object:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        found = vars(sys.modules[package])[name] = getattr(import_module(f"{package}.{homes[name]}"), name)
        return found

    return find
