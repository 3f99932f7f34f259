"""Which cores the process may use, how many threads they are worth, and how large their caches are."""

from __future__ import annotations

import os
from collections.abc import Iterator
from functools import cache
from itertools import count

from armrt._support.records import NamedTuple
from armrt.errors import require

CACHE_VARIABLES = ("ARMRT_L1_KIB", "ARMRT_L2_KIB")
_CACHE_LIMITS_KIB = range(4, (1 << 16) + 1)
_CPUINFO_FIELDS = ("processor", "CPU implementer", "CPU part", "model name")


class Design(NamedTuple):
    """A kind of core. Its caches are those of common boards, for kernels that do not list the real ones."""

    name: str
    is_in_order: bool = False
    l1_kib: int = 32
    l2_kib: int = 256  # one core's share


# By implementer and part number, as in the kernel's asm/cputype.h.
_DESIGNS = {
    (0x41, 0xC07): Design("Cortex-A7", True, 32, 128),
    (0x41, 0xD03): Design("Cortex-A53", True, 32, 128),
    (0x41, 0xD04): Design("Cortex-A35", True, 32, 64),
    (0x41, 0xD05): Design("Cortex-A55", True, 32, 128),
    (0x41, 0xD46): Design("Cortex-A510", True, 32, 128),
    (0x41, 0xD80): Design("Cortex-A520", True, 32, 128),
    (0x41, 0xD07): Design("Cortex-A57", False, 32, 512),
    (0x41, 0xD08): Design("Cortex-A72", False, 32, 256),
    (0x41, 0xD09): Design("Cortex-A73", False, 32, 256),
    (0x41, 0xD0A): Design("Cortex-A75", False, 64, 256),
    (0x41, 0xD0B): Design("Cortex-A76", False, 64, 512),
    (0x41, 0xD0D): Design("Cortex-A77", False, 64, 256),
    (0x41, 0xD41): Design("Cortex-A78", False, 64, 256),
    (0x41, 0xD42): Design("Cortex-A78AE", False, 64, 256),
    (0x41, 0xD4B): Design("Cortex-A78C", False, 64, 256),
    (0x41, 0xD47): Design("Cortex-A710", False, 32, 256),
    (0x41, 0xD81): Design("Cortex-A720", False, 64, 512),
    (0x41, 0xD0C): Design("Neoverse-N1", False, 64, 1024),
    (0x41, 0xD49): Design("Neoverse-N2", False, 64, 1024),
    (0x41, 0xD40): Design("Neoverse-V1", False, 64, 1024),
    (0x41, 0xD4F): Design("Neoverse-V2", False, 64, 1024),
    (0x4E, 0x004): Design("Carmel", False, 64, 1024),
}


class Core(NamedTuple):
    number: int
    design: Design
    capacity: int  # the scheduler's rating of its speed, or 0 where there is none


class Topology(NamedTuple):
    cores: tuple[Core, ...]  # those that the process may run on
    big_cores: tuple[Core, ...]  # those of them worth a thread, the fastest first
    cache_bytes: tuple[int, int]
    root: str  # where /proc and /sys are

    @property
    def quota(self) -> float | None:
        """How many cores' worth of time a container allows."""
        return min(_quotas(self.root), default=None)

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


def current() -> Topology:
    return survey("", frozenset(os.sched_getaffinity(0)))


def default_threads() -> int:
    return current().threads


def design() -> Design:
    """The kind of core to tune for: that of the fastest on offer."""
    return current().big_cores[0].design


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


@cache
def survey(root: str | os.PathLike[str], allowed: frozenset[int]) -> Topology:
    """What /proc and /sys under `root` say of the `allowed` cores. Any of their files may be absent."""
    cpus = f"{root}/sys/devices/system/cpu"
    designs = _designs(_read(f"{root}/proc/cpuinfo"))
    cores = tuple(
        Core(number, designs.get(number, Design("unknown")), int(_read(f"{cpus}/cpu{number}/cpu_capacity") or 0))
        for number in sorted(allowed)
    )
    # A little core that takes a task finishes it long after the rest, and the next step has to wait.
    ranked = sorted(cores, key=lambda core: (core.design.is_in_order, -core.capacity))
    best = ranked[0]
    big_cores = tuple(
        core
        for core in ranked
        if core.design.is_in_order == best.design.is_in_order and 2 * core.capacity >= best.capacity
    )
    kib = {1: best.design.l1_kib, 2: best.design.l2_kib} | dict(_data_caches(f"{cpus}/cpu{best.number}/cache"))
    return Topology(cores, big_cores, (kib[1] << 10, kib[2] << 10), os.fspath(root))


def _read(path: str) -> str:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read().decode(errors="replace").strip()
    except OSError as error:
        if error.errno is None:  # a signal's handler raised it
            raise
        return ""


def _designs(cpuinfo: str) -> dict[int, Design]:
    designs = {}
    for paragraph in cpuinfo.split("\n\n"):
        lines = [line.partition(": ") for line in paragraph.splitlines() if line.startswith(_CPUINFO_FIELDS)]
        fields = {name.strip(): text for name, _, text in lines}
        if not fields.get("processor", "").isdecimal():
            continue
        if "CPU part" in fields:
            maker, part = int(fields["CPU implementer"], 16), int(fields["CPU part"], 16)
            design = _DESIGNS.get((maker, part), Design(f"implementer {maker:#x} part {part:#x}"))
        else:
            design = Design(fields.get("model name", "unknown"))
        designs[int(fields["processor"])] = design
    return designs


def _data_caches(folder: str) -> Iterator[tuple[int, int]]:
    """Each of the first two levels that has a size listed, with one core's share of it in KiB."""
    for entry in (f"{folder}/index{number}" for number in count()):
        if (level := _read(f"{entry}/level")) not in ("1", "2"):
            return
        if _read(f"{entry}/type") != "Instruction" and (kib := int(_read(f"{entry}/size").removesuffix("K") or 0)):
            yield int(level), kib if level == "1" else kib // _count_cpus(_read(f"{entry}/shared_cpu_list") or "0")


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
