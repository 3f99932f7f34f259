"""Operators that slide a window over one to three spatial axes. Tensors are [batch, *space, channels]."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Literal

import numpy as np

from armrt._support.limits import LONGEST_WINDOW
from armrt.errors import require
from armrt.ir.graph import Op
from armrt.ir.sizes import every, same_shape
from armrt.ir.tensor import Array, Shape, TensorType, check_size, float_dtype, product_dtype

Pads = tuple[tuple[int, int], ...]
"""What is added before and after, along each axis."""

_EFFORT_OF_A_TAP = 4000  # an iteration of a Python loop, in elements
_TOO_LONG = f"a window, stride, dilation or pad passes the limit of {LONGEST_WINDOW:,}"


class Window(Op):
    """The geometry that convolutions and pools share, with one entry for each spatial axis."""

    strides: Shape
    dilations: Shape
    pads: Pads

    def spans(self, window: Shape) -> Shape:
        """How far the dilated window reaches."""
        return tuple([(size - 1) * step + 1 for size, step in zip(window, self.dilations, strict=True)])

    def positions(self, space: Shape, window: Shape) -> Shape:
        """How many times the window fits into the padded space."""
        axes = zip(space, self.pads, self.spans(window), self.strides, strict=True)
        return tuple([(size + sum(pad) - span) // stride + 1 for size, pad, span, stride in axes])

    def taps(self, window: Shape, positions: Shape) -> Iterator[tuple[Shape, tuple[slice, ...]]]:
        """Each place in the window, and the slice of the padded tensor that passes under it."""
        for tap in np.ndindex(*window):
            axes = zip(tap, self.dilations, self.strides, positions, strict=True)
            slices = (slice(i * gap, i * gap + count * stride, stride) for i, gap, stride, count in axes)
            yield tap, (slice(None), *slices)

    def effort(self, inputs: Sequence[TensorType], outputs: Sequence[TensorType]) -> int:
        (batch, *space, channels), (_, *positions, _) = inputs[0].shape, outputs[0].shape
        padded = math.prod(max(*sizes) + abs(sum(pad)) for pad, *sizes in zip(self.pads, space, positions, strict=True))
        taps = math.prod(self._window(inputs))
        return super().effort(inputs, outputs) + batch * padded * channels + taps * (_EFFORT_OF_A_TAP + outputs[0].size)

    def _window(self, inputs: Sequence[TensorType]) -> Shape:
        return inputs[1].shape[1:-1]

    def _check(self, x: TensorType, window: Shape) -> None:
        rank = len(x.shape) - 2
        require(1 <= rank <= 3, "the input must be [batch, *space, channels], with 1 to 3 spatial axes")
        counts = {len(window), len(self.strides), len(self.dilations), len(self.pads)}
        require(counts == {rank}, "window, strides, dilations and pads need one entry a spatial axis")
        steps = (*window, *self.strides, *self.dilations)
        require(every([size > 0 for size in steps]), "window, strides and dilations must be positive")
        lengths = (*steps, *[abs(size) for pad in self.pads for size in pad])
        require(every([length <= LONGEST_WINDOW for length in lengths]), _TOO_LONG)
        require(x.is_real, "the input must be float or quantized")

    def _slide(self, x: TensorType, window: Shape) -> Shape:
        self._check(x, window)
        require(every([size >= 0 for pad in self.pads for size in pad]), "padding cannot be negative")
        check_size([size + sum(pad) for size, pad in zip(x.shape, ((0, 0), *self.pads, (0, 0)), strict=True)])
        positions = self.positions(x.shape[1:-1], window)
        if (fits := every([count > 0 for count in positions])) is not True:
            require(fits, f"a window spanning {list(self.spans(window))} does not fit")
        return positions


def _check_weights(inputs: Sequence[TensorType], groups: int) -> None:
    x, weights, *bias = inputs
    require(len(weights.shape) == len(x.shape) >= 3, "the weights must be [outputs, *window, inputs]")
    require(groups > 0 and weights.shape[0] % groups == 0, f"the outputs do not divide into {groups} groups")
    channels = weights.shape[-1] * groups
    require(channels == x.shape[-1], f"the weights take {channels} channels, on the last axis")
    require(
        len(bias) <= 1 and every(same_shape(b.shape, weights.shape[:1]) for b in bias),
        "the bias needs one entry an output",
    )
    require(all(operand.is_real for operand in inputs), "the operands must be float or quantized")


def _mix_channels(x: Array, weights: Array, groups: int) -> Array:
    """[..., inputs] times [outputs, inputs / groups], group by group, in float64."""
    outputs, depth = weights.shape
    pixels = x.reshape(math.prod(x.shape[:-1]), groups, depth).astype(np.float64)
    matrices = weights.reshape(groups, outputs // groups, depth).astype(np.float64)
    if depth == 1:  # the same product, which NumPy would run as one tiny matmul a channel
        mixed = pixels * matrices[:, :, 0]
    else:
        mixed = (pixels.swapaxes(0, 1) @ matrices.swapaxes(1, 2)).swapaxes(0, 1)
    return np.reshape(mixed, (*x.shape[:-1], outputs))


class Conv(Window):
    """Convolves x with weights [outputs, *window, inputs / groups], and adds an optional bias.

    A depthwise convolution has one group for each input channel. The result is float32, or float64 if the operands are.
    """

    groups: int = 1
    rounds_input: bool = False
    """Whether a back end may quantize each image of a float input to 8 bits, as a dynamic-range model allows."""

    def infer(self, inputs: Sequence[TensorType]) -> Sequence[TensorType]:
        _check_weights(inputs, self.groups)
        x, weights = inputs[:2]
        return [TensorType((x.shape[0], *self._slide(x, weights.shape[1:-1]), weights.shape[0]), product_dtype(inputs))]

    def evaluate(self, inputs: Sequence[Array]) -> Sequence[Array]:
        x, weights, *bias = inputs
        window, by_tap = weights.shape[1:-1], np.moveaxis(weights, 0, -2)
        padded = np.pad(x, ((0, 0), *self.pads, (0, 0)))
        total: Array = bias[0] if bias else np.zeros(())
        for tap, under in self.taps(window, self.positions(x.shape[1:-1], window)):
            total = total + _mix_channels(padded[under], by_tap[tap], self.groups)
        return [total]

    def multiply_adds(self, inputs: Sequence[TensorType], outputs: Sequence[TensorType]) -> int:
        return outputs[0].size * math.prod(inputs[1].shape[1:])


class Spread(Window):
    """A window that writes: pixel i and tap t land on `i * stride + t * dilation`.

    `pads` are then cropped from the result; a negative one extends it instead.
    """

    def _uncropped(self, space: Shape, window: Shape) -> Shape:
        axes = zip(space, self.strides, self.spans(window), strict=True)
        return tuple((size - 1) * stride + span for size, stride, span in axes)

    def _cropped(self, space: Shape, window: Shape) -> Shape:
        return tuple(size - sum(pad) for size, pad in zip(self._uncropped(space, window), self.pads, strict=True))

    def _overlap_add(self, shape: Shape, window: Shape, image_of: Callable[[Shape], Array]) -> Array:
        """Adds up, in float64, an image of this shape for each tap."""
        total = np.zeros((shape[0], *self._uncropped(shape[1:-1], window), shape[-1]))
        for tap, under in self.taps(window, shape[1:-1]):
            total[under] += image_of(tap)
        pads = np.array([(0, 0), *self.pads, (0, 0)])
        total = np.pad(total, np.maximum(-pads, 0))
        crops = zip(np.maximum(pads, 0), total.shape, strict=True)
        return total[tuple(slice(before, size - after) for (before, after), size in crops)]


class ConvTranspose(Spread):
    """Spreads each pixel of x through weights [outputs, *window, inputs / groups], plus a bias."""

    groups: int = 1

    def infer(self, inputs: Sequence[TensorType]) -> Sequence[TensorType]:
        _check_weights(inputs, self.groups)
        x, weights = inputs[:2]
        self._check(x, weights.shape[1:-1])
        full = self._uncropped(x.shape[1:-1], weights.shape[1:-1])
        check_size((x.shape[0], *full, weights.shape[0]))
        space = self._cropped(x.shape[1:-1], weights.shape[1:-1])
        require(every(size > 0 for size in (*space, *x.shape[1:-1])), "nothing is left of the result")
        return [TensorType((x.shape[0], *space, weights.shape[0]), product_dtype(inputs))]

    def evaluate(self, inputs: Sequence[Array]) -> Sequence[Array]:
        x, weights, *bias = inputs
        shape, window, by_tap = (*x.shape[:-1], len(weights)), weights.shape[1:-1], np.moveaxis(weights, 0, -2)
        total = self._overlap_add(shape, window, lambda tap: _mix_channels(x, by_tap[tap], self.groups))
        return [total + bias[0] if bias else total]

    def multiply_adds(self, inputs: Sequence[TensorType], outputs: Sequence[TensorType]) -> int:
        return math.prod(inputs[0].shape[:-1]) * inputs[1].size


class Pool(Window):
    """The maximum, in the input's own type, or the float average of each window.

    Padding never wins a maximum. An average divides by the taps that fall on the input or on the
    `counted` part of the padding next to it; by default none of it counts.
    """

    window: Shape
    kind: Literal["max", "average"]
    counted: Pads = ()

    def infer(self, inputs: Sequence[TensorType]) -> Sequence[TensorType]:
        (x,) = inputs
        shape = (*x.shape[:1], *self._slide(x, self.window), x.shape[-1])
        require(self.kind in ("max", "average"), f"there is no {self.kind!r} pool")
        require(len(self.counted) in (0, len(self.pads)), "counted padding needs one entry a spatial axis")
        return [x.with_shape(shape) if self.kind == "max" else TensorType(shape, float_dtype(x))]

    def _window(self, inputs: Sequence[TensorType]) -> Shape:
        return self.window

    def counts(self, axis: int, size: int, positions: int) -> Array:
        """How many taps count at each position along a spatial axis. The divisor is their product."""
        return self.counts_at(axis, size, np.arange(positions))

    def counts_at(self, axis: int, size: int, positions: Array) -> Array:
        before, after = self.counted[axis] if self.counted else (0, 0)
        starts = positions * self.strides[axis] - self.pads[axis][0]
        first, end = (-((starts - edge) // self.dilations[axis]) for edge in (-before, size + after))
        return np.asarray(np.maximum(np.minimum(end, self.window[axis]) - np.maximum(first, 0), 1))

    def evaluate(self, inputs: Sequence[Array]) -> Sequence[Array]:
        (x,) = inputs
        space = x.shape[1:-1]
        positions = self.positions(space, self.window)
        combine, fill = (np.maximum, -np.inf) if self.kind == "max" else (np.add, 0.0)
        padded = np.pad(x.astype(np.float64), ((0, 0), *self.pads, (0, 0)), constant_values=fill)
        total = np.array(fill)
        for _, under in self.taps(self.window, positions):
            total = combine(total, padded[under])
        if self.kind == "average":
            counts = map(self.counts, range(len(space)), space, positions)
            total = total / np.asarray(math.prod(np.ix_(*counts)))[..., None]
        return [total]
