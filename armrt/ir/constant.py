"""Data that is known before a run.

Constants are interned: asking twice for the same one gives the same object. A large one that derives
from others is lazy. Together these let a new variant rebuild the graph and find its
weights already packed, without computing or even reading them again.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from operator import attrgetter
from typing import Any

import numpy as np

from armrt._support.interning import Interned
from armrt._support.limits import check_folding
from armrt.ir.tensor import Array

SMALL_BYTES = 1024
_LARGEST_TABLE_BYTES = 1 << 16  # the most that a table may take if a lowering computes it for each variant
_DEEPEST_LAZY = 8  # bounds the recursion, and the work repeated where lazy constants share parts

_interned: Interned[Constant] = Interned()
_depth_of, _stored_of = attrgetter("_depth"), attrgetter("_stored")


def foreign_owner(array: Array) -> object:
    """What holds the array's memory, or None if NumPy does."""
    owner: object = array
    while isinstance(owner, np.ndarray | memoryview):
        owner = owner.obj if isinstance(owner, memoryview) else owner.base
    return owner


class Constant:
    """An immutable array: `function(*arguments, *arrays of sources)`.

    Hash and equality are by identity, so it serves as a cache key.
    """

    __slots__ = ("__weakref__", "_depth", "_stored", "arguments", "function", "key", "sources")
    key: Hashable

    def __init__(
        self,
        function: Callable[..., Array],
        arguments: tuple[Any, ...] = (),
        sources: tuple[Constant, ...] = (),
        stored: int = 0,
    ) -> None:
        self.function, self.arguments, self.sources = function, arguments, sources
        self._stored = stored
        """How many elements of real data are behind it."""
        self._depth: int = 1 + max(map(_depth_of, sources)) if sources else 0

    def array(self) -> Array:
        """The data, perhaps computed anew. It may be strided; never write to it."""
        return self.function(*self.arguments, *map(Constant.array, self.sources))

    @staticmethod
    def of(array: Array) -> Constant:
        """Wraps an array. A small one is copied and interned; a large one, or a view of a file, is held as it is."""
        if array.nbytes > SMALL_BYTES and (array.nbytes > _LARGEST_TABLE_BYTES or foreign_owner(array) is not None):
            return Constant(np.asarray, (array,), stored=array.size)
        key = (array.shape, array.dtype, array.tobytes())
        return _interned.item(key, Constant, np.ndarray, key, (), array.size)

    @staticmethod
    def derived(
        function: Callable[..., Array],
        arguments: tuple[Hashable, ...],
        sources: tuple[Constant, ...],
        nbytes: int,
        work: int,
    ) -> Constant:
        """The function must be pure. `work` is in elements."""
        stored = sum(map(_stored_of, set(sources)))
        check_folding(work, stored)
        if nbytes <= SMALL_BYTES:
            return Constant.of(function(*arguments, *map(Constant.array, sources)))
        return _interned.item((function, arguments, sources), _shallow, function, arguments, sources, stored)


def _shallow(*fields: Any) -> Constant:
    made = Constant(*fields)
    return made if made._depth <= _DEEPEST_LAZY else Constant(np.asarray, (array := made.array(),), stored=array.size)
