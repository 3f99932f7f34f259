"""Converters that make tensors, or change their element type."""

from __future__ import annotations

from armrt import layers
from armrt.errors import UnsupportedError, require
from armrt.formats.onnx.converters.operands import integers, number, own_dtype, positions, unquantized
from armrt.formats.onnx.converters.sequences import as_tensor
from armrt.formats.onnx.converters.table import converter
from armrt.ir.graph import Value
from armrt.ir.primitives import Reinterpret, convert
from armrt.ir.tensor import BOOL, FLOAT32, FLOAT64, FLOATS, INT64, DType
from armrt.layers.sizes import listed


def _widened(dtype: DType) -> DType:
    return FLOAT32 if dtype in FLOATS else dtype


@converter("Identity")
def identity(x: Value) -> Value:
    return x


@converter("armrt.Output")
def output(x: Value) -> Value:
    """The reader puts this before each output, so that the result is converted to the output's declared type."""
    return unquantized(as_tensor(x))


@converter("Dropout")
def dropout(x: Value, ratio: Value | None = None, training_mode: Value | None = None, *, seed: int = 0) -> list[Value]:
    if training_mode is not None and number(training_mode) and (ratio is None or number(ratio)):
        raise UnsupportedError("Dropout in training mode is random; export the model in evaluation mode")
    return [x, layers.fill(x.shape, True, BOOL)]


@converter("Cast")
def cast(x: Value, *, to: DType, saturate: bool = True, round_mode: str = "up") -> Value:
    """`saturate` and `round_mode` bear only on 8-bit floats."""
    return convert(convert(x, to), _widened(to))


@converter("CastLike")
def cast_like(x: Value, like: Value, *, saturate: bool = True, round_mode: str = "up") -> Value:
    return convert(x, own_dtype(like))


@converter("BitCast")
def bit_cast(x: Value, *, to: DType) -> Value:
    if to == BOOL or own_dtype(x).itemsize != to.itemsize:
        raise UnsupportedError("BitCast from a 16-bit float, or to bool, is not offered")
    return convert(Reinterpret(to)(unquantized(x)), _widened(to))


@converter("Constant")
def constant_value(
    *,
    value: Value | None = None,
    sparse_value: Value | None = None,
    value_float: Value | None = None,
    value_floats: Value | None = None,
    value_int: Value | None = None,
    value_ints: Value | None = None,
) -> Value:
    given = [x for x in (value, sparse_value, value_float, value_floats, value_int, value_ints) if x is not None]
    require(len(given) == 1, "a Constant node needs exactly one value")
    return given[0]


@converter("ConstantOfShape")
def constant_of_shape(shape: Value, *, value: Value | None = None) -> Value:
    return layers.fill(integers(shape), value or 0.0)


@converter("Shape")
def shape_of(x: Value, *, start: int = 0, end: int | None = None) -> Value:
    return listed(x.shape[start:end], INT64)


@converter("Size")
def size_of(x: Value) -> Value:
    return layers.reshape(listed((x.type.size,), INT64), ())


@converter("Range")
def arange(start: Value, limit: Value, delta: Value, *, stash_type: int = 1) -> Value:
    return layers.range_between(start, limit, delta, own_dtype(start), FLOAT64)


@converter("EyeLike")
def eye_like(x: Value, *, dtype: DType | None = None, k: int = 0) -> Value:
    require(x.rank == 2, f"{x.type} is not a matrix")
    diagonal = layers.equal(layers.add(positions(x.shape[0], 0, 2), k), positions(x.shape[1], 1, 2))
    return convert(diagonal, own_dtype(x) if dtype is None else _widened(dtype))
