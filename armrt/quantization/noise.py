"""Fixes the noise that a model draws, so that its float and quantized forms can be compared."""

from __future__ import annotations

import math
from collections.abc import Mapping

from armrt.ir.graph import Graph, Node, Op, Value, graph_of
from armrt.ir.primitives import Reshape, elementwise
from armrt.ir.primitives.creation import Range, Uniform
from armrt.ir.primitives.expression import Expr, call, clamp
from armrt.ir.tensor import FLOAT32, FLOAT64, Shape

_MARGIN = 2.0**-24  # a `Uniform` is never 0 or 1


def draws_of(graph: Graph) -> dict[Op, int]:
    """A number for each of the graph's random operators."""
    return {node.op: number for number, node in enumerate(graph.nodes()) if isinstance(node.op, Uniform)}


def with_fixed_noise(graph: Graph, draws: Mapping[Op, int]) -> Graph:
    """A copy in which each of `draws` gives the same numbers in every run."""
    values: dict[Value, Value] = {}
    nodes: dict[Node, Node] = {}
    for node in graph.nodes():
        if isinstance(node.op, Uniform) and node.op in draws:
            values[node.outputs[0]] = _scrambled(node.op.shape, draws[node.op])
        else:
            inputs = [values.get(x, x) for x in node.inputs]
            nodes[node] = Node(node.op, inputs, [x.type for x in node.outputs], node.layers)
            values.update(zip(node.outputs, nodes[node].outputs, strict=True))
    return graph_of(graph.inputs, [values.get(x, x) for x in graph.outputs], map(nodes.__getitem__, graph.effects))


def _scrambled(shape: Shape, number: int) -> Value:
    """The low digits of a sine, which are near enough to uniform and independent."""

    def digits(position: Expr) -> Expr:
        wave = call("sin", position * math.sqrt(2) + number) * 1e6
        return clamp(wave - call("floor", wave), _MARGIN, 1 - _MARGIN)

    return Reshape(shape)(elementwise(digits, Range(0, 1, math.prod(shape), FLOAT64)(), dtype=FLOAT32))
