"""Lowers `Pool`."""

from __future__ import annotations

import math
from collections.abc import Sequence

from armrt._support.records import NamedTuple
from armrt.cpu.elements import SUFFIXES, comparable, restored
from armrt.cpu.epilogue import take_half_store
from armrt.cpu.lowering import ABSENT, Layer, as_float32, launch, lowers
from armrt.cpu.machine import Machine, divide_up
from armrt.ir.graph import Value
from armrt.ir.primitives import Pool, Reshape
from armrt.ir.tensor import FLOAT16, TensorType

_COUNTED = -1


class Sweep(NamedTuple):
    """The geometry of a window along one axis of the input."""

    size: int
    positions: int
    window: int
    stride: int
    dilation: int = 1
    before: int = 0
    divisor: int = _COUNTED
    """By default, the number of taps that fall on the input or on the `counted` padding."""
    counted: tuple[int, int] = (0, 0)

    @staticmethod
    def of_parts(size: int, window: int, divisor: int) -> Sweep:
        """Windows that lie end to end, of which the last may be short."""
        return Sweep(size, divide_up(size, window), window, window, divisor=divisor)

    @staticmethod
    def of_all(size: int, divisor: int) -> Sweep:
        return Sweep(size, 1, size, 1, divisor=divisor)

    def settings(self, pitch: int) -> dict[str, object]:
        """The `Sweep` of loops/pool.pxd, for inputs that are `pitch` pixels apart."""
        *axis, divisor, (before, after) = self
        return {
            "axis": dict(zip(self._fields, axis, strict=False), after=0),
            "pitch": pitch,
            "divisor": divisor,
            "counted_before": before,
            "counted_after": after,
            "is_overlap": False,
            "tap_pitch": 0,
            "common": 1,
            "inverse": 0,
        }


STILL = Sweep.of_all(1, 1)


def sweeps_of(op: Pool, layer: Layer) -> list[Sweep]:
    """One for each spatial axis."""
    sizes, counted = layer.inputs[0].shape[1:-1], op.counted or ((0, 0),) * len(op.pads)
    axes = zip(sizes, layer.outputs[0].shape[1:-1], op.window, op.strides, op.dilations, strict=True)
    return [Sweep(*axis, op.pads[i][0], counted=counted[i]) for i, axis in enumerate(axes)]


def slide(
    name: str,
    x: Value,
    down: Sweep,
    across: Sweep,
    output: TensorType,
    machine: Machine,
    parameters: Value | None = None,
) -> Value:
    """Runs a `pool_function` over x, which is [*batch, down, across, channels], or [batch, across, channels]."""
    images, sweeps = math.prod(x.shape[: max(x.rank - 3, 1)]), [down.settings(across.size), across.settings(1)]
    return fold(name, x, images, down.size * across.size, sweeps, output, machine, parameters)


def fold(
    name: str,
    x: Value,
    images: int,
    image_pixels: int,
    sweeps: Sequence[dict[str, object]],
    output: TensorType,
    machine: Machine,
    parameters: Value | None = None,
) -> Value:
    """`slide`, given the settings of any two sweeps."""
    kernel, (down, across) = machine.kernels[name], sweeps
    settings = {
        "fold": kernel.number,
        "images": images,
        "image_pixels": image_pixels,
        "channels": x.shape[-1],
        "itemsize": x.dtype.itemsize,
        "output_itemsize": output.dtype.itemsize,
        "down": down,
        "across": across,
    }
    return launch("pool", settings, str(kernel), [output])(parameters or ABSENT, x)


@lowers(Pool)
def pool(op: Pool, layer: Layer) -> Value:
    (x,), (output,) = layer.inputs, layer.outputs
    if take_half_store(layer) or (layer.machine.uses_half and output.dtype == FLOAT16):
        output, suffix = TensorType(output.shape, FLOAT16), "f16"
    else:
        x = comparable(x) if op.kind == "max" else as_float32(x)
        suffix = SUFFIXES[x.dtype]
    name = f"pool_{'max' if op.kind == 'max' else 'sum'}_{suffix}"
    *deep, down, across = [STILL] * (x.rank == 3) + sweeps_of(op, layer)
    planes = x.type.with_shape((*x.shape[:-3], *output.shape[-3:]))
    x = slide(name, x, down, across, planes, layer.machine)
    if deep:  # both kinds are separable
        x = Reshape((*x.shape[:2], math.prod(x.shape[2:])))(x)
        x = slide(name, x, STILL, deep[0], x.type.with_shape(output.shape), layer.machine)
    return restored(x, output)
