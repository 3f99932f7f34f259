"""From a file's tensors to armrt's types and constants."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache, partial

import numpy as np

from armrt._support.limits import LARGEST_EXPANSION_BYTES, MOST_AXES, MOST_ELEMENTS
from armrt.errors import InputError, ModelError, UnsupportedError, require
from armrt.formats.tflite.file import Tensor
from armrt.formats.tflite.flatbuffer import Record
from armrt.ir.constant import SMALL_BYTES, Constant
from armrt.ir.graph import Value
from armrt.ir.tensor import (
    BFLOAT16,
    BOOL,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    INT8,
    INT16,
    INT32,
    INT64,
    UINT8,
    UINT16,
    Array,
    Quant,
    Spec,
    TensorType,
)

DTYPES = {
    "FLOAT64": FLOAT64,
    "FLOAT32": FLOAT32,
    "FLOAT16": FLOAT16,
    "BFLOAT16": BFLOAT16,
    "INT4": INT8,
    "INT8": INT8,
    "UINT8": UINT8,
    "INT16": INT16,
    "UINT16": UINT16,
    "INT32": INT32,
    "INT64": INT64,
    "BOOL": BOOL,
    "COMPLEX64": FLOAT32,  # held as two tensors: the real parts and the imaginary ones
}
_PRUNED_SCALE = 2.0**-64
"""Stands for the scale of 0 that a channel of zeros gets. Its product with another scale is still a normal float."""


def refusal(tensor: Tensor) -> str | None:
    """What a tensor needs that armrt does not offer."""
    if tensor.blocks is not None:
        is_matrix = len(tensor.shape) == 2 and tensor.type in ("INT4", "INT8") and tensor.data and not tensor.sparsity
        in_rows = tensor.blocks["block_shape"][:-1] in ((), (1,))
        return None if is_matrix and in_rows else "block-wise quantization of anything but the rows of weights"
    if tensor.quantization_kind != "NONE":
        return f"{tensor.quantization_kind} quantization"
    if tensor.type in ("COMPLEX64", "INT4") and bool(tensor.data) != (tensor.type == "INT4"):
        return f"{tensor.type} {'constants' if tensor.data else 'activations'}"
    return None if tensor.type in DTYPES or tensor.type == "RESOURCE" else f"{tensor.type} tensors"


def spec_of(tensor: Tensor, name: str, needs_scale: bool) -> Spec:
    """The declared type. Faulty scales are an error if `needs_scale`, and otherwise are dropped."""
    if tensor.type not in DTYPES:
        raise ModelError(f"tensor {name!r} is a {tensor.type}, where numbers are needed")
    if len(tensor.shape) > MOST_AXES or len(tensor.shape_signature) != len(tensor.shape):
        raise ModelError(f"tensor {name!r} has over {MOST_AXES} axes, or two shapes of unequal rank")
    dtype, quant = DTYPES[tensor.type], None
    if tensor.scales.size and dtype.kind in "iu":
        try:
            quant = _quant(tensor)
        except InputError as error:
            if needs_scale and dtype.itemsize < 4:  # a wider tensor is a bias, whose scale is implied
                raise ModelError(f"tensor {name!r} has a faulty quantization: {error}") from None
    shape = tuple(None if size < 0 else size for size in tensor.shape_signature)
    return Spec(name, shape if tensor.has_rank else None, dtype, quant)


@cache
def _value_range(type_name: str) -> tuple[int, int]:
    limits = np.iinfo(INT32 if type_name == "INT64" else DTYPES[type_name])
    return limits.min, limits.max


def _quant(tensor: Tensor) -> Quant:
    scales, count = tensor.scales, tensor.scales.size
    zero_points = tensor.zero_points if tensor.zero_points.size else np.zeros(1, INT64)
    lowest, highest = _value_range(tensor.type)
    listed = zero_points.tolist()
    require(len(listed) in (1, count), "scales and zero points differ in count")
    require(lowest <= min(listed) and max(listed) <= highest, f"a zero point is no {tensor.type}")
    # Some converters gave a bias the axis of the weights that it goes with.
    axis = 0 if len(tensor.shape) == 1 else tensor.quantized_dimension
    if count > 1 and (axis < 0 or tensor.shape[axis : axis + 1] != (count,)):
        raise InputError(f"{count} scales do not fit axis {axis} of {list(tensor.shape)}")
    return Quant(np.where(scales == 0, _PRUNED_SCALE, scales) if count > 1 else scales, zero_points, axis)


def _static_type(tensor: Tensor, spec: Spec) -> TensorType:
    if min(tensor.shape, default=0) < 0 or math.prod(filter(None, tensor.shape)) > MOST_ELEMENTS:
        raise ModelError(f"tensor {spec.name!r} has the impossible shape {list(tensor.shape)}")
    return TensorType(tensor.shape, DTYPES[tensor.type], spec.quant)


def _computed(tensor: TensorType, name: str, stored: Array, expand: Callable[[Array], Array]) -> Value:
    """A constant that takes memory only while it is being read."""
    if tensor.nbytes > LARGEST_EXPANSION_BYTES:
        raise UnsupportedError(f"tensor {name!r} would expand to {tensor.nbytes:,} bytes, and the limit is 1 GiB")
    if tensor.nbytes <= SMALL_BYTES:
        return Value(tensor, constant=Constant.of(expand(stored)))
    return Value(tensor, constant=Constant(expand, (stored,), stored=stored.size))


def zeros_of(tensor: Tensor, spec: Spec) -> Value:
    """What a variable holds before anything is written to it."""
    static = _static_type(tensor, spec)
    return _computed(static, spec.name, np.zeros((), FLOAT32), lambda x: static.encode(np.full(static.shape, x)))


def constant_of(tensor: Tensor, spec: Spec) -> Value:
    """A tensor's data, as a view of the file wherever its layout there allows."""
    static = _static_type(tensor, spec)
    stored = np.frombuffer(tensor.data, static.dtype, len(tensor.data) // static.dtype.itemsize)
    if tensor.sparsity is not None:
        return _computed(static, spec.name, stored, partial(_densified, tensor, tensor.sparsity, spec.name))
    needed = (static.size + 1) // 2 if tensor.type == "INT4" else static.nbytes
    if len(tensor.data) != needed:
        raise ModelError(f"tensor {spec.name!r} is {static}, but the file has {len(tensor.data)} bytes for it")
    if tensor.type == "INT4":
        return _computed(static, spec.name, stored, partial(_unpack_nibbles, shape=static.shape))
    array = stored.reshape(static.shape)
    if static.dtype == BOOL:  # kernels rely on true being 1
        return _computed(static, spec.name, array, lambda x: np.asarray(x.view(UINT8) != 0))
    if not array.flags.aligned:
        return _computed(static, spec.name, array, np.copy)
    return Value(static, constant=Constant.of(array))


def _densified(tensor: Tensor, sparsity: Record, name: str, stored: Array) -> Array:
    from armrt.formats.tflite.sparse import densify  # noqa: PLC0415 - few models are sparse

    values = _unpack_nibbles(stored, (2 * stored.size,)) if tensor.type == "INT4" else stored
    return densify(values, tensor.shape, sparsity, name)


def _unpack_nibbles(packed: Array, shape: tuple[int, ...]) -> Array:
    """Each byte holds two signed numbers, the low half first."""
    pairs = np.stack([(packed << 4) >> 4, packed >> 4], axis=-1)
    return pairs.reshape(-1)[: math.prod(shape)].reshape(shape)
