"""Lowers `Map`."""

from __future__ import annotations

from itertools import chain

import numpy as np

from armrt.cpu.lowering import Layer, launch, lowers
from armrt.cpu.map_code import BLOCK, compile_map
from armrt.cpu.quantized.signs import FlipSign
from armrt.errors import UnsupportedError
from armrt.ir.graph import Value, constant
from armrt.ir.primitives import Map, Reinterpret, convert, elementwise
from armrt.ir.primitives.expression import call, clamp, to_int
from armrt.ir.tensor import FLOAT32, INT64, DType, Quant

_MOST_INPUTS = 8


def _is_spelled_out(dtype: DType, quant: Quant | None) -> bool:
    """Whether the conversion micro-kernels lack this quantization."""
    return quant is not None and (quant.axis is not None or dtype == INT64)


def _parameters(quant: Quant, rank: int) -> list[Value]:
    return [constant(array, np.float32) for array in quant._along(rank)]


def _dequantized(x: Value) -> Value:
    if x.constant or x.quant is None:
        return convert(x, FLOAT32)
    stored = Reinterpret(x.dtype)(x)
    return elementwise(lambda value, scale, zero: (value - zero) * scale, stored, *_parameters(x.quant, x.rank))


def _quantized(x: Value, dtype: DType, quant: Quant) -> Value:
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    stored = elementwise(
        lambda value, scale, zero: clamp(to_int(call("round", value / scale) + zero), low, high),
        x,
        *_parameters(quant, x.rank),
        dtype=dtype,
    )
    return Reinterpret(dtype, quant)(stored)


@lowers(FlipSign)
def flip_sign(op: FlipSign, layer: Layer) -> Value:
    (x,), (output,) = layer.inputs, layer.outputs
    stored = elementwise(lambda value: call("bit_xor", value, 128), Reinterpret(x.dtype)(x), dtype=output.dtype)
    return Reinterpret(output.dtype, output.quant)(stored)


@lowers(Map, priority=1)
def with_uncommon_quantization(op: Map, layer: Layer) -> Value | None:
    if any(_is_spelled_out(x.dtype, x.quant) for x in layer.inputs):
        return op(*(_dequantized(x) if _is_spelled_out(x.dtype, x.quant) else x for x in layer.inputs))
    if op.quant is not None and _is_spelled_out(op.dtype, op.quant):
        return _quantized(Map(op.expr)(*layer.inputs), op.dtype, op.quant)
    return None


@lowers(Map)
def vector_code(op: Map, layer: Layer) -> Value:
    tensors, machine = [*layer.outputs, *(x.type for x in layer.inputs)], layer.machine
    output, *inputs = tensors
    if len(inputs) > _MOST_INPUTS:
        raise UnsupportedError(f"a map may have at most {_MOST_INPUTS} inputs")
    code, rank = compile_map(op, inputs, machine), len(output.shape)
    settings = {
        "inputs": len(inputs),
        "rank": rank,
        "block": BLOCK,
        "longest_block": code.block,
        "passes": code.passes,
        "register_bytes": code.register_bytes,
    }
    shapes = [(1,) * (rank - len(x.shape)) + x.shape for x in tensors]
    listed = [*(x.dtype.itemsize for x in tensors), *chain(*zip(*shapes, strict=True))]
    in_place = [1 + index for index, x in enumerate(inputs) if x.size == output.size]
    step = launch("map", settings, f"map ({machine.target})", [output], listed=listed, in_place=in_place)
    return step(code.code, *layer.inputs)
