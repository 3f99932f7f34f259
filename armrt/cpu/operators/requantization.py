"""Decides what becomes of an integer layer's sums, and fills in the structs of micro/quantized.h."""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence

import numpy as np

from armrt._kernels.requantizing import float_forms
from armrt._support.locks import cached_property
from armrt._support.records import Frozen, NamedTuple
from armrt.cpu.epilogue import Epilogue, take_epilogue
from armrt.cpu.lowering import Layer, as_float32
from armrt.cpu.map_code import compile_map
from armrt.cpu.quantized.maps import as_multipliers, blending, int8_bounds, is_int8, output_of
from armrt.cpu.quantized.operands import LARGEST_PRODUCT, Weights, is_quantized, scale_and_zero
from armrt.cpu.remembering import remembered
from armrt.ir.graph import Value, constant
from armrt.ir.primitives import Map, Reinterpret, Reshape
from armrt.ir.primitives.expression import operand, split_clamp
from armrt.ir.sizes import typical
from armrt.ir.tensor import FLOAT64, INT32, Array, TensorType

BLOCK = 16  # channels, as in micro/simd/integers.h
_FEWEST_FLOAT_ROWS = 32  # with fewer, or with longer sums, requantizing in floats saves too little to be worth finding
_LONGEST_FLOAT_SUM = 400
_NO_BLEND = (0, 0, 0, 0, 0)
_MOST_SHRINKING_ERROR = 1 / 4  # in steps of the output, for the worst of all inputs


class Sums(Frozen, eq=False):
    """What a kernel adds up: output i is `(sum + offsets[i]) * scales[i] + bias[i]`."""

    offsets: Value
    """int32 [matrices, outputs]"""
    weights: Weights
    input_scale: float
    input_zero: int
    bias: Value | None

    @cached_property
    def scales(self) -> Array:
        return self.weights.scales.astype(np.float64) * self.input_scale


class Finishing(NamedTuple):
    output: TensorType
    rows: Sequence[Value]
    """The rows of the channel data, each int32 [1 or matrices, outputs]."""
    epilogue: Epilogue
    bounds: Sequence[int] = (0, 0)
    residual: Sequence[int] = _NO_BLEND
    output_zero: int = 0
    shift: int = 0
    has_addends: bool = False

    def parameters(
        self, x: TensorType, shared_zero: int = 0, has_own_zeros: bool = False, has_row_quantization: bool = False
    ) -> Value:
        """The `finishing` struct, for a kernel that reads `x` and subtracts the weights' zero points."""
        words = [scale_and_zero(x)[1], x.shape[-1], has_row_quantization, shared_zero, has_own_zeros]
        words += [self.output.quant is None, self.output_zero, self.shift, self.has_addends]
        words += [*self.bounds, *self.residual]
        return constant(
            np.frombuffer(struct.pack(f"{len(words)}i2f", *words, self.epilogue.low, self.epilogue.high), INT32)
        )


def _row(entries: Value) -> Value:
    return Reshape((1, entries.type.size))(Reinterpret(INT32)(entries))


def _bias_steps(sums: Sums) -> Array:
    """The bias in units of the sums. Quantizers usually give it that scale, and then it is unchanged."""
    if sums.bias is None:
        return np.zeros(1)
    values, quant = sums.bias.array(), sums.bias.quant
    if quant is None:
        return np.asarray(np.rint(sums.bias.type.decode(values) / sums.scales))
    ratios = quant.scale / sums.scales
    ratios = np.where(abs(ratios - 1) < 1e-6, 1, ratios)
    return np.asarray(np.rint((values.astype(np.float64) - quant.zero_point) * ratios))


def _with_small_biases(bias: Array, scales: Array, largest_sum: int, shift: int) -> tuple[Array, Array] | None:
    """Biases that leave room for the sums, and requantization scales to match, if those give nearly the same.

    Quantizers give a dead channel a tiny scale and a huge bias. Its sums hardly count, so the scale can grow.
    """
    room, unit = 2.0 ** (31 - shift) - 2 - largest_sum, 2.0 ** (shift - 31)
    if (fits := abs(bias) <= room).all():
        return bias, scales
    if room < 1:
        return None
    saturating = 256 + largest_sum * scales
    values = np.clip(bias * scales, -saturating, saturating)
    larger = np.maximum(np.ceil(abs(values) / room / unit), np.maximum(np.rint(scales / unit), 1)) * unit
    if not (fits | (abs(larger - scales) * largest_sum <= _MOST_SHRINKING_ERROR)).all():
        return None
    return np.where(fits, bias, np.rint(values / larger)), np.where(fits, scales, larger)


@remembered
def _requantizing(sums: Sums, op: Map) -> Finishing | None:
    """The integer form of a map that only clamps and quantizes, if it fits 32 bits. Its output has no shape yet."""
    if split_clamp(op.expr)[0] is not operand(0) or not is_int8(output_of(op)):
        return None
    scale, zero_point = scale_and_zero(output_of(op))
    largest_sum, shift = sums.weights.depth * LARGEST_PRODUCT, max(math.ceil(math.log2(sums.scales.max() / scale)), 0)
    if not (fitted := _with_small_biases(_bias_steps(sums), sums.scales / scale, largest_sum, shift)):
        return None
    bias, scales = fitted
    largest_result = ((abs(bias) + sums.weights.largest_sum) * (scales + 2.0 ** (shift - 31))).max()
    if not largest_result < 2**30:
        return None
    rows = [constant((sums.offsets.array() + bias).astype(INT32)), constant(as_multipliers(scales / 2**shift)[None])]
    return Finishing(output_of(op), rows, Epilogue(), int8_bounds(op), output_zero=zero_point, shift=shift)


@remembered
def _in_floats(sums: Sums, starts: Value, multipliers: Value, shift: int, zero_point: int, groups: int) -> list[Value]:
    """The rows of channel data, with addends, for which each block that can be is requantized in floats."""
    offsets, outputs = sums.offsets.array()[0], sums.weights.outputs
    rows = np.zeros((3, 1, outputs), INT32)
    rows[0], rows[1] = starts.array(), multipliers.array()
    channels = rows[1, 0] * 2.0 ** (shift - 31), rows[0, 0] - offsets, *sums.weights.sum_range(sums.input_zero)
    forms = np.frombuffer(float_forms(np.array(channels, FLOAT64).T.tobytes(), zero_point), INT32).reshape(-1, 3).T
    together = outputs if outputs // groups % BLOCK else BLOCK
    forms[0] += offsets
    np.copyto(rows[:, 0], forms, where=forms[2].reshape(-1, together).all(1).repeat(together))
    return list(map(constant, rows))


def _with_addends(layer: Layer, sums: Sums, finishing: Finishing, groups: int) -> Finishing:
    """The scalar target has no fused multiply-add."""
    rows, weights = math.prod(typical(layer.outputs[0].shape[:-1])), layer.inputs[1]
    if layer.machine.target == "scalar" or not weights.constant or sums.weights.depth > _LONGEST_FLOAT_SUM:
        return finishing
    if rows < _FEWEST_FLOAT_ROWS or weights.type.size != sums.weights.depth * sums.weights.outputs:
        return finishing
    starts, multipliers = finishing.rows
    data = _in_floats(sums, starts, multipliers, finishing.shift, finishing.output_zero, groups)
    return finishing._replace(rows=data, has_addends=True)


def _take_residual(layer: Layer, finishing: Finishing) -> Finishing:
    add, others = layer.epilogue[0]
    residual = blending(add, [finishing.output, *(x.type for x in others)])
    if not residual or others[0].shape != finishing.output.shape:
        return finishing
    del layer.epilogue[0]
    output, epilogue = output_of(add).with_shape(others[0].shape), Epilogue(other=others[0], adds_other=True)
    return finishing._replace(output=output, epilogue=epilogue, residual=residual)


def _take_table(layer: Layer, finishing: Finishing) -> Finishing:
    """A function of the 8-bit result alone is looked up in place, while the result is still in cache."""
    op, others = layer.epilogue[0]
    if others or not is_quantized(output_of(op)):
        return finishing
    del layer.epilogue[0]
    epilogue = finishing.epilogue._replace(code=compile_map(op, [finishing.output], layer.machine))
    return finishing._replace(output=output_of(op).with_shape(finishing.output.shape), epilogue=epilogue)


def take_requantization(layer: Layer, sums: Sums, can_add: bool) -> Finishing | None:
    """Takes the map that quantizes the result, and then a sum."""
    if not layer.epilogue or not all(x.constant for x in (sums.offsets, sums.bias) if x):
        return None
    op, others = layer.epilogue[0]
    if others or not (finishing := _requantizing(sums, op)):
        return None
    del layer.epilogue[0]
    finishing = finishing._replace(output=finishing.output.with_shape(layer.outputs[0].shape))
    return _take_residual(layer, finishing) if can_add and layer.epilogue else finishing


@remembered
def _float_rows(sums: Sums) -> Sequence[Value]:
    bias = as_float32(sums.bias) if sums.bias else constant(np.zeros(sums.weights.outputs, np.float32))
    with np.errstate(over="ignore"):
        return [sums.offsets, _row(constant(sums.scales, np.float32)), _row(bias)]


def take_finishing(
    layer: Layer, sums: Sums, *, is_product: bool, is_dynamic: bool = False, groups: int = 1
) -> Finishing:
    """Takes from the layer's epilogue what the kernel can do. Only the matrix product adds a second 8-bit tensor."""
    if not is_dynamic and (finishing := take_requantization(layer, sums, can_add=is_product)):
        finishing = _with_addends(layer, sums, finishing, groups)
        return _take_table(layer, finishing) if layer.epilogue else finishing
    (output,) = layer.outputs
    return Finishing(output, _float_rows(sums), take_epilogue(layer, output, can_add=False))
