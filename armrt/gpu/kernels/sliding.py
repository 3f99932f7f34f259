"""Windows that keep channels apart: depthwise convolutions and pools.

A thread makes a few neighbouring pixels of a vector of channels, and loads each input under them once.
"""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from armrt.gpu import expressions
from armrt.gpu.builder import Builder
from armrt.gpu.code import Code, Kernel, blocks, cast, vector
from armrt.gpu.kernels import reduction
from armrt.gpu.operands import Cursor, Operand
from armrt.gpu.results import Result
from armrt.gpu.textures import Texel, weights_at
from armrt.gpu.views import View
from armrt.ir.graph import Value, constant
from armrt.ir.primitives import Pool, Reduce
from armrt.ir.tensor import Shape

_WIDEST_UNROLLED = 7
# What a Mali's 64 registers hold beside one input pixel and the addresses. Mesa gives each half in a loop its own.
_VECTORS = 11
_VECTORS_OF_EIGHT_HALVES = 6
_LONGEST_EXACT = 2**24 // 255**2  # products of bytes less their zero points, within a float32


class Geometry(NamedTuple):
    """A window over the last spatial axes of a view that has its padding already."""

    window: Shape = ()
    strides: Shape = ()
    dilations: Shape = ()

    def under(self, position: Sequence[str], tap: Sequence[str]) -> list[str]:
        """The input coordinates under `tap`, for the output at `position`. Leading axes pass through."""
        first = len(position) - len(self.window)
        axes = zip(position[first:], self.strides, tap, self.dilations, strict=True)
        return [*position[:first], *(f"{at} * {stride} + ({index}) * {gap}" for at, stride, index, gap in axes)]


@dataclass(frozen=True)
class Sliding:
    """`kind` is "max", "sum" or "depthwise". `scalar` is the type of the arithmetic: int is on stored values."""

    kind: str
    scalar: str
    x: View
    geometry: Geometry
    result: Result
    weights: View | None = None
    """[*window, channels]"""

    def launch(self, builder: Builder) -> None:
        if self.x.is_padded and self.x.fill != _neutral(self.kind, self.x):  # a kernel skips its padding
            replace(self, x=builder.dense(self.x)).launch(builder)
            return
        traits, (*_, width, channels) = builder.traits, self.result.shape
        widest = 8 if self.scalar == "half" and self._unrolled <= 3 and not self.result.is_long else traits.lanes
        lanes = 1 if channels == 1 else widest if channels % widest == 0 else 4
        most = self._most_rows(lanes)
        fitting = [rows for rows in dict.fromkeys([most, 4, 2, 1]) if rows <= most]
        threads = self.result.size // lanes
        likely = next((rows for rows in fitting if rows < 2 * width and threads >= rows * traits.busy_threads), 1)
        variants = [partial(self._kernel, rows, lanes) for rows in dict.fromkeys([likely, *fitting])]
        builder.launch(variants, self.result.size * math.prod(self.geometry.window))

    def _most_rows(self, lanes: int) -> int:
        """Each pixel takes a vector of registers, and so does each weight of a row of the window."""
        of_weights = self._unrolled * bool(self.weights)
        if (self.scalar, lanes) != ("half", 8):
            return min(8, _VECTORS - of_weights)
        is_paired = self.weights and self.weights.storage.is_image  # halves from a texel stay two to a register
        return _VECTORS_OF_EIGHT_HALVES - (blocks(of_weights, 2) if is_paired else of_weights)

    @property
    def _unrolled(self) -> int:
        """The taps in one iteration of the loop: a whole row of the window, unless that is long."""
        width = self.geometry.window[-1]
        return width if width <= _WIDEST_UNROLLED else 1

    @property
    def _arithmetic(self) -> str:
        """A Mali multiplies floats four times as fast as ints, and they hold short sums exactly."""
        return "float" if self.scalar == "int" and math.prod(self.geometry.window) <= _LONGEST_EXACT else self.scalar

    def _interior(self, rows: int) -> range:
        """The distances along a line at which no tile meets padding, if the last one is moved back to fit.

        Floats have none. Loads limit them whatever they check, and a narrower image would need another kernel.
        """
        (size, stride, gap), line = (part[-1] for part in self.geometry), self.x.axes[-2]
        reach, width = (size - 1) * gap, self.result.shape[-2]
        margin, is_unrolled = reach // 2, self._unrolled == size
        fits = rows <= width and line.low <= margin and (width - 1) * stride + reach - margin < line.high
        fits &= not any(axis.is_padded for axis in self.x.axes[: -1 - len(self.geometry.window)])  # such as a batch
        if self.scalar == "float" or not (fits and is_unrolled):
            return range(0)
        return range(margin, (rows - 1) * stride + reach - margin + 1)

    def _kernel(self, rows: int, lanes: int) -> Kernel:
        code = Code("depthwise" if self.weights else f"pool_{self.kind}")
        corner = code.threads(self.result.shape, [rows, lanes])
        if interior := self._interior(rows):  # the pixels that two tiles then share get the same values from both
            code.line(f"{corner[-2]} = min({corner[-2]}, {code.scalar('last_corner', self.result.shape[-2] - rows)});")
        scalar, unrolled, (_, strides, dilations) = self._arithmetic, self._unrolled, self.geometry
        ctype, start = vector(scalar, lanes), "-INFINITY" if self.kind == "max" else "0"
        totals = [code.let(ctype, "total", f"({ctype})(({scalar}){start})") for _ in range(rows)]
        uses = defaultdict(list)  # of the input pixel at each distance
        for (row, total), step in itertools.product(enumerate(totals), range(unrolled)):
            uses[row * strides[-1] + step * dilations[-1]].append((total, step))
        with self._taps(Operand(code, "x", self.x), corner) as (tap, x):
            factors = self._factors(code, [*tap, corner[-1]], lanes)
            for distance in sorted(uses):
                x = x.down(distance - x.rows_down, may_overhang=not interior)
                with x.unless_padding(is_interior=distance in interior) as stored:
                    pixel = self._load(stored, lanes)
                    for total, step in uses[distance]:
                        if self.kind == "max":
                            code.line(f"{total} = {expressions.apply('max', 'float', [total, pixel], lanes)};")
                        else:
                            code.line(f"{total} += {pixel}{factors[step]};")
        code.multiply_adds = rows * lanes * unrolled * bool(self.weights)

        def as_floats(total: str) -> str:
            return total if scalar == "float" else code.let(vector("float", lanes), "real", cast(total, "float", lanes))

        self.result.store_rows(code, corner, totals, lanes, as_floats)
        return code.finish(self.scalar, f"{rows}x{lanes}")

    @contextmanager
    def _taps(self, x: Operand, corner: Sequence[str]) -> Iterator[tuple[list[str], Cursor]]:
        """Loops over the window, less its lines of padding. Gives the tap, and the first pixel under it."""
        code, (window, _, dilations), tap = x.code, self.geometry, []
        origin = [*self.geometry.under(corner[:-1], ["0"] * len(window)), corner[-1]]
        cursor = x.at(origin, clipped=len(window) - 1)
        with ExitStack() as loops:
            for axis, size, gap in zip(range(-1 - len(window), -2), window, dilations, strict=False):
                first, stop = x.stored_taps(axis, origin[axis], code.scalar(f"taps{-axis}", size), gap)
                tap.append(loops.enter_context(code.loop("tap", stop, first)))
                cursor = cursor.moved(axis, tap[-1], gap)
            tap += loops.enter_context(code.loops("tap", [window[-1] // max(self._unrolled, 1)]))
            yield tap, cursor.moved(-2, tap[-1], dilations[-1])

    def _factors(self, code: Code, at: Sequence[str], lanes: int) -> list[str]:
        """What follows a pixel in each unrolled tap's term."""
        if not self.weights:
            return [""] * self._unrolled
        first = weights_at(code, self.weights, at)
        return [f" * {self._load(cursor, lanes)}" for cursor in first.rows(self._unrolled, may_overhang=False)]

    def _load(self, cursor: Cursor | Texel, lanes: int) -> str:
        if self.scalar != "int" or isinstance(cursor, Texel):
            return cursor.wide_halves(lanes) if self.scalar == "half" else cursor.numbers(lanes)
        code, name, view = cursor.operand.code, cursor.operand.name, cursor.operand.view
        ctype = vector(self._arithmetic, lanes)
        zero = f" - {code.scalar(f'{name}_zero', view.zero, self._arithmetic)}" if view.quant else ""
        return code.let(ctype, name, f"convert_{ctype}({cursor.read_stored(lanes)}){zero}")


def _neutral(kind: str, x: View) -> float:
    """The stored value that changes no result."""
    if kind != "max":
        return x.zero
    return np.iinfo(x.dtype).min if x.quant else -math.inf


def pool(builder: Builder, op: Pool, inputs: Sequence[Value], result: Result) -> None:
    space = inputs[0].shape[1:-1]
    if op.window == space and not any(map(any, op.pads)):  # too few windows to occupy a device, but a team can
        whole = Reduce("max" if op.kind == "max" else "mean", tuple(range(1, 1 + len(space))))
        reduction.reduce(builder, whole, inputs, result)
        return
    x = builder.numbers(inputs[0])
    if op.kind != "max":
        counts = np.asarray(math.prod(np.ix_(*map(op.counts, range(len(space)), space, result.shape[1:-1]))))
        divisors = counts.flat[0] if counts.min() == counts.max() else counts[..., None]
        result = result.after(lambda total, count: total / count, builder.view(constant(divisors, np.float32)))
    x = builder.pad(x, ((0, 0), *op.pads, (0, 0)), _neutral(op.kind, x))
    geometry = Geometry(op.window, op.strides, op.dilations)
    Sliding("max" if op.kind == "max" else "sum", "float", x, geometry, result).launch(builder)
