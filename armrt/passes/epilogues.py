"""Fuses a map into the node that feeds it. Each back end runs this for what its kernels can do."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from armrt.ir.graph import Graph, Node, Value
from armrt.ir.primitives import Fused, Map
from armrt.ir.primitives.elementwise import kind_of
from armrt.ir.primitives.expression import operand, substitute
from armrt.passes.rewrite import Uses, rewrite, rule


def fuse_epilogues(graph: Graph, accepts: Callable[[Fused, Sequence[Value]], bool]) -> None:
    """Makes a `Fused` node wherever `accepts(op, inputs)` allows it.

    If the fused node feeds another map, that is offered too, with the first `Fused` as its anchor.
    """

    @rule(Map)
    def fuse(op: Map, node: Node, uses: Uses) -> Value | None:
        for value in reversed(node.inputs):
            anchor = value.node
            if anchor is None or len(anchor.outputs) > 1 or isinstance(anchor.op, Map):
                continue
            if uses[value] > node.inputs.count(value) or value.shape != node.outputs[0].shape:
                continue
            order = list(dict.fromkeys([value, *node.inputs]))
            terms = [operand(order.index(x), kind_of(x.type)) for x in node.inputs]
            expr = op.expr if order == list(node.inputs) else substitute(op.expr, terms)
            fused = Fused(anchor.op, Map(expr, op.dtype, op.quant), len(anchor.inputs))
            if accepts(fused, inputs := [*anchor.inputs, *order[1:]]):
                return Node(fused, inputs, [node.outputs[0].type]).outputs[0]
        return None

    rewrite(graph, [fuse], once=True)
