"""Runs a program: arguments are bound once, and a run enqueues everything and then waits once."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice, starmap
from typing import NamedTuple

import numpy as np
import pyopencl as cl

from armrt.backend import Memory, PlannedBlock, Step
from armrt.errors import InputError
from armrt.gpu.code import Offset
from armrt.gpu.device import Device
from armrt.gpu.launch import Launch
from armrt.gpu.ports import Port, Ports
from armrt.gpu.views import Storage
from armrt.gpu.workspace import Layout, Workspace, seconds
from armrt.ir.tensor import Array, Shape

_FLUSH_EVERY = 16  # launches. A Mali starts only at a flush, and can work while the rest are enqueued


class Program(NamedTuple):
    """What clones share. The layout's ports are the inputs, the outputs, and perhaps a flag for bad indices."""

    device: Device
    launches: Sequence[Launch]
    steps: Sequence[Step]
    layout: Layout
    inputs: int
    index_limits: Sequence[Shape]
    shows_copies: bool
    """Whether the steps begin and end with the copies to and from the device."""


class _Session:
    """A program bound to memory of its own, and for each run to what it can borrow of the caller's."""

    def __init__(self, program: Program, profiles: bool) -> None:
        self._program = program
        self._workspace = workspace = Workspace(program.device, program.layout, profiles)
        self._launches = [workspace.bind(launch) for launch in program.launches]
        calls = [(workspace.queue, launch.kernel, *piece) for launch in self._launches for piece in launch.pieces]
        self._batches = [calls[first : first + _FLUSH_EVERY] for first in range(0, len(calls), _FLUSH_EVERY)]
        self._ports = Ports(program.device, workspace, program.layout.ports, program.inputs)
        self._points_at_own = [True] * len(program.layout.ports)
        uses: defaultdict[Storage, list[tuple[int, int, Storage | Offset]]] = defaultdict(list)
        for number, launch in enumerate(program.launches):
            for place, argument in enumerate(launch.kernel.arguments):
                if isinstance(argument, Storage | Offset):
                    storage = argument.storage if isinstance(argument, Offset) else argument
                    uses[storage].append((number, place, argument))
        self._uses = [uses[storage] for storage in program.layout.ports]
        """For each port, the launches that take its buffer or an offset into it, and as which argument."""
        self._fault = np.zeros(1, np.int32)

    def run(self, arrays: Sequence[Array]) -> list[cl.Event]:
        """Gives an event for each piece of each launch."""
        queue, index_limits = self._workspace.queue, self._program.index_limits
        events: list[cl.Event] = []
        try:
            crossings = self._ports.for_run(arrays, self._fault)
            for index, (port, array) in enumerate(crossings):
                self._point_at(index, port)
                port.before(array)
            for batch in self._batches:
                events += starmap(cl.enqueue_nd_range_kernel, batch)
                queue.flush()
            for port, array in crossings:
                port.after(array)
        finally:
            queue.finish()  # even after Ctrl-C, since the device may be writing to memory that is about to be freed
            self._ports.end_run()
        for port, array in crossings:
            port.finish(array)
        if self._fault[0]:
            raise InputError(f"an index is out of range for {list(index_limits[self._fault[0] - 1])}")
        return events

    def time_launches(self, arrays: Sequence[Array]) -> list[float]:
        events = iter(self.run(arrays))
        return [seconds(islice(events, len(launch.pieces))) for launch in self._launches]

    def copy_reasons(self) -> Iterator[tuple[int, str]]:
        """For each array of the last run that had to be copied, the first launch that uses it, and why."""
        for port, copy in self._ports.copies.items():
            for number, _, _ in self._uses[port][:1]:
                yield number, str(copy)

    def _point_at(self, index: int, port: Port) -> None:
        """Only the session's own ports are remembered, so that it keeps no memory of the caller's in use."""
        is_own = port is self._ports.own[index]
        if not (is_own and self._points_at_own[index]):
            for number, place, argument in self._uses[index]:
                value = argument.past(port.offset) if isinstance(argument, Offset) else port.buffer
                self._launches[number].kernel.set_arg(place, value)
        self._points_at_own[index] = is_own


class Executable:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._sessions: dict[bool, _Session] = {}

    @property
    def steps(self) -> Sequence[Step]:
        return self._program.steps

    @property
    def memory(self) -> Memory:
        return self._program.layout.memory

    @property
    def blocks(self) -> list[PlannedBlock]:
        before = int(self._program.shows_copies)
        return [x._replace(first=before + x.first, last=before + x.last) for x in self._program.layout.blocks]

    @property
    def copy_reasons(self) -> list[tuple[int, str]]:
        before, session = int(self._program.shows_copies), self._sessions.get(False)
        return [(before + step, reason) for step, reason in session.copy_reasons()] if session else []

    def run(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        with self._session(profiles=False) as session:
            session.run([*inputs, *outputs])

    def time_steps(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> list[float]:
        """Kernels are timed by the device. The two copies share the rest, which is the price of going there."""
        with self._session(profiles=True) as session:
            start = time.perf_counter()
            kernels = session.time_launches([*inputs, *outputs])
            copy = max(time.perf_counter() - start - sum(kernels), 0) / 2
        return [copy, *kernels, copy] if self._program.shows_copies else kernels

    def clone(self) -> Executable:
        return Executable(self._program)

    @contextmanager
    def _session(self, profiles: bool) -> Iterator[_Session]:
        """A run that fails, or is interrupted, leaves its session in no known state, so only a good one is kept."""
        with self._program.device.errors("running the model"):
            session = self._sessions.pop(profiles, None) or _Session(self._program, profiles)
            yield session
        self._sessions[profiles] = session
