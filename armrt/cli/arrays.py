"""NumPy's own files, .npy and .npz, as inputs and as outputs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from io import BytesIO
from pathlib import Path
from zipfile import BadZipFile, ZipFile
from zlib import error as ZlibError  # noqa: N812

import numpy as np

from armrt.errors import InputError, require
from armrt.ir.tensor import Array, Spec, fits

SUFFIXES = (".npy", ".npz")


def read_arrays(path: Path, waiting: Sequence[Spec]) -> dict[str, list[Array]]:
    """For each of the `waiting` inputs that the file feeds, an array for each run.

    A .npz file feeds the inputs that it names. If it names none, its arrays feed them in order.
    """
    try:
        with path.open("rb") as file:
            stored = np.load(file, allow_pickle=False)
            arrays = {"": stored} if isinstance(stored, np.ndarray) else dict(stored)
    except (ValueError, EOFError, BadZipFile, ZlibError):
        raise InputError("it is damaged, or holds something other than NumPy arrays of numbers") from None
    pairs = [(spec, arrays[spec.name]) for spec in waiting if spec.name in arrays]
    if not pairs:
        wanted = [spec.name for spec in waiting]
        require(0 < len(arrays) <= len(waiting), f"it holds {list(arrays)}, but the model's inputs are {wanted}")
        pairs = list(zip(waiting, arrays.values(), strict=False))
    return {spec.name: _runs(spec, _retyped(spec, np.asarray(array))) for spec, array in pairs}


def _retyped(spec: Spec, array: Array) -> Array:
    """NumPy saves 64-bit numbers by default. They take the input's type, if that can stand for them."""
    assert spec.dtype is not None
    if spec.dtype.kind == "f" and array.dtype.kind == "f":
        return array.astype(spec.dtype)
    if spec.dtype.kind in "iu" and array.dtype.kind in "iu" and np.array_equal(array.astype(spec.dtype), array):
        return array.astype(spec.dtype)
    return array


def _runs(spec: Spec, array: Array) -> list[Array]:
    """Adds a missing batch axis, and splits a stack of inputs along its first axis."""
    if fits(spec.shape, array.shape) or not array.size:
        return [array]
    if fits(spec.shape, (1, *array.shape)):
        return [array[None]]
    if array.ndim and fits(spec.shape, array.shape[1:]):
        return [np.asarray(item) for item in array]
    if array.ndim and fits(spec.shape, (1, *array.shape[1:])):
        return list(array[:, None])
    return [array]


def encoded(runs: Sequence[Mapping[str, Array]], suffix: str) -> bytes:
    """The outputs by name, as a file. Those of several runs are stacked along a new first axis."""
    arrays = dict(runs[0])
    if len(runs) > 1:
        alike = all(run[name].shape == arrays[name].shape for run in runs for name in arrays)
        require(alike, "the outputs differ in shape from run to run, so save them one input at a time")
        arrays = {name: np.stack([run[name] for run in runs]) for name in arrays}
    file = BytesIO()
    if suffix == ".npy":
        require(len(arrays) == 1, f"a .npy file holds one array, and the model gives {len(arrays)}; use .npz")
        np.save(file, next(iter(arrays.values())))
    else:
        with ZipFile(file, "w") as archive:  # `savez` takes names as keywords, and so cannot take them all
            for name, array in arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, array)
    return file.getvalue()
