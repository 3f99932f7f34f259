"""Device memory: the plan of the arena, and the buffers of one executable."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple, cast

import numpy as np
import pyopencl as cl

from armrt import memory
from armrt._support.budget import reserve
from armrt.backend import Memory, PlannedBlock
from armrt.errors import DeviceError
from armrt.gpu.code import Kernel, Offset
from armrt.gpu.device import Device
from armrt.gpu.launch import Launch, Piece, pieces, work_group
from armrt.gpu.textures import TEXEL_LANES
from armrt.gpu.views import Storage
from armrt.ir.constant import Constant
from armrt.ir.tensor import FLOAT16, UINT8, Array

Flags = cl.mem_flags
_CONSTANT = cast("cl.mem_flags", Flags.READ_ONLY | Flags.COPY_HOST_PTR)


def _storages(kernel: Kernel) -> list[Storage]:
    return [argument for argument in kernel.arguments if isinstance(argument, Storage)]


class Arena(NamedTuple):
    nbytes: int
    offsets: Mapping[Storage, int]


class Layout(NamedTuple):
    """Where all of a program's storage is."""

    arenas: Sequence[Arena]
    ports: Sequence[Storage]
    """Inputs and outputs, each in a buffer of its own."""
    weights: Mapping[Storage, cl.Buffer | cl.Image]
    memory: Memory
    """Its arena includes the ports, since each set of shapes has its own."""
    blocks: Sequence[PlannedBlock]
    """The arenas one above another, with a step for each kernel."""


def plan(
    kernels: Sequence[Kernel],
    ports: Sequence[Storage],
    uploaded: Callable[[Constant, bool], cl.Buffer | cl.Image],
    largest_buffer: int,
) -> Layout:
    """One arena, unless it would be larger than the device lets a buffer be."""
    lifetimes: dict[Storage, memory.Buffer] = {}
    constants: dict[Storage, Constant] = {}
    for index, kernel in enumerate(kernels):
        for storage in _storages(kernel):
            if storage.constant:
                constants[storage] = storage.constant
            elif storage not in ports:
                lifetimes[storage] = (lifetimes.get(storage, (index,))[0], index + 1, storage.nbytes)

    def pack(members: Sequence[Storage]) -> tuple[list[Arena], int]:
        offsets, nbytes, bound = memory.pack([lifetimes[storage] for storage in members])
        if nbytes <= largest_buffer or len(members) == 1:
            return [Arena(nbytes, dict(zip(members, offsets, strict=True)))], bound
        return pack(members[::2])[0] + pack(members[1::2])[0], bound  # neighbours in time are what overlap

    arenas, bound = pack(list(lifetimes))
    *bases, arena_bytes = accumulate((arena.nbytes for arena in arenas), initial=0)
    blocks = [
        PlannedBlock(lifetimes[storage][0], lifetimes[storage][1] - 1, base + offset, storage.nbytes)
        for arena, base in zip(arenas, bases, strict=True)
        for storage, offset in arena.offsets.items()
    ]
    weight_bytes = sum({(constant, x.is_image): x.nbytes for x, constant in constants.items()}.values())
    port_bytes = sum(port.nbytes for port in ports)
    reserve(arena_bytes + port_bytes + weight_bytes)  # a Mali's memory is the host's
    weights = {storage: uploaded(constant, storage.is_image) for storage, constant in constants.items()}
    return Layout(arenas, ports, weights, Memory(arena_bytes + port_bytes, bound + port_bytes, weight_bytes), blocks)


def upload(device: Device, array: Array) -> cl.Buffer:
    data = as_bytes(np.ascontiguousarray(array)) if array.size else np.zeros(1, UINT8)
    return cl.Buffer(device.context, _CONSTANT, hostbuf=data)


def upload_image(device: Device, array: Array) -> cl.Image:
    """A row of the image for each run of the last axis."""
    texels = np.ascontiguousarray(array).reshape(-1, array.shape[-1] // TEXEL_LANES, TEXEL_LANES)
    channel = cl.channel_type.HALF_FLOAT if array.dtype == FLOAT16 else cl.channel_type.FLOAT
    form, (height, width, _) = cl.ImageFormat(cl.channel_order.RGBA, channel), texels.shape
    create = getattr(cl, "create_image", cl.Image)  # Debian 12's pyopencl has only the second
    return create(device.context, _CONSTANT, form, (width, height), hostbuf=texels)


def as_bytes(array: Array) -> Array:
    return array.reshape(-1).view(np.uint8)


class Bound(NamedTuple):
    """A kernel whose arguments are set."""

    kernel: cl.Kernel
    pieces: Sequence[Piece]

    def enqueue(self, queue: cl.CommandQueue) -> list[cl.Event]:
        return [cl.enqueue_nd_range_kernel(queue, self.kernel, *piece) for piece in self.pieces]


def seconds(events: Iterable[cl.Event]) -> float:
    """The device's time for finished commands of a queue that profiles."""
    return sum(event.profile.end - event.profile.start for event in events) * 1e-9


class Workspace:
    """The buffers of a layout, all zero at first, and a queue."""

    def __init__(self, device: Device, layout: Layout, profiles: bool) -> None:
        self._device = device
        properties = cl.command_queue_properties.PROFILING_ENABLE if profiles else 0
        self.queue = cl.CommandQueue(device.context, properties=properties)  # type: ignore[arg-type]
        self._places = {storage: (buffer, 0) for storage, buffer in layout.weights.items()}
        for arena in layout.arenas:
            buffer = self._allocate(arena.nbytes, 0)
            self._places.update({storage: (buffer, offset) for storage, offset in arena.offsets.items()})
        mappable = Flags.ALLOC_HOST_PTR if device.traits.shares_memory else 0
        self._places.update({port: (self._allocate(port.nbytes, mappable), 0) for port in layout.ports})

    def bind(self, launch: Launch) -> Bound:
        kernel = self._device.instance(launch.kernel)
        for index, argument in enumerate(launch.kernel.arguments):
            if isinstance(argument, Storage):
                kernel.set_arg(index, self._places[argument][0])
            elif isinstance(argument, Offset):
                kernel.set_arg(index, argument.past(self._places[argument.storage][1]))
            else:
                kernel.set_arg(index, argument)
        limit = kernel.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, self._device.handle)
        return Bound(kernel, pieces(launch, work_group(launch, self._device.traits, limit)))

    def buffer(self, port: Storage) -> cl.Buffer:
        return cast("cl.Buffer", self._places[port][0])

    def _allocate(self, nbytes: int, flags: int) -> cl.Buffer:
        """Drivers put off allocating until a buffer is used, so it is filled now, where a failure is plain."""
        try:
            buffer = cl.Buffer(self._device.context, Flags.READ_WRITE | flags, max(nbytes, 1))
            cl.enqueue_fill_buffer(self.queue, buffer, np.zeros(1, UINT8), 0, buffer.size).wait()
        except cl.Error as error:
            raise DeviceError(f"{self._device.handle.name} has no room for {nbytes} more bytes ({error})") from None
        return buffer
