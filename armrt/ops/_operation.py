"""How a layer becomes a public function: one that builds on graph values, and runs at once on arrays."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from armrt import loading
from armrt.calls import Layer, defer, replace_leaves
from armrt.errors import InputError, require
from armrt.graph import NotYetKnown, Value, constant, graph_of, label
from armrt.locks import new_lock
from armrt.ops._parameters import is_tensor, public_signature, reader
from armrt.tensor import Array, Spec, TensorType

Arguments = Mapping[str, Any]

CACHED_MODELS = 64
_WRONG_KIND = (TypeError, ValueError, OverflowError)
_BAD_ARGUMENT = (InputError, *_WRONG_KIND)


class _Runner(NamedTuple):
    """A compiled call. `container` is list or tuple if the layer gives one, else None."""

    model: Callable[..., Any]
    container: type | None


_runners: dict[Hashable, _Runner] = {}
_runners_lock = new_lock()

DEFERRED: dict[str, Layer] = {}
"""The function behind each deferred call, by the name that a saved model knows it under."""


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
    return "an open value" if x.declared.shape is None else f"open{list(x.declared.shape)}"


def as_value(leaf: Any) -> Any:
    """Makes a constant of an array. It is copied, so the caller may go on to change it."""
    return constant(leaf.copy()) if isinstance(leaf, np.ndarray) else leaf


def _listed(results: Any) -> Sequence[Any]:
    return results if isinstance(results, list | tuple) else [results]


class Operation:
    """A layer under its public name.

    `rank` is what the first operand's must be. `count` tells from the arguments how many results
    there will be, where the layer's annotation cannot.
    """

    def __init__(self, name: str, layer: Layer, rank: int | None, count: Callable[[Arguments], int] | None) -> None:
        self.name, self._layer, self._rank, self._count = name, layer, rank, count
        self.signature = inspect.signature(layer)
        self._readers = {name: reader(parameter) for name, parameter in self.signature.parameters.items()}
        self._options = {name for name, parameter in self.signature.parameters.items() if not is_tensor(parameter)}
        self._bindings: dict[Hashable, Sequence[str]] = {}
        DEFERRED[f"ops.{name}"] = self._apply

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
            self.signature.bind(*positional, **named)
            names = self._bindings[form] = [*list(self._readers)[: len(positional)], *named]
        arguments = {}
        for name, given in zip(names, (*positional, *named.values()), strict=True):
            try:
                arguments[name] = self._readers[name](given)
            except _BAD_ARGUMENT as error:
                raise InputError(f"{name}: {error}") from None
        return arguments

    def _explained(self, error: Exception, tensors: Sequence[Value | Array]) -> InputError:
        """Names this operation and its operands, in place of any core operator's."""
        problem = re.sub(rf"^(layer '{self.name}': )?(\w+ of [^:]+\]: )?", "", str(error))
        operands = f" of {', '.join(map(_type_of, tensors))}" if tensors else ""
        return InputError(f"{self.name}{operands}: {problem}")

    def _apply(self, **arguments: Any) -> Any:
        """The layer itself. An option that is a graph value must be known by now."""
        if self._rank is not None and arguments["x"].rank != self._rank:
            raise InputError(f"x must be [batch, {'depth, ' * (self._rank - 4)}height, width, channels]")
        try:
            for name in self._options & arguments.keys():
                known = replace_leaves(arguments[name], lambda x: x.array().tolist() if isinstance(x, Value) else x)
                arguments[name] = self._readers[name](known)
            return self._layer(**arguments)
        except _WRONG_KIND as error:  # an option of the wrong kind, such as a stride of 1.5
            raise InputError(str(error)) from None

    def _add(self, arguments: Arguments) -> Any:
        try:
            results = self._apply(**arguments)
        except NotYetKnown:
            return self._defer(arguments)
        label(_listed(results), (self.name,))
        return results

    def _defer(self, arguments: Arguments) -> Any:
        returned = self.signature.return_annotation
        count = returned.count(",") + 1 if self._count is None else self._count(arguments)
        results = defer(f"ops.{self.name}", self._apply, (), arguments, [Spec("", None, None)] * count, self.name)
        return results[0] if "[" not in returned else list(results) if returned.startswith("list") else results

    def _compile(self, key: Hashable, arguments: Arguments) -> _Runner:
        """Compiles this call with each array as an input, so that no model holds a caller's data."""
        inputs: list[Value] = []

        def as_input(leaf: Any) -> Any:
            if not isinstance(leaf, np.ndarray):
                return leaf
            inputs.append(Value(TensorType(leaf.shape, leaf.dtype)))
            return inputs[-1]

        results = self._add(replace_leaves(arguments, as_input))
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


def public(
    layer: Layer, name: str | None = None, *, rank: int | None = None, count: Callable[[Arguments], int] | None = None
) -> Callable[..., Any]:
    """The public function for `layer`, with its signature and its docstring."""
    operation = Operation(name or layer.__name__, layer, rank, count)

    def function(*positional: Any, **named: Any) -> Any:
        return operation.call(positional, named)

    function.__name__ = function.__qualname__ = operation.name
    function.__module__, function.__doc__ = "armrt.ops", layer.__doc__
    vars(function)["__signature__"] = public_signature(operation.signature)
    return function


def split_count(arguments: Arguments) -> int:
    sizes = arguments["sizes"]
    require(not isinstance(sizes, Value), "the number of parts must be fixed; pass the sizes as a list")
    return sizes if isinstance(sizes, int) else len(sizes)


def unstack_count(arguments: Arguments) -> int:
    shape, axis = arguments["x"].spec("").shape or (), arguments.get("axis", 0)
    count = shape[axis] if -len(shape) <= axis < len(shape) else None
    if count is None:
        raise InputError(
            "the size of the axis is not known until the model runs; use split, which is told the number of parts"
        )
    return int(count)
