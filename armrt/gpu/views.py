"""Tensors as strided windows on device memory, so that moving data is mostly a change of indexing."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from armrt.ir.constant import Constant
from armrt.ir.primitives import Pads
from armrt.ir.tensor import DType, Quant, Shape, TensorType


@dataclass(frozen=True, eq=False)
class Storage:
    """Bytes on the device: a constant, an input, an output, or a part of the arena."""

    nbytes: int
    constant: Constant | None = None
    is_image: bool = False
    """Whether the constant is held in an image, and not in a buffer."""


class Axis(NamedTuple):
    """Only the indices from `low` up to `high` are stored. The others are padding."""

    size: int
    stride: int
    low: int
    high: int

    @staticmethod
    def whole(size: int, stride: int) -> Axis:
        return Axis(size, 0 if size == 1 else stride, 0, size)

    @staticmethod
    def partial(size: int, stride: int, low: int, high: int) -> Axis:
        low = min(max(low, 0), size)
        high = min(max(high, low), size)
        return Axis.whole(size, stride) if high - low == size else Axis(size, stride, low, high)

    @property
    def is_padded(self) -> bool:
        return self.high - self.low < self.size

    def slice(self, start: int, step: int, count: int) -> Axis:
        if step > 0:
            low, high = (-((start - edge) // step) for edge in (self.low, self.high))
        elif step < 0:
            low, high = ((edge - start) // step + 1 for edge in (self.high, self.low))
        else:
            low, high = 0, count * (self.low <= start < self.high)
        return Axis.partial(count, self.stride * step, low, high)


@dataclass(frozen=True)
class View:
    """Element i is `storage[offset + sum(i * strides)]`, or the stored value `fill` where i is in the padding."""

    storage: Storage
    dtype: DType
    quant: Quant | None
    axes: tuple[Axis, ...]
    offset: int = 0
    fill: float = 0

    @staticmethod
    def dense(tensor: TensorType, constant: Constant | None = None) -> View:
        """A row-major view of new storage."""
        shape = tensor.shape
        axes = tuple(Axis.whole(size, math.prod(shape[index + 1 :])) for index, size in enumerate(shape))
        return View(Storage(tensor.nbytes, constant), tensor.dtype, tensor.quant, axes)

    @property
    def shape(self) -> Shape:
        return tuple(axis.size for axis in self.axes)

    @property
    def type(self) -> TensorType:
        return TensorType(self.shape, self.dtype, self.quant)

    @property
    def is_padded(self) -> bool:
        return any(axis.is_padded for axis in self.axes)

    @property
    def zero(self) -> int:
        """The stored value that stands for 0."""
        return int(self.quant.zero_point) if self.quant else 0

    def transpose(self, order: Sequence[int]) -> View:
        return replace(self, axes=tuple(self.axes[index] for index in order))

    def slice(self, starts: Sequence[int], steps: Sequence[int], shape: Sequence[int]) -> View:
        offset = self.offset + sum(start * axis.stride for start, axis in zip(starts, self.axes, strict=True))
        return replace(self, axes=tuple(map(Axis.slice, self.axes, starts, steps, shape)), offset=offset)

    def broadcast(self, shape: Shape) -> View:
        axes = (Axis.whole(1, 0),) * (len(shape) - len(self.axes)) + self.axes
        steps = [int(axis.size == size) for axis, size in zip(axes, shape, strict=True)]
        return replace(self, axes=axes).slice([0] * len(shape), steps, shape)

    def pad(self, pads: Pads, fill: float) -> View:
        """Any padding that it has already takes the new `fill` too. A negative amount crops."""
        axes, offset = [], self.offset
        for (size, stride, low, high), (before, after) in zip(self.axes, pads, strict=True):
            axes.append(Axis.partial(before + size + after, stride, before + low, before + high))
            offset -= before * stride
        return replace(self, axes=tuple(axes), offset=offset, fill=fill)

    def reshape(self, shape: Sequence[int]) -> View | None:
        """The same elements in another shape, if strides can express that."""
        if 0 in shape:
            return replace(self, axes=tuple(Axis.whole(size, 0) for size in shape))
        runs, axes = self._runs(), []
        for size in reversed(shape):
            if runs and runs[-1].size == size:
                axes.append(runs.pop())
            elif size == 1:
                axes.append(Axis.whole(1, 0))
            elif runs[-1].size % size == 0 and not runs[-1].is_padded:
                run = runs.pop()
                axes.append(Axis.whole(size, run.stride))
                runs.append(Axis.whole(run.size // size, run.stride * size))
            else:
                return None
        return None if runs else replace(self, axes=tuple(reversed(axes)))

    def _runs(self) -> list[Axis]:
        """The axes, with neighbours joined wherever one stride walks both."""
        runs: list[Axis] = []
        for axis in self.axes:
            if runs and not (axis.is_padded or runs[-1].is_padded) and runs[-1].stride == axis.size * axis.stride:
                runs[-1] = Axis.whole(runs[-1].size * axis.size, axis.stride)
            elif axis.size != 1 or axis.is_padded:
                runs.append(axis)
        return runs


def _would_run_on(view: View, axis: int) -> bool:
    """Whether an axis of one element before `axis` could still be joined to it if it grew, as a batch does.

    Joining it in other cases would give a batch of one a kernel of its own.
    """
    size, stride, _, _ = view.axes[axis]
    if size == 1 or view.axes[axis].is_padded:
        return size == 1
    if view.storage.constant:
        return stride == 0
    return math.prod(view.shape[: axis + 1]) * stride * view.dtype.itemsize == view.storage.nbytes


def coalesce(views: Sequence[View], start: int, stop: int, batched: int | None = None) -> list[View]:
    """Joins neighbours among the axes from `start` up to `stop`, wherever all the views allow it.

    If given, only the first `batched` views are expected to grow with the batch.
    """
    for axis in reversed(range(start, stop - 1)):
        if views[0].shape[axis] == 1 and not all(_would_run_on(view, axis + 1) for view in views[:batched]):
            continue
        shapes = [(*x.shape[:axis], x.shape[axis] * x.shape[axis + 1], *x.shape[axis + 2 :]) for x in views]
        joined = [view for view in map(View.reshape, views, shapes) if view]
        if len(joined) == len(views):
            views = joined
    return list(views)
