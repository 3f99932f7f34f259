"""The model that users call."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from armrt._kernels.caller import Caller
from armrt.arguments import checked_inputs, checked_outputs
from armrt.backend import Executable, Memory
from armrt.compiler import Compiled, Compiler
from armrt.errors import InputError, require
from armrt.network import Network
from armrt.partition import Placement
from armrt.tensor import Array, Spec


class Model(Caller):
    """A network that is ready to run. Get one from `armrt.load` or `armrt.compile`.

    Call it with one array for each input. One output comes back as an array, several as a tuple, and
    `out=` has them written into arrays of the caller's.

    Threads that share a model take turns; give each a `clone()` to run them in parallel.
    """

    def __init__(
        self,
        network: Network,
        compiler: Compiler,
        inputs: tuple[Spec, ...],
        outputs: tuple[Spec, ...],
        compiled: Compiled | None,
    ) -> None:
        super().__init__()
        self._network = network
        self._compiler = compiler
        self._inputs = inputs
        self._outputs = outputs
        self._compiled = compiled
        self._executable: Executable | None = None
        self._state = [np.array(state.initial.array(), order="C") for state in compiler.graph.states]
        self._next_state = [np.empty_like(array) for array in self._state]

    @property
    def inputs(self) -> tuple[Spec, ...]:
        return self._inputs

    @property
    def outputs(self) -> tuple[Spec, ...]:
        return self._outputs

    @property
    def placement(self) -> tuple[Placement, ...]:
        """Where each step runs, for the shapes last run."""
        return self._last_compiled().placement

    @property
    def memory(self) -> Memory:
        """The memory that the shapes last run need."""
        return self._last_compiled().executable.memory

    @property
    def labels(self) -> tuple[str, ...] | None:
        """The class names that the file carries, if any."""
        return self._network.read_labels()

    @property
    def metadata(self) -> Mapping[str, Any]:
        """What else the file says about itself."""
        return self._network.metadata

    def run(self, inputs: Mapping[str, Any]) -> dict[str, Array]:
        """Runs the model on inputs by name, and gives its outputs by name."""
        names = [spec.name for spec in self._inputs]
        require(isinstance(inputs, Mapping), f"run() takes a dict with the keys {names}")
        if set(inputs) != set(names):
            raise InputError(f"the model's inputs are {names}, but got {list(inputs)}")
        outputs = self._run([inputs[name] for name in names], None)
        return {spec.name: array for spec, array in zip(self._outputs, outputs, strict=True)}

    def reset(self) -> None:
        """Returns the model's state to what it was at load."""
        with self._lock:
            for array, state in zip(self._state, self._compiler.graph.states, strict=True):
                array[...] = state.initial.array()

    def clone(self) -> Model:
        """Another model over the same weights, with fresh state and an arena of its own."""
        return Model(self._network, self._compiler, self._inputs, self._outputs, self._compiled)

    def _call(self, given: Sequence[Any], out: Array | Sequence[Array] | None) -> Array | tuple[Array, ...]:
        outputs = self._run(given, out)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def _run(self, given: Sequence[Any], out: Array | Sequence[Array] | None) -> list[Array]:
        inputs = checked_inputs(self._inputs, given)
        compiled = self._compiler.for_inputs(inputs)
        if out is None:
            outputs = [np.empty(tensor.shape, tensor.dtype) for tensor in compiled.outputs]
        else:
            outputs = checked_outputs(out, compiled.outputs, inputs)
        with self._lock:
            if self._executable is None or compiled is not self._compiled:
                self._compiled, self._executable = compiled, compiled.executable.clone()
                program = getattr(self._executable, "program", None)
                self._expect(program, compiled.inputs, compiled.assumed, compiled.outputs)
            self._executable.run([*inputs, *self._state], [*outputs, *self._next_state])
            self._state, self._next_state = self._next_state, self._state
        return outputs

    def _last_compiled(self) -> Compiled:
        if self._compiled is None:
            raise InputError("this depends on the model's inputs: run it once first, or load it with shapes=")
        return self._compiled

    def __repr__(self) -> str:
        ends = (", ".join(spec.name for spec in side) for side in (self._inputs, self._outputs))
        return "<armrt.Model ({}) -> ({})>".format(*ends)
