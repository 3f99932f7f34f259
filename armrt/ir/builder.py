"""`armrt.Graph`: the graph that users build by hand."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from armrt.errors import InputError, require
from armrt.ir import graph
from armrt.ir.graph import State, Value, constant, new_value
from armrt.ir.tensor import Array, Quant, Spec, TensorType, check_type


class Graph(graph.Graph):
    """A network. Declare inputs, pass them through `armrt.ops`, and mark the outputs."""

    def input(
        self,
        name: str,
        shape: Sequence[int | None],
        dtype: DTypeLike = np.float32,
        quant: Quant | None = None,
    ) -> Value:
        """Adds an input. A dimension of None takes its size from each call."""
        _check_name(name, self.input_names, "input")
        try:
            sizes, element = tuple(1 if size is None else int(size) for size in shape), np.dtype(dtype)
        except (TypeError, ValueError):
            wanted = "a shape of sizes, with None for a dynamic one, and a NumPy type"
            raise InputError(f"input {name!r} needs {wanted}, not {shape!r} and {dtype!r}") from None
        tensor = check_type(TensorType(sizes, element, quant))
        value = new_value(Spec(name, tuple(shape), tensor.dtype, quant) if None in shape else tensor)
        self.inputs.append(value)
        self.input_names.append(name)
        return value

    def output(self, value: Value, name: str | None = None) -> None:
        """Makes `value` the next output."""
        require(isinstance(value, Value), f"an output must be a graph value, not {type(value).__name__}")
        name = f"output_{len(self.outputs)}" if name is None else name
        _check_name(name, self.output_names, "output")
        self.outputs.append(value)
        self.output_names.append(name)

    def state(self, initial: Array, quant: Quant | None = None) -> Value:
        """Adds a tensor that lasts between runs. It holds `initial` after a load or a reset."""
        start = constant(np.array(initial), quant=quant)
        value = Value(start.type)
        self.states.append(State(value, start, value))
        return value

    def update(self, state: Value, value: Value) -> None:
        """Makes `value` what `state` holds in the next run."""
        matches = [entry for entry in self.states if entry.value is state]
        require(matches, "only a value from this graph's state() can be updated")
        matches[0].update = value


def _check_name(name: str, taken: Sequence[str], side: str) -> None:
    require(isinstance(name, str), f"the name of an {side} must be text, not {name!r}")
    require(name not in taken, f"the graph already has an {side} named {name!r}")
