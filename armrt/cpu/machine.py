"""What lowering knows of the CPU: its micro-kernels, its threads and its caches."""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import cache

from armrt._kernels import engine
from armrt._support import topology
from armrt._support.records import Frozen, NamedTuple
from armrt.backend import Options
from armrt.errors import require

TARGET_VARIABLE = "ARMRT_TARGET"
_LEAST_TASK_CYCLES = 8_000  # handing work to another core costs about a thousand


class MicroKernel(NamedTuple):
    """An inner loop in C, and the tile that it computes."""

    target: str
    name: str
    number: int
    """How a program names it."""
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
    for kernel in map(MicroKernel._make, engine.micro_kernels()):
        if kernel.target not in tables:
            table = tables[kernel.target] = dict(table)
        table[kernel.name] = kernel
    return tables


def kernels_of(target: str) -> Mapping[str, MicroKernel]:
    return _kernels_by_target()[target]


@cache
def _neon32_with_denormals() -> Mapping[str, MicroKernel]:
    """32-bit NEON always flushes denormals, so scalar code takes over from it, except in the tiled kernels."""
    scalar = {name: x for name, x in kernels_of("scalar").items() if "f32" in name and not x.columns}
    return {**kernels_of("neon32"), **scalar}


def chosen_target() -> str:
    """The best target, or the one that the environment forces."""
    runnable = engine.runnable_targets()
    target = os.environ.get(TARGET_VARIABLE) or runnable[-1]
    require(target in runnable, f"{TARGET_VARIABLE} is {target!r}, but this CPU can only run {', '.join(runnable)}")
    return target


def divide_up(count: int, size: int) -> int:
    return (count + size - 1) // size


def round_up(count: int, size: int) -> int:
    return divide_up(count, size) * size


class Machine(Frozen):
    target: str
    threads: int
    l1_bytes: int
    l2_bytes: int
    precision: str
    schedule: str
    """The in-order core whose hand-scheduled loops suit this one, or nothing."""
    keeps_denormals: bool = False

    @staticmethod
    def detect(options: Options) -> Machine:
        target, threads = chosen_target(), options.threads or topology.default_threads()
        engine.prefer_cores(topology.current().preferred_cores)
        core = topology.fastest_core()
        schedule = "" if not core.is_in_order else "a55" if engine.can_run("neon_dot") else "a53"
        return Machine(target, threads, *topology.cache_bytes(), options.precision, schedule)

    @property
    def kernels(self) -> Mapping[str, MicroKernel]:
        return _neon32_with_denormals() if self.keeps_denormals and self.target == "neon32" else kernels_of(self.target)

    @property
    def uses_half(self) -> bool:
        return self.precision == "fp16" and "gemm_f16" in self.kernels

    def scheduled(self, name: str) -> MicroKernel:
        """A micro-kernel, in the form that is scheduled for this core if it has one."""
        plain = self.kernels[name]
        kernel = self.kernels.get(f"{name}_{self.schedule}", plain)
        return kernel if kernel.target == plain.target else plain  # newer instructions gain more than a schedule

    def number_of(self, name: str) -> int:
        """The number of a micro-kernel, or -1 if this target has none of that name."""
        return self.kernels[name].number if name in self.kernels else -1

    @property
    def limits(self) -> dict[str, int]:
        """What the engine and a kernel's `reshape` know of the machine."""
        caches = {"l1_bytes": self.l1_bytes, "l2_bytes": self.l2_bytes}
        return {
            "threads": self.threads,
            **caches,
            "least_task_cycles": _LEAST_TASK_CYCLES,
            "keeps_denormals": self.keeps_denormals,
        }
