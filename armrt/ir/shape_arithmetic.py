"""Works out what a node makes of a few integers, when those are dynamic sizes. Exporters compute shapes this way."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from armrt.errors import require
from armrt.ir import sizes
from armrt.ir.graph import Node, Value
from armrt.ir.primitives import Concat, Gather, Map, Pad, Reduce, Reshape, Scatter, Slice, Transpose
from armrt.ir.primitives.expression import walk
from armrt.ir.tensor import BOOL, INT32, INT64, Array

Elements = Sequence[Any]
"""The elements of a tensor in order, each an integer or a `Size`."""

_MOST_ELEMENTS = 64


def _quotient(a: Any, b: Any) -> Any:
    """Towards zero, as a map divides integers."""
    if sizes.at_least(a, 0) is True and sizes.at_least(b, 0) is True:
        return sizes.floor_divide(a, b)
    whole = sizes.floor_divide(abs(a), abs(b))
    return sizes.select(sizes.equal(sizes.at_least(a, 0), sizes.at_least(b, 0)), whole, -whole)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "neg": operator.neg,
    "abs": abs,
    "min": sizes.minimum,
    "max": sizes.maximum,
    "equal": sizes.equal,
    "less": operator.lt,
    "less_equal": operator.le,
    "select": sizes.select,
    **dict.fromkeys(("to_int", "to_real"), lambda x: x),
}
_INTEGER_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "div": _quotient,
    "fmod": lambda a, b: sizes.select(b, a - _quotient(a, b) * b, 0),
}
_REDUCTIONS = {"sum": operator.add, "product": operator.mul, "min": sizes.minimum, "max": sizes.maximum}


def _is_short_list(x: Value) -> bool:
    is_whole = x.dtype in (INT64, INT32, BOOL) and x.quant is None
    return is_whole and not sizes.is_dynamic(x.shape) and x.type.size <= _MOST_ELEMENTS


def is_shape_arithmetic(node: Node) -> bool:
    op = node.op
    if not all(map(_is_short_list, (*node.inputs, *node.outputs))) or op.is_dynamic:
        return False
    if isinstance(op, Map):
        return all(
            part.name in ("input", *_FUNCTIONS)
            or (part.name in _INTEGER_FUNCTIONS and not part.is_real)
            or (part.name == "number" and math.isfinite(part.value) and part.value == int(part.value))
            for part in walk(op.expr)
        )
    if isinstance(op, Gather | Scatter):
        return node.inputs[1].constant is not None and (isinstance(op, Gather) or op.kind == "replace")
    if isinstance(op, Reduce):
        return op.kind in _REDUCTIONS and node.inputs[0].type.size > 0
    return isinstance(op, Reshape | Transpose | Slice | Concat | Pad)


def worked_out(node: Node, inputs: Sequence[Elements]) -> Elements:
    """The elements of the result of a node that `is_shape_arithmetic`."""
    op, (output,), pool = node.op, node.outputs, [element for elements in inputs for element in elements]
    starts = np.cumsum([0, *map(len, inputs)])
    places: list[Array] = [
        start + np.arange(x.type.size).reshape(x.shape) for start, x in zip(starts, node.inputs, strict=False)
    ]
    if isinstance(op, Map):
        columns = (np.broadcast_to(each, output.shape).ravel() for each in places)
        return [_mapped(op, [pool[place] for place in row]) for row in zip(*columns, strict=True)]
    if isinstance(op, Reduce):
        rows = np.moveaxis(places[0], op.axes, range(-len(op.axes), 0))
        rows = rows.reshape(output.type.size, -1)
        return [reduce(_REDUCTIONS[op.kind], [pool[place] for place in row]) for row in rows]
    if isinstance(op, Gather | Scatter):
        places[1] = node.inputs[1].array()
    return [pool[place] for place in np.ravel(op.evaluate(places)[0])]


def _mapped(op: Map, operands: Elements) -> Any:
    results: dict[object, Any] = {}
    for part in walk(op.expr):
        if part.operands:
            result = (_FUNCTIONS.get(part.name) or _INTEGER_FUNCTIONS[part.name])(*(results[x] for x in part.operands))
        else:
            result = operands[int(part.value)] if part.name == "input" else int(part.value)
        results[part] = result + 0  # a bool becomes an integer
    if op.dtype == BOOL:
        return 1 - sizes.equal(result, 0)
    half = 1 << 8 * op.dtype.itemsize - 1
    if not sizes.is_dynamic(result):
        return (result + half) % (2 * half) - half
    if op.dtype == INT32:  # the program works in 64 bits, and checks that range itself
        require(sizes.every([result >= -half, result < half]), "a size that the model computes overflows int32")
    return result
