"""Data that is known before a run.

Constants are interned: asking twice for the same one gives the same object. A large one that derives
from others is lazy. Together these let a new variant rebuild the graph and find its
weights already packed, without computing or even reading them again.
"""

import numpy as np

from armrt._support.interning import Interned
from armrt._support.limits import check_folding

SMALL_BYTES = 1024


cdef enum:
    LARGEST_TABLE_BYTES = 1 << 16  # the most that a table may take if a lowering computes it for each variant
    DEEPEST_LAZY = 8  # bounds the recursion, and the work repeated where lazy constants share parts

cdef object interned = Interned().item, ndarray = np.ndarray


cpdef foreign_owner(owner):
    """What holds an array's memory, or None if NumPy does."""
    while isinstance(owner, (ndarray, memoryview)):
        owner = owner.obj if isinstance(owner, memoryview) else owner.base
    return owner


cdef class Constant:
    """An immutable array: `function(*arguments, *arrays of sources)`.

    Hash and equality are by identity, so it serves as a cache key.
    """

    cdef readonly object function
    cdef readonly tuple arguments, sources
    cdef public object key
    cdef object stored  # how many elements of real data are behind it
    cdef int depth
    cdef object __weakref__

    def __init__(self, function, tuple arguments=(), tuple sources=(), stored=0):
        cdef Constant source
        self.function, self.arguments, self.sources, self.stored = function, arguments, sources, stored
        for source in sources:
            self.depth = max(self.depth, source.depth + 1)

    cpdef array(self):
        """The data, perhaps computed anew. It may be strided; never write to it."""
        return computed(self.function, self.arguments, self.sources)

    @staticmethod
    def of(array):
        """Wraps an array. A small one is copied and interned; a large one, or a view of a file, is held as it is."""
        nbytes = array.nbytes
        if nbytes > SMALL_BYTES and (nbytes > LARGEST_TABLE_BYTES or foreign_owner(array) is not None):
            return held(array)
        key = (array.shape, array.dtype, array.tobytes())
        return interned(key, Constant, ndarray, key, (), array.size)

    @staticmethod
    def derived(function, tuple arguments, tuple sources, nbytes, work):
        """The function must be pure. `work` is in elements."""
        stored = sum([(<Constant?>source).stored for source in set(sources)])
        check_folding(work, stored)
        if nbytes <= SMALL_BYTES:
            return Constant.of(computed(function, arguments, sources))
        return interned((function, arguments, sources), _shallow, function, arguments, sources, stored)


cdef computed(function, tuple arguments, tuple sources):
    return function(*arguments, *[(<Constant>source).array() for source in sources])


cdef Constant held(array):
    return Constant(np.asarray, (array,), (), array.size)


def _shallow(*fields):
    cdef Constant made = Constant(*fields)
    return made if made.depth <= DEEPEST_LAZY else held(made.array())
