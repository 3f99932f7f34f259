"""Reductions, and the softmax and normalization that TOSA leaves to be composed from them."""

from __future__ import annotations

import math

import numpy as np

from armrt.ir.primitives import ArgReduce, Normalize, Reduce, Softmax
from armrt.ir.tensor import BOOL, FLOAT32, INT32, Shape
from armrt.tosa.division import divide
from armrt.tosa.numbers import PLAIN_INTEGERS, Numbers, as_floats, widened
from armrt.tosa.operators.table import Layer, lowers
from armrt.tosa.tensors import Tensor, apply, cast, constant, elementwise, need, reduce, reshape

_MOST_TERMS = 2**23  # of bytes, whose int32 sum cannot overflow
_SHARE_BITS = 15  # of the fractions that an integer softmax gives


def _count(x: Tensor, axes: Shape) -> int:
    return math.prod(x.shape[axis] for axis in axes)


def _mean(x: Tensor, axes: Shape) -> Tensor:
    return divide(reduce("REDUCE_SUM", x, axes), constant(_count(x, axes), FLOAT32))


def _extreme(op: Reduce, x: Numbers) -> Numbers:
    if x.tensor.dtype == BOOL:
        return Numbers(reduce("REDUCE_ALL" if op.kind == "min" else "REDUCE_ANY", x.tensor, op.axes))
    if not x.is_uniform:
        x = Numbers(as_floats(x))
    return x._replace(tensor=reduce(f"REDUCE_{op.kind.upper()}", x.tensor, op.axes, nan_mode="PROPAGATE"))


@lowers(Reduce)
def reduction(op: Reduce, layer: Layer) -> Numbers:
    (x,) = layer.inputs
    if op.kind in ("min", "max"):
        return _extreme(op, x)
    need(layer.output.is_real, PLAIN_INTEGERS)
    if op.kind == "product":
        return Numbers(reduce("REDUCE_PRODUCT", as_floats(x), op.axes))
    if op.kind == "mean" and not layer.step:
        return Numbers(_mean(as_floats(x), op.axes))
    count = _count(x.tensor, op.axes)
    terms, scale = (
        (widened(x, x.scale), x.scale) if x.is_uniform_bytes and count <= _MOST_TERMS else (as_floats(x), 1.0)
    )
    return Numbers(reduce("REDUCE_SUM", terms, op.axes), np.asarray(scale / count if op.kind == "mean" else scale))


@lowers(ArgReduce)
def arg_reduction(op: ArgReduce, layer: Layer) -> Numbers:
    """TOSA 1.0 has no ARGMIN, so that is the ARGMAX of the reverse order."""
    (x,) = layer.inputs
    if x.is_uniform_bytes:
        keys = x.tensor if op.kind == "max" else apply("BITWISE_NOT", x.tensor)
    else:
        need(x.tensor.dtype != INT32, "TOSA's ARGMAX takes no int32")
        keys = as_floats(x) if op.kind == "max" else elementwise("MUL", as_floats(x), constant(-1, FLOAT32))
    shape = (*keys.shape[: op.axis], *keys.shape[op.axis + 1 :])
    indices = apply("ARGMAX", keys, shape=shape, dtype=INT32, axis=op.axis, nan_mode="PROPAGATE")
    return Numbers(reshape(indices, layer.output.shape))


def _integer_softmax(x: Numbers, axis: int) -> Numbers:
    """Looks up each exponential with twice the result's bits, and divides by their sum.

    The high and the low halves are summed apart, which keeps every bit within int32.
    """

    def high_half(y: Tensor) -> Tensor:
        return elementwise("ARITHMETIC_RIGHT_SHIFT", y, constant(_SHARE_BITS, INT32), round=False)

    highest = reduce("REDUCE_MAX", x.tensor, [axis], nan_mode="PROPAGATE")
    below = elementwise("SUB", cast(highest, INT32), cast(x.tensor, INT32))
    table = constant(np.rint(np.exp(-x.scale * np.arange(256)) * 4**_SHARE_BITS).reshape(1, 256, 1), INT32)
    indices = reshape(below, (1, math.prod(below.shape)))
    powers = reshape(apply("GATHER", table, indices, shape=(*indices.shape, 1)), below.shape)
    low_halves = elementwise("BITWISE_AND", powers, constant(2**_SHARE_BITS - 1, INT32))
    high, low = (reduce("REDUCE_SUM", halves, [axis]) for halves in (high_half(powers), low_halves))
    shares = elementwise("INTDIV", powers, elementwise("ADD", high, high_half(low)))
    return Numbers(shares, np.array(2.0**-_SHARE_BITS))


@lowers(Softmax)
def softmax(op: Softmax, layer: Layer) -> Numbers:
    (x,) = layer.inputs
    fits_integers = layer.step >= 8 / 2**_SHARE_BITS and layer.output.shape[op.axis] < 2 ** (31 - _SHARE_BITS)
    if x.is_uniform_bytes and fits_integers and not op.log:
        return _integer_softmax(x, op.axis)
    logits = as_floats(x)
    logits = elementwise("SUB", logits, reduce("REDUCE_MAX", logits, [op.axis], nan_mode="PROPAGATE"))
    powers = apply("EXP", logits)
    total = reduce("REDUCE_SUM", powers, [op.axis])
    if op.log:
        return Numbers(elementwise("SUB", logits, apply("LOG", total)))
    return Numbers(elementwise("MUL", powers, apply("RECIPROCAL", total)))


@lowers(Normalize)
def normalize(op: Normalize, layer: Layer) -> Numbers:
    x = as_floats(layer.inputs[0])
    if op.center:
        x = elementwise("SUB", x, _mean(x, op.axes))
    power = elementwise("ADD", _mean(elementwise("MUL", x, x), op.axes), constant(op.epsilon, FLOAT32))
    return Numbers(elementwise("MUL", x, apply("RSQRT", power)))
