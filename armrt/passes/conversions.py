"""Keeps quantized data quantized: removes conversions that the operators around them make needless."""

from __future__ import annotations

import numpy as np

from armrt.ir import primitives
from armrt.ir.graph import Node, Op, Value
from armrt.ir.primitives import Concat, Map, Pad, Reinterpret, convert
from armrt.ir.primitives.expression import operand, to_int, to_real
from armrt.ir.tensor import FLOAT32, TensorType
from armrt.passes.rewrite import Rule, Uses, only_input, rule
from armrt.passes.rounding import PRODUCTS
from armrt.passes.view import moves_freely

_MOVERS = (primitives.Reshape, primitives.Transpose, primitives.Slice, primitives.Gather)
_OTHER_READERS = (
    primitives.Pool,
    primitives.Resize,
    primitives.Reduce,
    primitives.ArgReduce,
    primitives.Softmax,
    primitives.Normalize,
)
_CONVERSIONS = (operand(0), operand(0, False), to_real(operand(0, False)), to_int(operand(0)))


def _converted_source(x: Value) -> Value | None:
    """What `x` is a mere conversion of."""
    if (node := x.node) and isinstance(node.op, Map) and node.op.expr in _CONVERSIONS and len(node.inputs) == 1:
        return node.inputs[0]
    return None


def dequantized_source(x: Value) -> Value | None:
    """The quantized tensor that `x` is converted from, if it has one scale and at most 16 bits an element."""
    source = _converted_source(x)
    if source and source.quant and x.dtype == FLOAT32 and source.dtype.itemsize <= 2 and moves_freely(source):
        return source
    return None


def _holds(wide: TensorType, narrow: TensorType) -> bool:
    """Whether every number of type `narrow` survives a conversion to `wide`."""
    if wide.quant is None or narrow.quant is None:
        if narrow.is_real:
            return wide.dtype == FLOAT32
        return wide.quant is None and narrow.dtype.kind in "iu" and np.can_cast(narrow.dtype, wide.dtype)
    if wide.quant.axis is not None or narrow.quant.axis is not None or narrow.dtype.itemsize > 2:
        return False
    shift = int(wide.quant.zero_point) - int(narrow.quant.zero_point)
    inner, outer = np.iinfo(narrow.dtype), np.iinfo(wide.dtype)
    return (
        bool(wide.quant.scale == narrow.quant.scale)
        and outer.min <= inner.min + shift <= inner.max + shift <= outer.max
    )


def _lossless_source(x: Value) -> Value | None:
    source = _converted_source(x)
    return source if source and _holds(x.type, source.type) else None


@rule(Map)
def read_unconverted(op: Map, node: Node, uses: Uses) -> Value | None:
    """A map converts as it reads, so a conversion that lost nothing need not be stored for it."""
    if not any(sources := list(map(_lossless_source, node.inputs))):
        return None
    inputs = [
        source if source and source.type.is_real == x.type.is_real else x
        for source, x in zip(sources, node.inputs, strict=True)
    ]
    if inputs != list(node.inputs):
        return op(*inputs)
    output = node.outputs[0]
    if _converted_source(output) and sources[0] and sources[0].type == output.type:
        return sources[0]
    return None


def _read_quantized(op: Op, node: Node, uses: Uses) -> Value | None:
    """Drops a dequantization before an operator that reads quantized values. A product needs both operands so."""
    inputs = [dequantized_source(x) or x for x in node.inputs]
    if not all(x.quant for x in inputs[:2]) or inputs == list(node.inputs):
        return None
    result = op(*inputs)
    if result.quant and isinstance(op, primitives.Pool) and not _always_sees_input(op):
        return None
    return convert(result, node.outputs[0].dtype)


def _always_sees_input(op: primitives.Pool) -> bool:
    """Whether every window holds some input. The maximum of only padding is -inf, which cannot be quantized."""
    axes = zip(op.pads, op.window, op.dilations, strict=True)
    return all(max(pad) < (size if dilation == 1 else 1) for pad, size, dilation in axes)


def _move_quantized(op: Op, node: Node, uses: Uses) -> Value | None:
    """Moves the quantized values, which are smaller, and dequantizes after."""
    source = dequantized_source(node.inputs[0])
    return convert(op(source, *node.inputs[1:]), FLOAT32) if source else None


@rule(Pad)
def pad_quantized(op: Pad, node: Node, uses: Uses) -> Value | None:
    x, fill = node.inputs
    source = dequantized_source(x)
    if source is None or not fill.constant:
        return None
    stored = convert(fill, source.dtype, source.quant)
    return convert(op(source, stored), FLOAT32) if stored.type.decode(stored.array()) == fill.array() else None


@rule(Map)
def quantize_earlier(op: Map, node: Node, uses: Uses) -> Value | None:
    """Quantizes before floats are rearranged, and before they are joined if they were quantized."""
    x = _converted_source(node.outputs[0]) if op.quant and op.quant.axis is None else None
    if x is None or x.node is None or x.dtype != FLOAT32 or uses[x] > 1:
        return None
    mover, parts = x.node.op, x.node.inputs
    joins_quantized = isinstance(mover, Concat) and all(part.constant or dequantized_source(part) for part in parts)
    return (
        mover(*map(op, parts))
        if joins_quantized or isinstance(mover, primitives.Reshape | primitives.Transpose)
        else None
    )


@rule(Reinterpret)
def merge_reinterprets(op: Reinterpret, node: Node, uses: Uses) -> Value | None:
    (x,) = node.inputs
    if x.type == node.outputs[0].type:
        return x
    source = only_input(x, Reinterpret)
    return op(source) if source else None


def _reinterpret_after(op: Op, node: Node, uses: Uses) -> Value | None:
    """Keeps the quantization on values that a file moves as plain integers, so that reinterprets meet."""
    x = node.inputs[0]
    source = only_input(x, Reinterpret)
    if source and source.quant and not x.quant and moves_freely(source):
        return Reinterpret(x.dtype)(op(source, *node.inputs[1:]))
    return None


RULES = (
    read_unconverted,
    pad_quantized,
    quantize_earlier,
    merge_reinterprets,
    *(Rule(reader, _read_quantized) for reader in (*PRODUCTS, *_OTHER_READERS)),
    *(Rule(mover, replace) for mover in _MOVERS for replace in (_move_quantized, _reinterpret_after)),
)
