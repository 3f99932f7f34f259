"""Branches, loops and custom operators."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from armrt.calls import copy_of, inline
from armrt.core import Custom, If, Scatter, While
from armrt.errors import require
from armrt.graph import Graph, Value, constant, graph_of, nodes_between
from armrt.layers.arithmetic import add, less, sub
from armrt.layers.indexing import gather
from armrt.layers.movement import broadcast_to, reshape, scalar_like, stack, subscript
from armrt.tensor import INT32, TensorType

Body = Callable[..., Sequence[Value]]
Step = Callable[[Sequence[Value], Sequence[Value]], tuple[Sequence[Value], Sequence[Value]]]
"""Takes the states and one slice of each sequence. Gives the next states, and one slice of each output."""

LONGEST_UNROLLED = 16  # steps: beyond this, a loop saves more at load than it costs to run


def trace(functions: Sequence[Body], operands: Sequence[Value]) -> tuple[list[Graph], list[Value]]:
    """Records what each function does with stand-ins for `operands`, as a closed graph.

    Whatever else the functions use is computed outside, once, and captured: each graph takes the
    operands and then the captured values, which are returned too.
    """
    stand_ins = [Value(x.declared or x.type) for x in operands]
    results = [function(*stand_ins) for function in functions]
    used = [value for outputs in results for value in outputs]
    inside = set(stand_ins)
    for node in nodes_between([], list(used)):
        if not inside.isdisjoint(node.inputs):
            inside.update(node.outputs)
            used += node.inputs
    captured = [value for value in dict.fromkeys(used) if value not in inside and not value.constant]
    return [graph_of([*stand_ins, *captured], outputs) for outputs in results], captured


def _inlined(graph: Graph, operands: Sequence[Value], places: Sequence[int], values: Sequence[Value]) -> list[Value]:
    """The results of `graph` for `operands`, with `values` in some of their `places`."""
    require(len(operands) == len(graph.inputs), f"a subgraph takes {len(graph.inputs)} operands, not {len(operands)}")
    replacements = dict(zip(places, values, strict=True))
    return inline(graph, [replacements.get(place, x) for place, x in enumerate(operands)])


def branch(condition: Value, then: Graph, otherwise: Graph, operands: Sequence[Value]) -> Sequence[Value]:
    """Passes `operands` to one of two graphs. A constant condition leaves no trace of the other."""
    require(condition.type.size == 1, f"the condition is {condition.type}, not one bool")
    if condition.constant:
        return _inlined(then if condition.array().item() else otherwise, operands, [], [])
    places = [place for place, x in enumerate(operands) if not x.constant]
    varying = [operands[place] for place in places]

    def side(graph: Graph) -> Body:
        return lambda *values: _inlined(graph, operands, places, values)

    graphs, _ = trace([side(then), side(otherwise)], varying)
    return If(*map(copy_of, graphs)).apply(condition, *varying)


def _repeat(condition: Body, body: Body, carried: Sequence[Value]) -> Sequence[Value]:
    graphs, captured = trace([condition, body], carried)
    return While(*map(copy_of, graphs)).apply(*carried, *captured)


def loop(condition: Graph, body: Graph, operands: Sequence[Value]) -> list[Value]:
    """While `condition` gives true, replaces the leading operands by the outputs of `body`, and returns those.

    An operand that the body passes through is not carried, so weights stay constant.
    """
    require(len(body.outputs) <= len(body.inputs), "the body has more results than operands")
    places = [place for place, result in enumerate(body.outputs) if result is not body.inputs[place]]

    def changed(*values: Value) -> list[Value]:
        results = _inlined(body, operands, places, values)
        return [results[place] for place in places]

    carried = [operands[place] for place in places]
    ends = _repeat(lambda *values: _inlined(condition, operands, places, values), changed, carried)
    replacements = dict(zip(places, ends, strict=True))
    return [replacements.get(place, x) for place, x in enumerate(operands[: len(body.outputs)])]


def scan(
    step: Step, states: Sequence[Value], sequences: Sequence[Value], *, backwards: bool = False
) -> tuple[list[Value], list[Value]]:
    """Runs `step` along the first axis of `sequences`, and gives the last states and the stacked outputs.

    Output t belongs to input t in either direction. The step may use any other value of the graph.
    """
    lengths = {x.shape[:1] for x in sequences}
    require(len(lengths) == 1 and () not in lengths, "the sequences must share their first axis")
    (length,), count = lengths.pop(), len(states)
    if 0 < length <= LONGEST_UNROLLED:
        slices = {}
        for time in range(length)[:: -1 if backwards else 1]:
            states, slices[time] = step(states, [subscript(x, [time]) for x in sequences])
        return list(states), [stack(column) for column in zip(*map(slices.get, range(length)), strict=True)]
    _, samples = step(states, [Value(x.type.with_shape(x.shape[1:])) for x in sequences])
    blanks = [broadcast_to(scalar_like(x, 0), (length, *x.shape)) for x in samples]

    def body(done: Value, *carried: Value) -> list[Value]:
        time = sub(length - 1, done) if backwards else done
        updated, outputs = step(carried[:count], [gather(x, time) for x in sequences])
        written = [Scatter()(whole, reshape(time, 1), x) for whole, x in zip(carried[count:], outputs, strict=True)]
        return [add(done, 1), *updated, *written]

    results = [constant(0, INT32), *states, *blanks]
    if length:
        results = list(_repeat(lambda done, *_: [less(done, length)], body, results))
    return results[1 : count + 1], results[count + 1 :]


def custom(
    name: str, function: Callable[..., Any], inputs: Sequence[Value], results: Sequence[TensorType]
) -> tuple[Value, ...]:
    """A step that calls `function` on arrays, which must return arrays of the types in `results`."""
    return Custom(name, function, tuple(results)).apply(*inputs)
