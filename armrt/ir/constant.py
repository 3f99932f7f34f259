"""Data that is known before a run.

Constants are interned: asking twice for the same one gives the same object. A large one that derives
from others is lazy. Together these let a new variant rebuild the graph and find its
weights already packed, without computing or even reading them again.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence

import numpy as np

from armrt._support.interning import Interned
from armrt._support.limits import check_folding
from armrt.ir.tensor import Array

SMALL_BYTES = 1024
_LARGEST_TABLE_BYTES = 1 << 16  # the most that a table may take if a lowering computes it for each variant
_DEEPEST_LAZY = 8  # bounds the recursion, and the work repeated where lazy constants share parts

_interned: Interned[Constant] = Interned()


def _owner_of(array: Array) -> object:
    """What holds the array's memory, or None if NumPy does."""
    owner: object = array
    while isinstance(owner, np.ndarray | memoryview):
        owner = owner.obj if isinstance(owner, memoryview) else owner.base
    return owner


class Constant:
    """An immutable array. Hash and equality are by identity, so it serves as a cache key."""

    __slots__ = ("__weakref__", "_depth", "_stored", "array", "key")
    key: Hashable

    def __init__(self, array: Callable[[], Array], stored: int = 0, depth: int = 0) -> None:
        self.array = array
        """Returns the data, perhaps by computing it anew. It may be strided; never write to it."""
        self._stored = stored
        """How many stored elements, such as a file's weights, it is derived from."""
        self._depth = depth

    @staticmethod
    def of(array: Array) -> Constant:
        """Wraps an array. A small one is copied and interned; a large one, or a view of a file, is held as it is."""
        if array.nbytes > SMALL_BYTES and (array.nbytes > _LARGEST_TABLE_BYTES or _owner_of(array) is not None):
            return Constant(lambda: array, array.size)
        key = (array.dtype, array.shape, array.tobytes())
        found = _interned.get(key)
        if found is None:
            copy = np.ndarray(array.shape, array.dtype, key[2])
            found = _interned.add(key, Constant(lambda: copy, copy.size))
        return found

    @staticmethod
    def derived(
        method: Hashable, sources: Sequence[Constant], compute: Callable[..., Array], nbytes: int, work: int
    ) -> Constant:
        """The constant `compute(*arrays of sources)`, which costs `work` elements to compute.

        `method` identifies `compute`: the same method and sources give the same constant.
        """
        stored = sum([source._stored for source in set(sources)])
        check_folding(work, stored)

        def evaluate() -> Array:
            return compute(*(source.array() for source in sources))

        if nbytes <= SMALL_BYTES:
            return Constant.of(evaluate())
        key = (method, *sources)
        found = _interned.get(key)
        if found is None:
            depth = 1 + max((source._depth for source in sources), default=0)
            if depth <= _DEEPEST_LAZY:
                return _interned.add(key, Constant(evaluate, stored, depth))
            array = evaluate()
            found = _interned.add(key, Constant(lambda: array, array.size))
        return found
