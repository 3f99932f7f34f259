"""An interpreter's file, which is parsed only for what a loaded model cannot tell."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from armrt._support.locks import cached_property
from armrt.errors import Error, ModelError
from armrt.loading import load
from armrt.model import Model
from armrt.runtime.source import Source

if TYPE_CHECKING:
    from armrt.compat._tflite.contents import Contents
    from armrt.ir.tensor import Array


class ModelFile:
    def __init__(self, source: Source, options: Mapping[str, Any]) -> None:
        self._source, self._options = source, options
        self.first_model: Model | None = None
        """The first subgraph, at the file's own shapes, if that loads."""
        with suppress(Error):  # LiteRT reports all but a damaged file later, from allocate_tensors()
            self.first_model = load(source, **options) if source.head(8)[4:] == b"TFL3" else None
        interface = self.first_model.metadata["_interface"] if self.first_model else self.contents.interface()
        self.signatures: Mapping[str, Mapping[str, Any]] = interface["signatures"]
        self.subgraphs: list[Mapping[str, Any]] = interface["subgraphs"]
        self._variables: dict[str, Array] = {}
        """The latest contents of each variable, by name, where there are several signatures to share it."""

    @cached_property
    def contents(self) -> Contents:
        from armrt.compat._tflite.contents import Contents  # noqa: PLC0415 - it imports the loader

        return Contents(self._source)

    def load(self, subgraph: int, **options: Any) -> Model:
        keys = {signature["subgraph"]: key for key, signature in self.signatures.items()} | {0: None}
        return load(self._source, signature=keys.get(subgraph), **self._options, **options)

    def run(self, model: Model, inputs: Sequence[Array]) -> Array | tuple[Array, ...]:
        names = self.lend_variables(model)
        result: Array | tuple[Array, ...] = model(*inputs)
        self._variables.update(zip(names, model._state, strict=False))
        return result

    def lend_variables(self, model: Model) -> Sequence[str]:
        """Gives a signature's model the variables as the others left them, uncopied. Returns their names."""
        names: Sequence[str] = model.metadata["_interface"]["variables"] if len(self.signatures) > 1 else ()
        for index, name in enumerate(names):
            own = model._state[index]
            latest = self._variables.get(name, own)
            if (latest.shape, latest.dtype) != (own.shape, own.dtype):
                raise ModelError(f"the signatures disagree on the type of the variable {name}")
            model._state[index] = latest
        return names
