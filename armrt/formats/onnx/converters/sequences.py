"""Sequences, as PyTorch writes `unbind`, `split` and lists. They exist only while the graph is being built."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from armrt import layers
from armrt._support.budget import count_layers
from armrt.errors import InputError, require
from armrt.formats.onnx.converters.movement import concat
from armrt.formats.onnx.converters.operands import integers, whole_number
from armrt.formats.onnx.converters.table import converter
from armrt.ir.graph import Value, constant
from armrt.ir.tensor import FLOAT32, INT64, DType, TensorType
from armrt.layers.sizes import listed


class TensorList(Value):
    """A sequence of `tensors` or, if `is_stacked`, of the rows of the one tensor there, whose count may be dynamic.

    It is a value only so that calls can pass it along. As a tensor it is an empty constant.
    """

    __slots__ = ("is_stacked", "tensors")

    def __init__(self, tensors: Sequence[Value], is_stacked: bool = False) -> None:
        empty = constant(np.zeros(0, FLOAT32))
        super().__init__(empty.type, constant=empty.constant)
        self.tensors, self.is_stacked = list(tensors), is_stacked

    def length(self) -> int:
        return self.tensors[0].shape[0] if self.is_stacked else len(self.tensors)

    def items(self) -> list[Value]:
        if self.is_stacked:
            return layers.unstack(self.tensors[0])
        count_layers(len(self.tensors))
        return list(self.tensors)

    def item_types(self) -> set[TensorType]:
        return {x.type.with_shape(x.shape[self.is_stacked :]) for x in self.tensors}

    def stacked(self) -> Value:
        return self.tensors[0] if self.is_stacked else layers.stack(self.tensors)


def as_tensor(x: Value) -> Value:
    """What `outputs=` and `trace` give for a sequence: the elements of all its items, in one vector."""
    if not isinstance(x, TensorList) or not x.tensors:
        return x
    return layers.concat([layers.reshape(tensor, (tensor.type.size,)) for tensor in x.tensors])


def _as_list(x: Value) -> TensorList:
    if not isinstance(x, TensorList):
        raise InputError(f"{x.type} stands where a sequence is needed")
    return x


def _place(position: Value, length: int, most: int) -> int:
    """A position, which may count from the end, as an index of at most `most`."""
    place = int(whole_number(position))
    require(-length <= place <= most, f"a sequence of {length} has no position {place}")
    return place + length if place < 0 else place


@converter("SequenceEmpty")
def empty(*, dtype: DType = FLOAT32) -> Value:
    return TensorList([])


@converter("SequenceConstruct")
def construct(*tensors: Value) -> Value:
    return TensorList(tensors)


@converter("SplitToSequence")
def split(x: Value, split: Value | None = None, *, axis: int = 0, keepdims: bool = True) -> Value:
    axis = layers.axis_of(axis, x.rank)
    if split is not None and split.rank:
        count_layers(int(split.type.size))
        return TensorList(layers.split(x, integers(split), axis))
    size = whole_number(split) if split else 1
    require(size > 0, "the size of a part must be positive")
    if size == 1:  # PyTorch writes `unbind` with a size of 1, and counts on `keepdims` as onnxruntime does
        return TensorList([layers.move_axis(layers.expand_dims(x, axis + 1) if keepdims else x, axis, 0)], True)
    count = int((x.shape[axis] + size - 1) // size)
    count_layers(count)
    return TensorList([layers.slice_axis(x, axis, part * size, (part + 1) * size) for part in range(count)])


@converter("SequenceLength")
def length(sequence: Value) -> Value:
    return layers.reshape(listed((_as_list(sequence).length(),), INT64), ())


@converter("SequenceAt")
def at(sequence: Value, position: Value) -> Value:
    """Where the items are alike, the position may change from run to run."""
    held = _as_list(sequence)
    if held.is_stacked or (position.constant is None and len(held.item_types()) == 1):
        from armrt.formats.onnx.converters.indexing import gather  # noqa: PLC0415 - every load imports this module

        return gather(held.stacked(), layers.reshape(position, ()))
    return held.tensors[_place(position, held.length(), held.length() - 1)]


@converter("SequenceInsert")
def insert(sequence: Value, x: Value, position: Value | None = None) -> Value:
    items = _as_list(sequence).items()
    items.insert(_place(position, len(items), len(items)) if position else len(items), x)
    return TensorList(items)


@converter("SequenceErase")
def erase(sequence: Value, position: Value | None = None) -> Value:
    items = _as_list(sequence).items()
    del items[_place(position or constant(-1), len(items), len(items) - 1)]
    return TensorList(items)


@converter("ConcatFromSequence")
def join(sequence: Value, *, axis: int, new_axis: bool = False) -> Value:
    held = _as_list(sequence)
    if not held.is_stacked:
        return layers.stack(held.tensors, axis) if new_axis else concat(*held.tensors, axis=axis)
    rows = held.stacked()
    if new_axis:
        return layers.move_axis(rows, 0, axis)
    (count, *shape), axis = rows.shape, layers.axis_of(axis, rows.rank - 1)
    shape[axis] *= count
    return layers.reshape(layers.move_axis(rows, 0, axis), shape)
