"""Builds `If` and `While` from functions on values, which may use any value that exists already."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from armrt._support.limits import MOST_ELEMENTS
from armrt.errors import Error, InputError, require
from armrt.ir import scope, sizes
from armrt.ir.calls import copy_of
from armrt.ir.graph import Graph, Node, NotYetKnown, Value, graph_of, nodes_between
from armrt.ir.primitives import If, While
from armrt.ir.primitives.control import Changing, generalized
from armrt.ir.primitives.creation import Listed
from armrt.ir.scope import Scope
from armrt.ir.sizes import Size
from armrt.ir.tensor import TensorType

Values = Sequence[Value]
Body = Callable[..., Values]


class FormError(InputError):
    """Two paths give results that differ in more than their sizes, so one graph cannot stand for both."""


def _built(function: Body, arguments: Values = ()) -> tuple[Scope, list[Value]]:
    with Scope(scope.current()).entered() as inner:
        return inner, list(function(*arguments))


def _used(nodes: Iterable[Node], results: Values) -> list[Value]:
    """What these nodes and results take from outside. A list of sizes is made again wherever it is needed."""
    nodes = list(nodes)
    made = {x for node in nodes for x in node.outputs}
    read = dict.fromkeys([*(x for node in nodes for x in node.inputs), *results])
    return [x for x in read if x not in made and not x.constant and not isinstance(x.op, Listed)]


def _changes(first: Sequence[TensorType], second: Sequence[TensorType], known: Changing = ()) -> Changing:
    """A new root for each size in which the two lists differ, unless `known` has one for it already."""
    forms = [[(len(x.shape), x.dtype, x.quant) for x in side] for side in (first, second)]
    if forms[0] != forms[1]:
        raise FormError(f"{', '.join(map(str, first))} differs in type or rank from {', '.join(map(str, second))}")
    covered, found = {(index, axis) for _, index, axis in known}, []
    for index, (a, b) in enumerate(zip(first, second, strict=True)):
        for axis, (m, n) in enumerate(zip(a.shape, b.shape, strict=True)):
            if (index, axis) not in covered and m is not n and (sizes.is_dynamic((m, n)) or m != n):
                found.append((sizes.new_root("", 0, MOST_ELEMENTS, max(*sizes.typical((m, n)), 1)), index, axis))
    if found and not scope.current().can_read:
        raise FormError(f"{', '.join(map(str, first))} differs in shape from {', '.join(map(str, second))}")
    return tuple(found)


def branch(condition: Value, then: Body, otherwise: Body) -> list[Value]:
    """The results of `then()` if the bool is true, and else of `otherwise()`. They may differ in size.

    A branch that does not fit its operands is an error only when it is taken. Branches whose results differ in
    rank, or that have questions of their own, are chosen between by a guard.
    """
    require(condition.type.size == 1, f"the condition is {condition.type}, not one bool")
    if not condition.constant:
        sides = []
        for is_then, function, other in ((True, then, otherwise), (False, otherwise, then)):
            try:
                sides.append(_built(function))
            except InputError as error:
                if not scope.current().can_read:
                    raise
                require(sizes.equal(scope.sizes_of(condition)[0], int(not is_then)), str(error))
                return list(other())
            except Error:
                if not scope.current().can_read:
                    raise
                break
        else:
            try:
                return _as_if(condition, sides)
            except FormError:
                if not scope.current().can_read:
                    raise
    return list(then() if condition.array().item() else otherwise())


def _as_if(condition: Value, sides: Sequence[tuple[Scope, list[Value]]]) -> list[Value]:
    first, second = ([x.type for x in results] for _, results in sides)
    changing = _changes(first, second)
    inside = [x for inner, results in sides for x in nodes_between([], results, inner.effects) if x in inner.nodes]
    used = _used(inside, [x for _, results in sides for x in results])
    then, otherwise = (copy_of(graph_of(used, results, inner.effects)) for inner, results in sides)
    return list(If(then, otherwise, changing).apply(condition, *used))


def repeat(condition: Body, body: Body, initial: Values) -> list[Value]:
    """Replaces `initial` by the results of `body` while `condition` gives true. Their sizes may change as it goes.

    What does not depend on them is computed once, before the loop. Raises `FormError` if a rank or a type changes.
    """
    changing: Changing = ()
    while True:
        variables = [Value(tensor) for tensor in generalized([x.type for x in initial], changing)]
        parts = [_built(condition, variables), _built(body, variables)]
        if not (more := _changes([x.type for x in variables], [x.type for x in parts[1][1]], changing)):
            break
        changing += more

    inside = [_varying(inner, results, variables, {root for root, _, _ in changing}) for inner, results in parts]
    used = _used([node for nodes in inside for node in nodes], [x for _, results in parts for x in results])
    inputs = list(dict.fromkeys([*variables, *used]))
    graphs: list[Graph] = []
    for (inner, results), nodes in zip(parts, inside, strict=True):
        for effect in (x for x in inner.effects if x not in nodes):
            scope.current().add_effect(effect)
        scope.current().nodes.update(inner.nodes.difference(nodes))
        graphs.append(copy_of(graph_of(inputs, results, [x for x in inner.effects if x in nodes])))
    return list(While(graphs[0], graphs[1], changing).apply(*initial, *inputs[len(variables) :]))


def _varying(inner: Scope, results: Values, variables: Values, roots: set[Size]) -> dict[Node, None]:
    """The nodes made in a loop that must run in each iteration."""
    values, nodes = set(variables), dict[Node, None]()
    for node in nodes_between([], results, inner.effects):
        if node not in inner.nodes and node not in inner.effects:
            continue
        shapes = tuple([x.shape for x in (*node.inputs, *node.outputs)])
        has_own_results = not node.op.folds and bool(node.outputs)  # random numbers, a user's function, or a graph
        if has_own_results or not values.isdisjoint(node.inputs) or roots & (node.op.roots | sizes.roots_in(shapes)):
            nodes[node] = None
            values.update(node.outputs)
            roots.update(node.op.new_roots)
    return nodes


def can_unroll(error: Error) -> bool:
    """Whether a loop that raised this might still be built iteration by iteration."""
    return scope.current().can_read and isinstance(error, InputError | NotYetKnown | sizes.Undecided)
