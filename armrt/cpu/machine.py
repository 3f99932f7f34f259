"""What lowering knows of the CPU: its micro-kernels, its threads and its caches."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from armrt._kernels import targets
from armrt.backend import Options
from armrt.cpu import topology
from armrt.errors import require

TARGET_VARIABLE = "ARMRT_TARGET"
_LEAST_TASK_CYCLES = 8_000  # handing work to another core costs about a thousand
_TASKS_PER_THREAD = 8  # enough for a fast core to take up the slack of a slow one


class MicroKernel(NamedTuple):
    """An inner loop in C, and the tile that it computes."""

    target: str
    name: str
    address: int
    rows: int
    columns: int
    depth: int

    def __str__(self) -> str:
        return f"{self.name} ({self.target})"


@cache
def _kernels_by_target() -> dict[str, dict[str, MicroKernel]]:
    """Each target inherits the kernels of the one before it."""
    tables: dict[str, dict[str, MicroKernel]] = {}
    table: dict[str, MicroKernel] = {}
    for kernel in map(MicroKernel._make, targets.kernels()):
        if kernel.target not in tables:
            table = tables[kernel.target] = dict(table)
        table[kernel.name] = kernel
    return tables


def kernels_of(target: str) -> Mapping[str, MicroKernel]:
    return _kernels_by_target()[target]


def runnable_targets() -> list[str]:
    """The kernel targets that this build has and this CPU can run, the best last."""
    return [target for target in _kernels_by_target() if targets.can_run(target)]


def chosen_target() -> str:
    """The best target, or the one that the environment forces."""
    runnable = runnable_targets()
    target = os.environ.get(TARGET_VARIABLE) or runnable[-1]
    require(target in runnable, f"{TARGET_VARIABLE} is {target!r}, but this CPU can only run {', '.join(runnable)}")
    return target


def divide_up(count: int, size: int) -> int:
    return -(-count // size)


def round_up(count: int, size: int) -> int:
    return divide_up(count, size) * size


@dataclass(frozen=True)
class Machine:
    target: str
    threads: int
    l1_bytes: int
    l2_bytes: int
    precision: str
    schedule: str
    """The in-order core whose hand-scheduled loops suit this one, or nothing."""

    @staticmethod
    def detect(options: Options) -> Machine:
        target, threads = chosen_target(), options.threads or topology.default_threads()
        core = topology.design()
        schedule = "" if not core.is_in_order else "a55" if targets.can_run("neon_dot") else "a53"
        return Machine(target, threads, *topology.cache_bytes(), options.precision, schedule)

    @property
    def kernels(self) -> Mapping[str, MicroKernel]:
        return kernels_of(self.target)

    @property
    def uses_half(self) -> bool:
        return self.precision == "fp16" and "gemm_f16" in self.kernels

    def scheduled(self, name: str) -> MicroKernel:
        """A micro-kernel, in the form that is scheduled for this core if it has one."""
        return self.kernels.get(f"{name}_{self.schedule}", self.kernels[name])

    def tasks_for(self, cycles: float) -> int:
        """How many tasks a step of roughly this cost is worth. A small one stays on the caller."""
        tasks = min(int(cycles // _LEAST_TASK_CYCLES), self.threads * _TASKS_PER_THREAD)
        if self.threads == 1 or tasks < 2:
            return 1
        return tasks if tasks < self.threads else tasks - tasks % self.threads

    def split(self, units: int, cycles: float) -> tuple[int, int]:
        """Divides `units` of work, which cost `cycles` in all: the units in each task, and the tasks."""
        each = max(divide_up(units, self.tasks_for(cycles)), 1)
        return each, divide_up(units, each)
