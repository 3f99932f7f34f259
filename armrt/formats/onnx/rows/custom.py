"""A user's function, in place of an operator."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from armrt import layers
from armrt.errors import InputError
from armrt.formats.onnx.rows.operands import unquantized
from armrt.graph import Value
from armrt.tensor import TensorType


def call_custom(
    function: Callable[..., Any], operator: str, attributes: Mapping[str, Any], *inputs: Value
) -> tuple[Value, ...]:
    """ONNX need not declare the types inside a graph, so the function is first tried on zeros."""
    given = partial(function, **{key: x.array() if isinstance(x, Value) else x for key, x in attributes.items()})
    inputs = tuple(map(unquantized, inputs))
    try:
        tried = given(*(x.array().copy() if x.constant else np.zeros(x.shape, x.dtype) for x in inputs))
        arrays = map(np.asarray, tried if isinstance(tried, tuple | list) else [tried])
        results = [TensorType(array.shape, array.dtype) for array in arrays]
    except Exception as error:
        problem = f"the function for the custom operator {operator!r} raised {type(error).__name__}: {error}"
        raise InputError(problem) from error
    return layers.custom(operator, given, inputs, results)
