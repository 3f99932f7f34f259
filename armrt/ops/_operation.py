"""How a layer becomes a public function: one that builds on graph values, and runs at once on arrays."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from armrt import loading
from armrt._support.locks import new_lock
from armrt.errors import InputError
from armrt.ir.calls import defer
from armrt.ir.graph import NotYetKnown, OperandError, Value, constant, graph_of, label
from armrt.ir.tensor import Array, Spec, TensorType
from armrt.ir.walks import replace_leaves
from armrt.layers.public import PUBLIC_LAYERS, WRONG_KIND, Arguments

CACHED_MODELS = 64
_BAD_ARGUMENT = (InputError, *WRONG_KIND)


class _Runner(NamedTuple):
    """A compiled call. `container` is list or tuple if the layer gives one, else None."""

    model: Callable[..., Any]
    container: type | None


_runners: dict[Hashable, _Runner] = {}
_runners_lock = new_lock()


def _key(argument: Any, tensors: list[Any]) -> Hashable:
    """All that a compiled model depends on in `argument`, whose tensors are appended to `tensors`."""
    kind: object = type(argument)
    if kind is np.ndarray:
        tensors.append(argument)
        return kind, argument.shape, argument.dtype
    if kind is tuple or kind is list:
        return tuple([_key(item, tensors) for item in argument])
    if isinstance(argument, Value):
        tensors.append(argument)
    return kind, argument.hex() if kind is float else argument  # as numbers, 0.0 and -0.0 are one key


def _type_of(x: Value | Array) -> str:
    if not isinstance(x, Value):
        return str(TensorType(x.shape, x.dtype))
    if x.declared is None:
        return str(x.type)
    return "a value of dynamic shape" if x.declared.shape is None else f"dynamic{list(x.declared.shape)}"


def as_value(leaf: Any) -> Any:
    """Makes a constant of an array. It is copied, so the caller may go on to change it."""
    return constant(leaf.copy()) if isinstance(leaf, np.ndarray) else leaf


def _listed(results: Any) -> Sequence[Any]:
    return results if isinstance(results, list | tuple) else [results]


class Operation:
    """A public layer, as a function that adds it to a graph or runs it at once."""

    def __init__(self, name: str) -> None:
        self.name, self._layer = name, PUBLIC_LAYERS[name]
        self._bindings: dict[Hashable, Sequence[str]] = {}

    def call(self, positional: Sequence[Any], named: Arguments) -> Any:
        tensors: list[Any] = []
        try:
            arguments = self._read(positional, named)
            key = (self, *arguments, *[_key(argument, tensors) for argument in arguments.values()])
            runner = _runners.get(key)
            if runner is None:
                if any(isinstance(x, Value) for x in tensors):
                    return self._add(replace_leaves(arguments, as_value))
                runner = self._compile(key, arguments)
            results = runner.model(*tensors)
        except _BAD_ARGUMENT as error:
            raise self._explained(error, tensors) from error.__cause__
        return results if runner.container is None else runner.container(_listed(results))

    def _read(self, positional: Sequence[Any], named: Arguments) -> dict[str, Any]:
        form = (len(positional), *named)
        names = self._bindings.get(form)
        if names is None:  # binding is slow, and a program spells its calls in few ways
            self._layer.signature.bind(*positional, **named)
            names = self._bindings[form] = [*list(self._layer.parameters)[: len(positional)], *named]
        arguments = {}
        for name, given in zip(names, (*positional, *named.values()), strict=True):
            try:
                arguments[name] = self._layer.parameters[name].read(given)
            except _BAD_ARGUMENT as error:
                raise InputError(f"{name}: {error}") from None
        return arguments

    def _explained(self, error: Exception, tensors: Sequence[Value | Array]) -> InputError:
        """Names this operation and its operands, in place of those of any primitive inside it."""
        problem = error.problem if isinstance(error, OperandError) else str(error)
        operands = f" of {', '.join(map(_type_of, tensors))}" if tensors else ""
        return InputError(f"{self.name}{operands}: {problem}")

    def _add(self, arguments: Arguments) -> Any:
        """Adds the layer to the graph, or a deferred call of it if a shape is not known yet."""
        try:
            results = self._layer.apply(**arguments)
        except NotYetKnown:
            outputs = [Spec("", None, None)] * self._layer.result_count(arguments)
            results = defer(f"ops.{self.name}", self._layer.apply, (), arguments, outputs, self.name)
            return self._layer.container(results) if self._layer.container else results[0]
        label(_listed(results), (self.name,))
        return results

    def _compile(self, key: Hashable, arguments: Arguments) -> _Runner:
        """Compiles this call with each array as an input, so that no model holds a caller's data."""
        inputs: list[Value] = []

        def as_input(leaf: Any) -> Any:
            if not isinstance(leaf, np.ndarray):
                return leaf
            inputs.append(Value(TensorType(leaf.shape, leaf.dtype)))
            return inputs[-1]

        results = self._layer.apply(**replace_leaves(arguments, as_input))
        outputs, container = _listed(results), None if isinstance(results, Value) else type(results)
        if all(x.constant for x in outputs):
            arrays = [np.array(x.array(), order="C") for x in outputs]
            return _Runner(lambda *_: arrays if container else arrays[0], container)
        runner = _Runner(loading.compile(graph_of(inputs, outputs)), container)
        with _runners_lock:
            _runners[key] = runner
            if len(_runners) > CACHED_MODELS:
                del _runners[next(iter(_runners))]
        return runner


def public(name: str) -> Callable[..., Any]:
    """The function of this name in `armrt.ops`, with its layer's signature and docstring."""
    operation, layer = Operation(name), PUBLIC_LAYERS[name]

    def function(*positional: Any, **named: Any) -> Any:
        return operation.call(positional, named)

    function.__name__ = function.__qualname__ = operation.name
    function.__module__, function.__doc__ = "armrt.ops", layer.layer.__doc__
    vars(function)["__signature__"] = layer.public_signature()
    return function
