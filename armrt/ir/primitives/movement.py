"""Operators that rearrange elements by a pattern fixed at load. They keep type and quantization."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from armrt.errors import InputError, require
from armrt.ir.graph import Op
from armrt.ir.primitives.window import Pads
from armrt.ir.sizes import either, equal, every, plainest, same_shape
from armrt.ir.tensor import Array, Quant, Shape, TensorType


def require_same_storage(tensors: Sequence[TensorType]) -> None:
    """Checks that elements can move freely among `tensors`."""
    first = tensors[0]
    require(all(x[1:] == first[1:] for x in tensors), "the operands differ in type or quantization")
    require(first.quant is None or first.quant.axis is None, "per-axis quantization cannot follow it")


class Reshape(Op):
    shape: Shape
    on_stored = True

    def infer(self, inputs: Sequence[TensorType]) -> Sequence[TensorType]:
        (x,) = inputs
        if (is_filled := math.prod(self.shape) == x.size) is not True:
            require(is_filled, f"the elements do not fill {list(self.shape)}")
        if x.quant is None or x.quant.axis is None:
            return [x.with_shape(self.shape)]
        before = math.prod(x.shape[: x.quant.axis])
        for axis, size in enumerate(self.shape):
            if size == x.shape[x.quant.axis] and math.prod(self.shape[:axis]) == before:
                return [TensorType(self.shape, x.dtype, x.quant._moved_to(axis))]
        raise InputError("the quantized axis would be split or merged")

    def evaluate(self, inputs: Sequence[Array]) -> Sequence[Array]:
        return [inputs[0].reshape(self.shape)]


class Transpose(Op):
    """Axis i of the result is axis `axes[i]` of the input."""

    axes: Shape
    on_stored = True

    def infer(self, inputs: Sequence[TensorType]) -> Sequence[TensorType]:
        ((shape, dtype, quant),) = inputs
        if sorted(self.axes) != list(range(len(shape))):
            raise InputError(f"{list(self.axes)} is no order of its axes")
        if quant is not None and quant.axis is not None:
            quant = quant._moved_to(self.axes.index(quant.axis))
        return [TensorType(tuple([shape[axis] for axis in self.axes]), dtype, quant)]

    def evaluate(self, inputs: Sequence[Array]) -> Sequence[Array]:
        return [inputs[0].transpose(self.axes)]


class Slice(Op):
    """Along each axis, output i is input `start + i * step`.

    A negative step reverses, and a step of 0 broadcasts.
    """

    starts: Shape
    steps: Shape
    shape: Shape
    on_stored = True

    def infer(self, inputs: Sequence[TensorType]) -> Sequence[TensorType]:
        ((shape, dtype, quant),) = inputs
        counts = {len(self.starts), len(self.steps), len(self.shape)}
        require(counts == {len(shape)}, "starts, steps and sizes need one entry an axis")
        for start, step, count, size in zip(self.starts, self.steps, self.shape, shape, strict=True):
            last = start + (count - 1) * step
            if same_shape((start, step, count), (0, 1, size)) is not True:
                is_inside = every([start >= 0, start < size, last >= 0, last < size])
                require(either(equal(count, 0), is_inside), "the slice is out of range")
        if quant is not None and (axis := quant.axis) is not None:
            kept = self.starts[axis] + np.arange(self.shape[axis]) * self.steps[axis]
            quant = Quant(quant.scale[kept], quant.zero_point[kept], axis)
        return [TensorType(self.shape, dtype, quant)]

    def evaluate(self, inputs: Sequence[Array]) -> Sequence[Array]:
        (x,) = inputs
        for axis, (start, step, count) in enumerate(zip(self.starts, self.steps, self.shape, strict=True)):
            onwards = x.swapaxes(0, axis)[start :: step or 1]
            x = onwards[: count if step else min(count, 1)].swapaxes(0, axis)
        return [np.broadcast_to(x, self.shape)]


def broadcast_steps(shape: Shape, wanted: Shape) -> Shape:
    """The steps of the `Slice` that broadcasts `shape` to another of its rank."""
    return tuple(
        [1 if equal(size, full) is True else 1 - equal(size, 1) for size, full in zip(shape, wanted, strict=True)]
    )


class Concat(Op):
    axis: int
    on_stored = True

    def infer(self, inputs: Sequence[TensorType]) -> Sequence[TensorType]:
        require(inputs, "there is nothing to join")
        require(all(0 <= self.axis < len(x.shape) for x in inputs), f"there is no axis {self.axis}")
        require_same_storage(inputs)
        others = [x.shape[: self.axis] + x.shape[self.axis + 1 :] for x in inputs]
        require(every(same_shape(x, others[0]) for x in others), f"the shapes may differ only on axis {self.axis}")
        shared = tuple(map(plainest, zip(*others, strict=True)))
        before, after = shared[: self.axis], shared[self.axis :]
        return [inputs[0].with_shape((*before, sum(x.shape[self.axis] for x in inputs), *after))]

    def evaluate(self, inputs: Sequence[Array]) -> Sequence[Array]:
        return [np.concatenate(inputs, self.axis)]


class Pad(Op):
    """Surrounds x with its second input, a scalar of the same type and quantization."""

    pads: Pads
    on_stored = True

    def infer(self, inputs: Sequence[TensorType]) -> Sequence[TensorType]:
        x, fill = inputs
        require_same_storage(inputs)
        require(fill.shape == (), "the fill must be a scalar")
        require(len(self.pads) == len(x.shape), "the padding needs one pair an axis")
        require(every(count >= 0 for pad in self.pads for count in pad), "padding cannot be negative")
        return [x.with_shape(tuple(size + sum(pad) for size, pad in zip(x.shape, self.pads, strict=True)))]

    def evaluate(self, inputs: Sequence[Array]) -> Sequence[Array]:
        x, fill = inputs
        axes = list(zip(x.shape, self.pads, strict=True))
        padded = np.full_like(x, fill, shape=[size + sum(pad) for size, pad in axes])  # in the order that x is stored
        padded[tuple(slice(before, before + size) for size, (before, _) in axes)] = x
        return [padded]
