"""Turns each operator that calls no subgraph into deferred calls."""

# ruff: noqa: PLC0415 - a load imports only what its model needs

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import partial

from armrt.errors import ModelError, UnsupportedError
from armrt.formats.tflite import blockwise, lists
from armrt.formats.tflite.file import ABSENT, Operator
from armrt.formats.tflite.flatbuffer import Record
from armrt.formats.tflite.operators import COMPLEX_READERS, keywords_for, operand_type, parameters_of, state_inputs
from armrt.formats.tflite.scope import Scope
from armrt.ir.calls import defer
from armrt.ir.graph import Value
from armrt.ir.tensor import Spec


def _keywords(scope: Scope, operator: Operator) -> Record:
    output, wanted = scope.spec(operator.outputs[0]), parameters_of(operator.name).keywords
    context: Record = {"dtype": output.dtype, "quant": output.quant, "count": len(operator.outputs)}
    if "intermediates" in wanted:
        context["intermediates"] = [scope.spec(index).quant for index in operator.intermediates]
    if "custom_options" in wanted:
        context["custom_options"] = bytes(operator.custom_options)
    if "attributes" in wanted:
        from armrt.formats.tflite.flexbuffer import read_flexible_map

        context["attributes"] = read_flexible_map(operator.custom_options)
    return keywords_for(operator, context)


def _operand(scope: Scope, operator: Operator, place: int) -> Value | None:
    index = operator.inputs[place]
    if index == ABSENT:
        return None
    output = scope.spec(operator.outputs[0])
    if place == 1 and blockwise.stays_in_nibbles(operator.name, scope.subgraph.tensors[index], output):
        return scope.block_weights(index)
    read_as = operand_type(operator.name, place, scope.spec(index), output)
    return scope.value(index) if read_as is None else scope.stored_as(scope.value(index), read_as)


def apply_converter(scope: Scope, operator: Operator) -> None:
    options, specs = _keywords(scope, operator), [scope.spec(index) for index in operator.outputs]
    if operator.name == "CAST":
        _cast(scope, operator, options, specs[:1])
    elif operator.name in COMPLEX_READERS or scope.subgraph.tensors[operator.outputs[0]].type == "COMPLEX64":
        _complex_converter(scope, operator, options, specs)
    else:
        _real_converter(scope, operator, options, specs)


def _cast(scope: Scope, operator: Operator, options: Record, specs: Sequence[Spec]) -> None:
    """A cast from complex numbers keeps their real parts, and a cast to them adds imaginary parts of zero."""
    source, output = operator.inputs[0], operator.outputs[0]
    real, *imaginary = scope.complex_parts.get(source) or [scope.value(source)]
    (result,) = scope.defer("CAST", [real], options, specs)
    if scope.subgraph.tensors[output].type == "COMPLEX64":
        scope.complex_parts[output] = result, (imaginary or scope.defer("ZEROS_LIKE", [result], {}, specs))[0]
    else:
        scope.values[output] = result


def _real_converter(scope: Scope, operator: Operator, options: Record, specs: Sequence[Spec]) -> None:
    states = [operator.inputs[place] for place in state_inputs(operator.name, len(operator.inputs))]
    if ABSENT in states:
        raise ModelError(f"a {operator.name} operator lacks a tensor for its state")
    arguments = [_operand(scope, operator, place) for place in range(len(operator.inputs))]
    converter = operator.name
    if converter == "CONCATENATION" and (item := lists.replaced_item(arguments, options)):
        converter, arguments, options = "list_set", list(item), {}
    results = scope.defer(converter, arguments, options, [*specs, *map(scope.spec, states)])
    scope.values.update(zip(operator.outputs, results, strict=False))
    for index, update in zip(states, results[len(specs) :], strict=False):
        if index not in scope.values:  # a state may also be fed in, and then nothing lasts
            scope.variables.write((scope.index, index), update)


def _complex_converter(scope: Scope, operator: Operator, options: Record, specs: Sequence[Spec]) -> None:
    name, inputs = operator.name, [index for index in operator.inputs if index != ABSENT]
    if name in COMPLEX_READERS:
        if inputs[0] not in scope.complex_parts:
            raise ModelError(f"the input of a {name} operator is not complex")
        (scope.values[operator.outputs[0]],) = scope.defer(name, [scope.complex_parts[inputs[0]]], options, specs[:1])
    elif name == "RFFT2D":
        real, imaginary = scope.defer(name, list(map(scope.value, inputs)), options, [specs[0]] * 2)
        scope.complex_parts[operator.outputs[0]] = real, imaginary
    else:
        pairs = [scope.complex_parts.get(index) or (scope.value(index),) * 2 for index in inputs]
        reals, imaginaries = (scope.defer(name, part, options, specs) for part in zip(*pairs, strict=True))
        scope.complex_parts.update(zip(operator.outputs, zip(reals, imaginaries, strict=True), strict=True))


def apply_custom(scope: Scope, operator: Operator) -> None:
    from armrt.formats.tflite.converters.control import custom

    specs = [scope.spec(index) for index in operator.outputs]
    if not specs:
        raise UnsupportedError(f"the custom operator {operator.name} has no outputs, so it would never run")
    function = partial(custom, scope.translation.custom_ops[operator.name])
    given = [index for index in operator.inputs if index != ABSENT]
    inputs, shapes = list(map(scope.value, given)), [tuple(scope.subgraph.tensors[index].shape) for index in given]
    options = {"name": operator.name, "results": [(x.shape, x.dtype, x.quant) for x in specs], "operands": shapes}
    results = defer(f"tflite.custom:{operator.name}", function, inputs, options, specs, specs[0].name)
    scope.values.update(zip(operator.outputs, results, strict=True))


def _resource(scope: Scope, operator: Operator) -> tuple[Hashable, int]:
    """The variable that an operator reads or assigns, and the tensor on its other side."""
    tensors = (*operator.inputs, *operator.outputs)
    if len(tensors) != 2 or tensors[0] not in scope.handles or ABSENT in tensors:
        raise ModelError(f"a {operator.name} operator needs one variable's handle and one tensor")
    return scope.declare(scope.handles[tensors[0]], tensors[1]), tensors[1]


def var_handle(scope: Scope, operator: Operator) -> None:
    scope.handles[operator.outputs[0]] = operator.options.get("container"), operator.options.get("shared_name")


def read_variable(scope: Scope, operator: Operator) -> None:
    key, output = _resource(scope, operator)
    scope.values[output] = scope.stored_as(scope.variables.read(key), scope.spec(output))


def assign_variable(scope: Scope, operator: Operator) -> None:
    key, source = _resource(scope, operator)
    stored = scope.translation.initial[key].spec(scope.names[source])
    scope.variables.write(key, scope.stored_as(scope.value(source), stored))
