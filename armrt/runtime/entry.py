"""The layout of a cached program: blocks of bytes, then an index of plain data, then the index's size.

Only the build of armrt that wrote an entry ever reads it, so the layout may change freely.
"""

from __future__ import annotations

import marshal
from collections.abc import Callable, Sequence
from functools import partial
from itertools import starmap
from typing import TYPE_CHECKING, Any

import numpy as np

from armrt import errors
from armrt.runtime.blueprint import Description
from armrt.runtime.native import Code, Native

if TYPE_CHECKING:
    from armrt.ir.tensor import Array, DType, Spec
    from armrt.runtime.blueprint import Specs

_ALIGNMENT = 64
_SIZE_BYTES = 8

Block = tuple[int, int]
"""Where it starts and ends."""
Labels = tuple[tuple[str, ...] | None, tuple[str, str] | None]
"""The class names, or else the kind and the message of the error that reading them gave."""


def labels_of(description: Description) -> Labels:
    try:
        return description.read_labels(), None
    except errors.Error as error:
        return None, (type(error).__name__, str(error))


def reader_of(labels: Labels) -> Callable[[], tuple[str, ...] | None]:
    return partial(_read_labels, *labels)


def _read_labels(names: tuple[str, ...] | None, failure: tuple[str, str] | None) -> tuple[str, ...] | None:
    if failure:
        raise getattr(errors, failure[0], errors.Error)(failure[1])
    return names


class Writer:
    def __init__(self) -> None:
        self._parts: list[bytes | memoryview] = []
        self._size = 0
        self._weights: dict[int, Block] = {}

    def block(self, data: bytes | memoryview) -> Block:
        start, padding = self._size, bytes(-len(data) % _ALIGNMENT)
        self._parts += [data, padding]
        self._size += len(data) + len(padding)
        return start, start + len(data)

    def description(self, description: Description) -> Any:
        return description._asdict() | {
            "read_specs": [list(map(_plain_spec, side)) for side in description.read_specs()],
            "states": [(x.shape, _plain_type(x.dtype), self.block(x.tobytes())) for x in description.states],
            "read_labels": labels_of(description),
        }

    def native(self, native: Native) -> Any:
        """Weights that variants share are stored once."""
        for weight in native.weights:
            if id(weight) not in self._weights:
                self._weights[id(weight)] = self.block(weight.data)
        code = _with_types(native.code, _plain_type)
        return tuple(code), [self._weights[id(weight)] for weight in native.weights], native.step_names

    def finish(self, index: Any) -> Sequence[bytes | memoryview] | None:
        """The parts of the entry, or None if the index holds what marshal would refuse or silently change."""
        try:
            data = marshal.dumps(index)
            is_plain = marshal.loads(data) == index
        except ValueError:
            return None
        return [*self._parts, data, len(data).to_bytes(_SIZE_BYTES, "little")] if is_plain else None


class Reader:
    def __init__(self, entry: memoryview) -> None:
        end = len(entry) - _SIZE_BYTES
        self.index = marshal.loads(entry[end - int.from_bytes(entry[end:], "little") : end])
        self._bytes = np.frombuffer(entry, np.uint8)
        self._blocks: dict[Block, Array] = {}

    def block(self, block: Block) -> Array:
        """A view of the entry. It is the same one each time, since shared weights are known by their identity."""
        return self._blocks.setdefault(block, self._bytes[block[0] : block[1]])

    def description(self, fields: Any) -> Description:
        states = [np.ndarray(shape, dtype, self.block(block)) for shape, dtype, block in fields["states"]]
        specs, labels = partial(_specs, *fields["read_specs"]), reader_of(fields["read_labels"])
        return Description(**fields)._replace(read_specs=specs, states=states, read_labels=labels)

    def native(self, fields: Any) -> Native:
        code, weights, step_names = fields
        return Native(_with_types(Code(*code), np.dtype), list(map(self.block, weights)), step_names)


def _plain_type(dtype: DType) -> Any:
    return dtype.descr if dtype.names else dtype.str


def _with_types(code: Code, convert: Callable[[Any], Any]) -> Code:
    return code._replace(
        inputs=[(convert(dtype), shape, are_roots) for dtype, shape, are_roots in code.inputs],
        outputs=[(convert(dtype), shape, known) for dtype, shape, known in code.outputs],
    )


def _plain_spec(spec: Spec) -> Any:
    quant = spec.quant and (spec.quant.scale.tolist(), spec.quant.zero_point.tolist(), spec.quant.axis)
    return spec.name, spec.shape, None if spec.dtype is None else _plain_type(spec.dtype), quant


def _specs(inputs: Any, outputs: Any) -> Specs:
    from armrt.ir.tensor import Quant, Spec  # noqa: PLC0415 - see `Description.read_specs`

    def spec(name: str, shape: Any, dtype: Any, quant: Any) -> Spec:
        return Spec(name, shape, dtype and np.dtype(dtype), quant and Quant(*quant))

    return tuple(starmap(spec, inputs)), tuple(starmap(spec, outputs))
