"""Keeps what a lowering derives from weights or from types, for other layers and other variants.

A result lasts as long as some program that used it. So nothing here outlives its model.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any, TypeVar, cast

from armrt._support.interning import Interned
from armrt.ir.graph import Value

Function = TypeVar("Function", bound=Callable[..., Any])


class _Memo:
    __slots__ = ("__weakref__", "key", "result")
    key: Hashable

    def __init__(self, function: Callable[..., object], arguments: tuple[Hashable, ...]) -> None:
        self.result = function(*arguments)


_known: Interned[_Memo] = Interned()
_used: ContextVar[set[object]] = ContextVar("used")


@contextmanager
def remembering() -> Iterator[set[object]]:
    """Surrounds the making of a program, which must hold on to the set."""
    used: set[object] = set()
    token = _used.set(used)
    try:
        yield used
    finally:
        _used.reset(token)


def remembered(function: Function) -> Function:
    """For a function whose arguments decide its result. Constants are equal if their contents are one."""

    @wraps(function)
    def recall(*arguments: Hashable) -> object:
        key = (function, *[(x.type, x.constant or x) if isinstance(x, Value) else x for x in arguments])
        _used.get().add(memo := _known.item(key, _Memo, function, arguments))
        return memo.result

    return cast("Function", recall)
