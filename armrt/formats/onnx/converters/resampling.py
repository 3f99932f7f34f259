"""Converters that read an image between its pixels."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any, Literal

import numpy as np

from armrt import layers
from armrt._support.limits import LONGEST_SIDE, check_folding
from armrt._support.records import NamedTuple
from armrt.errors import require
from armrt.formats.onnx.converters.nearest import Scale, nearest_pixels
from armrt.formats.onnx.converters.operands import along, channels_first, channels_last, integers, on_channels_last
from armrt.formats.onnx.converters.table import Ints, Opset, converter
from armrt.ir import primitives
from armrt.ir.graph import Value, constant
from armrt.ir.primitives import Concat, Resize, convert, elementwise
from armrt.ir.primitives.expression import Expr, call, clamp
from armrt.ir.scope import sizes_of
from armrt.ir.sizes import Ratio, equal, every, is_dynamic, maximum, ratio, select, typical
from armrt.ir.tensor import BOOL, FLOAT32, FLOAT64, INT32, INT64, Shape
from armrt.layers.operands import is_same, movable
from armrt.layers.resampling import FIXED_ONE
from armrt.layers.sizes import as_operand, listed

Mode = Literal["nearest", "linear", "bilinear", "cubic", "bicubic"]
Convention = Literal[
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
]
_Targets = tuple[tuple[int, Scale], ...]
"""The size and the scale of each axis."""
_ROUNDINGS = {"round_prefer_floor": "half_down", "round_prefer_ceil": "half_up", "floor": "floor", "ceil": "ceil"}
_LARGEST_DENOMINATOR = 64
_TABLES_OF_TAPS = 8  # that a filter computes, the temporary ones included
_REACH = {"linear": 1, "cubic": 2}


class _Axis(NamedTuple):
    """Output i of `size` reads the input at `i * step + offset`. Each of those is a float, a `Ratio` or a scalar."""

    size: int
    step: Any
    offset: Any

    def places(self) -> Value:
        terms = _as_double(self.step), _as_double(self.offset)
        return elementwise(
            lambda i, step, offset: i * step + offset, layers.arange(0, self.size), *terms, dtype=FLOAT64
        )


def _as_double(number: Any) -> Value:
    operand = as_operand(number, FLOAT64)
    return convert(operand, FLOAT64) if isinstance(operand, Value) else constant(operand, FLOAT64)


def _plain(scalar: Value) -> Any:
    return scalar.type.decode(scalar.array()).item() if scalar.constant else scalar


def _weight(mode: str, distance: Expr, a: float = -0.75) -> Expr:
    """How much a pixel counts at a distance: a tent, or Keys's cubic with the parameter `a`."""
    d = call("abs", distance)
    if mode == "linear":
        return call("max", 1 - d, 0)
    return call("select", d <= 1, (d * (a + 2) - (a + 3)) * d * d + 1, (d < 2) * (((d - 5) * d + 8) * d - 4) * a)


def _sampling(convention: Convention, length: int, size: int, scale: Scale, crop: Sequence[Value]) -> _Axis:
    if convention == "tf_crop_and_resize":
        return _cropping(length, size, *crop)
    if isinstance(scale, Value):
        (fixed,) = sizes_of(elementwise(lambda x: call("round", x * FIXED_ONE), scale, dtype=INT64), least=1)
        scale = Ratio(fixed, FIXED_ONE)
    if convention == "tf_half_pixel_for_nn":
        step = layers.sampling("asymmetric", length, size, scale)[0]
        return _Axis(size, step, step / 2)
    return _Axis(size, *layers.sampling(convention, length, size, scale))


def _cropping(length: int, size: int, *bounds: Value) -> _Axis:
    """The bounds run from 0 to 1. A single output reads the middle."""
    start, end = (layers.mul(_as_double(bound), _as_double(length - 1)) for bound in bounds)
    step = layers.div(layers.sub(end, start), _as_double(maximum(size - 1, 1)))
    offset = layers.select(layers.greater(_as_double(size), 1), start, layers.mul(layers.add(start, end), 0.5))
    return _Axis(size, _plain(step), _plain(offset))


def _scalars(x: Value) -> list[Value]:
    """The elements of a vector. Exporters join constants with what they compute, and those stay constant."""
    if x.node and isinstance(x.op, Concat):
        return [scalar for part in x.node.inputs for scalar in _scalars(part)]
    return layers.unstack(convert(x, FLOAT32)) if x.type.size else []


def _targets(x: Value, axes: Sequence[int], scales: Value | None, sizes: Value | None, policy: str) -> _Targets:
    given, lengths = sizes if sizes and sizes.type.size else scales, tuple(x.shape[axis] for axis in axes)
    require(given and given.shape == (len(lengths),), f"there must be {len(lengths)} scales or sizes")
    assert given is not None
    if given is sizes:
        return _by_sizes(lengths, integers(given), policy)
    # Batches and channels hardly ever change, so a guard on their scales costs no variants, and keeps their sizes.
    return tuple(
        _by_scale(length, scale.array().item())
        if scale.constant or axis < min(2, x.rank - 2)
        else _by_computed_scale(length, scale)
        for axis, length, scale in zip(axes, lengths, _scalars(given), strict=True)
    )


def _by_sizes(lengths: Shape, sizes: Shape, policy: str) -> _Targets:
    if policy == "stretch":
        return tuple(
            (size, 1.0 if is_same([size], [length]) else None) for size, length in zip(sizes, lengths, strict=True)
        )
    require(every(length > 0 for length in lengths), "an axis is empty")
    require(every(abs(size) < LONGEST_SIDE for size in sizes), "a size is out of range")
    outputs, inputs = sizes[0], lengths[0]
    for size, length in zip(sizes[1:], lengths[1:], strict=True):
        decides = size * inputs < outputs * length if policy == "not_larger" else size * inputs > outputs * length
        outputs, inputs = select(decides, size, outputs), select(decides, length, inputs)
    return tuple(((2 * length * outputs + inputs) // (2 * inputs), ratio(outputs, inputs)) for length in lengths)


def _by_computed_scale(length: int, scale: Value) -> tuple[int, Value]:
    """A scale that is out of range, or NaN, gives a size of 0, which is refused."""
    product = layers.mul(scale, length)
    size = elementwise(lambda x: call("select", x < LONGEST_SIDE, call("max", x, 0), 0), product, dtype=INT32)
    return sizes_of(size, least=0)[0], scale


def _by_scale(length: int, scale: float) -> tuple[int, float]:
    """The size is a product in float32. A scale such as 1/3 is stored rounded, which would shift pixels."""
    require(0 < scale < LONGEST_SIDE, "a scale is out of range")
    stored = np.float32(scale)
    if not is_dynamic(length):
        size = int(stored * np.float32(length))
        return size, size / length if length and np.float32(size / length) == stored else float(str(stored))
    from fractions import Fraction  # noqa: PLC0415 - it imports `decimal`, which few models would repay

    fraction = Fraction(scale).limit_denominator(_LARGEST_DENOMINATOR)
    meant = float(fraction) if np.float32(float(fraction)) == stored else float(str(stored))
    if fraction == scale:
        return length * fraction.numerator // fraction.denominator, meant
    return sizes_of(convert(layers.mul(length, scale), INT32), least=0)[0], meant


@converter("Resize")
def resize(
    x: Value,
    roi: Value | None = None,
    scales: Value | None = None,
    sizes: Value | None = None,
    *,
    mode: Mode = "nearest",
    coordinate_transformation_mode: Convention = "half_pixel",
    nearest_mode: Literal["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"] = "round_prefer_floor",
    axes: Ints | None = None,
    keep_aspect_ratio_policy: Literal["stretch", "not_larger", "not_smaller"] = "stretch",
    antialias: bool = False,
    cubic_coeff_a: float = -0.75,
    exclude_outside: bool = False,
    extrapolation_value: float = 0.0,
    opset: Opset,
) -> Value:
    convention, method, is_old = coordinate_transformation_mode, mode.removeprefix("bi"), opset < 11
    require(method == "nearest" or x.dtype != BOOL, "bools can only be resized by the nearest")
    if is_old:
        scales, convention = roi, "asymmetric"
    chosen = [layers.axis_of(axis, x.rank) for axis in axes or range(x.rank)]
    targets = _targets(x, chosen, scales, sizes, keep_aspect_ratio_policy)
    is_cropping = convention == "tf_crop_and_resize"
    crops = _crops(roi, len(chosen)) if is_cropping else [()] * len(chosen)
    is_copy = not is_cropping and every(
        equal(x.shape[axis], size) for axis, (size, _) in zip(chosen, targets, strict=True)
    )
    moved: dict[int, _Axis] = {}
    pixels: dict[int, Value] = {}
    rounding = "simple" if is_old else nearest_mode
    for axis, (size, scale), crop in zip(chosen, targets, crops, strict=True):
        if is_cropping or scale != 1:
            require(every([size >= 0, size < LONGEST_SIDE]), "a size is out of range")
            if scale is None and not is_cropping and axis < 2 and x.rank == 4 and size == x.shape[axis]:
                continue
            require(every([size > 0, x.shape[axis] > 0]), "a size is out of range")
            moved[axis] = _sampling(convention, x.shape[axis], size, scale, crop)
            if method == "nearest":
                pixels[axis] = nearest_pixels(
                    x.shape[axis], size, scale, convention, rounding, crop=crop, is_copy=is_copy
                )
    result = x if x.type.is_real or method == "nearest" else convert(x, FLOAT32)
    if method == "nearest":
        result = _nearest(result, {axis: _rounding_down(each, rounding) for axis, each in moved.items()}, pixels)
    elif method == "linear" and not antialias and (image := _as_image("linear", result, moved)):
        result = image
    else:
        for axis, sampled in moved.items():
            result = _filtered(result, axis, sampled, method, antialias, cubic_coeff_a, exclude_outside)
    for axis, sampled in moved.items() if is_cropping else ():
        places, last = sampled.places(), _as_double(x.shape[axis] - 1)
        inside = elementwise(lambda place, end: call("min", place, end - place) > -1e-6, places, last, dtype=BOOL)
        result = layers.select(along(inside, axis, x.rank), result, extrapolation_value)
    return result if x.type.is_real or result.dtype == x.dtype else _rounded(result, x)


def _crops(roi: Value | None, count: int) -> Sequence[Sequence[Value]]:
    """The start and the end on each axis."""
    bounds = _scalars(layers.reshape(roi, -1)) if roi else []
    is_finite = all(np.isfinite(bound.array()) for bound in bounds if bound.constant)
    require(len(bounds) == 2 * count and is_finite, "each axis needs two bounds")
    return list(zip(bounds[:count], bounds[count:], strict=True))


def _rounding_down(sampled: _Axis, rounding: str) -> _Axis:
    """The places, moved so that the primitive's way of rounding them is the one named."""
    if not _is_static(sampled.step, sampled.offset):
        return sampled  # these never reach the primitive
    name = ("ceil" if sampled.step > 1 else "floor") if rounding == "simple" else _ROUNDINGS[rounding]
    return sampled._replace(offset=sampled.offset + layers.ROUNDING_SHIFTS[name])


def _is_static(*numbers: Any) -> bool:
    return not any(isinstance(number, Value) or is_dynamic(number) for number in numbers)


def _rounded(result: Value, like: Value) -> Value:
    limits = np.iinfo(like.dtype)
    return elementwise(lambda number: clamp(call("round", number), limits.min, limits.max), result, dtype=like.dtype)


@converter("Upsample")
def upsample(x: Value, scales: Value, *, mode: Mode = "nearest") -> Value:
    return resize(x, scales, mode=mode, opset=Opset(10))


def _as_image(kind: Literal["nearest", "linear"], x: Value, moved: dict[int, _Axis]) -> Value | None:
    """Resizes with the primitive, if only a height and a width change."""
    if x.rank != 4 or not moved or not (set(moved) <= {2, 3} or set(moved) <= {1, 2}):
        return None
    if any(isinstance(number, Value) for sampled in moved.values() for number in sampled):
        return None
    first = 1 if 1 in moved else 2
    rows, columns = (moved.get(axis, _Axis(x.shape[axis], 1.0, 0.0)) for axis in (first, first + 1))
    op = Resize(kind, (rows.size, columns.size), (rows.step, columns.step), (rows.offset, columns.offset))
    return op(movable(x)) if first == 1 else on_channels_last(op, movable(x))


def _picks_alike(sampled: _Axis, pixels: Value, length: int) -> bool:
    """Whether rounding the exact places down gives these pixels, for any length that the axis may have."""
    if not _is_static(length, *sampled):  # float32 is exact for a whole scale, or a halving
        return _is_static(*sampled[1:]) and (sampled.step in (2, 4, 8) or (1 / (sampled.step or 1)) % 1 == 0)
    exact = Resize("nearest", (sampled.size, 1), (sampled.step, 1.0), (sampled.offset, 0.0)).neighbours(0, length)[0]
    return np.array_equal(exact, pixels.array())


def _nearest(x: Value, moved: dict[int, _Axis], pixels: dict[int, Value]) -> Value:
    """The primitive is faster, and more back ends have it. Where it would pick other `pixels`, those are gathered."""
    is_regular = all(_picks_alike(sampled, pixels[axis], x.shape[axis]) for axis, sampled in moved.items())
    if is_regular and x.type.is_real and (image := _as_image("nearest", x, moved)):
        return image
    if x.rank == 4 and moved and set(moved) <= {2, 3}:  # whole pixels move at once
        x = channels_last(x)
        for axis in reversed(pixels):
            x = layers.gather(x, pixels[axis], axis - 1)
        return channels_first(x)
    for axis, picked in pixels.items():
        x = layers.gather(x, picked, axis)
    return x


def _filtered(x: Value, axis: int, sampled: _Axis, mode: str, antialias: bool, a: float, exclude: bool) -> Value:
    """Resamples one axis as a weighted sum of taps. A widened filter keeps a shrunken image from aliasing."""
    length = x.shape[axis]
    widening = layers.maximum(_as_double(sampled.step if antialias else 1), 1)
    most = layers.minimum(widening, _as_double(length)) if antialias else widening
    (reach,) = sizes_of(convert(layers.ceil(layers.mul(most, _REACH[mode])), INT32), least=0)
    shape = (sampled.size, 2 * reach)
    check_folding(typical(math.prod(shape)) * _TABLES_OF_TAPS)
    places = layers.reshape(sampled.places(), (sampled.size, 1))
    offsets = layers.arange(1 - reach, reach + 1, dtype=FLOAT64)
    taps = elementwise(lambda place, offset: call("floor", place) + offset, places, offsets, dtype=FLOAT64)
    last = as_operand(length - 1) if is_dynamic(length) else constant(length - 1, INT32)
    pixels = elementwise(lambda tap, end: call("min", call("max", tap, 0), end), taps, last, dtype=INT32)
    distances = elementwise(lambda tap, place, width: (tap - place) / width, taps, places, widening, dtype=FLOAT32)
    weights = elementwise(lambda d: _weight(mode, d, a), distances)
    if exclude:
        weights = layers.mul(weights, layers.equal(taps, pixels))
    weights = layers.div(weights, layers.reduce(weights, "sum", 1, keepdims=True))
    spread = layers.reshape(weights, (*shape, *[1] * (x.rank - 1 - axis)))
    return layers.reduce(layers.mul(layers.gather(x, pixels, axis), spread), "sum", axis + 1)


@converter("GridSample", "com.microsoft.GridSample")
def grid_sample(
    x: Value,
    grid: Value,
    *,
    mode: Mode = "linear",
    padding_mode: Literal["zeros", "border", "reflection"] = "zeros",
    align_corners: bool = False,
) -> Value:
    rank = x.rank - 2
    fits = rank > 0 and grid.rank == x.rank and every([grid.shape[-1] == rank, *(size > 0 for size in x.shape[2:])])
    require(fits, f"{grid.type} is no grid over {x.type}")
    (batch, channels), space = x.shape[:2], x.shape[2:]
    if rank == 2 and mode.endswith("linear") and padding_mode != "reflection" and x.dtype == grid.dtype == FLOAT32:
        points = layers.reshape(grid, (batch, math.prod(grid.shape[1:-1]), rank))
        sampled = primitives.GridSample(padding_mode, bool(align_corners))(channels_last(x), points)
        return channels_first(layers.reshape(sampled, (*grid.shape[:-1], channels)))
    points = layers.reshape(grid, (grid.shape[0], math.prod(grid.shape[1:-1]), *[1] * rank, rank))
    indices, weights = [], []
    for axis, coordinate in enumerate(reversed(layers.unstack(points, -1))):
        size = space[axis]
        place = layers.linear(coordinate, (size - align_corners) / 2, (size - 1) / 2)
        taps, weight = _grid_taps(place, 2 + axis, mode.removeprefix("bi"))
        held = _held(taps, size, padding_mode == "reflection", align_corners)
        indices.append(layers.mul(convert(held, INT32), math.prod(space[axis + 1 :])))
        weights.append(layers.select(layers.equal(held, taps), weight, 0.0) if padding_mode == "zeros" else weight)
    pixels = layers.reshape(channels_last(x), (batch, math.prod(space), channels))
    picked = layers.gather(pixels, reduce(layers.add, indices), 1, batch_dims=1)
    total = layers.reduce(
        layers.mul(picked, layers.expand_dims(reduce(layers.mul, weights), -1)), "sum", range(2, x.rank)
    )
    result = channels_first(layers.reshape(total, (*grid.shape[:-1], channels)))
    return result if x.type.is_real else convert(result, x.dtype)


def _grid_taps(place: Value, axis: int, mode: str) -> tuple[Value, Value]:
    """The pixels around each place, along a new `axis`, and their weights."""
    if mode == "nearest":
        return layers.round(place), layers.fill(place.shape, 1.0)
    offsets = along(layers.arange(1.0 - _REACH[mode], _REACH[mode] + 1), axis, place.rank)
    taps = layers.add(layers.floor(place), offsets)
    return taps, elementwise(lambda tap, centre: _weight(mode, tap - centre), taps, place)


def _held(taps: Value, size: int, reflect: bool, align_corners: bool) -> Value:
    """Brings taps inside the image: to its border, or mirrored in its corner pixels or its edges."""
    low = 0.0 if align_corners else -0.5

    def inside(tap: Expr, last: Expr) -> Expr:
        if reflect:
            width = call("max", last - 2 * low, 1)
            tap = low + width - call("abs", call("fmod", call("abs", tap - low), width * 2) - width)
        return call("min", call("max", tap, 0), last)

    return elementwise(inside, taps, listed((size - 1,), INT32))


@converter("AffineGrid")
def affine_grid(theta: Value, size: Value, *, align_corners: bool = False) -> Value:
    space = integers(size)[2:]
    require(
        len(space) in (2, 3) and every(count > 0 for count in space), "the size must have two or three spatial axes"
    )
    columns = [layers.fill(space, 1.0)]
    for axis, count in enumerate(space):
        step = ratio(2, maximum(count - align_corners, 1))
        places = convert(_Axis(count, step, -1.0 if align_corners else step / 2 - 1).places(), FLOAT32)
        columns.insert(0, layers.broadcast_to(along(places, axis, len(space)), space))
    points = layers.reshape(layers.stack(columns, -1), (-1, len(columns)))
    return layers.reshape(layers.matmul(points, theta, transpose_b=True), (-1, *space, len(space)))
