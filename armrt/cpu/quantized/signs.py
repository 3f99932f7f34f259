"""Kernels read and write int8. uint8 gets there by a flip of the top bit, and flips that meet cancel."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from armrt._support.records import replace
from armrt.ir import primitives
from armrt.ir.graph import Node, Op, Value
from armrt.ir.tensor import INT8, UINT8, Array, Quant, TensorType
from armrt.passes.rewrite import Rule, Uses, rule

_SUMS = (primitives.Conv, primitives.MatMul, primitives.Pool, primitives.Reduce)
_MOVES = (
    primitives.Reshape,
    primitives.Transpose,
    primitives.Slice,
    primitives.Concat,
    primitives.Pad,
    primitives.Gather,
)
_OTHER_READERS = (primitives.Map, primitives.Resize, primitives.Softmax, primitives.ArgReduce)


def flipped(tensor: TensorType) -> TensorType:
    """The 8-bit type of the other sign whose values stand for the same numbers."""
    assert tensor.quant is not None
    dtype, shift = (INT8, -128) if tensor.dtype == UINT8 else (UINT8, 128)
    quant = Quant(tensor.quant.scale, tensor.quant.zero_point + shift, tensor.quant.axis)
    return TensorType(tensor.shape, dtype, quant)


class FlipSign(Op):
    """The same numbers as int8 if they were uint8, and the other way round."""

    on_stored = True

    def infer(self, inputs: Sequence[TensorType]) -> Sequence[TensorType]:
        return [flipped(inputs[0])]

    def evaluate(self, inputs: Sequence[Array]) -> Sequence[Array]:
        (x,) = inputs
        return [(x.view(UINT8) ^ np.uint8(128)).view(INT8 if x.dtype == UINT8 else UINT8)]


def is_unsigned(x: Value) -> bool:
    return x.dtype == UINT8 and x.quant is not None


def signed(x: Value) -> Value:
    """`x` as int8 if it is quantized uint8, and otherwise as it is."""
    if not is_unsigned(x):
        return x
    return x.node.inputs[0] if x.node and isinstance(x.op, FlipSign) else FlipSign()(x)


def _is_flip(x: Value) -> bool:
    return is_unsigned(x) and isinstance(x.op, FlipSign)


@rule(primitives.Map)
def _write_signed(op: primitives.Map, node: Node, uses: Uses) -> Value | None:
    """Makes a map store int8 and then flip it to uint8, if an integer kernel might run that map."""
    (output,) = node.outputs
    if not is_unsigned(output) or not (len(node.inputs) == 2 or isinstance(node.inputs[0].op, _SUMS)):
        return None
    _, dtype, quant = flipped(output.type)
    return FlipSign()(replace(op, dtype=dtype, quant=quant)(*map(signed, node.inputs)))


def _read_signed(op: Op, node: Node, uses: Uses) -> Value | None:
    """Moves a flip from before an operator to after it, or drops it if the result's type is not the input's."""
    if not any(map(_is_flip, node.inputs)):
        return None
    keeps_weights = isinstance(op, primitives.Conv | primitives.MatMul)
    result = op(*(x if x.constant and keeps_weights else signed(x) for x in node.inputs))
    return result if result.type == node.outputs[0].type else FlipSign()(result)


RULES = (_write_signed, *(Rule(op_type, _read_signed) for op_type in (*_SUMS, *_MOVES, *_OTHER_READERS)))
