"""Lowers `Transpose`, `Slice`, `Concat` and `Pad`. Each is a list of strided pieces, copied tile by tile."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import cache

from armrt._support.records import NamedTuple
from armrt.cpu.lowering import Layer, launch, lowers
from armrt.cpu.machine import Machine
from armrt.ir.graph import Value
from armrt.ir.primitives import Concat, Pad, Slice, Transpose
from armrt.ir.tensor import Shape

_CELL_BYTES = (1, 2, 4)
_PLANES = (2, 3, 4)


class Piece(NamedTuple):
    """A box of the output, and where it comes from. Offsets and strides count elements."""

    operand: int
    shape: Shape
    from_strides: Shape
    from_offset: int = 0
    to_offset: int = 0


def dense_strides(shape: Shape) -> Shape:
    return tuple([math.prod(shape[axis + 1 :]) for axis in range(len(shape))])


@cache
def _micro_kernels(machine: Machine) -> dict[str, object]:
    """Those that loops/strided.pxd chooses from."""
    find = machine.number_of
    return {
        **{name: find(name) for name in ("copy_rows", "fill_rows", "copy_cells")},
        **{name: [find(f"{name}_{cell}") for cell in _CELL_BYTES] for name in ("transpose", "every_other")},
        **{
            name: [[find(f"{name}_{cell}x{planes}") for planes in _PLANES] for cell in _CELL_BYTES]
            for name in ("interleave", "deinterleave")
        },
    }


def _assembled(pieces: Sequence[Piece], layer: Layer) -> Value:
    (output,), machine = layer.outputs, layer.machine
    pieces, size, strides = [x for x in pieces if 0 not in x.shape], output.dtype.itemsize, dense_strides(output.shape)
    listed: list[int] = []
    for piece in pieces:
        listed += piece.operand, piece.to_offset * size, piece.from_offset * size
        for count, to_stride, from_stride in zip(piece.shape, strides, piece.from_strides, strict=True):
            listed += (1, 0, 0) if count == 1 else (count, to_stride * size, from_stride * size)
    settings = {"inputs": len(layer.inputs), "pieces": len(pieces), "rank": len(strides), "itemsize": size}
    settings |= {"size": output.size, **_micro_kernels(machine)}  # type: ignore[dict-item]
    return launch("strided", settings, f"copy ({machine.target})", [output], listed=listed)(*layer.inputs)


def _offset(place: Sequence[int], shape: Shape) -> int:
    return sum(index * stride for index, stride in zip(place, dense_strides(shape), strict=True))


@lowers(Transpose)
def transpose(op: Transpose, layer: Layer) -> Value:
    strides = dense_strides(layer.inputs[0].shape)
    return _assembled([Piece(0, layer.outputs[0].shape, tuple(strides[axis] for axis in op.axes))], layer)


@lowers(Slice)
def strided_slice(op: Slice, layer: Layer) -> Value:
    shape = layer.inputs[0].shape
    strides = tuple(step * stride for step, stride in zip(op.steps, dense_strides(shape), strict=True))
    return _assembled([Piece(0, op.shape, strides, _offset(op.starts, shape))], layer)


@lowers(Concat)
def concat(op: Concat, layer: Layer) -> Value:
    pieces, offset = [], 0
    for operand, x in enumerate(layer.inputs):
        pieces.append(Piece(operand, x.shape, dense_strides(x.shape), to_offset=offset))
        offset += math.prod(x.shape[op.axis :])
    return _assembled(pieces, layer)


def _margins(op: Pad, inner: Shape, outer: Shape) -> Iterator[Piece]:
    """Each axis adds a slab on either side of what the axes after it have padded already."""
    corner = [before for before, _ in op.pads]
    for axis, (before, after) in enumerate(op.pads):
        for start, count in ((0, before), (before + inner[axis], after)):
            offset = _offset([*corner[:axis], start, *[0] * (len(outer) - axis - 1)], outer)
            yield Piece(1, (*inner[:axis], count, *outer[axis + 1 :]), (0,) * len(outer), to_offset=offset)


@lowers(Pad)
def pad(op: Pad, layer: Layer) -> Value:
    inner, outer = layer.inputs[0].shape, layer.outputs[0].shape
    middle = Piece(0, inner, dense_strides(inner), to_offset=_offset([before for before, _ in op.pads], outer))
    return _assembled([middle, *_margins(op, inner, outer)], layer)
