"""`NamedTuple`, as in `typing`. That one compiles source code for each class, which would be a tenth of start-up."""

from __future__ import annotations

from collections import _tuplegetter  # type: ignore[attr-defined]
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, ClassVar

__all__ = ["NamedTuple", "declare_fields", "in_order"]


def declare_fields(cls: Any) -> None:
    """Gives `cls` the fields that it inherits, and then those that it annotates."""
    own = [name for name, annotation in cls.__annotations__.items() if "ClassVar" not in str(annotation)]
    cls._fields = fields = tuple(dict.fromkeys([*getattr(cls, "_fields", ()), *own]))
    cls._field_defaults = getattr(cls, "_field_defaults", {}) | {x: vars(cls)[x] for x in own if x in vars(cls)}
    # By the number of arguments in a call without keywords, the defaults that follow them.
    omitted: dict[int, tuple[Any, ...]] = {len(fields): ()}
    for count in reversed(range(len(fields))):
        if fields[count] not in cls._field_defaults:
            break
        omitted[count] = (cls._field_defaults[fields[count]], *omitted[count + 1])
    cls._omitted = omitted


def in_order(cls: Any, given: tuple[Any, ...], named: dict[str, Any]) -> tuple[Any, ...]:
    """The arguments of a call of `cls`, as a value for each of its `_fields`. It empties `named`."""
    fields, defaults = cls._fields, cls._field_defaults
    try:
        values = (*given, *[named.pop(name) if name in named else defaults[name] for name in fields[len(given) :]])
    except KeyError as error:
        raise TypeError(f"{cls.__name__} needs the argument {error}") from None
    if named or len(values) > len(fields):
        raise TypeError(f"{cls.__name__} takes each of {fields} once, and nothing else")
    return values


class _Fields(tuple[Any, ...]):
    __slots__ = ()
    _fields: ClassVar[tuple[str, ...]]
    _omitted: ClassVar[dict[int, tuple[Any, ...]]]

    def __new__(cls, *given: Any, **named: Any) -> Any:
        rest = None if named else cls._omitted.get(len(given))
        return tuple.__new__(cls, in_order(cls, given, named) if rest is None else given + rest)

    @classmethod
    def _make(cls, values: Iterable[Any]) -> Any:
        return cls(*values)

    def _asdict(self) -> dict[str, Any]:
        return dict(zip(self._fields, self, strict=True))

    def _replace(self, **changes: Any) -> Any:
        values = list(map(changes.pop, self._fields, self))
        return type(self)(*values, **changes)

    def __getnewargs__(self) -> tuple[Any, ...]:
        return tuple(self)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in self._asdict().items())})"


class _Maker(type):
    def __new__(cls, name: str, bases: tuple[type, ...], namespace: dict[str, Any]) -> Any:
        made: Any = type(name, (_Fields,), namespace | {"__slots__": ()})
        declare_fields(made)
        for index, field in enumerate(made._fields):
            setattr(made, field, _tuplegetter(index, None))
        return made


if TYPE_CHECKING:
    from typing import NamedTuple
else:
    NamedTuple = type.__new__(_Maker, "NamedTuple", (), {})
