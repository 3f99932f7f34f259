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

    A rule is None for a state of one shape. Otherwise its "shape" has a number or an (input, axis) for each size
    that it starts with, and it "grows" if every call only appends along its first axis.
    """

    def __init__(self, rules: Sequence[Mapping[str, Any] | None]) -> None:
        self._rules = rules

    def fitted(self, state: Sequence[Array], inputs: Sequence[Array]) -> list[Array]:
        """A state that is still empty takes its batch from the inputs."""

        def first(rule: Mapping[str, Any], like: Array) -> Array:
            sizes = (size if isinstance(size, int) else inputs[size[0]].shape[size[1]] for size in rule["shape"])
            return np.zeros(tuple(sizes), like.dtype)

        return [x if x.size or rule is None else first(rule, x) for x, rule in zip(state, self._rules, strict=True)]

    def targets(self, state: Sequence[Array]) -> list[Callable[[Shape], Array] | None]:
        """What makes the array for each next state, or None for a new one."""
        return [
            partial(_grown, x) if rule and rule["grows"] else None for x, rule in zip(state, self._rules, strict=True)
        ]


def _grown(state: Array, shape: Shape) -> Array:
    """A longer view of the same memory, if there is room. The program then finds the earlier steps in place.

    A call that fails has written only past the end of `state`. Room that is never reached takes no pages.
    """
    size, memory = math.prod(shape), state.base
    if not isinstance(memory, np.ndarray) or memory.size < size or shape[1:] != state.shape[1:]:
        memory = np.empty(2 * size, state.dtype)
    return memory[:size].reshape(shape)
