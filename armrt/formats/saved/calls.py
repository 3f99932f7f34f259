"""Finds the function behind a saved call. A file only ever picks from `calls.txt` and from `custom_ops`."""

from __future__ import annotations

import functools
import inspect
import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any

from armrt.errors import ModelError, UnsupportedError, require
from armrt.formats.network import CustomOps
from armrt.formats.saved.vocabulary import instance
from armrt.ir.calls import Call, Layer
from armrt.ir.graph import Value

TABLE = Path(__file__).with_name("calls.txt")
MISFITS = (ArithmeticError, AssertionError, AttributeError, LookupError, RecursionError, TypeError, ValueError)
"""What code raises when data of the wrong form reaches it."""

_NUMBER_TYPES = [f"{name}{suffix}" for name in ("bool", "int", "float") for suffix in ("", " | None")]

HAND_BUILT_CUSTOM = "ops.custom"
_ONNX_CUSTOM = "custom"
_TFLITE_CUSTOM = "tflite.custom:"


@functools.cache
def _names() -> frozenset[str]:
    return frozenset(line.partition("(")[0] for line in TABLE.read_text("ascii").splitlines() if line[0] != "#")


def can_save(layer: str) -> bool:
    return layer in _names() or layer.startswith(_TFLITE_CUSTOM)


def user_function(custom_ops: CustomOps, name: str) -> Callable[..., Any]:
    """An ONNX operator may be given without its domain, as when its own file was loaded."""
    function = custom_ops.get(name) or custom_ops.get(name.rpartition(".")[2])
    if function is None:
        raise UnsupportedError(f"the model has the custom operator {name!r}; pass custom_ops={{{name!r}: function}}")
    return function


def _function(layer: str, arguments: tuple[Any, ...], options: dict[str, Any], custom_ops: CustomOps) -> Layer:
    """Imports only the converters that the file uses."""
    if not can_save(layer):
        raise UnsupportedError(f"this .armrt file uses the layer {layer!r}, which a newer armrt may have; upgrade it")
    if layer.startswith("tflite."):
        from armrt.formats.tflite.converters import control, table  # noqa: PLC0415

        if not layer.startswith(_TFLITE_CUSTOM):
            return table.CONVERTERS[layer.removeprefix("tflite.")]
        return functools.partial(control.custom, user_function(custom_ops, layer.removeprefix(_TFLITE_CUSTOM)))
    if layer.startswith("ops."):
        from armrt.layers.public import PUBLIC_LAYERS  # noqa: PLC0415

        return PUBLIC_LAYERS[layer.removeprefix("ops.")].apply
    from armrt.formats.onnx.converters import CONVERTERS, custom  # noqa: PLC0415

    if layer == _ONNX_CUSTOM:
        return functools.partial(custom.call_custom, user_function(custom_ops, arguments[0]))
    return CONVERTERS[layer].function


def _guarded(function: Layer, /, *arguments: Any, **options: Any) -> Any:
    """A converter trusts its own loader for the form of its arguments, and these came from a file."""
    try:
        result = function(*arguments, **options)
        return result if isinstance(result, Value) else [instance(Value, item) for item in result]
    except MISFITS as error:
        raise ModelError(f"its saved arguments are not valid: {error}") from None


@functools.cache
def _takes_a_number(function: Layer) -> dict[str, bool]:
    """For each parameter, in order."""
    parameters = inspect.signature(function).parameters.items()
    return {name: isinstance(x.default, int | float) or x.annotation in _NUMBER_TYPES for name, x in parameters}


def _check_numbers(function: Layer, arguments: tuple[Any, ...], options: dict[str, Any]) -> None:
    """A converter may only store an option in a primitive, so a bad one would fail later, outside `_guarded`."""
    parameters = _takes_a_number(function)
    positional = zip(itertools.islice(parameters, function.__code__.co_argcount), arguments, strict=False)
    for name, value in (*positional, *options.items()):
        require(not parameters.get(name) or isinstance(value, int | float | None), f"an option {name} is no number")


def restore(layer: str, arguments: tuple[Any, ...], options: dict[str, Any], custom_ops: CustomOps) -> Call:
    function = _function(layer, arguments, options, custom_ops)
    if inspect.isfunction(function):  # the others check their own arguments, or call a user's function
        _check_numbers(function, arguments, options)
    if layer == HAND_BUILT_CUSTOM:
        options = options | {"function": user_function(custom_ops, options["name"])}
    return Call(layer, functools.partial(_guarded, function), arguments, options)
