"""Pads a tensor with a constant or with its own elements."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Literal

from armrt.errors import require
from armrt.ir.graph import Value
from armrt.ir.primitives import Concat, Pad, convert, elementwise
from armrt.ir.primitives.creation import Range
from armrt.ir.primitives.expression import Expr, call
from armrt.ir.sizes import every, is_dynamic, maximum, minimum
from armrt.ir.tensor import INT32
from armrt.layers.movement import reshape, scalar_like
from armrt.layers.operands import (
    integers,
    is_literally,
    is_same,
    movable,
    move_along,
)
from armrt.layers.sizes import listed
from armrt.layers.slicing import block_of, picked_along


def pad(
    x: Value,
    pads: Sequence[Sequence[int]],
    mode: Literal["constant", "reflect", "symmetric", "edge", "wrap"] = "constant",
    value: Value | float = 0,
) -> Value:
    """Adds `(before, after)` elements along each axis, filled as by `numpy.pad`. A negative count crops."""
    pairs = [integers(pair) for pair in pads] if isinstance(pads, Iterable) else [()]
    require([len(pair) for pair in pairs] == [2] * x.rank, f"each axis of {x.type} needs a (before, after) pair")
    require(mode in ("constant", "reflect", "symmetric", "edge", "wrap"), f"there is no {mode!r} padding")
    axes = zip(x.shape, pairs, strict=True)
    kept = [(-minimum(before, 0), 1, size + minimum(before, 0) + minimum(after, 0)) for size, (before, after) in axes]
    require(every(count >= 0 for _, _, count in kept), f"the padding crops more than all of {x.type}")
    x, added = block_of(x, kept), tuple((maximum(before, 0), maximum(after, 0)) for before, after in pairs)
    if all(is_same(pair, (0, 0)) for pair in added):
        return x
    if mode == "constant":
        x = movable(x)
        fill = reshape(value, ()) if isinstance(value, Value) else scalar_like(x, value)
        return Pad(added)(x, convert(fill, x.dtype, x.quant))
    for axis, pair in enumerate(added):
        if not is_same(pair, (0, 0)):
            require(x.shape[axis] > 0, f"axis {axis} of {x.type} has nothing to repeat")
            x = _extended(x, axis, pair, mode)
    return x


def _extended(x: Value, axis: int, pair: tuple[int, int], mode: str) -> Value:
    """Pads one axis with its own elements."""
    size, length = x.shape[axis], x.shape[axis] + sum(pair)

    def source(place: Expr, size: Expr) -> Expr:
        if mode == "edge":
            return call("min", call("max", place, 0), size - 1)
        period = {"wrap": size, "reflect": call("max", size * 2 - 2, 1), "symmetric": size * 2}[mode]
        place = call("fmod", call("fmod", place, period) + period, period)
        return place if mode == "wrap" else call("min", place, period - place - int(mode == "symmetric"))

    def places(start: int, count: int) -> Value:
        return elementwise(source, Range(start, 1, count, INT32)(), listed((size,), INT32))

    def with_margins(whole: Value) -> Value:
        """Each run works out a dynamic axis's indices, so only the margins get any."""
        before = [] if is_literally(pair[0], 0) else [picked_along(whole, axis, places(-pair[0], pair[0]))]
        after = [] if is_literally(pair[1], 0) else [picked_along(whole, axis, places(size, pair[1]))]
        return Concat(axis)(*before, whole, *after)

    return (
        move_along(x, (axis,), with_margins) if is_dynamic(length) else picked_along(x, axis, places(-pair[0], length))
    )
