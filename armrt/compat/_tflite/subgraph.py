"""LiteRT's picture of a subgraph, as numbered tensors that can be written and read, kept over a `Model`.

A compiled model keeps no intermediate tensors. One that is asked for becomes a further output, of that
run, which is repeated, and of every later one.
"""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from armrt.compat._tflite.details import describe
from armrt.compat._tflite.model_file import ModelFile
from armrt.errors import Error
from armrt.ir.tensor import Array, Shape, fits, fixed_shape
from armrt.model import Model

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_UNALLOCATED = "the tensors are not allocated; call allocate_tensors() first"


class SubgraphRunner:
    def __init__(self, file: ModelFile, number: int, keeps_all: bool) -> None:
        sides = file.subgraphs[number]
        self.inputs, self.outputs = ([tensor["index"] for tensor in sides[side]] for side in ("inputs", "outputs"))
        self._records = {tensor["index"]: tensor for tensor in (*sides["inputs"], *sides["outputs"])}
        self._file, self._number, self._keeps_all = file, number, keeps_all
        self._model = None if number else file.first_model
        self._is_allocated = False
        self._shapes = {index: tuple(self._records[index]["shape"]) for index in self.inputs}
        self._kept = list(self.outputs)
        self._inputs: dict[int, Array] = {}
        self._results: dict[int, Array] = {}
        self._last_fed: list[Array] | None = None
        self._views: list[weakref.ref[Array]] = []

    def details(self, index: int) -> dict[str, Any]:
        tensor = self._records.get(index) or self._file.contents.record(self._number, index)
        shape: Any = self._results[index].shape if index in self._results else tensor["shape"]
        return describe(tensor, self._shapes.get(index, shape))

    def all_details(self) -> list[dict[str, Any]]:
        return [self.details(index) for index in range(self._file.contents.count(self._number))]

    def resize(self, index: int, shape: Shape, strict: bool = False) -> None:
        self._check_no_views()
        if index not in self._shapes:
            raise RuntimeError(f"tensor {index} is not an input; those are {list(self._shapes)}")
        declared = self._records[index]["shape_signature"]
        if min(shape, default=0) < 0 or (strict and not fits([None if x < 0 else x for x in declared], shape)):
            raise RuntimeError(f"input {index}, which is declared as {list(declared)}, cannot become {list(shape)}")
        if shape != self._shapes[index]:
            self._shapes[index], self._is_allocated = shape, False

    def allocate(self) -> None:
        self._check_no_views()
        if self._is_allocated:
            return
        shapes = list(self._shapes.values())
        try:
            model = self._model
            if model is None or not all(map(fits, (spec.shape for spec in model.inputs), shapes)):
                model = self._model = self._loaded(self._kept)
            types = _output_types(model, shapes)
        except Error as error:
            raise RuntimeError(str(error)) from error
        declared = zip(self._shapes.items(), model.inputs, strict=True)
        self._inputs = {index: np.zeros(shape, spec.dtype) for (index, shape), spec in declared}
        self._results = {index: np.zeros(x.shape, x.dtype) for index, x in zip(self._kept, types, strict=False)}
        self._is_allocated, self._last_fed = True, None

    def write(self, index: int, value: ArrayLike) -> None:
        if index not in self._shapes:
            raise ValueError(f"cannot set tensor {index}: the inputs are {list(self._shapes)}")
        held, array = self.read(index), np.asarray(value)
        if array.shape != held.shape or held.dtype not in (array.dtype, array.dtype.newbyteorder()):
            wanted, given = (f"{x.dtype.name}{list(x.shape)}" for x in (held, array))
            raise ValueError(f"cannot set tensor {index}: it is {wanted}, but got {given}")
        if self._views:
            held[...] = array
        else:  # a new array, so that those of the last run stay as they were
            self._inputs[index] = np.array(array, held.dtype, order="C")

    def invoke(self) -> None:
        self._check_no_views()
        if not self._is_allocated or self._model is None:
            raise RuntimeError(_UNALLOCATED)
        fed = list(self._inputs.values())
        try:
            self._results = _by_index(self._file.run(self._model, fed), self._kept)
        except Error as error:
            raise RuntimeError(str(error)) from error
        self._last_fed = fed

    def read(self, index: int) -> Array:
        """The tensor itself, not a copy."""
        if self._is_allocated and index in self._inputs:
            return self._inputs[index]
        if self._is_allocated and index in self._results:
            return self._results[index]
        try:
            count = self._file.contents.count(self._number)
            if not 0 <= index < count:
                raise ValueError(f"there is no tensor {index}; the subgraph has {count}")
            if (constant := self._file.contents.constant(self._number, index)) is not None:
                return constant
            if not self._is_allocated:
                raise ValueError(_UNALLOCATED)
            self._keep(index)
        except Error as error:
            raise ValueError(f"cannot read tensor {index}: {error}") from error
        return self._results[index]

    def view(self, index: int) -> Array:
        array = self.read(index)
        if any(array is fed for fed in self._last_fed or ()):
            array = self._inputs[index] = array.copy()
        view = as_strided(array)  # unlike a plain view, this one lives for as long as any slice of it
        self._views = [*(older for older in self._views if older() is not None), weakref.ref(view)]
        return view

    def reset(self) -> None:
        if self._model is not None:
            self._file.lend_variables(self._model)
            self._model.reset()

    def _check_no_views(self) -> None:
        if self._views and any(view() is not None for view in self._views):
            raise RuntimeError("an array from tensor()() is still held; keep the function, and let its arrays go")
        self._views = []

    def _loaded(self, kept: list[int]) -> Model:
        outputs = None
        if kept != self.outputs:
            names = self._file.contents.names(self._number)
            outputs = [names[index] for index in kept]
        return self._file.load(self._number, shapes=list(self._shapes.values()), outputs=outputs)

    def _keep(self, index: int) -> None:
        if self._model is None or self._last_fed is None:
            raise ValueError(f"tensor {index} has no contents until invoke()")
        others = self._file.contents.computed(self._number) if self._keeps_all else []
        kept = list(dict.fromkeys([*self._kept, index, *others]))
        model = self._loaded(kept)
        # After a run, a model's spare list of state holds what the run began with.
        model._state = [array.copy() for array in self._model._next_state]
        results = _by_index(model(*self._last_fed), kept)
        model._state = self._model._state
        self._model, self._kept, self._results = model, kept, results | self._results


def _output_types(model: Model, shapes: Sequence[Shape]) -> Sequence[Any]:
    """The shape and dtype of each output. There are none yet if an input's contents decide a shape."""
    if all(fixed_shape(spec) is not None for spec in (*model.inputs, *model.outputs)):
        return model.outputs
    found = model._prepare(shapes) or [None]
    return () if None in found else [spec._with_shape(shape) for spec, shape in zip(model.outputs, found, strict=True)]


def _by_index(result: Array | tuple[Array, ...], indices: Sequence[int]) -> dict[int, Array]:
    return dict(zip(indices, result if isinstance(result, tuple) else (result,), strict=True))
