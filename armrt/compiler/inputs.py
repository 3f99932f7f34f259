"""Gives a network's inputs their types, with a root for each dynamic dimension."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Mapping, Sequence

from armrt._support.limits import MOST_ELEMENTS
from armrt._support.records import NamedTuple
from armrt.ir.sizes import Size, new_root
from armrt.ir.tensor import Array, Shape, Spec, TensorType

Dimension = tuple[int, int]
"""An input's number, and one of its axes."""

_TYPICAL_SIDE = 256
_TYPICAL_TOKENS = 64
_TYPICAL_SAMPLES = 1 << 14


class Example(NamedTuple):
    """What is known of one call. It answers the questions that decide a graph's form."""

    shapes: Sequence[Shape]
    """Of the inputs and then the states."""
    arrays: Sequence[Array] | None = None

    @staticmethod
    def of(arrays: Sequence[Array]) -> Example:
        return Example([x.shape for x in arrays], arrays)


def _typical(spec: Spec, rank: int, axis: int) -> int:
    """A typical size for a dynamic axis. It depends on no call, so results do not depend on earlier calls."""
    if axis == 0 and rank > 1:
        return 1
    if rank > 3:
        return _TYPICAL_SIDE
    return _TYPICAL_SAMPLES if rank < 3 and spec.dtype is not None and spec.dtype.kind == "f" else _TYPICAL_TOKENS


def typed_inputs(
    specs: Sequence[Spec],
    example: Example | None,
    hints: Mapping[str, Shape],
    names: Mapping[str, Sequence[str | None]],
    static: Collection[Dimension],
    groups: dict[Dimension, Hashable],
) -> tuple[list[TensorType], dict[Size, Dimension]]:
    """The types, and where each root comes from. An unknown rank or a `static` dimension is as in the example.

    Dimensions that the file names alike share a root, unless an example has shown that they differ. `groups` remembers
    that from one example to the next, so that each variant takes all that the one before it did.
    """
    types, origins, shared = [], dict[Size, Dimension](), dict[Hashable, Size]()
    for index, spec in enumerate(specs):
        assert spec.dtype is not None
        known = example.shapes[index] if example else ()
        declared, named = (None,) * len(known) if spec.shape is None else spec.shape, names.get(spec.name, ())
        shape = []
        for axis, size in enumerate(declared):
            if size is not None or (index, axis) in static:
                shape.append(known[axis] if size is None else size)
                continue
            name = named[axis] if len(named) == len(declared) and str(named[axis]).strip("?-1 ") else None
            key = (groups.get((index, axis), name), known[axis : axis + 1]) if name else (index, axis)
            if key not in shared:
                hint = hints.get(spec.name, ())
                typical = hint[axis] if len(hint) == len(declared) else _typical(spec, len(declared), axis)
                shown = f"{spec.name}[{axis}]".replace("<", "").replace(">", "")
                shared[key] = new_root(shown, 0, MOST_ELEMENTS, max(typical, 1))
                origins[shared[key]] = index, axis
            groups[index, axis] = name, origins[shared[key]]
            shape.append(shared[key])  # type: ignore[arg-type]
        types.append(TensorType(tuple(shape), spec.dtype, spec.quant))
    return types, origins
