"""Which cores the process may use, how many threads they are worth, and how large their caches are."""

from __future__ import annotations

import os
from collections.abc import Iterator
from functools import cache, partial
from typing import Any

from armrt.errors import require

CACHE_VARIABLES = ("ARMRT_L1_KIB", "ARMRT_L2_KIB")
_CACHE_LIMITS_KIB = range(4, (1 << 16) + 1)
_READ_BYTES = 4096

# By implementer and part number, as in the kernel's asm/cputype.h: the name, whether it is in order, and the KiB of
# its first cache and of its share of the second. Those are common boards', for kernels that do not list the real ones.
_DESIGNS = {
    (0x41, 0xC07): ("Cortex-A7", True, 32, 128),
    (0x41, 0xD03): ("Cortex-A53", True, 32, 128),
    (0x41, 0xD04): ("Cortex-A35", True, 32, 64),
    (0x41, 0xD05): ("Cortex-A55", True, 32, 128),
    (0x41, 0xD46): ("Cortex-A510", True, 32, 128),
    (0x41, 0xD80): ("Cortex-A520", True, 32, 128),
    (0x41, 0xD07): ("Cortex-A57", False, 32, 512),
    (0x41, 0xD08): ("Cortex-A72", False, 32, 256),
    (0x41, 0xD09): ("Cortex-A73", False, 32, 256),
    (0x41, 0xD0A): ("Cortex-A75", False, 64, 256),
    (0x41, 0xD0B): ("Cortex-A76", False, 64, 512),
    (0x41, 0xD0D): ("Cortex-A77", False, 64, 256),
    (0x41, 0xD41): ("Cortex-A78", False, 64, 256),
    (0x41, 0xD42): ("Cortex-A78AE", False, 64, 256),
    (0x41, 0xD4B): ("Cortex-A78C", False, 64, 256),
    (0x41, 0xD47): ("Cortex-A710", False, 32, 256),
    (0x41, 0xD81): ("Cortex-A720", False, 64, 512),
    (0x41, 0xD0C): ("Neoverse-N1", False, 64, 1024),
    (0x41, 0xD49): ("Neoverse-N2", False, 64, 1024),
    (0x41, 0xD40): ("Neoverse-V1", False, 64, 1024),
    (0x41, 0xD4F): ("Neoverse-V2", False, 64, 1024),
    (0x4E, 0x004): ("Carmel", False, 64, 1024),
}


class Core:
    def __init__(
        self, number: int, capacity: int, design: str, is_in_order: bool = False, l1_kib: int = 32, l2_kib: int = 256
    ) -> None:
        self.number, self.design, self.is_in_order = number, design, is_in_order
        self.capacity = capacity
        """The scheduler's rating of its speed, or 0 where there is none."""
        self.usual_caches = {1: l1_kib, 2: l2_kib}


class Topology:
    """What /proc and /sys under `root` say of the `allowed` cores. Any of their files may be absent."""

    def __init__(self, root: str | os.PathLike[str], allowed: frozenset[int]) -> None:
        cpus, designs = f"{root}/sys/devices/system/cpu", _designs(_read(f"{root}/proc/cpuinfo"))
        self.cores = [
            Core(number, int(_read(f"{cpus}/cpu{number}/cpu_capacity") or 0), *designs.get(number, ("unknown",)))
            for number in sorted(allowed)
        ]
        # A little core that takes a task finishes it long after the rest, and the next step has to wait.
        ranked = sorted(self.cores, key=lambda core: (core.is_in_order, -core.capacity))
        best = ranked[0]
        self.big_cores = [x for x in ranked if x.is_in_order == best.is_in_order and 2 * x.capacity >= best.capacity]
        """Those that are worth a thread, the fastest first."""
        kib = best.usual_caches | _data_caches(f"{cpus}/cpu{best.number}/cache")
        self.cache_bytes, self._root = (kib[1] << 10, kib[2] << 10), os.fspath(root)

    @property
    def quota(self) -> float | None:
        """How many cores' worth of time a container allows."""
        return min(_quotas(self._root), default=None)

    @property
    def threads(self) -> int:
        """A quota is rounded down: a process that exceeds it is stopped until the next period."""
        quota = self.quota
        return len(self.big_cores) if quota is None else max(min(len(self.big_cores), int(quota)), 1)

    @property
    def preferred_cores(self) -> int:
        """The big cores as `pool_prefer_cores` takes them, a bit for each, or 0 if any core will do."""
        mask = sum(1 << core.number for core in self.big_cores)
        return mask if len(self.big_cores) < len(self.cores) and mask < 1 << 64 else 0


@cache
def _survey(allowed: frozenset[int]) -> Topology:
    return Topology("", allowed)


def current() -> Topology:
    return _survey(frozenset(os.sched_getaffinity(0)))


def default_threads() -> int:
    return current().threads


def fastest_core() -> Core:
    """The one to tune for."""
    return current().big_cores[0]


def cache_bytes() -> tuple[int, int]:
    """The first-level data cache, and one core's share of the second level."""
    first, second = map(_overridden, CACHE_VARIABLES, current().cache_bytes)
    return first, second


def _overridden(variable: str, size: int) -> int:
    if not (text := os.environ.get(variable)):
        return size
    wanted = f"a number of KiB from {_CACHE_LIMITS_KIB[0]} to {_CACHE_LIMITS_KIB[-1]}"
    require(text.isdecimal() and int(text) in _CACHE_LIMITS_KIB, f"{variable} must be {wanted}, not {text!r}")
    return int(text) << 10


def _read(path: str) -> str:
    """`open` would make twice as many system calls."""
    try:
        file = os.open(path, os.O_RDONLY)
        try:
            return b"".join(iter(partial(os.read, file, _READ_BYTES), b"")).decode(errors="replace").strip()
        finally:
            os.close(file)
    except OSError as error:
        if error.errno is None:  # a signal's handler raised it
            raise
        return ""


def _designs(cpuinfo: str) -> dict[int, tuple[Any, ...]]:
    designs = {}
    for paragraph in cpuinfo.split("\n\n"):
        if not (number := _field(paragraph, "processor")).isdecimal():
            continue
        if listed := _field(paragraph, "CPU part"):
            maker, part = int(_field(paragraph, "CPU implementer"), 16), int(listed, 16)
            designs[int(number)] = _DESIGNS.get((maker, part), (f"implementer {maker:#x} part {part:#x}",))
        else:
            designs[int(number)] = (_field(paragraph, "model name") or "unknown",)
    return designs


def _field(paragraph: str, name: str) -> str:
    return f"\n{paragraph}".partition(f"\n{name}\t")[2].partition("\n")[0].partition(": ")[2]


def _data_caches(folder: str) -> dict[int, int]:
    """One core's share in KiB of each of the first two levels that has a size listed."""
    found, number = {}, 0
    while 2 not in found and (kind := _read(f"{folder}/index{number}/type")):
        entry, number = f"{folder}/index{number}", number + 1
        if kind == "Instruction" or (level := _read(f"{entry}/level")) not in ("1", "2"):
            continue
        if kib := int(_read(f"{entry}/size").removesuffix("K") or 0):
            found[int(level)] = kib if level == "1" else kib // _count_cpus(_read(f"{entry}/shared_cpu_list") or "0")
    return found


def _count_cpus(listing: str) -> int:
    """The length of a list such as "0-3,8"."""
    spans = [span.split("-") for span in listing.split(",")]
    return sum(int(span[-1]) - int(span[0]) + 1 for span in spans)


def _quotas(root: str) -> Iterator[float]:
    """The limits of the process's control group and of its ancestors, in cores.

    A container may see its own group at the top of the tree, under its full name or not, and so the
    walk always ends there.
    """
    for line in _read(f"{root}/proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers:  # version 2
            tree, files = f"{root}/sys/fs/cgroup", ["cpu.max"]
        elif "cpu" in controllers.split(","):
            tree, files = f"{root}/sys/fs/cgroup/cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        parts = group.split("/")
        for folder in ("/".join([tree, *parts[:depth]]) for depth in range(1, len(parts) + 1)):
            words = [word for name in files for word in _read(f"{folder}/{name}").split()]
            if len(words) == 2 and words[0].isdecimal():  # no limit is "max" or -1
                yield int(words[0]) / int(words[1])
