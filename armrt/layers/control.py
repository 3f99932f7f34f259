"""Branches, loops and custom operators."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from armrt.errors import require
from armrt.ir.calls import inline
from armrt.ir.graph import Graph, Value, constant, graph_of, new_value, nodes_between
from armrt.ir.primitives import Custom, Scatter
from armrt.ir.primitives.custom import call_function
from armrt.ir.sizes import every, is_dynamic
from armrt.ir.tensor import INT32, TensorType
from armrt.layers import subgraphs
from armrt.layers.arithmetic import add, less
from armrt.layers.indexing import gather
from armrt.layers.movement import broadcast_to, concat, reshape, scalar_like, stack
from armrt.layers.operands import is_literally
from armrt.layers.slicing import reverse, slice_axis, subscript

Values = Sequence[Value]
Body = Callable[..., Values]
Step = Callable[[Values, Values], tuple[Values, Values]]
"""Takes the states and one slice of each sequence. Gives the next states, and one slice of each output."""

LONGEST_UNROLLED = 16  # steps: beyond this, a loop saves more at load than it costs to run
BLOCK = 32  # steps in the innermost loop over a long sequence


def trace(functions: Sequence[Body], operands: Values) -> tuple[list[Graph], list[Value]]:
    """Records what each function does with stand-ins for `operands`, as a closed graph.

    Whatever else the functions use is computed outside, once, and captured: each graph takes the
    operands and then the captured values, which are returned too.
    """
    stand_ins = [new_value(x.declared or x.type) for x in operands]
    results = [function(*stand_ins) for function in functions]
    used = [value for outputs in results for value in outputs]
    inside = set(stand_ins)
    for node in nodes_between([], list(used)):
        if not inside.isdisjoint(node.inputs):
            inside.update(node.outputs)
            used += node.inputs
    captured = [value for value in dict.fromkeys(used) if value not in inside and not value.constant]
    return [graph_of([*stand_ins, *captured], outputs) for outputs in results], captured


def _inlined(graph: Graph, operands: Values, places: Sequence[int], values: Values) -> list[Value]:
    """The results of `graph` for `operands`, with `values` in some of their `places`."""
    require(len(operands) == len(graph.inputs), f"a subgraph takes {len(graph.inputs)} operands, not {len(operands)}")
    replacements = dict(zip(places, values, strict=True))
    return inline(graph, [replacements.get(place, x) for place, x in enumerate(operands)])


def branch(condition: Value, then: Graph, otherwise: Graph, operands: Sequence[Value]) -> list[Value]:
    """Passes `operands` to one of two graphs. A constant condition leaves no trace of the other."""
    return subgraphs.branch(condition, *(partial(_inlined, graph, operands, [], []) for graph in (then, otherwise)))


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
    last = subgraphs.repeat(lambda *values: _inlined(condition, operands, places, values), changed, carried)
    replacements = dict(zip(places, last, strict=True))
    return [replacements.get(place, x) for place, x in enumerate(operands[: len(body.outputs)])]


def scan(step: Step, states: Values, sequences: Values, *, backwards: bool = False) -> tuple[list[Value], list[Value]]:
    """Runs `step` along the first axis of `sequences`, and gives the last states and the stacked outputs.

    Output t belongs to input t in either direction. The step may use any other value of the graph.
    """
    is_shared = all(x.rank for x in sequences) and every(x.shape[0] == sequences[0].shape[0] for x in sequences)
    require(is_shared, "the sequences must share their first axis")
    length = sequences[0].shape[0]
    if backwards:
        last, backward = scan(step, states, [reverse(x, 0) for x in sequences])
        return last, [reverse(x, 0) for x in backward]
    if is_dynamic(length) or not 0 < length <= LONGEST_UNROLLED:
        states, outputs = (_scan_in_a_loop if is_dynamic(length) else _scan_in_blocks)(step, states, sequences)
        return list(states), list(outputs)
    rows = []
    for time in range(length):
        states, outputs = step(states, [subscript(x, [time]) for x in sequences])
        rows.append(outputs)
    return list(states), [stack(column) for column in zip(*rows, strict=True)]


def _scan_in_blocks(step: Step, states: Values, sequences: Values) -> tuple[Values, Values]:
    """Only the CPU updates a loop's outputs in place. Nested short loops keep the copies below length squared."""
    blocks, left_over = divmod(sequences[0].shape[0], BLOCK)
    if blocks < 2:
        return _scan_in_a_loop(step, states, sequences)
    head = [reshape(slice_axis(x, 0, 0, blocks * BLOCK), (blocks, BLOCK, *x.shape[1:])) for x in sequences]
    states, outputs = _scan_in_blocks(partial(_scan_in_a_loop, step), states, head)
    states, tails = _scan_in_a_loop(step, states, [slice_axis(x, 0, blocks * BLOCK, None) for x in sequences])
    heads = [reshape(x, (blocks * BLOCK, *x.shape[2:])) for x in outputs]
    return states, [concat(parts) for parts in zip(heads, tails, strict=True)] if left_over else heads


def _scan_in_a_loop(step: Step, states: Values, sequences: Values) -> tuple[Values, Values]:
    length, count = sequences[0].shape[0], len(states)
    _, samples = step(states, [Value(x.type.with_shape(x.shape[1:])) for x in sequences])
    blanks = [broadcast_to(scalar_like(x, 0), (length, *x.shape)) for x in samples]

    def body(time: Value, *carried: Value) -> Values:
        updated, outputs = step(carried[:count], [gather(x, time) for x in sequences])
        written = [Scatter()(whole, reshape(time, 1), x) for whole, x in zip(carried[count:], outputs, strict=True)]
        return [add(time, 1), *updated, *written]

    start = [constant(0, INT32), *states, *blanks]
    end = start if is_literally(length, 0) else subgraphs.repeat(lambda time, *_: [less(time, length)], body, start)
    return end[1 : count + 1], end[count + 1 :]


def custom(name: str, function: Callable[..., Any], inputs: Values, results: Sequence[TensorType]) -> tuple[Value, ...]:
    """A step that calls `function` on arrays, which must return arrays of the types in `results`."""
    return Custom(name, function, tuple(results)).apply(*inputs)


def try_custom(name: str, function: Callable[..., Any], inputs: Values) -> list[TensorType]:
    """The types that `function` returns for zeros in place of the inputs that are not constant."""
    results = call_function(
        name, function, [x.array() if x.constant else np.zeros(tuple(map(int, x.shape)), x.dtype) for x in inputs]
    )
    return [TensorType(array.shape, array.dtype) for array in results]
