"""Launches a 3x3 convolution by Winograd's method, in floats or in integers, and says where that wins."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from armrt._support.collector import memoized
from armrt._support.records import NamedTuple
from armrt.cpu.epilogue import Epilogue
from armrt.cpu.gemm import padded_to
from armrt.cpu.lowering import Layer, launch, window_axes
from armrt.cpu.machine import Machine, MicroKernel, divide_up, round_up
from armrt.cpu.weights import room
from armrt.ir.graph import Op, Value, constant
from armrt.ir.primitives import Conv, Reshape, Transpose
from armrt.ir.sizes import typical
from armrt.ir.tensor import FLOAT16, FLOAT32, INT16, INT32, Array, DType, Shape, TensorType

_BLOCK_COLUMNS = 32
_LEAST_ROWS = 4  # a product of fewer waits on its loads
_LEAST_GAIN = 1.05  # worth the larger weights


class _Tile(NamedTuple):
    """Interpolation at these points and at infinity. Each of those may have a factor, as to make its shares whole."""

    points: tuple[float, ...]
    factors: tuple[int, ...] = (1,)

    def transform(self) -> Array:
        """Each point's share of a filter's three taps."""
        rows = [np.power(a, range(3)) / math.prod(a - b for b in self.points if b != a) for a in self.points]
        return np.asarray(np.array([*rows, [0, 0, 1]]) * np.array(self.factors)[:, None])


class _Arithmetic(NamedTuple):
    """One kind of Winograd's method. Costs are in the multiply-adds of its own products."""

    name: str
    points: DType
    sums: DType
    tiles: dict[int, _Tile]
    """By size. They match the micro-kernels."""
    least_channels: int = 8
    transform_cost: float = 7
    """For each point and channel."""
    direct_cost: float = 1
    fetch_cost: float = 20
    """For each transformed weight that must come from memory, because the weights do not stay in cache."""


_SMALL_TILE = _Tile((0, 1, -1), (-1, 1, 1, 1))
_LARGE_TILE = _Tile((0, 1, -1, 2, -2))
_LARGE_HALF_TILE = _Tile((0, 0.75, -0.75, 1.5, -1.5))
_WHOLE_TILE = _Tile(_LARGE_TILE.points, (24, 24, 24, 24, 24, 12))
FLOATS = {
    FLOAT32: _Arithmetic("f32", FLOAT32, FLOAT32, {2: _SMALL_TILE, 4: _LARGE_TILE}),
    FLOAT16: _Arithmetic("f16", FLOAT16, FLOAT16, {2: _SMALL_TILE, 4: _LARGE_HALF_TILE}, transform_cost=10),
}
INTEGERS = _Arithmetic("i8", INT16, INT32, {4: _WHOLE_TILE}, least_channels=16, direct_cost=0.56, fetch_cost=10)


def _tiles(op: Conv, output: Shape, size: int) -> int:
    """As `tiles_along` in loops/winograd.pxd counts them."""
    axes = zip(output[1:3], op.dilations, strict=True)
    return output[0] * math.prod(count // (size * gap) * gap + min(count % (size * gap), gap) for count, gap in axes)


def tile_size(op: Conv, layer: Layer, arithmetic: _Arithmetic) -> int | None:
    """The cheapest size of tile, counting both arithmetic and memory traffic, or None if a direct product is."""
    weights, output = layer.inputs[1], typical(layer.outputs[0].shape)
    if weights.constant is None:
        return None
    outputs, *window, channels = weights.shape
    if window != [3, 3] or op.groups > 1 or op.strides != (1, 1) or channels < arithmetic.least_channels:
        return None
    matrix, itemsize = channels * round_up(outputs, arithmetic.least_channels), arithmetic.points.itemsize

    def fetching(nbytes: int) -> float:
        return max(nbytes - layer.machine.l2_bytes, 0) * arithmetic.fetch_cost / itemsize

    def cost(size: int) -> float:
        points, work = (size + 2) ** 2, matrix + arithmetic.transform_cost * (channels + outputs)
        return points * max(_tiles(op, output, size), _LEAST_ROWS) * work + fetching(points * matrix * itemsize)

    direct = 9 * max(math.prod(output[:3]), _LEAST_ROWS) * matrix * arithmetic.direct_cost
    size = min(arithmetic.tiles, key=cost)
    return size if cost(size) * _LEAST_GAIN < direct + fetching(9 * matrix * layer.inputs[0].dtype.itemsize) else None


class _Transform(Op):
    """Transforms [blocks, panels, 3, 3, ...] to [blocks, points, panels, elements].

    It takes a panel at a time, so that the float64 forms stay in cache.
    """

    tile: _Tile
    dtype: DType
    on_stored = True

    def infer(self, inputs: Sequence[TensorType]) -> Sequence[TensorType]:
        blocks, panels, _, _, *panel = inputs[0].shape
        return [TensorType((blocks, (len(self.tile.points) + 1) ** 2, panels, math.prod(panel)), self.dtype)]

    def evaluate(self, inputs: Sequence[Array]) -> Sequence[Array]:
        (taps,), matrix = inputs, _both_ways(self.tile)
        (packed,) = self.infer([TensorType(taps.shape)])
        results = room(packed.nbytes).view(self.dtype).reshape(packed.shape)
        with np.errstate(all="ignore"):
            for block, panel in np.ndindex(taps.shape[:2]):
                results[block, :, panel] = matrix @ np.array(taps[block, panel], np.float64, order="C").reshape(9, -1)
        return [results]


@memoized
def _both_ways(tile: _Tile) -> Array:
    """The transform of a filter's nine taps."""
    return np.kron(transform := tile.transform(), transform)


def _packed(weights: Value, transform: _Transform, kernel: MicroKernel, block: int) -> Value:
    """For each block of outputs and each point, column by column, the panels of micro/gemm.h."""
    outputs, _, _, channels = weights.shape
    blocks = divide_up(outputs, block)
    taps = padded_to(Transpose((2, 1, 3, 0))(weights), (3, 3, channels, blocks * block))
    taps = Reshape((3, 3, channels // kernel.depth, kernel.depth, blocks, block // kernel.columns, kernel.columns))(
        taps
    )
    return transform(Transpose((4, 5, 0, 1, 2, 6, 3))(taps))


class Operands(NamedTuple):
    x: Value
    weights: Value
    """As floats."""
    column_data: Value
    """A bias, or the channel blocks of micro/quantized.h."""
    parameters: Value
    epilogue: Epilogue
    output: TensorType


def launch_tiles(op: Conv, operands: Operands, arithmetic: _Arithmetic, size: int, machine: Machine) -> Value:
    (x, weights, column_data, parameters, epilogue, output), name = operands, arithmetic.name
    (images, height, width, channels), outputs = x.shape, output.shape[3]
    multiply = machine.scheduled("gemm_i16" if arithmetic is INTEGERS else f"gemm_{name}")
    blocks, transform_output = divide_up(outputs, _BLOCK_COLUMNS), machine.kernels[f"winograd_output_{name}_{size}"]
    block = round_up(round_up(divide_up(outputs, blocks), transform_output.columns), multiply.columns)
    if column_data.rank == 1:
        column_data = padded_to(column_data, (blocks * block,))
    settings = {
        "transform_input": machine.kernels[f"winograd_input_{name}_{size}"].number,
        "multiply": multiply.number,
        "transform_output": transform_output.number,
        "recover_tap": machine.number_of(f"winograd_tap_{name}_{size}"),
        "finish": machine.number_of(f"winograd_output_{name}_1"),
        "size": size,
        "images": images,
        "channels": channels,
        "outputs": outputs,
        "block_columns": block,
        "itemsize": x.dtype.itemsize,
        "point_bytes": arithmetic.points.itemsize,
        "sum_bytes": arithmetic.sums.itemsize,
        "data_per_column": column_data.dtype.itemsize * (column_data.shape[-2] if column_data.rank > 1 else 1),
        **window_axes(op, (height, width), (3, 3)),
        "has_residual": epilogue.adds_other,
    }
    inputs = (
        x,
        _packed(weights, _Transform(arithmetic.tiles[size], arithmetic.points), multiply, block),
        column_data,
        parameters,
        Epilogue().bounds,
        constant(np.full(max(channels, block), x.quant.zero_point if x.quant else 0, x.dtype)),
        epilogue.operands[1],
    )
    description = f"winograd_{name}_{size}x{size} ({multiply.target})"
    in_place = [len(inputs) - 1] * epilogue.adds_other
    return launch("winograd", settings, description, [output], in_place=in_place)(*inputs)
