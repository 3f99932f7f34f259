"""Describes a network in the format's vocabulary, and writes it."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Mapping
from typing import Any, BinaryIO

import numpy as np

from armrt.errors import UnsupportedError
from armrt.formats.network import CustomOps, Network
from armrt.formats.saved import calls
from armrt.formats.saved.container import Writer
from armrt.formats.saved.sizes import SizeWriter
from armrt.formats.saved.vocabulary import DTYPES, KINDS, OPERATORS
from armrt.ir.calls import Call, Slot
from armrt.ir.graph import Graph, Node, Value, nodes_between
from armrt.ir.primitives import Custom, expression
from armrt.ir.primitives.expression import Expr
from armrt.ir.sizes import Ratio, Size
from armrt.ir.tensor import Quant, Spec

Record = dict[str, Any]

_DTYPE_NAMES = {dtype: name for name, dtype in DTYPES.items()}
_KIND_NAMES = {kind: name for name, kind in KINDS.items()}
_OPERATOR_NAMES = {spelling.op_type: name for name, spelling in OPERATORS.items()}


def write(network: Network, file: BinaryIO) -> CustomOps:
    """Returns the functions that loading the file will have to be given."""
    writer = Writer(file)
    describer = _Describer(writer)
    description = {
        "graph": describer.graph(network.graph, network.tensors),
        "float_io": network.float_io,
        "shapes": dict(network.shapes),
        "default_shapes": dict(network.default_shapes),
        "labels": network.read_labels(),
        "metadata": describer.data(dict(network.metadata)),
    }
    writer.finish({**description, "quants": describer.quants, "sizes": describer.sizes.entries})
    return {**network.custom_ops, **describer.functions}


class _Describer:
    def __init__(self, writer: Writer) -> None:
        self.quants: list[Record] = []
        self.sizes = SizeWriter()
        self.functions: dict[str, Callable[..., Any]] = {}
        self._writer = writer
        self._quant_numbers: dict[Quant, int] = {}
        self._offsets: dict[Hashable, int] = {}

    def graph(self, graph: Graph, named: Mapping[str, Value]) -> Record:
        """Values are numbered: the inputs, the states, the constants, then each node's outputs."""
        kept = [*graph.outputs, *(x for state in graph.states for x in (state.initial, state.update)), *named.values()]
        nodes = nodes_between(graph.inputs, kept, graph.effects)
        constants = dict.fromkeys(x for x in (*(x for node in nodes for x in node.inputs), *kept) if x.constant)
        results = (x for node in nodes for x in node.outputs)
        values = [*graph.inputs, *(state.value for state in graph.states), *constants, *results]
        numbers = {value: number for number, value in enumerate(values)}
        inputs = zip(graph.inputs, graph.input_names, strict=True)
        return {
            "inputs": [self._input(x, name) for x, name in inputs],
            "states": [{"initial": numbers[x.initial], "update": numbers[x.update]} for x in graph.states],
            "constants": [self._constant(x) for x in constants],
            "nodes": [self._node(x) | {"inputs": [numbers[y] for y in x.inputs], "layers": x.layers} for x in nodes],
            "outputs": [[name, numbers[x]] for name, x in zip(graph.output_names, graph.outputs, strict=True)],
            "tensors": {name: numbers[x] for name, x in named.items()},
        }

    def data(self, item: Any) -> Any:
        """What JSON lacks becomes an object with one key, which tells its kind."""
        match item:
            case np.generic():
                return self.data(item.item())
            case float() if not math.isfinite(item):
                return {"float": str(item)}
            case None | int() | float() | str():
                return item
            case Size():
                return {"size": self.sizes.number(item)}
            case Ratio():
                return {"ratio": [self.data(x) for x in item]}
            case tuple():
                return [self.data(x) for x in item]
            case list():
                return {"list": [self.data(x) for x in item]}
            case dict():
                return {"dict": {key: self.data(x) for key, x in item.items()}}
            case bytes():
                return {"bytes": item.hex()}
            case np.dtype() if item in _DTYPE_NAMES:
                return {"dtype": _DTYPE_NAMES[item]}
            case type():  # such as np.float32, among a custom operator's results
                return self.data(np.dtype(item))
            case Quant():
                return {"quant": self._quant(item)}
            case Slot():
                return {"input": item.index}
            case Graph():
                return {"graph": self.graph(item, {})}
            case Expr():
                return {"expression": self._expression(item)}
        raise UnsupportedError(f"the model holds {item!r}, which an .armrt file cannot")

    def _input(self, x: Value, name: str) -> Record:
        return self._spec(x.spec(name) if x.is_deferred else Spec(name, *x.type)) | {"open": x.is_deferred}

    def _node(self, node: Node) -> Record:
        op = node.op
        if isinstance(op, Call) and calls.can_save(op.layer):
            options = dict(op.options)
            if op.layer == calls.HAND_BUILT_CUSTOM:
                self._note_function(options["name"], options.pop("function"))
            call = {"call": op.layer, "arguments": self.data(op.arguments), "options": self._fields(options)}
            return call | {"outputs": [self._spec(x.declared or x.spec("")) for x in node.outputs]}
        if isinstance(op, Custom):
            self._note_function(op.operator, op.function)
            return {"custom": op.operator, "outputs": [self._spec(x.spec("")) for x in node.outputs]}
        if type(op) not in _OPERATOR_NAMES:
            raise UnsupportedError(f"an .armrt file cannot hold {op.layer if isinstance(op, Call) else op.name}")
        name = _OPERATOR_NAMES[type(op)]
        fields = {field: kind(getattr(op, field)) for field, kind in OPERATORS[name].fields.items()}
        fields |= {
            field: kind(getattr(op, field)) for field, kind in OPERATORS[name].optional.items() if getattr(op, field)
        }
        return {"op": name, "fields": self._fields(fields)}

    def _fields(self, fields: Mapping[str, Any]) -> Record:
        return {name: self.data(item) for name, item in fields.items()}

    def _note_function(self, name: str, function: Callable[..., Any]) -> None:
        if self.functions.setdefault(name, function) != function:
            raise UnsupportedError(f"two custom operators are named {name!r}; a file tells them apart by name alone")

    def _spec(self, spec: Spec) -> Record:
        return {"name": spec.name, **self._fields({"shape": spec.shape, "dtype": spec.dtype, "quant": spec.quant})}

    def _constant(self, value: Value) -> Record:
        if value.constant not in self._offsets:
            self._offsets[value.constant] = self._writer.add(value.array())
        return self._fields(value.type._asdict()) | {"offset": self._offsets[value.constant]}

    def _quant(self, quant: Quant) -> int:
        if quant not in self._quant_numbers:
            self._quant_numbers[quant] = len(self.quants)
            if quant.axis is None:
                self.quants.append({"scale": quant.scale.item(), "zero_point": quant.zero_point.item()})
            else:
                blocks = {"scales": self._writer.add(quant.scale), "zero_points": self._writer.add(quant.zero_point)}
                self.quants.append({"axis": int(quant.axis), "count": quant.scale.size, **blocks})
        return self._quant_numbers[quant]

    def _expression(self, expr: Expr) -> list[list[Any]]:
        """Each part follows its operands, and names them by position."""
        parts = {part: number for number, part in enumerate(expression.walk(expr))}

        def described(part: Expr) -> list[Any]:
            if part.operands:
                return [part.name, *(parts[x] for x in part.operands)]
            return [f"{_KIND_NAMES[part.kind]}_{part.name}", self.data(part.value)]

        return list(map(described, parts))
