"""The memory that a model's steps work in."""

from __future__ import annotations

import mmap

from armrt._kernels import engine
from armrt._support.limits import check_memory, most_memory


class Arena(engine.Arena):
    """It grows to what a call needs, and shrinks after a run of much smaller calls. What it holds survives both.

    `memory_limit` covers the arena, the outputs of a call, and `other_bytes`, which are the weights and the state.
    """

    def __init__(self, memory_limit: int | None = None, other_bytes: int = 0) -> None:
        self._memory: mmap.mmap | None = None
        self._memory_limit = memory_limit
        self.count_other(other_bytes)

    def count_other(self, nbytes: int) -> None:
        self._other_bytes, self.allowance = nbytes, most_memory(self._memory_limit) - nbytes

    def refuse(self, nbytes: int) -> None:
        check_memory(self._other_bytes + nbytes, self._memory_limit)

    def resize(self, nbytes: int) -> None:
        nbytes = max(nbytes, 1)
        self._hold(None)
        try:
            if self._memory is None:
                self._memory = mmap.mmap(-1, nbytes, mmap.MAP_PRIVATE | mmap.MAP_POPULATE)  # quicker than faults
            else:
                self._memory.resize(nbytes)
        except OSError as error:
            raise MemoryError(f"the system refused an arena of {nbytes:,} bytes") from error
        finally:
            self._hold(self._memory)
