"""Checks the arrays that a model is called with. What passes is safe for native code."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from mmap import mmap
from typing import Any

import numpy as np

from armrt.errors import InputError, require
from armrt.ir.tensor import BFLOAT16, Array, DType, Shape, Spec, TensorType, check_type, dtype_name, fits


def checked_inputs(specs: Sequence[Spec], given: Sequence[Any]) -> list[Array]:
    """The inputs as dense, aligned arrays. One that is so already is not copied."""
    if len(given) != len(specs):
        names = ", ".join(repr(spec.name) for spec in specs)
        is_bundled = len(given) == 1 and isinstance(given[0], list | tuple | Mapping) and len(given[0]) == len(specs)
        hint = "; pass each as an argument, or a dict of them to run()" if is_bundled else ""
        raise InputError(f"the model takes {len(specs)} input(s) ({names}), but got {len(given)}{hint}")
    arrays = [_as_array(spec, item) for spec, item in zip(specs, given, strict=True)]
    for spec, array in zip(specs, arrays, strict=True):
        check_type(TensorType(array.shape, array.dtype))
        if not fits(spec.shape, array.shape):
            wanted = ", ".join("any" if size is None else str(size) for size in spec.shape or ())
            problem = f"input {spec.name!r} must have shape [{wanted}], but has {list(array.shape)}"
            raise InputError(problem + _shape_hint(spec, array.shape))
    return arrays


def _shape_hint(spec: Spec, shape: Shape) -> str:
    if fits(spec.shape, (1, *shape)):
        return "; it seems to lack the batch axis, which array[None] adds"
    if shape[:1] == (1,) and fits(spec.shape, shape[1:]):
        return "; it seems to have a batch axis too many"
    if len(shape) >= 3:
        batched = shape if len(shape) == len(spec.shape or ()) else (1, *shape)
        if fits(spec.shape, (batched[0], *batched[2:], batched[1])):
            return "; it seems to be channels first, and the model wants channels last"
        if fits(spec.shape, (batched[0], batched[-1], *batched[1:-1])):
            return "; it seems to be channels last, and the model wants channels first"
    if fits(spec.shape, (1, *shape[1:])):
        return f"; for another batch size, load with shapes={{{spec.name!r}: {shape}}}"
    if len(spec.shape or ()) == 4 and len(shape) in (3, 4) and shape[-1] == 3:
        return "; armrt.vision.Preprocessor fits a picture to an input"
    return ""


def view_of(item: Any, described: str, dtype: DType) -> Array:
    """`item` as an array, over its own memory if it has any. Plain bytes are read as elements of `dtype`."""
    try:
        if _is_plain_bytes(item):
            return np.frombuffer(item, dtype)
        if hasattr(item, "__dlpack__") and not hasattr(item, "__array__"):
            return np.from_dlpack(item)
        array = np.asarray(item)
    except (ValueError, TypeError, BufferError, RuntimeError) as error:
        raise InputError(f"{described} cannot be read as an array: {error}") from None
    if array.dtype.kind in "OU" and array is not item:
        raise InputError(f"{described} must be an array of numbers, not {_in_place_of_an_array(item)}")
    return array


def _in_place_of_an_array(item: Any) -> str:
    if item is None:
        return "None, which is what OpenCV gives when it cannot read a file or a camera"
    if isinstance(item, str | os.PathLike):
        return "text or a path; read the file into an array first"
    if isinstance(item, Mapping):
        return "a dict; model.run() takes inputs by name"
    return f"a {type(item).__name__} of other things" if isinstance(item, list | tuple) else type(item).__name__


def _is_plain_bytes(item: Any) -> bool:
    """Whether `item` is memory with no shape or element type of its own."""
    if isinstance(item, memoryview):
        return item.format == "B" and item.ndim == 1 and item.contiguous
    return isinstance(item, bytes | bytearray | mmap)


def _shaped(spec: Spec, elements: Array) -> Array:
    """Gives the elements of plain bytes the input's shape, in which their number may decide one dynamic size."""
    try:
        return elements.reshape([-1] if spec.shape is None else [-1 if size is None else size for size in spec.shape])
    except ValueError:
        problem = f"{elements.nbytes} bytes do not make input {spec.name!r}, which is {elements.dtype}{spec.shape}"
        raise InputError(f"{problem}; shape them with numpy.frombuffer(...).reshape(...)") from None


def _as_array(spec: Spec, item: Any) -> Array:
    assert spec.dtype is not None
    array = view_of(item, f"input {spec.name!r}", spec.dtype)
    if _is_plain_bytes(item):
        array = _shaped(spec, array)
    elif type(item) in (list, tuple, int, float, bool):
        array = _from_literal(array, spec.dtype)
    elif array.dtype.name == "bfloat16":
        array = array.view(BFLOAT16)
    if array.dtype != spec.dtype and array.dtype.newbyteorder() != spec.dtype:
        problem = f"input {spec.name!r} must be {dtype_name(spec.dtype)}, but is {array.dtype.name}"
        if spec.quant is not None and array.dtype.kind == "f":
            raise InputError(f"{problem}; the model is quantized, so load it with float_io=True to pass floats")
        if array.dtype == np.uint8 and array.ndim >= 2 and (spec.quant is not None or spec.dtype.kind == "f"):
            raise InputError(
                f"{problem}; for a picture, armrt.vision.Preprocessor scales its pixels as the model needs"
            )
        raise InputError(f"{problem}; convert it with astype()")
    return np.require(array, spec.dtype, ["C", "A"])


def _from_literal(array: Array, dtype: DType) -> Array:
    """Python numbers have no type of their own, so they take the input's if it can hold them."""
    if array.dtype.kind not in "biuf":
        return array
    with np.errstate(all="ignore"):
        converted = TensorType(array.shape, dtype).encode(array)
    holds = dtype.kind in "fV" or not array.size or (array.dtype.kind != "f" and np.array_equal(converted, array))
    return converted if holds else array


def checked_outputs(out: Array | Sequence[Array], count: int, inputs: Sequence[Any]) -> list[Array]:
    """The caller's own output arrays, which the run will write in place. It checks their shapes and types."""
    arrays = list(out) if isinstance(out, list | tuple) else [out]
    require(len(arrays) == count, f"the model has {count} output(s), but out= has {len(arrays)}")
    read = [item for item in inputs if isinstance(item, np.ndarray)]
    checked: list[Array] = []
    for index, array in enumerate(arrays):
        if not isinstance(array, np.ndarray):
            raise InputError(f"out[{index}] must be a NumPy array, not {type(array).__name__}")
        require(array.flags.writeable, f"out[{index}] is read-only")
        require(array.flags.c_contiguous and array.flags.aligned, f"out[{index}] must be contiguous and aligned")
        overlaps = any(np.may_share_memory(array, other) for other in (*read, *checked))
        require(not overlaps, f"out[{index}] overlaps an input or another output")
        checked.append(array)
    return checked


def check_output(index: int, array: Array, tensor: TensorType) -> None:
    if (array.shape, array.dtype) != tensor[:2]:
        wanted, given = f"{tensor.dtype}{list(tensor.shape)}", f"{array.dtype}{list(array.shape)}"
        raise InputError(f"out[{index}] must be {wanted}, but is {given}")
