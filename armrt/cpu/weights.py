"""Stores a program's constants: dense, aligned, and in memory that owes nothing to the model's file."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from armrt._kernels.engine import Pages, copy_densely
from armrt._support import snapshot
from armrt.cpu.remembering import remembered
from armrt.ir.constant import foreign_owner
from armrt.ir.graph import Value
from armrt.ir.tensor import Array
from armrt.memory import ALIGNMENT

_FEWEST_MAPPED_BYTES = 1 << 15
_BAND_BYTES = 8 << 20


class _Room(Pages):
    """Pages for one weight, and some slack for kernels that read past its end."""


def room(size: int) -> Array:
    """Aligned bytes that are not touched yet. An operator that packs a weight into them spares it a copy."""
    if size >= _FEWEST_MAPPED_BYTES:
        try:
            return np.frombuffer(memoryview(_Room(size + ALIGNMENT, is_lazy=True)), np.uint8, size)
        except OSError as error:
            raise MemoryError(f"the system refused {size:,} bytes for weights") from error
    block = np.empty(size + ALIGNMENT, np.uint8)
    return block[-block.__array_interface__["data"][0] % ALIGNMENT :][:size]


def _copy_from_file(block: Array, array: Array) -> None:
    """It goes in the file's order, band by band, so that little of the file is resident at once."""
    axis = np.argmax(np.abs(array.strides) * (np.array(array.shape) > 1))
    whole = block.view(array.dtype).reshape(array.shape)
    bands = (np.array_split(x, array.nbytes // _BAND_BYTES, int(axis)) for x in (whole, array))
    for target, source in zip(*bands, strict=True):
        (copy_densely if target.flags.c_contiguous else np.copyto)(target, source)
        snapshot.drop_pages()


class _Weight:
    def __init__(self, size: int) -> None:
        self.block, self._is_filled = room(size), False

    def fill(self, value: Value) -> None:
        if self._is_filled:
            return
        array = value.array()
        owner = foreign_owner(array)
        snapshot.drop_pages()
        if isinstance(owner, _Room) and array.flags.c_contiguous and len(owner) == array.nbytes + ALIGNMENT:
            self.block = array.reshape(-1).view(np.uint8)
        elif owner is not None and array.nbytes > _BAND_BYTES:
            _copy_from_file(self.block, array)
        else:
            copy_densely(self.block, array)
            snapshot.drop_pages()
        self._is_filled = True


@remembered
def _weight_of(value: Value) -> _Weight:
    return _Weight(value.type.nbytes)


def stored(constants: Collection[Value]) -> list[Array]:
    """The bytes of each. Their room is all made first, so that it can share huge pages.

    A weight may be in memory twice while it is being packed, so the largest go first, when there is least else.
    """
    weights = {x: _weight_of(x) for x in sorted(constants, key=lambda x: -x.type.nbytes)}
    for value, weight in weights.items():
        weight.fill(value)
    return [weights[x].block for x in constants]
