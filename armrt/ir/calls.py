"""Layers that wait for the types of their inputs, and how they become primitives.

A loader records each layer of a file as a `Call`. The compiler then gives the inputs their shapes, with a root for
each dynamic dimension, and `inline` replays the calls. Shape arithmetic folds as it is built.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from armrt._support.budget import count_layers
from armrt._support.records import Frozen, replace
from armrt.errors import Error, InputError, require
from armrt.ir.graph import Graph, Node, NotYetKnown, Op, Value, graph_of, label
from armrt.ir.primitives import convert
from armrt.ir.primitives.effects import Check, ReadSizes
from armrt.ir.scope import Scope, current, sizes_of
from armrt.ir.sizes import Numbers, bind, is_dynamic, same_shape, substituted
from armrt.ir.tensor import Spec
from armrt.ir.walks import replace_leaves

Layer = Callable[..., Value | Sequence[Value]]


class Slot(Frozen):
    """Stands for the call's input of this index, among its arguments."""

    index: int


class Call(Op, eq=False):
    """`function(*arguments, **options)`, put off. `layer` names the function, in saved files too.

    So that a call can be saved, its arguments are plain data: None, numbers, text, bytes, dtypes,
    `Quant`s, `Slot`s and closed `Graph`s, nested in lists, tuples and dicts.
    """

    layer: str
    function: Layer
    arguments: tuple[Any, ...]
    options: Mapping[str, Any]

    def apply(self, *inputs: Value) -> tuple[Value, ...]:
        arguments, options = replace_leaves((self.arguments, self.options), lambda slot: inputs[slot.index], Slot)
        result = self.function(*arguments, **options)
        return (result,) if isinstance(result, Value) else tuple(result)


def defer(
    layer: str,
    function: Layer,
    arguments: Sequence[Any],
    options: Mapping[str, Any],
    outputs: Sequence[Spec],
    name: str,
) -> tuple[Value, ...]:
    """Records a call, labelled `name`, and returns its deferred results.

    Where an output declares a dtype, the result will be converted to that dtype and quantization.
    The function may give more results than there are outputs.
    """
    inputs: list[Value] = []

    def to_slot(leaf: Value) -> Slot:
        inputs.append(leaf)
        return Slot(len(inputs) - 1)

    call = Call(layer, function, *replace_leaves((tuple(arguments), dict(options)), to_slot, Value))
    return Node(call, inputs, outputs, (name,)).outputs


def inline(graph: Graph, arguments: Sequence[Value], numbers: Numbers | None = None) -> list[Value]:
    """Builds `graph` anew, from primitives alone, in the current scope.

    The arguments are its inputs and then its states; the results, its outputs and then its updates.
    If the graph has dynamic sizes of its own, they take those of the arguments, and `numbers`.
    """
    new = dict(zip([*graph.inputs, *(state.value for state in graph.states)], arguments, strict=True))
    numbers, nodes = dict(numbers or {}), graph.nodes()
    for formal, actual in new.items():
        if not formal.is_deferred and is_dynamic(formal.shape):
            bind(numbers, formal.shape, actual.shape)
            require(same_shape(substituted(formal.shape, numbers), actual.shape), f"{actual.type} has unequal sizes")
    count_layers(len(nodes))
    for node in nodes:
        op, inputs = node.op, [new.get(x, x) for x in node.inputs]
        if isinstance(op, ReadSizes):
            numbers.update(zip(op.roots_read, sizes_of(inputs[0]), strict=True))
        elif isinstance(op, Check):
            current().repeat_check(op.with_numbers(numbers))
        else:
            new.update(zip(node.outputs, replay(node, inputs, _with_numbers(op, numbers)), strict=True))
    return [new.get(x, x) for x in (*graph.outputs, *(state.update for state in graph.states))]


def _with_numbers(op: Op, numbers: Numbers) -> Op:
    if not numbers or isinstance(op, Call):
        return op
    inner = {name: specialized(field, numbers) for name, field in vars(op).items() if isinstance(field, Graph)}
    return replace(op, **inner) if inner else op.with_numbers(numbers)


def replay(node: Node, inputs: Sequence[Value], op: Op) -> list[Value]:
    """Applies `op` in place of the operator of `node`, to other inputs. An error gains the name of its layer."""
    scope = current()
    outer, scope.layer = scope.layer, node.layers[0] if node.layers else scope.layer
    try:
        results = op.apply(*inputs)
        if len(results) < len(node.outputs):
            raise InputError(f"it has {len(results)} results, not {len(node.outputs)}")
        outputs = [_as_declared(result, old.declared) for result, old in zip(results, node.outputs, strict=False)]
    except Error as error:
        if node.layers and not isinstance(error, NotYetKnown):
            error.args = (f"layer {node.layers[0]!r}: {error}",)
        raise
    finally:
        scope.layer = outer
    label(outputs, node.layers)
    return outputs


def _as_declared(value: Value, declared: Spec | None) -> Value:
    return value if declared is None or declared.dtype is None else convert(value, declared.dtype, declared.quant)


def specialized(graph: Graph, numbers: Numbers) -> Graph:
    """A copy of a graph of primitives, with `numbers` in place of roots. What then can fold does."""
    inputs = [Value(substituted(x.type, numbers)) for x in graph.inputs]
    with Scope(current()).entered() as scope:
        outputs = inline(graph, inputs, numbers)
    return graph_of(inputs, outputs, scope.effects)


def copy_of(graph: Graph) -> Graph:
    """A copy of a graph of primitives that shares no node with it, so that passes may change it."""
    new = {x: Value(x.type) for x in graph.inputs}
    copies: dict[Node, Node] = {}
    for node in graph.nodes():
        copies[node] = Node(node.op, [new.get(x, x) for x in node.inputs], [x.type for x in node.outputs], node.layers)
        new.update(zip(node.outputs, copies[node].outputs, strict=True))
    count_layers(len(copies))
    inputs, outputs = ([new.get(x, x) for x in side] for side in (graph.inputs, graph.outputs))
    return graph_of(inputs, outputs, map(copies.__getitem__, graph.effects))
