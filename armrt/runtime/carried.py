"""State whose shape changes from call to call, such as a decoder's cache."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from armrt.ir.tensor import Array, Shape


class Carried:
    """Follows the `rules` of a model's states, which are plain data.

    A rule is None for a state of one shape. Otherwise it has the "shape" that the state starts with. For a state that
    can grow in place along its first axis, it also has the shape of what a call has "scattered" into it. A shape has a
    number or an (input, axis) for each size.
    """

    def __init__(self, rules: Sequence[Mapping[str, Any] | None]) -> None:
        self._rules = rules

    def fitted(self, state: Sequence[Array], inputs: Sequence[Array]) -> list[Array]:
        """A state that is still empty takes its batch from the inputs."""
        return [
            x if x.size or rule is None else np.zeros(_shape(rule["shape"], inputs), x.dtype)
            for x, rule in zip(state, self._rules, strict=True)
        ]

    def targets(self, state: Sequence[Array], inputs: Sequence[Array]) -> list[Callable[[Shape], Array] | None]:
        """What makes the array for each next state, or None for a new one."""
        return [
            partial(_grown, x, math.prod(_shape(rule["scattered"], inputs))) if rule and rule["scattered"] else None
            for x, rule in zip(state, self._rules, strict=True)
        ]


def _shape(sizes: Sequence[Any], inputs: Sequence[Array]) -> Shape:
    return tuple([size if isinstance(size, int) else inputs[size[0]].shape[size[1]] for size in sizes])


def _grown(state: Array, scattered: int, shape: Shape) -> Array:
    """A longer view of the same memory, if there is room. The program then finds the earlier steps in place.

    A call that writes more elements than it adds goes back over earlier steps. It works on a copy, in case it fails.
    Room that is never reached takes no pages.
    """
    size, memory = math.prod(shape), state.base
    only_appends = shape[1:] == state.shape[1:] and size - state.size >= scattered
    if not (only_appends and isinstance(memory, np.ndarray) and memory.size >= size):
        memory = np.empty(2 * size, state.dtype)
    return memory[:size].reshape(shape)
