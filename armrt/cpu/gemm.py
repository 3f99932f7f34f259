"""Launches the indirect matrix product of loops/gemm.pxd, and packs its operands."""

from __future__ import annotations

import math
from collections.abc import Sequence

from armrt._support.locks import cached_property
from armrt._support.records import Frozen, NamedTuple
from armrt.cpu.epilogue import Epilogue
from armrt.cpu.lowering import ABSENT, launch, window_axes
from armrt.cpu.machine import MicroKernel, divide_up
from armrt.cpu.remembering import remembered
from armrt.ir.graph import Value, constant
from armrt.ir.primitives import Conv, Pad, Reshape, Slice, Transpose
from armrt.ir.primitives.movement import broadcast_steps
from armrt.ir.tensor import Shape, TensorType

POINTWISE = Conv((1, 1), (1, 1), ((0, 0), (0, 0)))
_OTHER = 7  # the number of that operand in loops/gemm.pxd


class Staging(NamedTuple):
    """How input rows are copied to scratch. Unless it is `forced`, only padding makes that necessary."""

    forced: bool = False
    convert: MicroKernel | None = None
    pixel_bytes: int = 0
    """After conversion, if that changes it."""
    fill: int = 0


def padded_to(x: Value, shape: Shape) -> Value:
    """Appends zeros along each axis."""
    pads = tuple((0, wanted - size) for size, wanted in zip(x.shape, shape, strict=True))
    return x if shape == x.shape else Pad(pads)(x, constant(0, x.dtype, x.quant))


def padded_as(x: Value, shape: Shape, padded: Shape, result: Shape) -> Value:
    """Sees `x` as `shape`, appends zeros, and sees that as `result`."""
    return Reshape(result)(x if shape == padded else padded_to(Reshape(shape)(x), padded))


def _stacked(x: Value, batch: Shape) -> Value:
    """[..., rows, columns] as [matrices, rows, columns], broadcast to `batch`."""
    shape = (*batch, *x.shape[-2:])
    x = Reshape((1,) * (len(shape) - x.rank) + x.shape)(x)
    if x.shape != shape:
        x = Slice((0,) * x.rank, broadcast_steps(x.shape, shape), shape)(x)
    return Reshape((math.prod(batch), *shape[-2:]))(x)


class ProductShape(Frozen):
    """A 2-D convolution. A matmul is a pointwise one, which may have other weights for each image."""

    op: Conv
    x: TensorType
    """[images, height, width, channels]"""
    weights: Shape
    """[1 or images, window height, window width, channels of a group, outputs]"""

    @property
    def window(self) -> Shape:
        return self.weights[1:3]

    @property
    def columns(self) -> int:
        """The outputs of one group."""
        return self.weights[4] // self.op.groups

    @property
    def padded_width(self) -> int:
        return self.x.shape[2] + sum(self.op.pads[1])

    @cached_property
    def tap_grid(self) -> Shape:
        """The window, once taps that lie side by side in memory are counted as one."""
        height, width = self.window
        if self.op.groups > 1 or (width > 1 and self.op.dilations[1] > 1):
            return height, width
        return (1, 1) if width == self.padded_width and self.op.dilations[0] == 1 else (height, 1)

    @property
    def taps(self) -> int:
        return math.prod(self.tap_grid)

    @property
    def depth(self) -> int:
        return math.prod(self.weights[1:4]) // self.taps


class Operands(NamedTuple):
    """What a micro-kernel reads, apart from its input and the operands of its epilogue."""

    weights: Value
    column_data: Value
    """If it has more than two axes, it has one entry on the first, or one for each image."""
    parameters: Value
    dynamic: Sequence[Value] = ()
    """For each image, the scale and the zero point of an input that was quantized at run time."""


class Product(NamedTuple):
    """The operands hold the elements that `shape` describes, in that order."""

    shape: ProductShape
    x: Value
    weights: Value

    @staticmethod
    def of_conv(op: Conv, x: Value, weights: Value) -> Product:
        image = x.shape
        if weights.shape[1:3] == op.strides == (1, 1) and op.pads == POINTWISE.pads:
            image = (1, math.prod(x.shape[:3]), 1, x.shape[3])
        moved = Transpose((1, 2, 3, 0))(weights)
        return Product(ProductShape(op, x.type.with_shape(image), (1, *moved.shape)), x, moved)

    @staticmethod
    def of_matmul(a: Value, b: Value, batch: Shape) -> Product:
        (depth, columns), images, rows = b.shape[-2:], 1, math.prod(a.shape[:-1])
        if math.prod(b.shape[:-2]) != 1:
            a, b, images, rows = _stacked(a, batch), _stacked(b, batch), math.prod(batch), a.shape[-2]
        x = a.type.with_shape((images, rows, 1, depth))
        return Product(ProductShape(POINTWISE, x, (images, 1, 1, depth, columns)), a, b)

    def packed_weights(self, kernel: MicroKernel) -> Value:
        """The panels that micro/gemm.h describes. The weights must not be quantized per axis."""
        shape = self.shape
        return _panels(
            self.weights, (shape.weights[0], shape.taps, shape.depth, shape.op.groups, shape.columns), kernel
        )

    def packed_columns(self, data: Value, kernel: MicroKernel) -> Value:
        """One entry an output, as [panels, the kernel's columns]."""
        groups, columns = self.shape.op.groups, self.shape.columns
        panels = divide_up(columns, kernel.columns)
        return padded_as(data, (groups, columns), (groups, panels * kernel.columns), (groups * panels, kernel.columns))

    def launch(
        self,
        kernel: MicroKernel,
        operands: Operands,
        output: TensorType,
        epilogue: Epilogue,
        staging: Staging,
        widening: tuple[int, int] = (-1, -1),
    ) -> Value:
        """The step that computes `output`. `widening` is the settings `widen` and `multiply_widened`."""
        (weights, column_data, parameters, dynamic), shape = operands, self.shape
        images, height, width, channels = shape.x.shape
        pixel, has_own_weights = channels * shape.x.dtype.itemsize, shape.weights[0] != 1
        has_own_data = column_data.rank > 2 and column_data.shape[0] != 1
        weights_bytes = math.prod(weights.shape[1:]) * weights.dtype.itemsize
        data_bytes = math.prod(column_data.shape[has_own_data:]) * column_data.dtype.itemsize
        settings = {
            "multiply": kernel.number,
            "widen": widening[0],
            "multiply_widened": widening[1],
            "images": images,
            "groups": shape.op.groups,
            "columns": shape.columns,
            **window_axes(shape.op, (height, width), shape.window),
            "taps_down": shape.tap_grid[0],
            "taps_across": shape.tap_grid[1],
            "depth": shape.depth,
            "source_pixel": pixel,
            "pixel": staging.pixel_bytes or pixel,
            "output_itemsize": output.dtype.itemsize,
            "weights_bytes": weights_bytes,
            "weights_image_stride": weights_bytes * has_own_weights,
            "data_bytes": data_bytes,
            "data_image_stride": data_bytes * has_own_data,
            "is_staged": staging.forced or shape.op.pads != POINTWISE.pads,
            "convert": staging.convert.number if staging.convert else -1,
            "fill": staging.fill,
            "is_dynamic": bool(dynamic),
            "adds_other": epilogue.adds_other,
            **epilogue.settings,
        }
        step = launch("gemm", settings, str(kernel), [output], in_place=[_OTHER] * epilogue.adds_other)
        return step(self.x, weights, column_data, parameters, *dynamic or [ABSENT] * 2, *epilogue.operands)


@remembered
def _panels(weights: Value, shape: Shape, kernel: MicroKernel) -> Value:
    images, taps, depth, groups, columns = shape
    steps, panels = divide_up(depth, kernel.depth), divide_up(columns, kernel.columns)
    padded = (images, taps, steps * kernel.depth, groups, panels * kernel.columns)
    tiled = (images, taps * steps, kernel.depth, groups * panels, kernel.columns)
    return Transpose((0, 3, 1, 4, 2))(padded_as(weights, shape, padded, tiled))
