"""The table of converters, and how a converter's signature tells what it understands.

A converter is a function on typed values. Its positional parameters are the operator's inputs, with None
for an absent one. An attribute goes to the parameter of its name, in snake case, and must fit that
parameter's annotation. Where that is `Value` it arrives as a constant, so one converter serves both the
opsets that give `axes` as an attribute and those that give it as an input.

A converter may also ask for `opset` and `output_count`. Every float that it is given is float32, though
perhaps still in the quantized form that DequantizeLinear found it in.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Any, NewType, TypeVar, Union, get_args, get_origin, get_type_hints

from armrt._support.lazy import Registry
from armrt._support.locks import cached_property
from armrt.ir.calls import Layer
from armrt.ir.graph import Graph, Value

if TYPE_CHECKING:
    from typing_extensions import Unpack as Unpack
else:

    class Unpack:
        """Python 3.10 has none. `**options: Unpack[Options]` stands for the attributes in that `TypedDict`."""

        def __class_getitem__(cls, options: type) -> type:
            return options


Opset = NewType("Opset", int)
OutputCount = NewType("OutputCount", int)
AsFloat = NewType("AsFloat", bool)
"""Set when a Cast to float follows an integer product, which may then skip the integers."""
Ints = tuple[int, ...]
Floats = tuple[float, ...]
Texts = tuple[str, ...]
Subgraph = tuple[Graph, list[Value]]
"""A closed graph, and the outer values that feed its last inputs."""

_Function = TypeVar("_Function", bound=Layer)


class Converter:
    def __init__(self, layer: str, function: Layer, since: int) -> None:
        self.layer = layer
        self.since = since
        self.function = function

    def __call__(self, *inputs: Value, **options: Any) -> Value:
        """For one converter to use another that has a single output."""
        result = self.function(*inputs, **options)
        assert isinstance(result, Value)
        return result

    @cached_property
    def parameters(self) -> list[inspect.Parameter]:
        return list(inspect.signature(self.function).parameters.values())

    @cached_property
    def kinds(self) -> dict[str, Any]:
        """The annotation of each parameter, less any `| None`."""
        hints = get_type_hints(self.function)
        kinds: dict[str, Any] = {}
        for parameter in self.parameters:
            if parameter.kind == parameter.VAR_KEYWORD:
                kinds |= get_type_hints(hints[parameter.name])
            elif parameter.kind != parameter.VAR_POSITIONAL:
                kinds[parameter.name] = _without_none(hints[parameter.name])
        return kinds

    def misfit(self, inputs: list[Value | None], options: dict[str, Any]) -> str | None:
        """Why a node with these inputs and attributes cannot be called, if it cannot."""
        left = list(inputs)
        for parameter in self.parameters:
            if parameter.kind == parameter.VAR_POSITIONAL:
                if None in left:
                    return f"one of its {parameter.name} is missing"
                left = []
            elif left and parameter.kind == parameter.POSITIONAL_OR_KEYWORD:
                if parameter.name in options:
                    return f"its {parameter.name} is given twice"
                if left.pop(0) is None and not parameter.annotation.endswith("| None"):
                    return f"its {parameter.name} is missing"
            elif parameter.name not in options and _is_required(parameter):
                return f"its {parameter.name} is missing"
        return "it has too many inputs" if left else None


def _is_required(parameter: inspect.Parameter) -> bool:
    return parameter.default is parameter.empty and parameter.kind != parameter.VAR_KEYWORD


def _without_none(hint: Any) -> Any:
    if get_origin(hint) in (Union, UnionType):
        return next(member for member in get_args(hint) if member is not NoneType)
    return hint


_FAMILIES = (  # the most common first
    *("conversion", "elementwise", "movement", "window", "products", "reduction", "normalization", "indexing"),
    *("resampling", "quantized", "integer", "control", "recurrent", "fused", "attention", "fused_attention"),
    *("blockwise", "signal", "cumulative", "random", "sequences", "sequence_control", "streaming", "regions"),
    *("patches", "unique", "mel", "determinant", "losses"),
)
CONVERTERS: Registry[Converter] = Registry(__package__, _FAMILIES)
"""By the name that calls are recorded under: "onnx.Conv", or "onnx.com.microsoft.QLinearAdd"."""


def converter(*operators: str, since: int = 0) -> Callable[[_Function], _Function]:
    """Registers a function for operators, from the opset `since`. Another domain's is named "domain.Operator"."""

    def register(function: _Function) -> _Function:
        CONVERTERS.update({f"onnx.{name}": Converter(f"onnx.{name}", function, since) for name in operators})
        return function

    return register
