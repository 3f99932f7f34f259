"""Rebuilds a network from its description. Nothing in that is trusted: each operator checks its inputs again."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, partial
from typing import Any, TypeVar

import numpy as np

from armrt._support.limits import MOST_AXES
from armrt.errors import InputError, ModelError, UnsupportedError, require
from armrt.formats.network import CustomOps, Network
from armrt.formats.saved import calls
from armrt.formats.saved.container import Container
from armrt.formats.saved.sizes import SizeReader
from armrt.formats.saved.vocabulary import DTYPES, KINDS, OPERATORS, PRIMITIVES, instance, integer, size
from armrt.ir.calls import Slot
from armrt.ir.graph import DeferredValue, Graph, Node, NotYetKnown, State, Value, constant, label
from armrt.ir.primitives import Custom, expression
from armrt.ir.primitives.creation import Uniform
from armrt.ir.primitives.expression import Expr
from armrt.ir.sizes import Size, is_dynamic, ratio, roots_in
from armrt.ir.tensor import BOOL, FLOAT32, INT32, Quant, Shape, Spec, TensorType, check_size, check_type
from armrt.runtime.source import Source

Record = dict[str, Any]
_Item = TypeVar("_Item")

_DEEPEST_GRAPH = 40
_DEEPEST_EXPRESSION = 256


def read(source: Source, signature: str | None, custom_ops: CustomOps) -> Network:
    require(signature is None, "an .armrt file holds the one signature that it was saved with; leave signature= out")
    container = Container(source)
    try:
        return _Reader(container, custom_ops).network()
    except (InputError, NotYetKnown, *calls.MISFITS) as error:
        problem = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ModelError(f"this .armrt file is not valid: {problem}") from None


def _at(items: Sequence[_Item], index: Any) -> _Item:
    require(0 <= integer(index) < len(items), "it refers to something that does not come before")
    return items[integer(index)]


def _texts(items: Any) -> tuple[str, ...]:
    return tuple(instance(str, item) for item in instance(list, items))


def _shape(sizes: Any) -> Shape:
    shape = tuple(map(integer, sizes))
    require(min(shape, default=0) >= 0 and len(shape) <= MOST_AXES, f"{list(shape)} is no shape")
    check_size(shape)
    return shape


def _unknown(what: str, name: object) -> UnsupportedError:
    return UnsupportedError(f"this .armrt file uses the {what} {name!r}, which a newer armrt may have; upgrade it")


def _settled(spec: Spec) -> TensorType:
    return check_type(TensorType(_shape(spec.shape), instance(np.dtype, spec.dtype), spec.quant))


def _input_type(spec: Spec) -> TensorType:
    return check_type(TensorType(instance(tuple, spec.shape), instance(np.dtype, spec.dtype), spec.quant))


def _check_roots(graph: Graph) -> None:
    """Each dynamic size must follow from a dimension of an input, or from an effect before it."""
    shapes = tuple(x.shape for x in graph.inputs if not x.is_deferred)
    known = set(roots_in(shapes))
    require(all(x in known or not is_dynamic(x) for shape in shapes for x in shape), "an input's size is computed")
    for node in graph.nodes():
        require(node.op.roots <= known and known.isdisjoint(node.op.new_roots), "a size has no value, or has two")
        known.update(node.op.new_roots)


def _shapes(record: Record, graph: Graph) -> dict[str, Shape]:
    shapes = {name: _shape(sizes) for name, sizes in record.items()}
    for name, shape in shapes.items():
        declared = graph.inputs[graph.input_names.index(name)].spec(name).shape
        require(declared is None or len(declared) == len(shape), f"input {name!r} has two ranks")
    return shapes


class _Reader:
    def __init__(self, container: Container, custom_ops: CustomOps) -> None:
        self._container = container
        self._custom_ops = custom_ops
        self._description = container.description()
        self._quants = [self._quant(record) for record in self._description["quants"]]
        self._sizes = SizeReader(self._description.get("sizes", ()))
        self._depth = 0

    def network(self) -> Network:
        described = self._description
        graph, tensors = self._graph(described["graph"])
        require(graph.outputs, "it has no outputs")
        require(len(set(graph.input_names)) == len(graph.inputs), "two inputs have one name")
        require(all(x.spec("").dtype is not None for x in graph.inputs), "an input has no type")
        if self._description.get("sizes"):
            _check_roots(graph)
        labels = None if described["labels"] is None else _texts(described["labels"])
        return Network(
            graph,
            tensors,
            default_shapes=_shapes(described["default_shapes"], graph),
            read_labels=lambda: labels,
            metadata=instance(dict, self._data(described["metadata"])),
            shapes=_shapes(described["shapes"], graph),
            float_io=instance(bool, described["float_io"]),
        )

    def _graph(self, record: Record) -> tuple[Graph, dict[str, Value]]:
        self._depth += 1
        require(self._depth <= _DEEPEST_GRAPH, f"its graphs nest over {_DEEPEST_GRAPH} deep")
        graph = Graph()
        for entry in record["inputs"]:
            spec = self._spec(entry)
            require(not (entry["open"] and is_dynamic(spec.shape)), "a dynamic size of an 'open' input must be null")
            graph.inputs.append(DeferredValue(spec) if entry["open"] else Value(_input_type(spec)))
            graph.input_names.append(spec.name)
        constants = [self._constant(entry) for entry in record["constants"]]
        first_constant = len(graph.inputs) + len(record["states"])
        initials = [_at(constants, entry["initial"] - first_constant) for entry in record["states"]]
        states = [Value(initial.type) for initial in initials]
        values = [*graph.inputs, *states, *constants]
        for entry in record["nodes"]:
            values += self._node(entry, [_at(values, number) for number in entry["inputs"]], graph.effects)
        updates = [_at(values, entry["update"]) for entry in record["states"]]
        graph.states = list(map(State, states, initials, updates))
        graph.output_names = [instance(str, name) for name, _ in record["outputs"]]
        graph.outputs = [_at(values, number) for _, number in record["outputs"]]
        self._depth -= 1
        require(not (self._depth and states), "an inner graph has state")
        return graph, {name: _at(values, number) for name, number in record["tensors"].items()}

    def _node(self, record: Record, inputs: Sequence[Value], effects: list[Node]) -> Sequence[Value]:
        layers = _texts(record["layers"])
        if "call" in record:
            arguments = instance(tuple, self._data(record["arguments"], inputs))
            options = {name: self._data(item, inputs) for name, item in record["options"].items()}
            call = calls.restore(record["call"], arguments, options, self._custom_ops)
            return Node(call, inputs, map(self._spec, record["outputs"]), layers).outputs
        if "custom" in record:
            function = calls.user_function(self._custom_ops, record["custom"])
            types = tuple(_settled(self._spec(entry)) for entry in record["outputs"])
            outputs = Custom(record["custom"], function, types).apply(*inputs)
        elif (name := instance(str, record["op"])) in OPERATORS:
            op_type, required, optional = OPERATORS[name]
            kinds = {**required, **{field: kind for field, kind in optional.items() if field in record["fields"]}}
            require(record["fields"].keys() == kinds.keys(), f"{name} must have the fields {list(kinds)}")
            fields = {field: kind(self._data(record["fields"][field])) for field, kind in kinds.items()}
            if op_type is Uniform:
                fields["generator"] = cache(partial(np.random.default_rng, fields["seed"]))
            op = op_type(**fields)
            outputs = op.apply(*inputs)
            if op.has_effects:
                effects.append((outputs and outputs[0].node) or Node(op, inputs, [], layers))
        else:
            raise _unknown("operator", name)
        label(outputs, layers)
        return outputs

    def _data(self, item: Any, inputs: Sequence[Value] = ()) -> Any:
        """Plain data. It may refer to `inputs`, if it belongs to a call."""
        if isinstance(item, list):
            return tuple(self._data(x, inputs) for x in item)
        if not isinstance(item, dict):
            return item
        ((kind, content),) = item.items()
        match kind:
            case "float":
                return float(content)
            case "list":
                return [self._data(x, inputs) for x in content]
            case "dict":
                return {key: self._data(x, inputs) for key, x in content.items()}
            case "bytes":
                return bytes.fromhex(content)
            case "dtype" if content in DTYPES:
                return DTYPES[content]
            case "quant":
                return _at(self._quants, content)
            case "size":
                return self._sizes.at(content)
            case "ratio":
                numerator, denominator, scale, shift = self._data(content)
                return ratio(size(numerator), size(denominator), float(scale), float(shift))
            case "input":
                return Slot(_at(range(len(inputs)), content))
            case "graph":
                return self._graph(content)[0]
            case "expression":
                return self._expression(content)
        raise _unknown("element type", content) if kind == "dtype" else _unknown("kind of data", kind)

    def _spec(self, record: Record) -> Spec:
        sizes, dtype, quant = (self._data(record[key]) for key in ("shape", "dtype", "quant"))
        if sizes is not None:
            _shape(x for x in instance(tuple, sizes) if not isinstance(x, Size | None))
        require(isinstance(dtype, np.dtype | None) and isinstance(quant, Quant | None), "a tensor's type is malformed")
        return Spec(instance(str, record["name"]), sizes, dtype, quant)

    def _constant(self, record: Record) -> Value:
        shape, dtype, quant = _settled(self._spec(record | {"name": ""}))
        array = self._container.array(integer(record["offset"]), shape, dtype)
        require(dtype != BOOL or array.view(np.uint8).max(initial=0) <= 1, "a bool is neither 0 nor 1")
        return constant(array, dtype, quant)

    def _quant(self, record: Record) -> Quant:
        if "axis" not in record:
            require(abs(integer(record["zero_point"])) <= 1 << 31, "a zero point is out of range")
            with np.errstate(over="ignore"):
                return Quant(float(record["scale"]), record["zero_point"])
        shape = _shape([record["count"]])
        scales = self._container.array(integer(record["scales"]), shape, FLOAT32)
        zero_points = self._container.array(integer(record["zero_points"]), shape, INT32)
        return Quant(scales, zero_points, integer(record["axis"]))

    def _expression(self, entries: Sequence[Sequence[Any]]) -> Expr:
        parts: list[Expr] = []
        depths: dict[Expr, int] = {}
        for name, *given in entries:
            match name, given:
                case "real_input" | "float64_input" | "int_input", [index]:
                    part = expression.operand(integer(index), KINDS[name.removesuffix("_input")])
                case "real_number" | "float64_number", [value]:
                    part = expression.literal(float(self._data(value)), KINDS[name.removesuffix("_number")])
                case "int_number", [value]:
                    part = expression.number(integer(value))
                case _ if name in PRIMITIVES:
                    require(len(given) == PRIMITIVES[name], f"{name} takes {PRIMITIVES[name]} operand(s)")
                    part = expression.call(name, *(_at(parts, number) for number in given))
                case _:
                    raise _unknown("primitive", name)
            depths[part] = 1 + max((depths.get(x, 1) for x in part.operands), default=0)
            require(depths[part] <= _DEEPEST_EXPRESSION, f"an expression nests over {_DEEPEST_EXPRESSION} deep")
            parts.append(part)
        return parts[-1]
