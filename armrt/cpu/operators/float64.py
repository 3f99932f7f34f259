"""Lowers the operators whose usual lowering would compute in float32, for float64 operands."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from armrt.cpu.lowering import Layer, launch, lowers
from armrt.cpu.operators.lines import along
from armrt.cpu.operators.reduction import adjacent_runs, divided
from armrt.ir.graph import Value
from armrt.ir.primitives import MatMul, Reduce, Reinterpret, Reshape, Slice, Softmax, TopK, elementwise
from armrt.ir.primitives.expression import Expr, call, to_int
from armrt.ir.tensor import FLOAT64, INT64, Shape

_FIRST = 100  # a priority above all others
_LARGEST = int(np.iinfo(INT64).max)


@lowers(Reduce, priority=_FIRST)
def reduce(op: Reduce, layer: Layer) -> Value | None:
    (x,), (output,) = layer.inputs, layer.outputs
    if x.dtype != FLOAT64:
        return None
    name, count = f"{'sum' if op.kind == 'mean' else op.kind}_f64", math.prod(x.shape[axis] for axis in op.axes)
    for outer, length, inner in adjacent_runs(x.shape, op.axes):
        lines = Reshape((outer, length, inner))(x)
        x = along(name, lines, 1, x.type.with_shape((outer, 1, inner)), layer.machine, cycles=3)
    return Reshape(output.shape)(divided(x, count) if op.kind == "mean" else x)


@lowers(Softmax, priority=_FIRST)
def softmax(op: Softmax, layer: Layer) -> Value | None:
    (x,) = layer.inputs
    if x.dtype != FLOAT64:
        return None
    shifted = elementwise(Expr.__sub__, x, Reduce("max", (op.axis,))(x))
    powers = elementwise(lambda element: call("exp", element), shifted)
    totals = Reduce("sum", (op.axis,))(powers)
    if op.log:
        return elementwise(lambda element, total: element - call("log", total), shifted, totals)
    return elementwise(Expr.__truediv__, powers, totals)


def _matrices(x: Value, batch: Shape) -> Value:
    """A matrix for each place in `batch`, to which the leading axes of `x` broadcast."""
    shape = (*batch, *x.shape[-2:])
    x = Reshape((*[1] * (len(shape) - x.rank), *x.shape))(x)
    return x if x.shape == shape else Slice((0,) * x.rank, tuple(int(size != 1) for size in x.shape), shape)(x)


@lowers(MatMul, priority=_FIRST)
def matmul(op: MatMul, layer: Layer) -> Value | None:
    (a, b, *bias), (output,) = layer.inputs, layer.outputs
    if output.dtype != FLOAT64:
        return None
    batch, (rows, columns) = output.shape[:-2], output.shape[-2:]
    if b.rank == 2:
        batches, rows = 1, math.prod(batch) * rows
    else:
        batches, a, b = math.prod(batch), _matrices(a, batch), _matrices(b, batch)
    settings = {"batches": batches, "rows": rows, "depth": a.shape[-1], "columns": columns}
    product = launch("matmul_f64", settings, "matmul_f64", [output])(a, b)
    return elementwise(Expr.__add__, product, *bias) if bias else product


def _in_order(bits: Expr) -> Expr:
    """Turns a float's sign and magnitude into two's complement, which sorts as the floats do, or back again."""
    return call("select", bits < 0, (-_LARGEST - 1) - bits, bits)


@lowers(TopK, priority=_FIRST)
def top_k(op: TopK, layer: Layer) -> Sequence[Value] | None:
    (x,) = layer.inputs
    if x.dtype != FLOAT64:
        return None

    def key(element: Expr, bits: Expr) -> Expr:
        return call("select", to_int(call("equal", element, element)), _in_order(bits), _LARGEST)  # itself a NaN

    best, places = op.apply(elementwise(key, x, Reinterpret(INT64)(x)))
    return Reinterpret(FLOAT64)(elementwise(_in_order, best)), places
