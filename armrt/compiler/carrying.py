"""`carry=`: outputs that feed inputs on the next call become state."""

from __future__ import annotations

import copy
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from armrt import layers
from armrt._support.records import NamedTuple
from armrt.backend import Options
from armrt.compiler.driver import Compiler
from armrt.errors import InputError, require
from armrt.formats.network import Carry, Network
from armrt.ir.calls import defer
from armrt.ir.graph import DeferredValue, Graph, Node, NotYetKnown, State, Value, constant, nodes_between
from armrt.ir.primitives import Concat, Reshape, Scatter
from armrt.ir.primitives.effects import ReadSizes
from armrt.ir.sizes import Size, Undecided
from armrt.ir.tensor import FLOAT32, INT64, Shape, Spec, TensorType, check_size, fits
from armrt.layers.sizes import listed
from armrt.passes.rewrite import only_input
from armrt.passes.view import inverse
from armrt.runtime.blueprint import CARRY_KEY

_PAST, _PRESENT = "past_key_values", "present"
_NAMES_A_LENGTH = re.compile("past|seq|len|time", re.IGNORECASE)
"""Inside a branch `_Flow` cannot see which axis grows, so the name of the dimension has to tell."""
_Start = int | tuple[int, int]
"""The size of an axis of a fresh state: a number, or that of an input's axis."""


class _Flow(NamedTuple):
    """A carried input, and the output that follows from it, once the layers are built."""

    past: Value
    present: Value
    inputs: Mapping[str, Value]
    """All those of the model."""

    @property
    def appended_axis(self) -> int | None:
        """The axis along which the output extends the input. GroupQueryAttention fills the new part by a scatter."""
        node = self.present.node
        node = node.inputs[0].node if node and node.op == Scatter("replace") else node
        if node is None or not isinstance(node.op, Concat):
            return None
        first, axis = node.inputs[0], node.op.axis
        is_past = (only_input(first, Reshape) or first) is self.past and first.rank == self.past.rank
        return axis if is_past and first.shape[axis] is self.past.shape[axis] else None

    def scattered(self, fed: Iterable[str]) -> list[_Start] | None:
        """The shape of what a scatter writes into the output, if the inputs that are `fed` tell it."""
        node = self.present.node
        if node is None or not isinstance(node.op, Scatter):
            return [0]
        places = {x: (index, axis) for index, name in enumerate(fed) for axis, x in enumerate(self.inputs[name].shape)}
        shape = [size if isinstance(size, int) else places.get(size) for size in node.inputs[2].shape]
        return None if None in shape else shape  # type: ignore[return-value]


def _pairs(network: Network, carry: Mapping[str, str] | bool) -> dict[str, str]:
    inputs = network.graph.input_names
    if carry is True:  # a merged decoder gives its cache of the encoder on its first step only
        pasts = [name for name in inputs if name.startswith(_PAST) and ".encoder." not in name]
        require(pasts, f"carry=True needs inputs named {_PAST}.*, but the model's are {inputs}; give the pairs by name")
        carry = {name.replace(_PAST, _PRESENT, 1): name for name in pasts}
    if not isinstance(carry, Mapping) or not all(isinstance(x, str) for pair in carry.items() for x in pair):
        raise InputError(f"carry must be True, or a dict from the names of outputs to those of inputs, not {carry!r}")
    for output, name in carry.items():
        known = network.graph.output_names
        require(
            output in network.tensors or output in known, f"carry names the output {output!r}; the model has {known}"
        )
        require(name in inputs, f"carry names the input {name!r}; the model has {inputs}")
    require(len(set(carry.values())) == len(carry), "carry feeds one input from two outputs")
    return dict(carry)


def _flows(network: Network, pairs: Mapping[str, str]) -> dict[str, _Flow]:
    """The flow of each carried input, by name. There are none if the model's form depends on a call."""
    graph = network.graph
    specs = [x.spec(name) for x, name in zip(graph.inputs, graph.input_names, strict=True)]
    try:
        built = Compiler(network, specs, Options(("reference",))).graph_for(None, static=False, optimized=False)
    except (Undecided, NotYetKnown):
        return {}
    inputs, outputs = (
        dict(zip(*side, strict=False))
        for side in ((graph.input_names, built.inputs), (graph.output_names, built.outputs))
    )
    return {name: _Flow(inputs[name], outputs[output], inputs) for output, name in pairs.items()}


def _check_pair(past: Spec, present: Spec, flow: _Flow | None) -> None:
    if flow:
        shape = tuple(size if isinstance(size, int) else None for size in flow.present.shape)
        present = Spec(present.name, shape, flow.present.dtype)
    is_fit = present.dtype is None or present.dtype == past.dtype
    if past.shape is not None and present.shape is not None:
        sizes = zip(past.shape, present.shape, strict=False)
        is_fit &= len(past.shape) == len(present.shape) and all(None in pair or pair[0] == pair[1] for pair in sizes)
    output, taken = (f"{x.name!r}, which is {x.dtype} {x.shape}" for x in (present, past))
    require(is_fit, f"carry cannot feed the output {output}, to the input {taken}")


def _adds_to(new: Any, old: Any) -> bool:
    return type(new) is Size and new is not old and new.terms.get((old,)) == 1


def _start(network: Network, past: Spec, flow: _Flow | None, fed: Sequence[Spec]) -> list[_Start]:
    """The shape of a fresh state.

    A dynamic axis takes the first of these that applies: the fixed size of the matching output, the size of an input's
    axis of the same name, 0 if it grows, or the batch.
    """
    require(past.shape is not None, f"the carried input {past.name!r} has no declared shape; give one in shapes=")
    names, rank = network.dimension_names, len(past.shape or ())
    own = [*names.get(past.name, ()), *[None] * rank]
    places = {
        name: (index, axis)
        for index, x in enumerate(fed)
        for axis, name in enumerate(names.get(x.name, ())[: len(x.shape or ())])
        if name
    }

    def start(axis: int) -> _Start:
        old, new = (flow.past.shape[axis], flow.present.shape[axis]) if flow else (None, None)
        if isinstance(new, int):
            return new
        if (name := own[axis]) is not None and name in places:
            return places[name]
        if _NAMES_A_LENGTH.search(own[axis] or "") or _adds_to(new, old):
            return 0
        return (0, 0) if fed and fed[0].shape else 1

    return [start(axis) if size is None else size for axis, size in enumerate(past.shape or ())]


def _fixed(past: Spec, shape: Any) -> Spec:
    are_sizes = isinstance(shape, Sequence) and all(isinstance(size, Integral) and int(size) > 0 for size in shape)
    require(are_sizes and fits(past.shape, shape), f"the carried input {past.name!r} is {past.shape}, not {shape!r}")
    check_size(map(int, shape))
    return past._with_shape(tuple(map(int, shape)))


def _transposed(x: Value, axes: Shape, name: str) -> Value:
    if list(axes) == sorted(axes):
        return x
    return defer("carry", layers.transpose, [x, axes], {}, [Spec(name, None, None)], name)[0]


def with_carry(network: Network, carry: Any, shapes: Any, backends: Sequence[str]) -> tuple[Network, Any]:
    """`shapes` may fix that of a carried input; the others are returned."""
    if not (pairs := _pairs(network, carry)):
        return network, shapes
    named = shapes if isinstance(shapes, Mapping) else {}
    others = {name: shape for name, shape in named.items() if name not in pairs.values()}
    return _carried(network, pairs, named, can_grow=backends[0] == "cpu"), others if named else shapes


def _carried(
    network: Network, pairs: Mapping[str, str], shapes: Mapping[str, Sequence[int]], can_grow: bool
) -> Network:
    """A cache that `can_grow` is stored with its steps first."""
    graph = network.graph
    outputs = dict(zip(graph.output_names, graph.outputs, strict=True))
    whole = network.with_outputs(outputs | {name: network.tensors[name] for name in pairs.keys() - outputs.keys()})
    given = dict(zip(graph.input_names, graph.inputs, strict=True))
    presents, flows = dict(zip(whole.graph.output_names, whole.graph.outputs, strict=True)), _flows(whole, pairs)
    fed = {name: x for name, x in given.items() if name not in pairs.values()}
    kept = {name: x for name, x in outputs.items() if name not in pairs}
    require(kept, "carry would leave the model with no outputs")

    states, rules, names, replaced = [], [None] * len(graph.states), {}, {}
    for output, name in pairs.items():
        past, flow = given[name].spec(name), flows.get(name)
        _check_pair(past, presents[output].spec(output), flow)
        if name in shapes:
            past = _fixed(past, shapes[name])
        start = _start(network, past, flow, [x.spec(key) for key, x in fed.items()])
        axis = flow.appended_axis if flow and can_grow and name not in shapes else None
        order = tuple(sorted(range(len(start)), key=lambda other: other != axis))
        stored = tuple(start[i] if isinstance(start[i], int) and start[i] else None for i in order)
        value = DeferredValue(past._with_shape(stored))  # type: ignore[arg-type]
        replaced[given[name]] = _transposed(value, inverse(order), name)
        states.append(State(value, _zeros(value.spec(name)), _transposed(presents[output], order, name)))
        scattered = flow.scattered(fed) if flow and axis is not None else None
        rules.append({"shape": [start[i] for i in order], "scattered": scattered} if None in stored else None)  # type: ignore[arg-type]
        if len(own := network.dimension_names.get(name, ())) == len(order):
            names[name] = [own[i] for i in order]

    carried = copy.copy(graph)
    carried.inputs, carried.input_names = list(fed.values()), list(fed)
    carried.outputs, carried.output_names = list(kept.values()), list(kept)
    carried.states = [*graph.states, *states]
    carried.effects = [*_root_readers(replaced, carried.inputs), *graph.effects]
    tensors = _reading(carried, network.tensors, replaced)
    metadata: Mapping[str, Any] = network.metadata
    if any(rules):
        metadata = {**metadata, CARRY_KEY: {"pairs": pairs, "rules": rules}}
    return network._replace(
        graph=carried, tensors=tensors, metadata=metadata, carry=Carry(whole, carried, pairs, names)
    )


def _root_readers(replaced: Mapping[Value, Value], fed: Sequence[Value]) -> Iterator[Node]:
    """A graph of primitives takes its roots from its inputs. Those of a carried input now come from its state."""
    known = {size for x in fed if not x.is_deferred for size in x.shape}
    for past, state in replaced.items():
        for axis, size in enumerate(() if past.is_deferred else past.shape):
            if isinstance(size, Size) and size not in known:
                known.add(size)
                yield Node(ReadSizes((size,)), [_length(state, axis)], [])


def _length(x: Value, axis: int) -> Value:
    if (shape := x.spec("").shape) and (size := shape[axis]) is not None:
        return constant(size, INT64)
    return defer("carry", lambda x: listed(x.shape[axis : axis + 1], INT64), [x], {}, [Spec("", None, None)], "")[0]


def _zeros(spec: Spec) -> Value:
    assert spec.dtype is not None
    shape = tuple(size or 0 for size in spec.shape or ())
    return constant(TensorType(shape, spec.dtype, spec.quant).encode(np.zeros(shape, FLOAT32)), quant=spec.quant)


def _reading(graph: Graph, tensors: Mapping[str, Value], new: dict[Value, Value]) -> dict[str, Value]:
    """Points `graph` at copies of its nodes that read the `new` values, and gives the copies of named tensors."""
    named = dict(tensors)
    results = [*graph.outputs, *(state.update for state in graph.states), *named.values()]
    copies: dict[Node, Node] = {}
    for node in nodes_between([], results, graph.effects):
        if not new.keys().isdisjoint(node.inputs):
            types = [x.declared or x.type for x in node.outputs]
            copies[node] = copied = Node(node.op, [new.get(x, x) for x in node.inputs], types, node.layers)
            new.update(zip(node.outputs, copied.outputs, strict=True))
    graph.effects = [copies.get(node, node) for node in graph.effects]
    graph.outputs = [new.get(x, x) for x in graph.outputs]
    graph.states = [State(x.value, x.initial, new.get(x.update, x.update)) for x in graph.states]
    return {name: new.get(x, x) for name, x in named.items()}
