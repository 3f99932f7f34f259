"""A GPU cannot branch between launches, so a loop runs there only if its iterations can be counted at load.

That is so of an LSTM, or any other scan, over a sequence of known length.
"""

from __future__ import annotations

from collections.abc import Iterator

from armrt.ir.calls import inline
from armrt.ir.graph import Graph, Node, Value, nodes_between
from armrt.ir.primitives import While
from armrt.passes import optimize
from armrt.passes.outputs import with_own_outputs
from armrt.passes.rewrite import Uses, rewrite, rule

MOST_NODES = 4096
_MOST_ITERATIONS = 256


def _unrolled(op: While, node: Node) -> list[Value] | None:
    values, carried = list(node.inputs), len(node.outputs)
    for _ in range(_MOST_ITERATIONS + 1):
        (goes_on,) = inline(op.condition, values)
        if not goes_on.constant:
            return None
        if not goes_on.array().item():
            return values[:carried]
        values[:carried] = inline(op.body, values)
    return None


def expanded(node: Node) -> Iterator[Node]:
    """The nodes that `node` comes to. A loop among them is one that cannot be unrolled."""
    results = _unrolled(node.op, node) if isinstance(node.op, While) else None
    if results is None:
        yield node
        return
    for inner in nodes_between(node.inputs, results):
        yield from expanded(inner)


@rule(While)
def _unroll(op: While, node: Node, uses: Uses) -> list[Value] | None:
    return _unrolled(op, node)


def without_loops(graph: Graph) -> Graph:
    """Unrolls, and optimizes again now that each iteration's counter is a constant."""
    if not any(isinstance(node.op, While) for node in graph.nodes()):
        return graph
    rewrite(graph, [_unroll])
    optimize(graph)
    return with_own_outputs(graph)
