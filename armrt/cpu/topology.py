"""How many cores to use, and how large their caches are."""

from __future__ import annotations

import os


def default_threads() -> int:
    return len(os.sched_getaffinity(0))


def cache_bytes() -> tuple[int, int]:
    """The first-level data cache, and one core's share of the second level."""
    return 32 << 10, 512 << 10
