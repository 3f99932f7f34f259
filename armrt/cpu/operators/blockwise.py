"""Lowers products and gathers on block-quantized weights. Both read one packed form, so tied embeddings share it."""

from __future__ import annotations

import math
from typing import Any

from armrt.cpu.block_packing import packed_scales, packed_values
from armrt.cpu.lowering import ABSENT, Layer, as_float32, launch, lowers
from armrt.ir.graph import Value
from armrt.ir.primitives import BlockGather, BlockMatMul, elementwise
from armrt.ir.primitives.blockwise import Blockwise
from armrt.ir.tensor import INT32, TensorType

_INPUT_BLOCK_WORDS = 16
_LARGEST_SCALE = 2.0**96
_TERMS = {"int8": 1, "float16": 2, "float32": 3}


def _packed(op: Blockwise, layer: Layer, kernel: str) -> tuple[dict[str, Any], list[Value]]:
    """The settings of loops/blockwise.pxd that describe the weights, and the operands that hold them."""
    values, scales, zero_points = layer.inputs[0], as_float32(layer.inputs[1]), as_float32(layer.inputs[2])
    middle, columns = 1 << (op.bits - 1), layer.machine.kernels[kernel].columns
    parts = [scales]
    if (zero_points.array() != middle).any():
        parts.append(elementwise(lambda zero_point, scale: middle - zero_point, zero_points, scales))
    scale_format, parts = packed_scales(parts, columns)
    settings = {
        "function": layer.machine.number_of(kernel),
        "bits": op.bits,
        "block_size": op.block_size,
        "blocks": scales.shape[1],
        "length": op.length,
        "columns": values.shape[0],
        "format": scale_format,
        "has_offsets": len(parts) > 1,
        "rows": math.prod(layer.outputs[0].shape[:-1]),
        "terms": 0,
        "has_bias": False,
        "index_size": 0,
    }
    return settings, [packed_values(values, op.bits, columns), *parts, ABSENT][:3]


def _can_pack(layer: Layer) -> bool:
    return all(x.constant and x.type.size for x in layer.inputs[:3])


def _has_ordinary_scales(scales: Value) -> bool:
    """A tile multiplies a scale by the bias of its sums, which must not overflow."""
    numbers = as_float32(scales).array()
    return bool(numbers.min() >= -_LARGEST_SCALE and numbers.max() <= _LARGEST_SCALE)


@lowers(BlockMatMul)
def product(op: BlockMatMul, layer: Layer) -> Value:
    if not (_can_pack(layer) and _has_ordinary_scales(layer.inputs[1])):
        return op.on_floats(*layer.inputs)
    x, *bias = layer.inputs[3:]
    settings, operands = _packed(op, layer, "block_matmul")
    settings |= {"terms": _TERMS[op.input_type], "has_bias": bool(bias)}
    blocks = settings["blocks"] * op.block_size // op.input_block * settings["terms"]
    quantize = launch(
        "block_quantize",
        settings | {"function": layer.machine.number_of("block_quantize")},
        str(layer.machine.kernels["block_quantize"]),
        [TensorType((settings["rows"], blocks, _INPUT_BLOCK_WORDS), INT32)],
    )
    step = launch("block_product", settings, str(layer.machine.kernels["block_matmul"]), layer.outputs)
    return step(*operands, quantize(as_float32(x)), as_float32(bias[0]) if bias else ABSENT)


@lowers(BlockGather)
def gather(op: BlockGather, layer: Layer) -> Value:
    if not _can_pack(layer):
        return op.on_floats(*layer.inputs)
    indices = layer.inputs[3]
    settings, operands = _packed(op, layer, "block_column")
    settings |= {"index_size": indices.dtype.itemsize}
    description = str(layer.machine.kernels["block_column"])
    step = launch("block_gather", settings, description, layer.outputs, fault=op.fault(settings["columns"]))
    return step(*operands, indices, ABSENT)
