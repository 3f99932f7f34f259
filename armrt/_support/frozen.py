"""A base for frozen dataclasses. Importing and applying the decorator would be a twentieth of a cold start."""

# ruff: noqa: PLC0415

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from armrt._support.tuples import declare_fields, in_order

__all__ = ["Frozen", "replace"]

if TYPE_CHECKING:
    from dataclasses import replace

    from typing_extensions import dataclass_transform
else:

    def replace(record: Frozen, /, **changes: Any) -> Frozen:
        """As in `dataclasses`."""
        own = vars(record)
        return type(record)(*[changes.pop(name, own[name]) for name in record._fields], **changes)

    def dataclass_transform(**options: bool) -> Callable[[type], type]:
        """It matters only to type checkers, and Python 3.10 has none."""
        return lambda cls: cls


class _DataclassFields:
    """Applies the decorator when a function of `dataclasses` first looks at the class."""

    def __get__(self, instance: object, owner: Any) -> Any:
        from dataclasses import dataclass

        return dataclass(init=False, eq=False, repr=False)(owner).__dataclass_fields__


@dataclass_transform(frozen_default=True)
class Frozen:
    """Each subclass is a dataclass. With `eq=False`, an instance equals only itself."""

    def __init_subclass__(cls: Any, eq: bool = True) -> None:
        declare_fields(cls)
        cls.__dataclass_fields__, cls.__match_args__ = _DataclassFields(), cls._fields  # type: ignore[misc]
        if not eq:
            cls.__eq__, cls.__hash__ = object.__eq__, object.__hash__

    def __init__(self: Any, *given: Any, **named: Any) -> None:
        rest = None if named else self._omitted.get(len(given))
        values = in_order(type(self), given, named) if rest is None else given + rest
        self.__dict__.update(zip(self._fields, values))  # noqa: B905 - a keyword would make it a third slower

    def __setattr__(self, name: str, value: object) -> None:
        from dataclasses import FrozenInstanceError

        raise FrozenInstanceError(f"cannot assign to field {name!r}")

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and other.__dict__ == self.__dict__

    def __hash__(self) -> int:
        return hash((type(self), *self.__dict__.values()))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in vars(self).items())})"
