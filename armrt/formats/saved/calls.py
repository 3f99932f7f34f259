"""Finds the function behind a saved call. A file only ever picks from `calls.txt` and from `custom_ops`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from armrt.calls import Call, Layer
from armrt.errors import ModelError, UnsupportedError
from armrt.formats.saved.vocabulary import instance
from armrt.graph import Value
from armrt.network import CustomOps

TABLE = Path(__file__).with_name("calls.txt")
MISFITS = (ArithmeticError, AssertionError, AttributeError, LookupError, RecursionError, TypeError, ValueError)
"""What code raises when data of the wrong form reaches it."""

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
    """Only the rows that the file uses are imported."""
    family, _, name = layer.partition(".")
    if not can_save(layer):
        raise UnsupportedError(f"this .armrt file uses the layer {layer!r}, which a newer armrt may have; upgrade it")
    if layer.startswith(_TFLITE_CUSTOM):
        custom = import_module("armrt.formats.tflite.rows.control").custom
        return functools.partial(custom, user_function(custom_ops, layer.removeprefix(_TFLITE_CUSTOM)))
    if layer == _ONNX_CUSTOM:
        custom = import_module("armrt.formats.onnx.rows.custom").call_custom
        return functools.partial(custom, user_function(custom_ops, arguments[0]))
    if family == "tflite":
        function: Layer = import_module("armrt.formats.tflite.rows").ROWS[name]
    elif family == "onnx":
        function = import_module("armrt.formats.onnx.rows").ROWS[layer].function
    else:
        function = import_module("armrt.ops._operation").DEFERRED[layer]
    return function


def _guarded(function: Layer, /, *arguments: Any, **options: Any) -> Any:
    """A row trusts its own loader for the form of its arguments, and these came from a file."""
    try:
        result = function(*arguments, **options)
        return result if isinstance(result, Value) else [instance(Value, item) for item in result]
    except MISFITS as error:
        raise ModelError(f"its saved arguments are not valid: {error}") from None


def restore(layer: str, arguments: tuple[Any, ...], options: dict[str, Any], custom_ops: CustomOps) -> Call:
    function = _function(layer, arguments, options, custom_ops)
    if layer == HAND_BUILT_CUSTOM:
        options = options | {"function": user_function(custom_ops, options["name"])}
    return Call(layer, functools.partial(_guarded, function), arguments, options)
