"""Turns a file's subgraphs into open graphs, one deferred call an operator.

TFLite's variables are written in place. Here they are threaded through the graph as values: each
graph takes the variables that it touches as extra inputs, and gives them back as extra outputs.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any

from armrt.calls import defer, inline
from armrt.errors import ModelError, UnsupportedError
from armrt.formats.tflite import lists
from armrt.formats.tflite.file import ABSENT, File, Operator, pick, unique_names
from armrt.formats.tflite.flatbuffer import Record, read_flexible_map
from armrt.formats.tflite.operators import (
    COMPLEX_READERS,
    SCALE_FREE,
    SUBGRAPH_OPTIONS,
    keywords_for,
    operand_type,
    parameters_of,
)
from armrt.formats.tflite.rows import ROWS
from armrt.formats.tflite.rows.control import custom
from armrt.formats.tflite.rows.recurrent import state_inputs
from armrt.formats.tflite.tensors import constant_of, spec_of, zeros_of
from armrt.graph import Graph, State, Value, graph_of
from armrt.network import CustomOps
from armrt.tensor import Spec

_DEEPEST_NESTING = 16
_MOST_REPEATED_OPERATORS = 50_000  # a subgraph is translated anew for each operator that calls it


class Translation:
    """What the subgraphs of one file share."""

    def __init__(self, file: File, custom_ops: CustomOps) -> None:
        self.file = file
        self.custom_ops = custom_ops
        self.initial: dict[Hashable, Value] = {}
        """What each variable holds after a load or a reset."""
        self.allowance = _MOST_REPEATED_OPERATORS + sum(len(x.operators) + len(x.tensors) for x in file.subgraphs)


class Variables:
    """The variables that one graph touches: their values on entering it, and their latest."""

    def __init__(self, initial: dict[Hashable, Value]) -> None:
        self._initial = initial
        self.entering: dict[Hashable, Value] = {}
        self.latest: dict[Hashable, Value] = {}

    def read(self, key: Hashable) -> Value:
        if key not in self.latest:
            self.entering[key] = self.latest[key] = Value(self._initial[key].type)
        return self.latest[key]

    def write(self, key: Hashable, value: Value) -> None:
        self.read(key)
        self.latest[key] = value

    def states(self) -> list[State]:
        return [State(value, self._initial[key], self.latest[key]) for key, value in self.entering.items()]


class Scope:
    """One use of a subgraph: the values that its tensors have so far, by index."""

    def __init__(self, translation: Translation, index: int, depth: int = 0) -> None:
        self.subgraph = pick(translation.file.subgraphs, index, "subgraph")
        translation.allowance -= len(self.subgraph.operators) + len(self.subgraph.tensors)
        if depth > _DEEPEST_NESTING or translation.allowance < 0:
            raise UnsupportedError(f"subgraphs recur, nest over {_DEEPEST_NESTING} deep, or are called too often")
        self.names = unique_names(tensor.name for tensor in self.subgraph.tensors)
        self.values: dict[int, Value] = {}
        self.variables = Variables(translation.initial)
        self._translation, self._index, self._depth = translation, index, depth
        self._complex: dict[int, tuple[Value, Value]] = {}
        self._handles: dict[int, Hashable] = {}  # a resource tensor only ever names one variable
        self._specs: dict[int, Spec] = {}
        operators = [x for x in self.subgraph.operators if x.name not in SCALE_FREE]
        self._scaled = {index for x in operators for index in (*x.inputs, *x.outputs)}

    def spec(self, index: int) -> Spec:
        if index not in self._specs:
            self._specs[index] = spec_of(self.subgraph.tensors[index], self.names[index], index in self._scaled)
        return self._specs[index]

    def add_input(self, index: int) -> Value:
        self.values[index] = Value(self.spec(index))
        return self.values[index]

    def value(self, index: int) -> Value:
        if index not in self.values:
            tensor = self.subgraph.tensors[index]
            if tensor.is_variable:
                return self.variables.read(self._variable((self._index, index), index))
            if not tensor.data and tensor.sparsity is None and 0 not in tensor.shape:
                raise ModelError(f"tensor {self.names[index]!r} is read, but has no data and nothing computes it")
            self.values[index] = constant_of(tensor, self.spec(index))
        return self.values[index]

    def named_values(self) -> dict[int, Value]:
        """Every tensor that has a value, with variables as they are at the end."""
        variables = [i for i in range(len(self.names)) if (self._index, i) in self.variables.latest]
        return self.values | {index: self.value(index) for index in variables}

    def translate(self) -> None:
        structural = {
            "ASSIGN_VARIABLE": self._assign_variable,
            "CALL_ONCE": self._call_once,
            "IF": self._if,
            "READ_VARIABLE": self._read_variable,
            "STABLEHLO_COMPOSITE": self._composite,
            "VAR_HANDLE": self._var_handle,
            "WHILE": self._while,
        }
        for operator in self.subgraph.operators:
            if operator.name in self._translation.custom_ops:
                self._custom(operator)
            elif not operator.outputs and operator.name not in ("ASSIGN_VARIABLE", *SUBGRAPH_OPTIONS):
                raise ModelError(f"a {operator.name} operator has no outputs")
            else:
                structural.get(operator.name, self._row)(operator)

    def _defer(self, row: str, arguments: Sequence[Any], options: Record, specs: Sequence[Spec]) -> tuple[Value, ...]:
        return defer(f"tflite.{row}", ROWS[row], arguments, options, specs, specs[0].name if specs else row)

    def _keywords(self, operator: Operator) -> Record:
        output, wanted = self.spec(operator.outputs[0]), parameters_of(operator.name).keywords
        context: Record = {"dtype": output.dtype, "quant": output.quant, "count": len(operator.outputs)}
        if "intermediates" in wanted:
            context["intermediates"] = [self.spec(index).quant for index in operator.intermediates]
        if "custom_options" in wanted:
            context["custom_options"] = bytes(operator.custom_options)
        if "attributes" in wanted:
            context["attributes"] = read_flexible_map(operator.custom_options)
        return keywords_for(operator, context)

    def _operand(self, operator: Operator, place: int) -> Value | None:
        index = operator.inputs[place]
        if index == ABSENT:
            return None
        read_as = operand_type(operator.name, place, self.spec(index), self.spec(operator.outputs[0]))
        return self.value(index) if read_as is None else self._stored_as(self.value(index), read_as)

    def _row(self, operator: Operator) -> None:
        options, specs = self._keywords(operator), [self.spec(index) for index in operator.outputs]
        if operator.name in COMPLEX_READERS or self.subgraph.tensors[operator.outputs[0]].type == "COMPLEX64":
            return self._complex_row(operator, options, specs)
        places = [operator.inputs[place] for place in state_inputs(operator.name, len(operator.inputs))]
        arguments = [self._operand(operator, place) for place in range(len(operator.inputs))]
        row = operator.name
        if row == "CONCATENATION" and (item := lists.replaced_item(arguments, options)):
            row, arguments, options = "list_set", list(item), {}
        results = self._defer(row, arguments, options, [*specs, *(self.spec(i) for i in places if i != ABSENT)])
        self.values.update(zip(operator.outputs, results, strict=False))
        for index, update in zip(places, results[len(specs) :], strict=False):
            if index not in self.values:
                self.variables.write((self._index, index), update)
        return None

    def _complex_row(self, operator: Operator, options: Record, specs: Sequence[Spec]) -> None:
        name, inputs = operator.name, [index for index in operator.inputs if index != ABSENT]
        if name in COMPLEX_READERS:
            if inputs[0] not in self._complex:
                raise ModelError(f"the input of a {name} operator is not complex")
            (self.values[operator.outputs[0]],) = self._defer(name, [self._complex[inputs[0]]], options, specs[:1])
        elif name == "RFFT2D":
            real, imaginary = self._defer(name, list(map(self.value, inputs)), options, [specs[0]] * 2)
            self._complex[operator.outputs[0]] = real, imaginary
        else:
            pairs = [self._complex.get(index) or (self.value(index),) * 2 for index in inputs]
            reals, imaginaries = (self._defer(name, part, options, specs) for part in zip(*pairs, strict=True))
            self._complex.update(zip(operator.outputs, zip(reals, imaginaries, strict=True), strict=True))

    def _custom(self, operator: Operator) -> None:
        specs = [self.spec(index) for index in operator.outputs]
        if not specs:
            raise UnsupportedError(f"the custom operator {operator.name} has no outputs, so it would never run")
        function = partial(custom, self._translation.custom_ops[operator.name])
        inputs = [self.value(index) for index in operator.inputs if index != ABSENT]
        options = {"name": operator.name, "results": [(x.shape, x.dtype, x.quant) for x in specs]}
        results = defer(f"tflite.custom:{operator.name}", function, inputs, options, specs, specs[0].name)
        self.values.update(zip(operator.outputs, results, strict=True))

    def _variable(self, key: Hashable, like: int) -> Hashable:
        """Declares a variable, unless it is known already, as zeros of the type of a tensor."""
        if key not in self._translation.initial:
            self._translation.initial[key] = zeros_of(self.subgraph.tensors[like], self.spec(like))
        return key

    def _resource(self, operator: Operator) -> tuple[Hashable, int]:
        """The variable that an operator reads or assigns, and the tensor on its other side."""
        ends = (*operator.inputs, *operator.outputs)
        if len(ends) != 2 or ends[0] not in self._handles or ABSENT in ends:
            raise ModelError(f"a {operator.name} operator needs one variable's handle and one tensor")
        return self._variable(self._handles[ends[0]], ends[1]), ends[1]

    def _stored_as(self, value: Value, spec: Spec) -> Value:
        return self._defer("BITCAST", [value], {"dtype": spec.dtype, "quant": spec.quant}, [spec])[0]

    def _var_handle(self, operator: Operator) -> None:
        self._handles[operator.outputs[0]] = operator.options.get("container"), operator.options.get("shared_name")

    def _read_variable(self, operator: Operator) -> None:
        key, output = self._resource(operator)
        self.values[output] = self._stored_as(self.variables.read(key), self.spec(output))

    def _assign_variable(self, operator: Operator) -> None:
        key, source = self._resource(operator)
        stored = self._translation.initial[key].spec(self.names[source])
        self.variables.write(key, self._stored_as(self.value(source), stored))

    def _callees(self, operator: Operator, operands: Sequence[int]) -> list[Scope]:
        """The subgraphs that an operator calls, ready to be translated once their inputs have values."""
        scopes = []
        for option in SUBGRAPH_OPTIONS[operator.name]:
            scope = Scope(self._translation, operator.options.get(option, -1), self._depth + 1)
            if len(operands) != len(scope.subgraph.inputs) or ABSENT in operator.inputs:
                raise ModelError(f"a {operator.name} operator and its subgraph differ in their inputs")
            pairs = zip(scope.subgraph.inputs, operands, strict=True)
            scope._handles = {inner: self._handles[outer] for inner, outer in pairs if outer in self._handles}
            scopes.append(scope)
        return scopes

    def _numeric(self, indices: Sequence[int]) -> list[int]:
        return [index for index in indices if index not in self._handles]

    def _closed(self, scopes: Sequence[Scope]) -> tuple[list[Graph], list[Hashable]]:
        """A graph for each scope, and the variables that all of them take and give after their tensors."""
        inputs = [[scope.add_input(index) for index in scope._numeric(scope.subgraph.inputs)] for scope in scopes]
        for scope in scopes:
            scope.translate()
        outputs = [[scope.value(index) for index in scope._numeric(scope.subgraph.outputs)] for scope in scopes]
        keys = list(dict.fromkeys(key for scope in scopes for key in scope.variables.latest))
        for scope, taken, given in zip(scopes, inputs, outputs, strict=True):
            given += map(scope.variables.read, keys)
            taken += (scope.variables.entering[key] for key in keys)
        return list(map(graph_of, inputs, outputs)), keys

    def _results_of(self, operator: Operator, callee: Scope) -> list[int]:
        """An operator's numeric outputs. Those that are handles become what they are in `callee`."""
        if len(operator.outputs) != len(callee.subgraph.outputs):
            raise ModelError(f"a {operator.name} operator and its subgraph differ in their outputs")
        pairs = zip(operator.outputs, callee.subgraph.outputs, strict=True)
        self._handles |= {outer: callee._handles[inner] for outer, inner in pairs if inner in callee._handles}
        return self._numeric(operator.outputs)

    def _control(self, operator: Operator, callee: Scope, keys: Sequence[Hashable], graphs: Sequence[Graph]) -> None:
        outputs = self._results_of(operator, callee)
        operands = [*map(self.value, self._numeric(operator.inputs)), *map(self.variables.read, keys)]
        specs = [*map(self.spec, outputs), *(Spec(operator.name, None, None) for _ in keys)]
        results = self._defer(operator.name, operands, {"graphs": tuple(graphs)}, specs)
        self.values.update(zip(outputs, results, strict=False))
        for key, update in zip(keys, results[len(outputs) :], strict=True):
            self.variables.write(key, update)

    def _if(self, operator: Operator) -> None:
        if not self._numeric(operator.inputs[:1]):
            raise ModelError("an IF operator has no condition")
        branches = self._callees(operator, operator.inputs[1:])
        graphs, keys = self._closed(branches)
        self._control(operator, branches[0], keys, graphs)

    def _while(self, operator: Operator) -> None:
        condition, body = self._callees(operator, operator.inputs)
        (test, step), keys = self._closed([condition, body])
        if condition.variables.latest != condition.variables.entering:
            raise UnsupportedError("the condition of a WHILE operator assigns to a variable")
        self._control(operator, body, keys, [graph_of(test.inputs, test.outputs[:1]), step])

    def _composite(self, operator: Operator) -> None:
        (callee,) = self._callees(operator, operator.inputs)
        callee.variables = self.variables
        operands = map(self.value, self._numeric(operator.inputs))
        callee.values.update(zip(callee._numeric(callee.subgraph.inputs), operands, strict=False))
        callee.translate()
        results = map(callee.value, callee._numeric(callee.subgraph.outputs))
        self.values.update(zip(self._results_of(operator, callee), results, strict=False))

    def _call_once(self, operator: Operator) -> None:
        """Runs the subgraph now, and makes what it assigns the variables' initial values."""
        (graph,), keys = self._closed(self._callees(operator, ()))
        initial = self._translation.initial
        updates = inline(graph, [initial[key] for key in keys])[len(graph.outputs) - len(keys) :]
        if not all(update.constant for update in updates):
            raise UnsupportedError("a CALL_ONCE subgraph computes a variable's first value by control flow")
        initial.update(zip(keys, updates, strict=True))
