"""Writes a model's programs to the disk cache, in the layout that `armrt.caching` reads."""

from __future__ import annotations

import marshal
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from armrt._support import log
from armrt.caching import SIZE_BYTES, Labels, Slot, read_labels
from armrt.errors import Error
from armrt.ir.tensor import Spec, plain_type
from armrt.runtime.blueprint import Blueprint, Description
from armrt.runtime.native import Native
from armrt.runtime.writable_cache import WritableCache

_ALIGNMENT = 64
_MOST_VARIANTS = 4  # each new one has the whole entry written again


def store(slot: Slot, blueprint: Blueprint) -> memoryview | None:
    """Gives the entry, if one could be written.

    A model that may have to compile again has its files copied in, and so never depends on them.
    """
    natives = [variant for variant in blueprint.variants if isinstance(variant, Native)]
    if not 0 < len(natives) == len(blueprint.variants) <= _MOST_VARIANTS:
        return None
    writer, files = _Writer(), {None: slot.file} | slot.file.companions
    index = {
        "description": writer.description(blueprint.description),
        "variants": list(map(writer.native, natives)),
        "companions": {location: x.digest(slot.key) for location, x in slot.file.companions.items()},
        "copies": {} if blueprint.is_complete else {name: writer.block(x.data) for name, x in files.items()},
    }
    if (parts := writer.finish(index)) is None:
        log.debug("the model cannot be cached, since its description is not plain data")
        return None
    return WritableCache(slot.cache.directory).write(slot.name, slot.key, parts)


def without_compiler(blueprint: Blueprint, make_compiler: Callable[[], Any]) -> Blueprint:
    """A complete blueprint as the cache would give it back, with nothing that refers to the model's file."""
    labels = partial(read_labels, *_labels(blueprint.description))
    description = blueprint.description.with_changes(read_labels=labels)
    natives = [Native(x.code, x.weights, x.step_names) for x in blueprint.variants if isinstance(x, Native)]
    return Blueprint(description, natives, blueprint.memory_limit, make_compiler, is_complete=True)


def _labels(description: Description) -> Labels:
    try:
        return description.read_labels(), None
    except Error as error:
        return None, (type(error).__name__, str(error))


class _Writer:
    def __init__(self) -> None:
        self._parts: list[bytes | memoryview] = []
        self._size = 0
        self._spans: list[tuple[int, int]] = []
        self._weights: dict[int, int] = {}

    def block(self, data: bytes | memoryview) -> int:
        """Adds one, and gives its number."""
        padding = bytes(-len(data) % _ALIGNMENT)
        self._parts += [data, padding]
        self._spans.append((self._size, self._size + len(data)))
        self._size += len(data) + len(padding)
        return len(self._spans) - 1

    def description(self, description: Description) -> Any:
        specs = [list(map(_plain_spec, side)) for side in description.read_specs()]
        states = [(x.shape, plain_type(x.dtype), self.block(x.tobytes())) for x in description.states]
        return specs, states, description.shapes, description.metadata, _labels(description)

    def native(self, native: Native) -> Any:
        """Weights that variants share are stored once."""
        for weight in native.weights:
            if id(weight) not in self._weights:
                self._weights[id(weight)] = self.block(weight.data)
        return native.code, [self._weights[id(weight)] for weight in native.weights], native.step_names

    def finish(self, index: dict[str, Any]) -> Sequence[bytes | memoryview] | None:
        """The parts of the entry, or None if the index holds what marshal would refuse or silently change."""
        index = index | {"blocks": self._spans}
        try:
            data = marshal.dumps(index)
            is_plain = marshal.loads(data) == index
        except ValueError:
            return None
        return [*self._parts, data, len(data).to_bytes(SIZE_BYTES, "little")] if is_plain else None


def _plain_spec(spec: Spec) -> Any:
    quant = spec.quant and (spec.quant.scale.tolist(), spec.quant.zero_point.tolist(), spec.quant.axis)
    return spec.name, spec.shape, None if spec.dtype is None else plain_type(spec.dtype), quant
