"""Walks a parsed model, and records each node as a call of its converter."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

from armrt._support.limits import DEEPEST_NESTING, MOST_LAYERS
from armrt._support.records import replace
from armrt.errors import InputError, ModelError, UnsupportedError, require
from armrt.formats import ultralytics
from armrt.formats.network import CustomOps, Network
from armrt.formats.onnx.attributes import parameter_name, plain_value, value_as
from armrt.formats.onnx.converters import CONVERTERS
from armrt.formats.onnx.converters.table import Converter, Opset, OutputCount, Subgraph
from armrt.formats.onnx.ordering import in_order
from armrt.formats.onnx.schema import Message, parse, text
from armrt.formats.onnx.tensors import NIBBLE_TYPES, Tensors, declared_spec, element_type
from armrt.ir.calls import Call, defer
from armrt.ir.graph import DeferredValue, Graph, Node, Value, graph_of
from armrt.ir.tensor import BFLOAT16, FLOAT16, FLOAT32, FLOATS, DType, Spec, dtype_name
from armrt.runtime.source import Source

_OWN_DOMAINS = ("", "ai.onnx")
_READS_NIBBLES = ("Cast", "DequantizeLinear", "GatherBlockQuantized")
"""4-bit constants are widened to int8, which is right only where no result takes their type."""
_OLDEST_OPSET, _NEWEST_OPSET = 7, 29
_MAKE_SEQUENCES = ("SequenceConstruct", "SequenceEmpty", "SplitToSequence")


def read(source: Source, signature: str | None, custom_ops: CustomOps, fed: Collection[str] = ()) -> Network:
    """An input that has a default is that constant, unless it is named in `fed`."""
    require(signature is None, "an ONNX model has no signatures; leave signature= out")
    model = parse(source.data)
    try:
        return _Reader(model, Tensors(source), custom_ops).network(fed)
    except InputError as error:
        raise ModelError(f"this ONNX model is not valid: {error}") from None


class _Scope:
    """The names in a graph, a subgraph or the body of a function."""

    def __init__(
        self, opset: int, depth: int, prefix: str, attributes: Mapping[str, Message], outer: _Scope | None = None
    ) -> None:
        self.opset, self.depth, self.outer = opset, depth, outer
        self.prefix = prefix
        """Goes before the names of layers, to tell the calls of a function apart."""
        self.attributes = attributes
        """The attributes that the enclosing function was called with."""
        self.values: dict[str, Value | None] = {}
        self.captured: dict[Value, Value] = {}
        """The outer values that a subgraph uses, and the input that stands for each."""

    def find(self, name: str) -> Value | None:
        """The value of a name, or None for an optional input that is left out."""
        if not name or name in self.values:
            return self.values.get(name) if name else None
        if self.outer is None:
            raise InputError(f"nothing computes {name!r}")
        value = self.outer.find(name)
        if value is None or value.constant:
            return value
        return self.captured.setdefault(value, _unknown(name))

    def require(self, name: str) -> Value:
        value = self.find(name)
        if value is None:
            raise InputError(f"nothing computes the output {name!r}")
        return value


class _Reader:
    def __init__(self, model: Message, tensors: Tensors, custom_ops: CustomOps) -> None:
        self._model = model
        self._tensors = tensors
        self._custom_ops = custom_ops
        self._functions = {(f.domain, f.name, f.overload): f for f in model.functions}
        self._unsupported: set[str] = set()
        self._replaceable: set[str] = set()
        """The unsupported operators that a function in `custom_ops` could stand in for."""
        self._node_count = 0
        self._nibble_names: dict[str, str] = {}
        self._has_sequences = False

    def network(self, fed: Collection[str]) -> Network:
        proto, graph = self._model.graph, Graph()
        require(proto.output and self._model.opset_import, "it has no outputs or no opset, so it may be cut short")
        scope = _Scope(_opset(self._model, 0), 0, "", {})
        self._add_constants(proto, scope)
        for info in proto.input:
            if info.name not in scope.values or info.name in fed:
                self._add_input(graph, self._spec(info), scope)
        self._add_nodes(proto.node, scope)
        for spec in map(self._spec, proto.output):
            graph.outputs.append(_as_output(scope.require(spec.name), spec))
            graph.output_names.append(spec.name)
            if spec.dtype == BFLOAT16:
                self._unsupported.add("type bfloat16, as an output")
        if self._unsupported:
            raise UnsupportedError(self._explanation())
        metadata = _metadata(self._model, graph.input_names)
        labels = partial(ultralytics.class_names, metadata["custom"])
        metadata |= ultralytics.describe(metadata["custom"])
        return Network(graph, _Named(graph, scope), read_labels=cache(labels), metadata=metadata)

    def _explanation(self) -> str:
        needs, advice = "; ".join(sorted(self._unsupported)), "Export it without these"
        if self._unsupported <= self._replaceable:
            advice += ", or pass a Python function for an operator in custom_ops="
        return f"this ONNX model needs what armrt does not offer: {needs}. {advice}"

    def _refuse(self, what: str, attributes: Mapping[str, Message]) -> None:
        """Notes an operator or an attribute that is missing. No function could run the subgraphs of a node."""
        self._unsupported.add(what)
        if not any("g" in vars(attribute) for attribute in attributes.values()):
            self._replaceable.add(what)

    @contextmanager
    def _noting_unsupported(self) -> Iterator[None]:
        """Lets reading go on, so that one error can list all that is missing."""
        try:
            yield
        except UnsupportedError as error:
            self._unsupported.add(str(error))

    def _spec(self, info: Message) -> Spec:
        with self._noting_unsupported():
            return declared_spec(info)
        return Spec(info.name, None, FLOAT32)

    def _add_input(self, graph: Graph, spec: Spec, scope: _Scope) -> None:
        require(spec.dtype is not None, f"input {spec.name!r} has no type")
        value: Value = DeferredValue(spec)
        graph.inputs.append(value)
        graph.input_names.append(spec.name)
        if spec.dtype in (FLOAT16, BFLOAT16):
            (value,) = _record(CONVERTERS["onnx.Cast"], [value], {"to": FLOAT32}, [spec.name], spec.name)
        scope.values[spec.name] = value

    def _add_constants(self, graph: Message, scope: _Scope) -> None:
        dense = [(tensor.name, self._initializer, tensor) for tensor in graph.initializer]
        sparse = [(tensor.values.name, self._tensors.sparse, tensor) for tensor in graph.sparse_initializer]
        for name, decode, tensor in dense + sparse:
            scope.values[name] = _unknown(name)
            with self._noting_unsupported():
                scope.values[name] = decode(tensor)

    def _initializer(self, tensor: Message) -> Value:
        if tensor.data_type not in NIBBLE_TYPES:
            return self._tensors.dense(tensor)
        self._nibble_names[tensor.name] = kind = NIBBLE_TYPES[tensor.data_type]
        options = {"shape": tuple(tensor.dims), "is_signed": kind == "int4"}
        packed = [self._tensors.nibbles(tensor)]
        return _record(CONVERTERS["onnx.armrt.Nibbles"], packed, options, [tensor.name], tensor.name)[0]

    def _add_nodes(self, nodes: Sequence[Message], scope: _Scope) -> None:
        self._node_count += len(nodes)
        if self._node_count > MOST_LAYERS or scope.depth > DEEPEST_NESTING:
            raise ModelError(f"the model has over {MOST_LAYERS:,} nodes, or nests over {DEEPEST_NESTING} deep")
        for node in in_order(nodes):
            names = _without_trailing(list(node.output), "")
            results = self._results(node, names, scope)
            scope.values.update(zip(names, map(_unknown, names) if results is None else results, strict=False))

    def _results(self, node: Message, names: list[str], scope: _Scope) -> Sequence[Value | None] | None:
        """The values that a node gives, or None if it is unsupported."""
        operator = node.op_type if node.domain in _OWN_DOMAINS else f"{node.domain}.{node.op_type}"
        label = scope.prefix + (node.name or next(iter(names), operator))
        inputs = _without_trailing([scope.find(name) for name in node.input], None)
        attributes = _resolved(node.attribute, scope)
        if node.op_type not in _READS_NIBBLES:
            for name in self._nibble_names.keys() & node.input:
                self._unsupported.add(f"type {self._nibble_names[name]}, as an input of {node.op_type}")
        if custom := self._custom_ops.get(operator) or self._custom_ops.get(node.op_type):
            given = {name: plain_value(attribute, self._tensors) for name, attribute in attributes.items()}
            arguments = [operator, given, *filter(None, inputs)]
            from armrt.formats.onnx.converters.custom import call_custom  # noqa: PLC0415 - few models have any

            return defer("custom", partial(call_custom, custom), arguments, {}, _undeclared(names), label)
        if function := self._functions.get((node.domain, node.op_type, node.overload)):
            defaults = {attribute.name: attribute for attribute in function.attribute_proto}
            body = _Scope(_opset(function, scope.opset), scope.depth + 1, f"{label}/", defaults | attributes)
            return self._expanded(function, inputs, body)
        if node.domain in _OWN_DOMAINS:
            _check_opset(scope.opset)
        converter = CONVERTERS.get(f"onnx.{operator}")
        if converter is None or scope.opset < converter.since:
            where = "" if node.domain in _OWN_DOMAINS else f" of domain {node.domain}"
            self._refuse(f"operator {node.op_type}{f' in opset {scope.opset}' if converter else where}", attributes)
            return None
        options = self._options(converter, attributes, scope)
        if options is None:
            return None
        self._has_sequences |= operator in _MAKE_SEQUENCES
        if self._has_sequences and operator in ("If", "Loop"):
            converter = CONVERTERS[f"onnx.armrt.{operator}WithSequences"]
        context = {Opset: scope.opset, OutputCount: len(names)}
        options |= {name: context[kind] for name, kind in converter.kinds.items() if kind in context}
        if misfit := converter.misfit(inputs, options):
            raise InputError(f"{operator} node {label!r} cannot run: {misfit}")
        if operator == "Constant":
            return [converter(**options)]
        if operator == "Cast" and options["to"] in FLOATS and inputs and inputs[0]:
            inputs = [_as_float(inputs[0])]
        return _record(converter, inputs, options, names, label)

    def _options(self, converter: Converter, attributes: Mapping[str, Message], scope: _Scope) -> dict[str, Any] | None:
        options: dict[str, Any] = {}
        refused = False
        for name, attribute in attributes.items():
            parameter = parameter_name(name)
            kind, what = converter.kinds.get(parameter), f"attribute {name} of {converter.layer.removeprefix('onnx.')}"
            try:
                value = value_as(kind, attribute, self._tensors, what)
            except UnsupportedError as error:
                if kind in (DType, Value):  # what is missing is an element type
                    self._unsupported.add(str(error))
                else:
                    self._refuse(str(error), attributes)
                refused = True
            else:
                if value is not None:
                    options[parameter] = self._subgraph(value, scope) if kind == Subgraph else value
        return None if refused else options

    def _expanded(self, function: Message, inputs: Sequence[Value | None], body: _Scope) -> list[Value | None]:
        require(len(inputs) <= len(function.input), f"function {function.name} is given too many inputs")
        body.values = dict.fromkeys(function.input) | dict(zip(function.input, inputs, strict=False))
        self._add_nodes(function.node, body)
        return [body.values.get(name) for name in function.output]

    def _subgraph(self, proto: Message, outer: _Scope) -> Subgraph:
        scope = _Scope(outer.opset, outer.depth + 1, outer.prefix, outer.attributes, outer)
        self._add_constants(proto, scope)
        formal = {info.name: _unknown(info.name) for info in proto.input if info.name not in scope.values}
        scope.values.update(formal)
        self._add_nodes(proto.node, scope)
        outputs = [scope.require(info.name) for info in proto.output]
        return graph_of([*formal.values(), *scope.captured.values()], outputs), list(scope.captured)


class _Named(Mapping[str, Value]):
    """A graph's tensors as the file has them: what it calls float comes out as float, never quantized."""

    def __init__(self, graph: Graph, scope: _Scope) -> None:
        self._values = {name: value for name, value in scope.values.items() if name and value is not None}
        self._outer = dict(zip(graph.input_names + graph.output_names, graph.inputs + graph.outputs, strict=True))

    def __getitem__(self, name: str) -> Value:
        return self._outer.get(name) or _as_output(self._values[name], Spec(name, None, None))

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)


def _unknown(name: str) -> Value:
    return DeferredValue(Spec(name, None, None))


def _undeclared(names: list[str]) -> list[Spec]:
    return [Spec(name, None, None) for name in names]


def _record(
    converter: Converter, inputs: Sequence[Any], options: Mapping[str, Any], names: list[str], label: str
) -> Sequence[Value]:
    return defer(converter.layer, converter.function, inputs, options, _undeclared(names), label)


def _as_float(value: Value) -> Value:
    """`value` as float32, if its converter can give that for less than the integers cost."""
    node = value.node
    if node is None or not isinstance(node.op, Call) or node.op.layer not in ("onnx.MatMulInteger", "onnx.ConvInteger"):
        return value
    call = replace(node.op, options={**node.op.options, "as_float": True})
    return Node(call, node.inputs, [value.spec("")], node.layers).outputs[0]


def _as_output(value: Value, spec: Spec) -> Value:
    converter = CONVERTERS["onnx.armrt.Output"]
    return defer(converter.layer, converter.function, [value], {}, [spec], spec.name)[0]


def _opset(owner: Message, default: int) -> int:
    return max((entry.version for entry in owner.opset_import if entry.domain in _OWN_DOMAINS), default=default)


def _check_opset(opset: int) -> None:
    """Operators change their meaning between opsets, at times with no change in their attributes."""
    require(opset > 0, "it uses ONNX's own operators, and states no opset for them")
    if not _OLDEST_OPSET <= opset <= _NEWEST_OPSET:
        raise UnsupportedError(
            f"this ONNX model has opset {opset}, and armrt reads opsets {_OLDEST_OPSET} to {_NEWEST_OPSET}. "
            "Export it with one of those, or convert it with onnx.version_converter"
        )


def _without_trailing(items: list[Any], absent: object) -> list[Any]:
    while items and items[-1] == absent:
        items.pop()
    return items


def _resolved(attributes: Sequence[Message], scope: _Scope) -> dict[str, Message]:
    """The attributes by name. One that refers to a function's own is replaced by that, or dropped.

    Names that begin with two underscores are reserved for tools' private notes, which ONNX's checker skips too.
    """
    found = {a.name: scope.attributes.get(a.ref_attr_name) if a.ref_attr_name else a for a in attributes}
    return {name: attribute for name, attribute in found.items() if attribute is not None and name[:2] != "__"}


def _defaults(model: Message) -> dict[str, dict[str, Any]]:
    """The inputs that have a default. Before IR version 4, every constant had to be listed as an input."""
    listed = {info.name for info in model.graph.input if model.ir_version >= 4}
    tensors = [tensor for tensor in model.graph.initializer if tensor.name in listed]
    return {x.name: {"dtype": dtype_name(element_type(x.data_type)), "shape": list(x.dims)} for x in tensors}


def _metadata(model: Message, input_names: Collection[str]) -> dict[str, Any]:
    graph = model.graph
    return {
        "producer_name": text(model.producer_name),
        "producer_version": text(model.producer_version),
        "domain": text(model.domain),
        "version": model.model_version,
        "description": text(model.doc_string),
        "graph_name": text(graph.name),
        "graph_description": text(graph.doc_string),
        "opset": _opset(model, 0),
        "custom": {text(entry.key): text(entry.value) for entry in model.metadata_props},
        "defaults": _defaults(model),
        "dimension_names": {
            info.name: [dim.dim_param or None for dim in info.type.tensor_type.shape.dim]
            for info in (*(info for info in graph.input if info.name in input_names), *graph.output)
        },
    }
