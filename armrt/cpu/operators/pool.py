"""Lowers `Pool`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from armrt._kernels import sliding as kernels
from armrt.core import Pool, Reshape
from armrt.cpu.elements import SUFFIXES, comparable, restored
from armrt.cpu.lowering import Launch, Layer, as_float32, lowers, table
from armrt.cpu.machine import Machine, divide_up, round_up
from armrt.graph import Value
from armrt.tensor import Array, TensorType

_CHANNEL_BLOCK_BYTES = 128


class Sweep(NamedTuple):
    """A window's way along one axis of the input."""

    size: int
    window: int
    stride: int
    dilation: int
    before: int
    divisors: Sequence[int] | Array
    """One for each output."""

    def spans(self, longest: int, step: int) -> Array:
        """The `Span`s of sliding.pyx, for inputs that are `step` bytes apart: runs of outputs with like taps."""
        positions = np.arange(len(self.divisors), dtype=np.int64)
        start = positions * self.stride - self.before
        first = np.maximum(start, start % self.dilation)
        end = np.minimum(start + self.window * self.dilation, self.size)
        taps = np.maximum(-((first - end) // self.dilation), 0)
        kinds = np.array([taps, self.divisors, first - start, positions // longest])
        (heads,) = np.append(True, (kinds[:, 1:] != kinds[:, :-1]).any(axis=0)).nonzero()
        counts = np.append(heads[1:], len(positions)) - heads
        return np.array([heads, counts, (first * step * (taps > 0))[heads], *kinds[:2, heads]]).T


STILL = Sweep(1, 1, 1, 1, 0, (1,))


def sweeps_of(op: Pool, layer: Layer) -> list[Sweep]:
    """One for each spatial axis."""
    sizes = zip(layer.inputs[0].shape[1:-1], layer.outputs[0].shape[1:-1], strict=True)
    return [
        Sweep(size, op.window[i], op.strides[i], op.dilations[i], op.pads[i][0], op.counts(i, size, count))
        for i, (size, count) in enumerate(sizes)
    ]


def slide(
    name: str,
    x: Value,
    down: Sweep,
    across: Sweep,
    output: TensorType,
    machine: Machine,
    parameters: Value | None = None,
) -> Value:
    """Runs a `pool_function` over x, seen as [batch, down, across, channels]. Channels are its last axis."""
    kernel, channels, itemsize = machine.kernels[name], x.shape[-1], x.dtype.itemsize
    height, width, pixel = len(down.divisors), len(across.divisors), channels * itemsize
    rows = output.size // (width * channels)
    cycles = rows * width * down.window * across.window * (1 + pixel / 16)
    # Threads take whole rows if there are enough, then parts of rows, and only then parts of pixels.
    cuts = divide_up(machine.tasks_for(cycles), rows)
    block = min(round_up(divide_up(channels, divide_up(cuts, width)), _CHANNEL_BLOCK_BYTES // itemsize), channels)
    spans, blocks = across.spans(divide_up(width, cuts), pixel), divide_up(channels, block)
    units = rows * len(spans) * blocks
    per_task, tasks = machine.split(units, cycles)
    arguments = {
        "function": kernel.address,
        "height": height,
        "width": width,
        "channels": channels,
        "spans": len(spans),
        "block": block,
        "blocks": blocks,
        "from_itemsize": itemsize,
        "to_itemsize": output.dtype.itemsize,
        "image_step": down.size * across.size * pixel,
        # A step longer than the image is never taken, and might not fit a word.
        "pixel_step": min(across.stride, across.size) * pixel,
        "row_step": min(down.dilation, down.size) * across.size * pixel,
        "column_step": min(across.dilation, across.size) * pixel,
        "units": units,
        "per_task": per_task,
    }
    launch = Launch(kernels.pool(arguments), str(kernel), [output], tasks)
    return launch(parameters or table([]), table(np.concatenate([down.spans(1, across.size * pixel), spans])), x)


@lowers(Pool)
def pool(op: Pool, layer: Layer) -> Value:
    (x,), (output,) = layer.inputs, layer.outputs
    x = comparable(x) if op.kind == "max" else as_float32(x)
    name = f"pool_{'max' if op.kind == 'max' else 'sum'}_{SUFFIXES[x.dtype]}"
    *deep, down, across = [STILL] * (x.rank == 3) + sweeps_of(op, layer)
    planes = x.type.with_shape((*x.shape[:-3], *output.shape[-3:]))
    x = slide(name, x, down, across, planes, layer.machine)
    if deep:  # both kinds are separable
        x = Reshape((*x.shape[:2], math.prod(x.shape[2:])))(x)
        x = slide(name, x, STILL, deep[0], x.type.with_shape(output.shape), layer.machine)
    return restored(x, output)
