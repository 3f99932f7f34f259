"""Recognizes the maps between 8-bit tensors that one micro-kernel of micro/map_i8.c computes whole."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from armrt._support.collector import memoized
from armrt._support.records import NamedTuple
from armrt.cpu.quantized.operands import is_quantized, scale_and_zero
from armrt.ir.primitives import Map
from armrt.ir.primitives.expression import operand, split_clamp
from armrt.ir.tensor import INT8, INT32, UINT8, Array, TensorType

_BLEND_ONE = 1 << 13  # BLEND_BITS of micro/simd/integers.h
_LARGEST_RATIO = 3.75  # of a blend's input and output scales. Then a weight fits 16 bits, and a result is within 2047.
_A, _B = operand(0), operand(1)
_SIGNS = {_A + _B: (1, 1), _B + _A: (1, 1), _A - _B: (1, -1), _B - _A: (-1, 1)}


class WholeMap(NamedTuple):
    kernel: str
    parameters: bytes


def is_int8(tensor: TensorType) -> bool:
    return tensor.dtype == INT8 and is_quantized(tensor)


def output_of(op: Map) -> TensorType:
    return TensorType((), op.dtype, op.quant)


@memoized
def int8_bounds(op: Map) -> Sequence[int]:
    """The lowest and highest quantized value that the map's outermost clamp lets through."""
    with np.errstate(over="ignore"):
        return tuple(output_of(op).encode(np.array(split_clamp(op.expr)[1:])).tolist())


def as_multipliers(scales: Array) -> Array:
    """Scales of at most 1, as fractions of 2^31."""
    return np.asarray(np.minimum(np.rint(scales * 2.0**31), 2**31 - 1), INT32)


def _is_binary(op: Map, inputs: Sequence[TensorType]) -> bool:
    return len(inputs) == 2 and all(map(is_int8, [*inputs, output_of(op)]))


def blending(op: Map, inputs: Sequence[TensorType]) -> list[int] | None:
    """The struct of that name in micro/quantized.h, if the map is a sum or a difference that it can hold."""
    signs = _SIGNS.get(split_clamp(op.expr)[0])
    if signs is None or not _is_binary(op, inputs):
        return None
    (a_scale, a_zero), (b_scale, b_zero), (scale, zero) = map(scale_and_zero, [*inputs, output_of(op)])
    if max(a_scale, b_scale) / scale > _LARGEST_RATIO:
        return None
    a, b = round(signs[0] * a_scale / scale * _BLEND_ONE), round(signs[1] * b_scale / scale * _BLEND_ONE)
    return [a, b, zero * _BLEND_ONE + _BLEND_ONE // 2 - a * a_zero - b * b_zero, *int8_bounds(op)]


def _multiplying(op: Map, inputs: Sequence[TensorType]) -> list[int] | None:
    if split_clamp(op.expr)[0] not in (_A * _B, _B * _A) or not _is_binary(op, inputs):
        return None
    (a_scale, a_zero), (b_scale, b_zero), (scale, zero) = map(scale_and_zero, [*inputs, output_of(op)])
    ratio = a_scale * b_scale / scale
    return [a_zero, b_zero, int(as_multipliers(np.array(ratio))), zero, *int8_bounds(op)] if ratio <= 1 else None


def _table(op: Map, x: TensorType) -> WholeMap:
    values = np.arange(256, dtype=UINT8)
    (results,) = op.compute([values.view(x.dtype)], [x], [output_of(op)])
    changes = results.view(UINT8) ^ values
    if (changes == changes[0]).all():
        return WholeMap("xor_i8", changes[:1].tobytes())
    return WholeMap("look_up_i8", results.tobytes())


def whole_map(op: Map, inputs: Sequence[TensorType]) -> WholeMap | None:
    if len(inputs) == 1 and op.dtype.itemsize == 1 and inputs[0].dtype in (INT8, UINT8):
        return _table(op, inputs[0])
    for kernel, recognize in (("blend_i8", blending), ("multiply_i8", _multiplying)):
        if (words := recognize(op, inputs)) is not None:
            return WholeMap(kernel, np.array(words, INT32).tobytes())
    return None
