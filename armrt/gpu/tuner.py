"""Picks each launch's variant and work group by timing them on the device, and remembers the winners."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyopencl as cl

from armrt.gpu.builder import Task
from armrt.gpu.cache import DeviceCache
from armrt.gpu.code import Kernel
from armrt.gpu.device import Device
from armrt.gpu.launch import Launch, Wish, work_group
from armrt.gpu.workspace import Layout, Workspace, seconds

_LEVELS = ("off", "quick", "full")
_WISHES = {
    "quick": [Wish(), Wish(32, 4), Wish(64, 64), Wish(128, 8), Wish(256, 16)],
    "full": [Wish(), *(Wish(threads, width) for threads in (16, 32, 64, 128, 256) for width in (2, 8, 32))],
}
_TRIALS = 3
_MARGIN = 0.97  # a rival must win by more than noise


class _Choice(NamedTuple):
    level: str = "off"
    variant: int = 0
    threads: int = Wish().threads
    width: int = Wish().width


class Tuner:
    """Chooses the launches of one model, for each set of input shapes."""

    def __init__(self, device: Device, level: str, cache: DeviceCache) -> None:
        self._device = device
        self._level = level
        self._cache = cache
        self._in_use: defaultdict[Hashable, set[str]] = defaultdict(set)
        """The names of the kernels that each layer has been given."""

    def launches(self, tasks: Sequence[Task], likely: Sequence[Kernel], layout: Layout) -> list[Launch]:
        """A launch for each task, whose first variants are `likely`. Earlier results are used at any level."""
        keys = [_key(task, kernel) for task, kernel in zip(tasks, likely, strict=True)]
        choices = {key: _Choice(*self._cache.note(key) or ()) for key in keys}
        wanting = {
            key: task
            for key, task in zip(keys, tasks, strict=True)
            if _LEVELS.index(choices[key].level) < _LEVELS.index(self._level)
        }
        if wanting:
            self._device.prepare(likely, self._cache)
            winners = _race(self._device, list(wanting.values()), layout, self._level)
            for key, choice in zip(wanting, winners, strict=True):
                choices[key] = choice
                self._cache.add_notes({key: list(choice)})
        launches = []
        for key, task, first in zip(keys, tasks, likely, strict=True):
            level, variant, threads, width = choices[key]
            kernel = self._already_built(task, first) if level == "off" else task.variants[variant]()
            launches.append(Launch(kernel, Wish(threads, width), task.work))
        for task, launch in zip(tasks, launches, strict=True):
            self._in_use[task.step.layers, task.step.op].add(launch.kernel.name)
        return launches

    def _already_built(self, task: Task, likely: Kernel) -> Kernel:
        """A layer keeps its variant for a new shape, since a build takes seconds where a better tile saves little."""
        names = self._in_use[task.step.layers, task.step.op]
        if not names or likely.name in names:
            return likely
        return next((kernel for make in task.variants[1:] if (kernel := make()).name in names), likely)


def _key(task: Task, kernel: Kernel) -> str:
    """What the time depends on. Scales and places in memory are left out, so that models share results."""
    sizes = [int(argument) for argument in kernel.arguments if isinstance(argument, np.int32)]
    return f"tuning {kernel.name} {len(task.variants)} {kernel.grid} {sizes}"


def _race(device: Device, tasks: Sequence[Task], layout: Layout, level: str) -> Iterator[_Choice]:
    from tqdm import tqdm  # type: ignore[import-untyped]  # noqa: PLC0415 - only tuning pays for the import

    workspace = Workspace(device, layout, profiles=True)
    for task in tqdm(tasks, f"Tuning for {device.handle.name}", unit="layer", leave=False, disable=None):
        kernels = [variant() for variant in task.variants[: None if level == "full" else 1]]
        device.prepare(kernels, None)
        best, least = _Choice(level), float("inf")
        for variant, kernel in enumerate(kernels):
            launches = (Launch(kernel, wish, task.work) for wish in reversed(_WISHES[level]))
            distinct = {work_group(launch, device.traits, launch.wish.threads): launch for launch in launches}
            for launch in sorted(distinct.values(), key=lambda launch: launch.wish != Wish()):
                if (taken := _time(workspace, launch)) < _MARGIN * least:
                    best, least = _Choice(level, variant, *launch.wish), taken
        yield best


def _time(workspace: Workspace, launch: Launch) -> float:
    bound = workspace.bind(launch)
    try:
        trials = [bound.enqueue(workspace.queue) for _ in range(_TRIALS)]
        workspace.queue.finish()
    except cl.Error:  # a variant may need more registers than its work group can have
        return float("inf")
    return min(map(seconds, trials))
