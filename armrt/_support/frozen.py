"""A base for frozen dataclasses. The decorator alone compiles six methods for each, which would slow a cold start."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import MISSING, FrozenInstanceError, dataclass, fields
from typing import TYPE_CHECKING, Any

from armrt._support.tuples import in_order

if TYPE_CHECKING:
    from typing_extensions import dataclass_transform
else:

    def dataclass_transform(**options: bool) -> Callable[[type], type]:
        """It matters only to type checkers, and Python 3.10 has none."""
        return lambda cls: cls


@dataclass_transform(frozen_default=True)
class Frozen:
    """Each subclass becomes a dataclass. With `eq=False`, an instance equals only itself."""

    def __init_subclass__(cls: Any, eq: bool = True) -> None:
        cls.__doc__ = cls.__doc__ or cls.__name__  # else `dataclass` would work out a signature to put there
        listed = fields(dataclass(init=False, eq=False, repr=False)(cls))
        cls._fields = tuple([field.name for field in listed])
        cls._field_defaults = {field.name: field.default for field in listed if field.default is not MISSING}
        if not eq:
            cls.__eq__, cls.__hash__ = object.__eq__, object.__hash__

    def __init__(self: Any, *given: Any, **named: Any) -> None:
        values = in_order(type(self), given, named) if named or len(given) != len(self._fields) else given
        vars(self).update(zip(self._fields, values, strict=False))

    def __setattr__(self, name: str, value: object) -> None:
        raise FrozenInstanceError(f"cannot assign to field {name!r}")

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash((type(self), *vars(self).values()))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in vars(self).items())})"
