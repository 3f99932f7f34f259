# The memory that a model's steps work in.

from armrt._support.limits import check_memory, most_memory


cdef enum:
    SMALL_ARENA_BYTES = 1 << 20  # never worth giving back
    SMALL_CALLS = 16  # in a row that need under half of the arena, after which it shrinks


cdef class Arena:
    """It grows to what a call needs, and shrinks after a run of much smaller calls. What it holds survives both.

    `memory_limit` covers the arena, the outputs of a call, and `other_bytes`, which are the weights and the state.
    """

    def __init__(self, memory_limit=None, other_bytes=0):
        self._memory_limit = memory_limit
        self.count_other(other_bytes)

    def count_other(self, nbytes):
        self._other_bytes, self.allowance = nbytes, most_memory(self._memory_limit) - nbytes

    def resize(self, Py_ssize_t nbytes):
        try:
            if self._memory is None:
                self._memory = Pages(max(nbytes, 1))
            else:
                (<Pages?>self._memory).resize(max(nbytes, 1))
        except OSError as error:
            raise MemoryError(f"the system refused an arena of {nbytes:,} bytes") from error

    cdef int fit(self, int64_t nbytes) except -1:
        self.resize(nbytes)
        self.address, self.capacity = address_of(self._memory), len(self._memory)
        return 0

    cdef int refuse(self, int64_t nbytes) except -1:
        check_memory(self._other_bytes + nbytes, self._memory_limit)
        return 0

    cdef int note_call(self, int64_t top) except -1:
        if self.capacity <= SMALL_ARENA_BYTES or 2 * top > self.capacity:
            self._small_calls = self._small_peak = 0
            return 0
        self._small_calls += 1
        self._small_peak = max(self._small_peak, top)
        if self._small_calls >= SMALL_CALLS:
            self._small_calls = 0
            self.fit(self._small_peak)
        return 0
