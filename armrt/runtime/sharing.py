"""Arrays whose memory a GPU can use in place. To every other back end they are ordinary arrays."""

from __future__ import annotations

import errno
import math
import mmap
import os
import struct
from collections.abc import Callable, Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from armrt.errors import InputError, OutOfMemoryError, require
from armrt.ir.tensor import Array, DType, Shape

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

# From linux/dma-buf.h
_SYNC_REQUEST = 0x40086200
_START_READING, _END_READING = struct.pack("Q", 1), struct.pack("Q", 5)


class Pages(mmap.mmap):
    """The memory of a `shared_array` or a `DmaBuf`."""

    def __init__(self, *arguments: object, **options: object) -> None:
        self.address: int = np.frombuffer(self, np.uint8).__array_interface__["data"][0]
        self.buffers: dict[object, Any] = {}
        """Each device's buffer over the pages. They are released just before the pages are unmapped."""


class DmaBufPages(Pages):
    """The CPU's mapping of a dma-buf. A GPU must import the descriptor `fd` instead."""

    fd = -1

    def __del__(self, close: Callable[[int], None] = os.close) -> None:
        if self.fd >= 0:
            close(self.fd)


def _checked_type(shape: Sequence[int], dtype: DTypeLike) -> tuple[Shape, DType, int]:
    is_shape = isinstance(shape, Sequence) and all(isinstance(size, Integral) and int(size) >= 0 for size in shape)
    require(is_shape, f"shape must be a tuple of sizes, not {shape!r}")
    try:
        element = np.dtype(dtype)
    except TypeError:
        raise InputError(f"{dtype!r} is not a NumPy type") from None
    require(not element.hasobject, "dtype must be a type of numbers")
    sizes = tuple(map(int, shape))
    return sizes, element, math.prod(sizes) * element.itemsize


def shared_array(shape: Sequence[int], dtype: DTypeLike = np.float32) -> Array:
    """An array of zeros that the GPU reads as an input, or writes as `out=`, without a copy.

    Make it once and fill it for each call, since the GPU takes some time to attach to it.
    """
    sizes, element, nbytes = _checked_type(shape, dtype)
    try:
        pages = Pages(-1, max(-(-nbytes // mmap.PAGESIZE), 1) * mmap.PAGESIZE, mmap.MAP_PRIVATE)
    except (OSError, OverflowError):
        raise OutOfMemoryError(f"there is no room for an array of {nbytes:,} bytes") from None
    return np.ndarray(sizes, element, pages)


def shared_copy(array: Array) -> Array:
    copy = shared_array(array.shape, array.dtype)
    copy[...] = array
    return copy


class DmaBuf:
    """An input that starts a Linux dma-buf, such as a camera's or a video decoder's. Pass it in place of an array.

    Make one for each buffer, and use it for every frame that arrives there. It keeps a descriptor of its own, so
    `fd` may be closed afterwards.
    """

    def __init__(self, fd: int, shape: Sequence[int], dtype: DTypeLike = np.uint8) -> None:
        sizes, element, nbytes = _checked_type(shape, dtype)
        require(isinstance(fd, Integral) and fd >= 0, f"fd must be a file descriptor, not {fd!r}")
        try:
            available = os.lseek(fd, 0, os.SEEK_END)  # the kernel's way to ask a dma-buf its size
            os.lseek(fd, 0, os.SEEK_SET)
            require(available >= max(nbytes, 1), f"the dma-buf has {available} bytes, and {nbytes} are needed")
            self._pages = DmaBufPages(fd, available, prot=mmap.PROT_READ)
            self._pages.fd = os.dup(fd)
        except (OSError, OverflowError) as error:
            raise InputError(f"descriptor {fd} is not an open dma-buf: {error}") from None
        self._array: Array = np.ndarray(sizes, element, self._pages)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        """A read-only view of the contents, once the CPU's caches show what the device has written."""
        import fcntl  # noqa: PLC0415 - only a dma-buf pays for the import

        try:
            for step in (_START_READING, _END_READING):
                fcntl.ioctl(self._pages.fd, _SYNC_REQUEST, step)
        except OSError as error:
            if error.errno != errno.ENOTTY:  # other shared memory, such as a memfd, needs no such step
                raise InputError(f"the dma-buf cannot be read: {error}") from None
        return np.array(self._array, dtype) if copy else np.asarray(self._array, dtype)


def owner_of(array: Array) -> object:
    """What holds an array's memory: an array of NumPy's own, `Pages` or something foreign."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array if array.base is None else array.base
