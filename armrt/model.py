"""The model that users call."""

# ruff: noqa: PLC0415 - start-up pays only for what a model uses

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from armrt._kernels.engine import Arena, Caller
from armrt._support.limits import exhaustion_as_errors
from armrt._support.locks import cached_property
from armrt.errors import InputError, UnsupportedError, require
from armrt.runtime.blueprint import CARRY_KEY, Blueprint, Description

if TYPE_CHECKING:
    from armrt.compiler.driver import Compiler
    from armrt.formats.network import Network
    from armrt.ir.tensor import Array, Shape, Spec, TensorType
    from armrt.profiling import Profile
    from armrt.runtime.blueprint import Specs
    from armrt.runtime.reports import Memory, Placement
    from armrt.runtime.variant import Details, Runner, Variant


def _first_state(description: Description) -> list[Array]:
    if not description.shares_state:
        return list(map(np.array, description.states))
    from armrt.runtime.sharing import shared_copy

    return list(map(shared_copy, description.states))


class Model(Caller):
    """A network that is ready to run. Get one from `armrt.load` or `armrt.compile`.

    Call it with one array for each input. One output comes back as an array, several as a tuple, and
    `out=` has them written into arrays of the caller's.

    Threads that share a model wait for each other; give each a `clone()` to run them in parallel.
    """

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        self._blueprint, self._description = blueprint, blueprint.description
        self._state, self._next_state = _first_state(self._description), _first_state(self._description)
        self._carried = None
        if carry := self._description.metadata.get(CARRY_KEY):
            from armrt.runtime.carried import Carried

            self._carried = Carried(carry["rules"])
        self._arena = Arena(blueprint.memory_limit)
        self._runners: dict[int, tuple[Variant, Runner]] = {}
        """By the identity of its variant. The one that was used last comes last."""
        self._tracer: Model | None = None
        if blueprint.is_complete and not carry:  # so that even the first call takes the quick way
            self._program = self._runner_of(blueprint.variants[0]).program

    @property
    def inputs(self) -> tuple[Spec, ...]:
        return self._specs[0]

    @property
    def outputs(self) -> tuple[Spec, ...]:
        return self._specs[1]

    @property
    def placement(self) -> tuple[Placement, ...]:
        """Where each step runs, for the shapes last run."""
        with self._lock:
            return tuple(self._last_runner()[1].placement)

    @property
    def memory(self) -> Memory:
        """The memory that the shapes last run need."""
        with self._lock:
            return self._last_runner()[1].memory

    @property
    def labels(self) -> tuple[str, ...] | None:
        """The class names that the file carries, if any."""
        return self._description.read_labels()

    @property
    def metadata(self) -> Mapping[str, Any]:
        """What else the file says about itself."""
        return self._description.metadata

    def run(self, inputs: Mapping[str, Any]) -> dict[str, Array]:
        """Runs the model on inputs by name, and gives its outputs by name."""
        names = [spec.name for spec in self.inputs]
        require(isinstance(inputs, Mapping), f"run() takes a dict with the keys {names}")
        if set(inputs) != set(names):
            raise InputError(f"the model's inputs are {names}, but got {list(inputs)}")
        arrays = tuple([inputs[name] for name in names])
        outputs = self._call_quickly(arrays, None) or self._call(arrays, None)
        return {spec.name: array for spec, array in zip(self.outputs, outputs, strict=True)}

    def reset(self) -> None:
        """Returns the model's state to what it was at load."""
        self.__setstate__(self._description.states)

    @exhaustion_as_errors()
    def clone(self) -> Model:
        """Another model over the same weights, with fresh state and an arena of its own."""
        return Model(self._blueprint)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes an .armrt file, which `armrt.load` reads on any machine. Its state starts afresh there."""
        from armrt.compiler import saving

        with self._blueprint.lock:
            saving.save(self._blueprint.compiler, path)

    def profile(self, *arrays: Any, runs: int | None = None) -> Profile:
        """Times each step on these inputs, over `runs` or for about a second. The model's state stays as it is."""
        from armrt.profiling.measure import measure
        from armrt.runtime.arguments import checked_inputs

        inputs, state = checked_inputs(self.inputs, arrays), self._copy_of_state()
        inputs += self._carried.fitted(state, inputs) if self._carried else state
        details, runner = self._detailed(inputs)
        return measure(runner, inputs, runs, {**self._compiler.network.phases, **details.phases})

    def trace(self, *arrays: Any, callback: Callable[[str, Array], object]) -> Array | tuple[Array, ...]:
        """Runs the model as a call does, then hands `callback` the name and the contents of each layer's output."""
        require(callable(callback), f"callback must be a function of a name and an array, not {callback!r}")
        tensors = self._traced(arrays, advances=True)
        outputs = [tensors[spec.name][1].copy() for spec in self.outputs]
        for name, (_, array) in tensors.items():
            callback(name, array)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    @cached_property
    def _specs(self) -> Specs:
        return self._description.read_specs()

    @property
    def _compiler(self) -> Compiler:
        with self._blueprint.lock:
            compiler: Compiler = self._blueprint.compiler
            return compiler

    def _for_network(self, network: Network, inputs: Sequence[Spec]) -> Model:
        """A model of a changed form of this one's network, which starts from this one's state."""
        from armrt.ir.tensor import Spec

        compiler = self._compiler.for_network(network, inputs)
        outputs = tuple(Spec(name, None, None) for name in network.graph.output_names)
        description = self._description.with_changes(read_specs=lambda: (tuple(inputs), outputs), shapes=None)
        twin = Model(Blueprint(description, (), self._blueprint.memory_limit, lambda: compiler))
        twin.__setstate__(self._copy_of_state())
        return twin

    def _traced(self, given: Sequence[Any], advances: bool) -> dict[str, tuple[TensorType, Array]]:
        """Each layer's output, from a twin of this model that has all of them as outputs."""
        if self._tracer is None:
            network = self._compiler.network
            own = dict(zip(network.graph.output_names, network.graph.outputs, strict=True))
            self._tracer = self._for_network(network.with_outputs(network.layer_outputs() | own), self.inputs)
        with self._lock:
            tracer = self._tracer
            tracer.__setstate__(self._state)
            arrays = tracer._call(given, None)
            if advances:
                self._take_state(tracer._state)
            details = tracer._last_runner()[0].details
            assert details is not None
            typed = ((tensor.with_shape(x.shape), x) for tensor, x in zip(details.outputs, arrays, strict=False))
            return dict(zip((spec.name for spec in tracer.outputs), typed, strict=True))

    def _detailed(self, inputs: Sequence[Array] | None = None) -> tuple[Details, Runner]:
        """A runner of its own that knows its steps. It has run these inputs and state, or is ready for the last."""
        twin, shapes = self.clone(), [x.shape for x in inputs] if inputs is not None else self._last_shapes()
        with exhaustion_as_errors():
            twin._search(shapes, inputs, None, [x for x in self._blueprint.variants if x.details is not None])
        variant, runner = twin._last_runner()
        assert variant.details is not None
        return variant.details, runner

    def _copy_of_state(self) -> list[Array]:
        with self._lock:
            return [array.copy() for array in self._state]

    @exhaustion_as_errors()
    def _call(self, given: Sequence[Any], out: Array | Sequence[Array] | None) -> list[Array]:
        from armrt.runtime.arguments import checked_inputs, checked_outputs

        inputs, count = checked_inputs(self.inputs, given), len(self.outputs)
        targets = [None] * count if out is None else checked_outputs(out, count, [*inputs, *given])
        with self._lock:
            carried = self._carried
            state = carried.fitted(self._state, inputs) if carried else self._state
            inputs, spare = [*inputs, *state], carried.targets(state, inputs) if carried else self._next_state
            outputs: list[Array] = self._search([x.shape for x in inputs], inputs, [*targets, *spare])
            self._state, self._next_state = outputs[count:], [] if carried else state
        return outputs[:count]

    @exhaustion_as_errors()
    def _prepare(self, shapes: Sequence[Shape]) -> Sequence[Shape | None] | None:
        """Makes ready for inputs of these shapes. Gives those of the outputs, or None if only a call can tell."""
        with self._lock:
            found: Sequence[Shape | None] | None = self._search([*shapes, *(x.shape for x in self._state)], None, None)
            return found and found[: len(self.outputs)]

    def _search(
        self,
        shapes: Sequence[Shape],
        inputs: Sequence[Array] | None,
        outputs: Sequence[Any] | None,
        variants: Sequence[Variant] | None = None,
    ) -> Any:
        """Runs the first variant that takes the inputs, or prepares it if there are none. It may compile one."""
        blueprint, is_call = self._blueprint, variants is None
        if variants is None:
            variants = [*reversed(self._kept()), *blueprint.variants, *blueprint.candidates]
        known = {id(x): x for x in variants}
        for variant in (*known.values(), None):
            if (chosen := variant or blueprint.compile(shapes, inputs)) is None:
                return None
            runner = self._runner_of(chosen)
            results = runner.prepare(shapes) if inputs is None else runner.run(inputs, outputs)
            if results is not None:
                blueprint.confirm(chosen, stores=is_call)
                others = {id(x): self._runners[id(x)] for x in self._kept() if x is not chosen}
                self._runners = {**others, id(chosen): (chosen, runner)}
                self._program = None if self._carried else runner.program
                return results
        raise UnsupportedError("the model's form depends on a value that is not the same each time it is computed")

    def _kept(self) -> list[Variant]:
        """The variants that have runners, less those that the blueprint has dropped."""
        kept = set(map(id, self._blueprint.variants))
        return [x for x, _ in self._runners.values() if id(x) in kept]

    def _runner_of(self, variant: Variant) -> Runner:
        if id(variant) not in self._runners:
            self._arena.count_other(self._blueprint.weight_bytes + 2 * sum(x.nbytes for x in self._state))
            others = {id(x): self._runners[id(x)] for x in self._kept()}
            self._runners = {id(variant): (variant, variant.start(self._arena)), **others}
        return self._runners[id(variant)][1]

    def _last_runner(self) -> tuple[Variant, Runner]:
        """The lock must be held."""
        if all(x.shapes is None for _, x in self._runners.values()) and self._description.shapes is not None:
            self._search(self._description.shapes, None, None)
        last = next(reversed(self._runners.values()), None)
        if last is None or last[1].shapes is None:
            raise InputError("this depends on the model's inputs: run it once first, or load it with shapes=")
        return last

    def _last_shapes(self) -> Sequence[Shape]:
        """Of the inputs and then the state."""
        with self._lock:
            return self._last_runner()[1].shapes or ()

    def _take_state(self, state: Sequence[Array]) -> None:
        if self._carried:
            self._state = [np.array(saved, order="C") for _, saved in zip(self._state, state, strict=True)]
            return
        for array, saved in zip(self._state, state, strict=True):
            array[...] = saved

    def __copy__(self) -> Model:
        """A clone that starts from this model's current state. Weights never change, so they are shared."""
        twin = self.clone()
        twin.__setstate__(self._copy_of_state())
        return twin

    def __deepcopy__(self, memo: object) -> Model:
        return self.__copy__()

    def __setstate__(self, state: Sequence[Array]) -> None:
        with self._lock:
            self._take_state(state)

    def __repr__(self) -> str:
        names = (", ".join(spec.name for spec in side) for side in (self.inputs, self.outputs))
        return "<armrt.Model ({}) -> ({})>".format(*names)
