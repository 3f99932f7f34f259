"""How inputs and outputs reach the device: in place where its driver and the caller's memory allow, else by a copy."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyopencl as cl

from armrt.gpu.device import Device
from armrt.gpu.driver import MemoryImport
from armrt.gpu.views import Storage
from armrt.gpu.workspace import Workspace, as_bytes
from armrt.ir.tensor import UINT8, Array, DType, Shape
from armrt.runtime.sharing import DmaBufPages, Pages, owner_of

_IMPORTS_HOST, _IMPORTS_DMA_BUF = "cl_arm_import_memory_host", "cl_arm_import_memory_dma_buf"


class Copy(NamedTuple):
    """An array that could not be used in place. It is named by its type, as a part of a model has its own order."""

    is_input: bool
    dtype: DType
    shape: Shape
    reason: str

    def __str__(self) -> str:
        return f"{'input' if self.is_input else 'output'} {self.dtype}{list(self.shape)} was copied: {self.reason}"


class Port:
    """An imported buffer, which needs nothing done. A run calls `before`, launches, `after`, waits, and `finish`."""

    def __init__(self, queue: cl.CommandQueue, buffer: cl.Buffer, is_input: bool, offset: int = 0) -> None:
        self.buffer = buffer
        self.offset = offset
        self._queue = queue
        self._is_input = is_input

    def before(self, array: Array) -> None:
        pass

    def after(self, array: Array) -> None:
        pass

    def finish(self, array: Array) -> None:
        pass


class WrittenPort(Port):
    """Asks the driver to write or read the buffer. For one made over the array itself, that only synchronizes them."""

    _copying: cl.Event | None = None  # pyopencl waits for a copy whose event is dropped

    def before(self, array: Array) -> None:
        if self._is_input and array.size:
            data = as_bytes(array)
            self._copying = cl.enqueue_copy(self._queue, self.buffer, data, dst_offset=self.offset, is_blocking=False)

    def after(self, array: Array) -> None:
        if not self._is_input and array.size:
            data = as_bytes(array)
            self._copying = cl.enqueue_copy(self._queue, data, self.buffer, src_offset=self.offset, is_blocking=False)

    def finish(self, array: Array) -> None:
        self._copying = None


class MappedPort(Port):
    """Where memory is shared, the buffer is the host's between runs. Mapping it then costs no wait of its own."""

    def __init__(self, queue: cl.CommandQueue, buffer: cl.Buffer, is_input: bool) -> None:
        super().__init__(queue, buffer, is_input)
        self._mapped = self._map()
        queue.finish()

    def before(self, array: Array) -> None:
        if self._is_input:
            self._mapped[:] = as_bytes(array)
        self._mapped.base.release(self._queue)  # type: ignore[union-attr]
        del self._mapped  # its address may differ next time

    def after(self, array: Array) -> None:
        self._mapped = self._map()

    def finish(self, array: Array) -> None:
        if not self._is_input:
            as_bytes(array)[:] = self._mapped

    def _map(self) -> Array:
        flags = cl.map_flags.WRITE_INVALIDATE_REGION if self._is_input else cl.map_flags.READ
        shape = (self.buffer.size,)
        mapped: Array = cl.enqueue_map_buffer(self._queue, self.buffer, flags, 0, shape, UINT8, is_blocking=False)[0]
        return mapped


class Ports:
    """Chooses a port for each array of each run."""

    def __init__(self, device: Device, workspace: Workspace, storages: Sequence[Storage], inputs: int) -> None:
        self.copies: dict[int, Copy] = {}
        """Those of the last run, by the array's place among the inputs and outputs."""
        self._device = device
        self._queue = workspace.queue
        self._inputs = inputs
        self._imports = {name for name in (_IMPORTS_HOST, _IMPORTS_DMA_BUF) if name in device.extensions}
        self._importer = MemoryImport(device.context, device.handle) if self._imports else None
        self.own: list[Port] = []
        """The ports that copy, through buffers of the workspace."""
        for index, storage in enumerate(storages):
            kind = MappedPort if device.traits.shares_memory and storage.nbytes else WrittenPort
            self.own.append(kind(self._queue, workspace.buffer(storage), index < inputs))
        self._for_one_run: list[cl.Buffer] = []

    def for_run(self, arrays: Sequence[Array], fault: Array) -> list[tuple[Port, Array]]:
        """A port for each array, and one for `fault` if the program has it."""
        self.copies = {}
        crossings = [(self._port(index, array), array) for index, array in enumerate(arrays)]
        return crossings + [(port, fault) for port in self.own[len(arrays) :]]

    def end_run(self) -> None:
        """Lets go of ordinary arrays, whose memory may be freed or moved at any time after the call."""
        while self._for_one_run:
            self._for_one_run.pop().release()

    def _port(self, index: int, array: Array) -> Port:
        if not array.size:
            return self.own[index]
        owner, is_input = owner_of(array), index < self._inputs
        buffer, offset = self._within(owner, array) if isinstance(owner, Pages) else (self._imported(owner, array), 0)
        if isinstance(buffer, str):
            self.copies[index] = Copy(is_input, array.dtype, array.shape, buffer)
            return self.own[index]
        is_imported = isinstance(owner, DmaBufPages) or _IMPORTS_HOST in self._imports
        return (Port if is_imported else WrittenPort)(self._queue, buffer, is_input, offset)

    def _within(self, pages: Pages, array: Array) -> tuple[cl.Buffer | str, int]:
        """All views of the pages, in all models, share one buffer, since a driver may refuse imports that overlap."""
        device, offset = self._device, array.ctypes.data - pages.address
        if offset % device.alignment:
            return f"its address is not a multiple of {device.alignment}", 0
        if device not in pages.buffers:
            if isinstance(buffer := self._buffer_over(pages), str):
                return buffer, 0
            pages.buffers.setdefault(device, buffer)
        return pages.buffers[device], offset

    def _buffer_over(self, pages: Pages) -> cl.Buffer | str:
        """A buffer that is the pages themselves, or why there can be none."""
        device = self._device
        if len(pages) > device.traits.largest_buffer:
            return f"it lies in more than the device's largest buffer, of {device.traits.largest_buffer} bytes"
        if isinstance(pages, DmaBufPages):
            if not (self._importer and _IMPORTS_DMA_BUF in self._imports):
                return f"the driver lacks {_IMPORTS_DMA_BUF}"
            return self._importer.of_dma_buf(pages.fd, len(pages))
        if self._importer and _IMPORTS_HOST in self._imports:
            return self._importer.of_host(pages.address, len(pages))
        if not device.traits.shares_memory:
            return "the device has memory of its own"
        # A mapped buffer of the driver's own could move whenever it is mapped again, and so cannot back an array.
        # pyopencl keeps `hostbuf` alive, so it is given an object that does not refer to the pages.
        memory = (ctypes.c_uint8 * len(pages)).from_address(pages.address)
        return cl.Buffer(device.context, cl.mem_flags.USE_HOST_PTR, hostbuf=memory)

    def _imported(self, owner: object, array: Array) -> cl.Buffer | str:
        """A buffer that is an ordinary array's memory until `end_run`, or why there can be none."""
        if not self._device.traits.shares_memory:
            return "the device has memory of its own"
        if not (self._importer and _IMPORTS_HOST in self._imports):
            return "the driver cannot import an ordinary array; use armrt.shared_array"
        if not isinstance(owner, np.ndarray):  # importing a dma-buf's pages by their address is undefined
            return "NumPy does not own its memory; use armrt.shared_array or armrt.DmaBuf"
        if array.ctypes.data % self._device.alignment:
            return f"its address is not a multiple of {self._device.alignment}; use armrt.shared_array"
        if not isinstance(buffer := self._importer.of_host(array.ctypes.data, array.nbytes), str):
            self._for_one_run.append(buffer)
        return buffer
