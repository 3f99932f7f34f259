"""Maps: a table or integer arithmetic between 8-bit tensors, and otherwise one float operator a primitive."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from armrt.ir.primitives import Fused, Map
from armrt.ir.primitives.expression import Expr, operand, split_clamp, walk
from armrt.ir.tensor import BOOL, FLOAT32, INT8, INT32, TensorType
from armrt.tosa.division import divide, multiply, reciprocal, square_root
from armrt.tosa.numbers import PLAIN_INTEGERS, Numbers, as_floats, byte_step, held, held_dtype, stored, truth, widened
from armrt.tosa.operators.table import LOWERINGS, Layer, lowers
from armrt.tosa.tensors import Tensor, apply, broadcast, cast, clamp, constant, elementwise, known, need

_HEADROOM = 2**20  # how much finer than its operands an integer sum is
_FIRST_WHOLE = 2.0**23  # every float32 from here on is a whole number


def _round(x: Tensor) -> Tensor:
    is_small = elementwise("GREATER", constant(_FIRST_WHOLE, FLOAT32), apply("ABS", x), dtype=BOOL)
    whole = cast(clamp(x, -_FIRST_WHOLE, _FIRST_WHOLE, nan_mode="IGNORE"), INT32)
    return elementwise("SELECT", is_small, cast(whole, FLOAT32), x)


def _whole_power(x: Tensor, exponent: int) -> Tensor:
    if exponent < 0:
        return reciprocal(_whole_power(x, -exponent))
    if exponent < 2:
        return x if exponent else constant(1, FLOAT32)
    root = _whole_power(x, exponent // 2)
    square = multiply(root, root)
    return multiply(square, x) if exponent % 2 else square


def _power(x: Tensor, exponent: Tensor) -> Tensor:
    """POW is undefined for a negative base, which has real powers if they are whole."""
    need(math.prod(exponent.shape) == 1, "the exponent of a POW must be one number")
    number = known(exponent, "the exponent of a POW").item()
    return _whole_power(x, int(number)) if number.is_integer() else elementwise("POW", x, exponent)


_ON_FLOATS_OR_INTEGERS: dict[str, Callable[..., Tensor]] = {
    "add": partial(elementwise, "ADD"),
    "sub": partial(elementwise, "SUB"),
    "mul": multiply,
    "min": partial(elementwise, "MINIMUM", nan_mode="PROPAGATE"),
    "max": partial(elementwise, "MAXIMUM", nan_mode="PROPAGATE"),
}
_SAME_NAME = ("abs", "floor", "ceil", "exp", "log", "sigmoid", "tanh", "erf", "sin", "cos")
_ON_FLOATS: dict[str, Callable[..., Tensor]] = {
    **_ON_FLOATS_OR_INTEGERS,
    **{name: partial(apply, name.upper()) for name in _SAME_NAME},
    "div": divide,
    "neg": lambda x: multiply(x, constant(-1, FLOAT32)),
    "sqrt": square_root,
    "pow": _power,
    "round": _round,
    "to_real": lambda x: x,
    "equal": partial(elementwise, "EQUAL", dtype=BOOL),
    "less": lambda a, b: elementwise("GREATER", b, a, dtype=BOOL),
    "less_equal": lambda a, b: elementwise("GREATER_EQUAL", b, a, dtype=BOOL),
}


def _in_floats(expr: Expr, inputs: Sequence[Numbers]) -> Numbers:
    results: dict[Expr, Numbers] = {}
    for part in walk(expr):
        operands = [results[x] for x in part.operands]
        need(part.is_real or not operands, PLAIN_INTEGERS)
        if part.name == "input":
            x = inputs[int(part.value)]
            result = x.tensor if x.tensor.dtype == BOOL else as_floats(x)
        elif part.name == "number":
            result = constant(part.value, FLOAT32)
        elif part.name == "select":
            result = elementwise("SELECT", truth(operands[0]), *map(as_floats, operands[1:]))
        else:
            need(part.name in _ON_FLOATS, f"TOSA has no {part.name}")
            result = _ON_FLOATS[part.name](*map(as_floats, operands))
        results[part] = Numbers(result)
    return results[expr]


def _in_integers(expr: Expr, layer: Layer) -> Numbers | None:
    """One primitive between two 8-bit inputs, on its way to 8 bits, as int32."""
    operands = [layer.inputs[int(x.value)] for x in expr.operands if x.name == "input"]
    if expr.name not in _ON_FLOATS_OR_INTEGERS or len(operands) != 2 or not all(x.is_uniform_bytes for x in operands):
        return None
    a, b = operands
    if expr.name == "mul":
        return Numbers(multiply(widened(a, a.scale), widened(b, b.scale)), a.scale * b.scale)
    scale = np.maximum(a.scale, b.scale) / _HEADROOM
    return Numbers(_ON_FLOATS_OR_INTEGERS[expr.name](widened(a, scale), widened(b, scale)), scale)


def _is_table(op: Map, layer: Layer) -> bool:
    """Whether it takes bytes to bytes, and is more than a change of quantization."""
    tensors = [*layer.input_types, layer.output]
    is_bytes = all(held_dtype(x.dtype) == INT8 and (x.quant is None or x.quant.axis is None) for x in tensors)
    return len(tensors) == 2 and is_bytes and op.expr is not operand(0)


def _table(op: Map, layer: Layer) -> Tensor:
    (x,), (meaning,) = layer.inputs, layer.input_types
    raw = np.arange(256) + np.iinfo(meaning.dtype).min
    (results,) = op.compute([raw.astype(meaning.dtype)], [meaning], [layer.output])
    return apply("TABLE", x.tensor, constant(held(results)))


def _clamped(x: Numbers, low: float, high: float, output: TensorType) -> Numbers:
    """Rounding keeps order, so bounds can apply to the 8-bit stored values, where often they change nothing."""
    if (low, high) == (-math.inf, math.inf):
        return x
    if not byte_step(output):
        return Numbers(clamp(as_floats(x), low, high))
    with np.errstate(over="ignore"):
        lowest, highest = held(output.with_shape((2,)).encode(np.array([low, high]))).tolist()
    raw = stored(x, output)
    return Numbers.of(raw if (lowest, highest) == (-128, 127) else clamp(raw, lowest, highest), output)


@lowers(Map)
def map_(op: Map, layer: Layer) -> Numbers:
    if _is_table(op, layer):
        return Numbers.of(_table(op, layer), layer.output)
    need(op.expr.is_real, PLAIN_INTEGERS)
    expr, low, high = split_clamp(op.expr)
    if expr.name == "input":
        result = layer.inputs[int(expr.value)]
    else:
        result = (_in_integers(expr, layer) if layer.step else None) or _in_floats(expr, layer.inputs)
    result = _clamped(result, low, high, layer.output)
    if result.tensor.shape == layer.output.shape:
        return result
    return Numbers(broadcast(as_floats(result), layer.output.shape))


def only_stores(op: Map) -> bool:
    """Whether a map does no more than bound its first input and change its type."""
    return split_clamp(op.expr)[0] is operand(0)


@lowers(Fused)
def fused(op: Fused, layer: Layer) -> Numbers:
    """The anchor's sums go to the epilogue as they are, so a quantized layer is never float in between."""
    (between,) = op.anchor.infer(layer.input_types)
    sums = LOWERINGS[type(op.anchor)](op.anchor, layer._replace(output=between))
    return map_(op.epilogue, layer._replace(inputs=[sums], input_types=[between]))
