"""If, Loop and Scan. Each is built in line where that is cheap or needed, and else as a primitive."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from armrt import layers
from armrt._support.records import Frozen
from armrt.errors import Error, UnsupportedError, require
from armrt.formats.onnx.converters.indexing import gather
from armrt.formats.onnx.converters.operands import number, unquantized
from armrt.formats.onnx.converters.table import Ints, Subgraph, converter
from armrt.ir import scope, sizes
from armrt.ir.calls import Call, inline
from armrt.ir.graph import Value, constant
from armrt.ir.primitives import convert
from armrt.ir.tensor import BOOL, INT64
from armrt.layers import subgraphs
from armrt.layers.control import LONGEST_UNROLLED
from armrt.layers.sizes import listed

_MOST_ITERATIONS_IN_LINE = 4096
_FIRST_CAPACITY = 32  # iterations, of a loop whose length is not known ahead
_TRUE = constant(True)


def run(subgraph: Subgraph, *arguments: Value) -> list[Value]:
    graph, captured = subgraph
    require(len(graph.inputs) == len(arguments) + len(captured), "a subgraph takes another number of inputs")
    return [unquantized(result) for result in inline(graph, [*arguments, *captured])]


@converter("If")
def branch(condition: Value, *, then_branch: Subgraph, else_branch: Subgraph) -> Sequence[Value]:
    return subgraphs.branch(convert(condition, BOOL), partial(run, then_branch), partial(run, else_branch))


class _Loop(Frozen):
    """Iterates while the flag holds, and up to `limit`. Gives the last state, and each iteration's extras stacked."""

    iterate: Callable[[Value, Sequence[Value]], tuple[Value, list[Value], list[Value]]]
    """From the iteration's number and the state, gives the next flag, the next state and the extras."""
    limit: Value | None
    flag: Value
    state: Sequence[Value]

    def results(self) -> list[Value]:
        try:
            with scope.Scope(scope.current()).entered() as trial:
                flag, _, extras = self.iterate(Value(constant(0, INT64).type), [Value(x.type) for x in self.state])
            count = self.limit if all(x.constant and number(x) for x in (self.flag, flag)) else None
            is_short = count and count.constant and 0 < number(count) <= LONGEST_UNROLLED
            if not is_short and trial.roots.isdisjoint(sizes.roots_in(tuple(x.shape for x in extras))):
                return self._counted(count, extras) if count or not extras else self._growing(extras)
        except Error as error:
            if not subgraphs.can_unroll(error):
                raise
        return self._unrolled()

    def _going(self, counter: Value, flag: Value, *_: Value) -> list[Value]:
        return [flag if self.limit is None else layers.logical_and(flag, layers.less(counter, self.limit))]

    def _stacking(self, counter: Value, _: Value, *carried: Value) -> list[Value]:
        """One iteration, which writes its extras into the stacks that are carried after the state."""
        flag, state, extras = self.iterate(counter, carried[: len(self.state)])
        pairs = zip(carried[len(state) :], extras, strict=True)
        stacks = [layers.scatter_nd(stack, layers.reshape(counter, (1,)), extra) for stack, extra in pairs]
        return [layers.add(counter, 1), flag, *state, *stacks]

    def _start(self, capacity: int, extras: Sequence[Value]) -> list[Value]:
        stacks = (layers.fill((capacity, *x.shape), 0, x.dtype) for x in extras)
        return [constant(0, INT64), self.flag, *self.state, *stacks]

    def _counted(self, count: Value | None, extras: Sequence[Value]) -> list[Value]:
        capacity = sizes.maximum(scope.sizes_of(count)[0], 0) if count and extras else 0
        return subgraphs.repeat(self._going, self._stacking, self._start(capacity, extras))[2:]

    def _growing(self, extras: Sequence[Value]) -> list[Value]:
        """An inner loop runs until the stacks are full, and an outer one doubles them."""
        first = 2 + len(self.state)

        def enlarged(*carried: Value) -> list[Value]:
            more = sizes.maximum(carried[first].shape[0], _FIRST_CAPACITY)
            stacks = [layers.pad(x, [(0, more), *[(0, 0)] * (x.rank - 1)]) for x in carried[first:]]
            capacity = layers.reshape(listed(stacks[0].shape[:1], INT64), ())

            def has_room(counter: Value, *others: Value) -> list[Value]:
                return [layers.logical_and(*self._going(counter, *others), layers.less(counter, capacity))]

            return subgraphs.repeat(has_room, self._stacking, [*carried[:first], *stacks])

        counter, _, *results = subgraphs.repeat(self._going, enlarged, self._start(0, extras))
        (count,) = scope.sizes_of(counter, least=0)
        stacks = [layers.slice(x, [0] * x.rank, [count, *x.shape[1:]]) for x in results[len(self.state) :]]
        return [*results[: len(self.state)], *stacks]

    def _unrolled(self) -> list[Value]:
        flag, state, history = self.flag, list(self.state), list[list[Value]]()
        for index in itertools.count():
            if (self.limit is not None and index >= number(self.limit)) or not number(flag):
                break
            if index == _MOST_ITERATIONS_IN_LINE:
                raise UnsupportedError(
                    f"a loop whose ranks change may take at most {_MOST_ITERATIONS_IN_LINE} iterations"
                )
            flag, state, extras = self.iterate(constant(index, INT64), state)
            history.append(extras)
        if not history:
            blank = self.iterate(constant(0, INT64), state)[2]
            return [*state, *(layers.fill((0, *x.shape), 0, x.dtype) for x in blank)]
        return [*state, *map(layers.stack, zip(*history, strict=True))]


def _source(x: Value) -> Value:
    while x.node is not None and isinstance(x.op, Call) and x.op.layer == "onnx.Identity" and x.node.inputs:
        x = x.node.inputs[0]
    return x


@converter("Loop")
def loop(limit: Value | None = None, condition: Value | None = None, *initial: Value, body: Subgraph) -> list[Value]:
    """A value that the body only passes on is not carried, so weights stay constant."""
    graph = body[0]
    require(limit or condition, "the loop has neither a trip count nor a condition, so it would never end")
    require(
        min(len(graph.outputs) - 1, len(graph.inputs) - 2) >= len(initial), "the body has too few inputs or outputs"
    )
    places = [
        place for place in range(len(initial)) if _source(graph.outputs[1 + place]) is not graph.inputs[2 + place]
    ]

    def with_unchanged(state: Sequence[Value]) -> list[Value]:
        changed = dict(zip(places, state, strict=False))
        return [changed.get(place, x) for place, x in enumerate(initial)]

    def iterate(counter: Value, state: Sequence[Value]) -> tuple[Value, list[Value], list[Value]]:
        flag, *results = run(body, counter, _TRUE, *with_unchanged(state))
        return _flag(flag) if condition else _TRUE, [results[place] for place in places], results[len(initial) :]

    limit = limit and layers.reshape(convert(limit, INT64), ())
    results = _Loop(
        iterate, limit, _flag(condition or _TRUE), [unquantized(initial[place]) for place in places]
    ).results()
    return [*with_unchanged(results), *results[len(places) :]]


def _flag(x: Value) -> Value:
    return layers.reshape(convert(x, BOOL), ())


@converter("Scan", since=9)
def scan(
    *inputs: Value,
    body: Subgraph,
    num_scan_inputs: int,
    scan_input_axes: Ints = (),
    scan_input_directions: Ints = (),
    scan_output_axes: Ints = (),
    scan_output_directions: Ints = (),
) -> list[Value]:
    carried = len(inputs) - num_scan_inputs
    require(0 <= carried < len(inputs) and carried <= len(body[0].outputs), "num_scan_inputs does not fit")
    sequences = [
        layers.reverse(layers.move_axis(x, axis, 0), [0] if backwards else [])
        for x, axis, backwards in _with_defaults(inputs[carried:], scan_input_axes, scan_input_directions)
    ]

    def iterate(counter: Value, state: Sequence[Value]) -> tuple[Value, list[Value], list[Value]]:
        results = run(body, *state, *(gather(sequence, counter) for sequence in sequences))
        return _TRUE, results[:carried], results[carried:]

    limit, state = layers.reshape(listed(sequences[0].shape[:1], INT64), ()), list(map(unquantized, inputs[:carried]))
    results = _Loop(iterate, limit, _TRUE, state).results()
    return results[:carried] + [
        layers.move_axis(layers.reverse(x, [0] if backwards else []), 0, axis)
        for x, axis, backwards in _with_defaults(results[carried:], scan_output_axes, scan_output_directions)
    ]


def _with_defaults(values: Sequence[Value], axes: Ints, directions: Ints) -> Iterable[tuple[Value, int, int]]:
    zeros = (0,) * len(values)
    return zip(values, axes + zeros, directions + zeros, strict=False)
