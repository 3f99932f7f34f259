"""Resizing. TOSA places its samples with small whole numbers."""

from __future__ import annotations

import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from armrt.ir.primitives import Resize
from armrt.ir.tensor import INT32
from armrt.tosa.numbers import Numbers, as_floats
from armrt.tosa.operators.table import Layer, lowers
from armrt.tosa.tensors import Inexpressible, apply, need, sizes, take

_FINEST = 2048  # parts of a pixel
_LARGEST_IMAGE = 16383
_MOST_SHRINKING, _MOST_GROWTH = 16, 256


class _Sampling(NamedTuple):
    """Output i reads the input at `(i * step + offset) / parts`, and the last lies `border` parts past its end."""

    parts: int
    step: int
    offset: int
    border: int


def _sampling(op: Resize, axis: int, length: int) -> _Sampling:
    size = op.size[axis]
    exact_step, exact_offset = (op.steps[axis], op.offsets[axis]) if length > 1 else (1 / size, 0.0)
    ratio = Fraction(exact_step).limit_denominator(_FINEST)
    if op.kind == "nearest":  # TOSA rounds a place to the nearest, where the operator rounds it down
        parts = math.lcm(ratio.denominator, 2)
        offset = math.floor((exact_offset + 1e-9) * parts) - parts // 2
    else:
        parts = math.lcm(ratio.denominator, Fraction(exact_offset).limit_denominator(_FINEST).denominator)
        offset = round(exact_offset * parts)
    step = int(ratio * parts)
    border = (size - 1) * step + offset - (length - 1) * parts

    need(max(size, length) <= _LARGEST_IMAGE, f"TOSA resizes images of up to {_LARGEST_IMAGE} pixels a side")
    reach = _MOST_SHRINKING * parts
    in_range = parts <= step * _MOST_GROWTH and step < reach and -parts <= offset < reach and -reach <= border < parts
    need(in_range, f"TOSA resizes by factors above 1/{_MOST_SHRINKING} and up to {_MOST_GROWTH}, near the image")
    places = np.clip((np.arange(size) * step + offset) / parts, 0, length - 1)
    before, _, share = op.neighbours(axis, length)
    error = np.floor(places + 0.5) - before if op.kind == "nearest" else places - before - share
    need(parts <= _FINEST and np.abs(error).max() < 1e-5, f"TOSA's samples lie on a grid of up to {_FINEST} a pixel")
    return _Sampling(parts, step, offset, border)


def _resize(op: Resize, x: Numbers) -> Numbers:
    images, height, width, channels = x.tensor.shape
    rows, columns = _sampling(op, 0, height), _sampling(op, 1, width)
    geometry = (
        sizes([rows.parts, rows.step, columns.parts, columns.step]),
        sizes([rows.offset, columns.offset]),
        sizes([rows.border, columns.border]),
    )
    shape, mode = (images, *op.size, channels), "NEAREST" if op.kind == "nearest" else "BILINEAR"
    if op.kind == "nearest" or not x.is_bytes:
        return x._replace(tensor=apply("RESIZE", x.tensor, *geometry, shape=shape, mode=mode))
    weight = rows.parts * columns.parts  # an integer blend is left undivided
    blends = apply("RESIZE", x.tensor, *geometry, shape=shape, dtype=INT32, mode=mode)
    return Numbers(blends, x.scale / weight, x.zero * weight)


def _gather_nearest(op: Resize, x: Numbers) -> Numbers:
    """For the places that RESIZE cannot reach."""
    picked = x.tensor
    for axis in (0, 1):
        picked = take(picked, axis + 1, op.neighbours(axis, picked.shape[axis + 1])[0])
    return x._replace(tensor=picked)


@lowers(Resize)
def resize(op: Resize, layer: Layer) -> Numbers:
    (x,) = layer.inputs
    if not x.is_uniform_bytes:
        x = Numbers(as_floats(x))
    try:
        return _resize(op, x)
    except Inexpressible:
        if op.kind != "nearest":
            raise
        return _gather_nearest(op, x)
