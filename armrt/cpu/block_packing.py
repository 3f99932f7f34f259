"""Packs block-quantized weights and their scales as micro/blockwise.h lays them out."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from armrt._support import snapshot
from armrt.cpu.gemm import padded_as
from armrt.cpu.machine import divide_up
from armrt.cpu.narrowing import narrowed, narrowest
from armrt.cpu.weights import room
from armrt.ir.graph import Op, Value, folded_from
from armrt.ir.primitives import Transpose
from armrt.ir.primitives.blockwise import PackValues
from armrt.ir.tensor import BFLOAT16, FLOAT16, FLOAT32, INT32, UINT8, Array, TensorType

_SCALE_FORMATS = (FLOAT32, FLOAT16, BFLOAT16, "float12")  # in the order of `scale_format`
_BYTES_AT_ONCE = 1 << 16
_TURNS_BETWEEN_DROPS = 64


class _ValuePanels(Op):
    """The values of each column, in panels. With a `packing`, they are what that makes of the input."""

    bits: int
    columns: int
    packing: PackValues | None = None
    on_stored = True

    def infer(self, inputs: Sequence[TensorType]) -> Sequence[TensorType]:
        rows, size = (self.packing.infer(inputs) if self.packing else inputs)[0].shape
        return [
            TensorType((divide_up(rows, self.columns), size * 2 // self.bits, self.columns * self.bits // 8), INT32)
        ]

    def evaluate(self, inputs: Sequence[Array]) -> Sequence[Array]:
        """It takes a few panels at a time, which keeps its temporaries small."""
        (source,) = inputs
        (output,) = self.infer([TensorType(source.shape, source.dtype)])
        packed = room(output.nbytes).view(np.uint32).reshape(output.shape)
        count = divide_up(_BYTES_AT_ONCE, packed[0].nbytes)
        for turn, start in enumerate(range(0, len(packed), count), 1):
            first, height = start * self.columns, count * self.columns
            rows = self.packing.band(source, first, height) if self.packing else source[first : first + height]
            if missing := -len(rows) % self.columns:
                rows = np.pad(rows, [(0, missing), (0, 0)])
            panels = np.ascontiguousarray(rows).reshape(-1, self.columns, rows.shape[1])
            words = _shared_by_halves(panels) if self.bits == 4 else panels.view(np.uint32)
            np.bitwise_xor(words.swapaxes(1, 2), np.uint32(0x80808080), out=packed[start : start + count])
            if turn % _TURNS_BETWEEN_DROPS == 0:
                snapshot.drop_pages()
        return [packed.view(INT32)]


def packed_values(values: Value, bits: int, columns: int) -> Value:
    """Rows that are still to be packed from a file's numbers go straight into their panels."""
    op, inputs = folded_from(values)
    if isinstance(op, PackValues) and op.axis == 1:
        return _ValuePanels(bits, columns, op)(*inputs)
    return _ValuePanels(bits, columns)(values)


def _shared_by_halves(panels: Array) -> Array:
    """From bytes that hold two neighbouring values of a column, to ones that hold a value of each half of a panel."""
    pairs = panels.astype(np.uint16)
    pairs |= pairs << 4
    pairs &= 0x0F0F
    first, second = np.split(pairs.view(np.uint32), 2, axis=1)
    return first | second << 4


def _scale_panels(x: Value, columns: int) -> Value:
    rows, blocks = x.shape
    panels = divide_up(rows, columns)
    return Transpose((0, 2, 1))(padded_as(x, x.shape, (panels * columns, blocks), (panels, columns, blocks)))


class _AsFloat12(Op):
    """From float32 scales in panels."""

    on_stored = True

    def infer(self, inputs: Sequence[TensorType]) -> Sequence[TensorType]:
        *blocks, columns = inputs[0].shape
        return [TensorType((*blocks, columns * 3 // 2), UINT8)]

    def evaluate(self, inputs: Sequence[Array]) -> Sequence[Array]:
        parts = inputs[0][..., None].view(np.uint8)
        first, second = np.split(parts[..., 3] & 0x87, 2, axis=-1)
        return [np.concatenate([parts[..., 2], first | second << 4 | np.roll(second >> 4, 1, axis=-1)], axis=-1)]


def _are_float12(scales: Value) -> bool:
    return bool((scales.array().view(np.uint32) & 0x7800FFFF == 0x38000000).all())


def packed_scales(parts: Sequence[Value], columns: int) -> tuple[int, list[Value]]:
    """The smallest format that holds these float32 constants exactly, and each of them in it."""
    panels = [_scale_panels(x, columns) for x in parts]
    if all(map(_are_float12, parts)):
        return _SCALE_FORMATS.index("float12"), list(map(_AsFloat12(), panels))
    dtype = narrowest(*parts)
    return _SCALE_FORMATS.index(dtype), [narrowed(x, dtype) for x in panels]
