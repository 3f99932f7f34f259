"""Layers that trade blocks of space for channels or for batch entries. Tensors are [batch, *space, channels]."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Literal

from armrt.errors import require
from armrt.ir.graph import Value
from armrt.ir.sizes import every, same_shape
from armrt.layers.movement import reshape, transpose
from armrt.layers.operands import axis_of, integers, replaced
from armrt.layers.padding import pad


def channel_shuffle(x: Value, groups: int, axis: int = -1) -> Value:
    """Deals out the channels of `groups` equal groups in turn, as ShuffleNet does."""
    axis = axis_of(axis, x.rank)
    require(groups > 0 and x.shape[axis] % groups == 0, f"axis {axis} of {x.type} has no {groups} equal groups")
    grouped = reshape(x, (math.prod(x.shape[:axis]), groups, x.shape[axis] // groups, math.prod(x.shape[axis + 1 :])))
    return reshape(transpose(grouped, (0, 2, 1, 3)), x.shape)


def _image_shape(x: Value, block: int) -> tuple[int, ...]:
    require(x.rank == 4, f"{x.type} is not [batch, height, width, channels]")
    require(block > 0, "the block size must be positive")
    return x.shape


def space_to_depth(x: Value, block: int) -> Value:
    """Makes one pixel of each square of `block` by `block`."""
    batch, height, width, channels = _image_shape(x, block)
    require(every([height % block == 0, width % block == 0]), f"{x.type} does not divide into blocks of {block}")
    rows, columns = height // block, width // block
    squares = transpose(reshape(x, (batch, rows, block, columns, block, channels)), (0, 1, 3, 2, 4, 5))
    return reshape(squares, (batch, rows, columns, block * block * channels))


def depth_to_space(x: Value, block: int, order: Literal["blocks_first", "channels_first"] = "blocks_first") -> Value:
    """The inverse of `space_to_depth`; or, with the order "channels_first", PyTorch's pixel shuffle."""
    batch, height, width, depth = _image_shape(x, block)
    require(depth % block**2 == 0, f"the channels of {x.type} do not divide into blocks of {block} by {block}")
    require(order in ("blocks_first", "channels_first"), f"there is no order {order!r}")
    channels = depth // block**2
    if order == "blocks_first":
        squares = transpose(reshape(x, (batch, height, width, block, block, channels)), (0, 1, 3, 2, 4, 5))
    else:
        squares = transpose(reshape(x, (batch, height, width, channels, block, block)), (0, 1, 4, 2, 5, 3))
    return reshape(squares, (batch, height * block, width * block, channels))


def _margins(x: Value, block: Sequence[int], pairs: Sequence[Sequence[int]] | None) -> list[tuple[int, ...]]:
    """A pair for every axis of `x`, from those for the axes that `block` covers."""
    require(0 < len(block) < x.rank and min(block) > 0, f"{x.type} has no blocks of {list(block)}")
    margins = [(0, 0)] * len(block) if pairs is None else [integers(pair) for pair in pairs]
    require(
        len(margins) == len(block) and every(count >= 0 for pair in margins for count in pair),
        "each blocked axis needs a pair of 0 or more",
    )
    return [(0, 0), *margins, *[(0, 0)] * (x.rank - 1 - len(block))]


def space_to_batch(x: Value, block: Sequence[int], pads: Sequence[Sequence[int]] | None = None) -> Value:
    """Pads the axes after the batch with zeros, and makes a batch entry of each place in a block."""
    block, rank = integers(block), len(block)
    x = pad(x, _margins(x, block, pads))
    batch, space, rest = x.shape[0], x.shape[1 : rank + 1], x.shape[rank + 1 :]
    counts = [size // side for size, side in zip(space, block, strict=True)]
    pairs = list(zip(counts, block, strict=True))
    require(
        same_shape(tuple(map(math.prod, pairs)), space),
        f"{x.type}, as padded, does not divide into blocks of {list(block)}",
    )
    blocks = reshape(x, (batch, *(size for pair in pairs for size in pair), math.prod(rest)))
    moved = transpose(blocks, (*range(2, 2 * rank + 1, 2), 0, *range(1, 2 * rank, 2), 2 * rank + 1))
    return reshape(moved, (batch * math.prod(block), *counts, *rest))


def batch_to_space(x: Value, block: Sequence[int], crops: Sequence[Sequence[int]] | None = None) -> Value:
    """The inverse of `space_to_batch`, where `crops` takes away what `pads` added."""
    block, rank = integers(block), len(block)
    margins = _margins(x, block, crops)
    batch, left_over = divmod(x.shape[0], math.prod(block))
    require(left_over == 0, f"the batch of {x.type} does not divide into blocks of {list(block)}")
    space, rest = x.shape[1 : rank + 1], x.shape[rank + 1 :]
    blocks = reshape(x, replaced((batch, *space, math.prod(rest)), 0, *block, batch))
    moved = transpose(blocks, (rank, *(axis for i in range(rank) for axis in (rank + 1 + i, i)), 2 * rank + 1))
    whole = reshape(moved, (batch, *(size * side for size, side in zip(space, block, strict=True)), *rest))
    return pad(whole, [[-count for count in pair] for pair in margins])
