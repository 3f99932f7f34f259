"""Builds the quantized graph from the float one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from armrt.ir.graph import Graph, Node, Value, constant, graph_of, label
from armrt.ir.primitives import Concat, Map, Pad, Reinterpret, convert, elementwise
from armrt.ir.primitives.expression import Expr, clamp, split_clamp
from armrt.ir.tensor import FLOAT32, INT8, Array
from armrt.quantization.layout import Layout
from armrt.quantization.products import Precision, Product
from armrt.quantization.progress import Progress
from armrt.quantization.ranges import LEVELS
from armrt.quantization.steps import Storage
from armrt.quantization.structure import Role, Structure
from armrt.quantization.weights import Int8Weights, Weights


class Builder:
    """Makes a float and an int8 form of each tensor. A form that nothing reads is no part of the new graph."""

    def __init__(self, layout: Layout, storages: Mapping[Value, Storage], weights: Mapping[Node, Weights]) -> None:
        self._layout, self._storages, self._weights = layout, storages, weights
        self._products = layout.structure.products
        self._nodes: dict[Node, Node] = {}
        self._floats = {x: x for x in layout.structure.graph.inputs}
        self._int8 = {x: _quantized(x, storages[x]) for x in self._floats if x in storages}

    def build(self) -> Builder:
        for node in self._layout.structure.graph.nodes():
            if not node.outputs:
                self._nodes[node] = Node(node.op, [self._floats.get(x, x) for x in node.inputs], [], node.layers)
                continue
            role = self._layout.structure.roles[node]
            self._floats.update(zip(node.outputs, self._in_float(node, role), strict=True))
            self._int8.update({y: self._in_int8(node, role, y) for y in node.outputs if y in self._storages})
            label([forms[y] for forms in (self._floats, self._int8) for y in node.outputs if y in forms], node.layers)
            self._nodes[node] = self._floats[node.outputs[0]].node or node
        return self

    def graph(self, outputs: Sequence[Value] | None = None) -> Graph:
        """The quantized graph, up to what stands for these values of the float graph, or for its outputs."""
        whole = self._layout.structure.graph
        results = [self._floats.get(x, x) for x in (whole.outputs if outputs is None else outputs)]
        return graph_of(whole.inputs, results, map(self._nodes.__getitem__, whole.effects))

    def product(self, product: Product, factors: Array) -> Value:
        """The float result, divided by a factor for each channel."""
        node, x, precision = product.node, product.input, self._layout.plan[product.node]
        if precision is Precision.FLOAT:  # a pass folds the factors into the weights
            return _scaled(node.op(self._floats[x], *node.inputs[1:]), 1 / factors)
        weights = self._weights[node]
        if isinstance(weights, Int8Weights):
            return weights.multiply(product, (self._int8 if precision is Precision.INT8 else self._floats)[x], factors)
        return _scaled(weights.multiply(product, self._floats[x]), 1 / factors)

    def _in_float(self, node: Node, role: Role) -> tuple[Value, ...]:
        if product := self._products.get(node):
            return (self.product(product, np.ones(product.outputs, FLOAT32)),)
        inputs = [self._floats.get(x, x) for x in node.inputs]
        if self._layout.plan.get(node) is Precision.DYNAMIC:
            structure = self._layout.structure
            if node in structure.tables:
                return (structure.tables[node].rows(inputs[1]),)
            graphs = {name: without_samples(inner) for name, inner in structure.nested[node].items()}
            return type(node.op)(**vars(node.op) | graphs).apply(*inputs)
        if node not in self._layout.lenient or self._int8.keys().isdisjoint(node.inputs):
            return node.op.apply(*inputs)
        if role is Role.AVERAGE:
            (x,) = node.inputs
            return (_scaled(node.op(self._int8[x]), self._storages[x].factors),)
        for index, x in enumerate(node.inputs):
            if x in self._int8:
                inputs[index] = _scaled(self._int8[x], self._storages[x].factors)
        return node.op.apply(*inputs)

    def _in_int8(self, node: Node, role: Role, y: Value) -> Value:
        op, storage = node.op, self._storages[y]
        if isinstance(op, Pad) and role is Role.MOVE:
            return op(self._int8[node.inputs[0]], constant(storage.quant.zero_point, INT8, storage.quant))
        if isinstance(op, Concat) and role is Role.REGROUP:
            return op(*(Reinterpret(INT8, storage.quant)(self._int8[x]) for x in node.inputs))
        if role in (Role.MOVE, Role.REGROUP):
            return op(self._int8[node.inputs[0]])
        if role is Role.PRODUCT and self._layout.is_only_int8(y):
            return convert(self.product(self._products[node], storage.factors), INT8, storage.quant)
        if isinstance(op, Map) and node in self._layout.integer:
            if role is not Role.CLAMP:
                return Map(op.expr, INT8, storage.quant)(*(self._int8[x] for x in node.inputs))
            if (bounds := _bounds_after_scaling(op, storage)) and (maker := node.inputs[0].node):
                scaled = self.product(self._products[maker], storage.factors)
                label([scaled], maker.layers)
                return elementwise(lambda x: clamp(x, *bounds), scaled, dtype=INT8, quant=storage.quant)
        return _quantized(self._floats[y], storage)


def without_samples(structure: Structure, progress: Progress | None = None) -> Graph:
    """The graph, with each weight rounded to the nearest."""
    weights = {}
    for number, (node, product) in enumerate(structure.products.items(), 1):
        if progress:
            progress.show(f"rounding the weights of layer {number} of {len(structure.products)}")
        weights[node] = structure.nearest.of_product(product, structure.fastest[node])
    return Builder(Layout(structure, structure.fastest), {}, weights).build().graph()


def _scaled(x: Value, factors: Array) -> Value:
    return convert(x, FLOAT32) if (factors == 1).all() else elementwise(Expr.__mul__, x, constant(factors, FLOAT32))


def _quantized(x: Value, storage: Storage) -> Value:
    return convert(_scaled(x, 1 / storage.factors), INT8, storage.quant)


def _bounds_after_scaling(op: Map, storage: Storage) -> tuple[float, float] | None:
    """The clamp's bounds, if one pair serves every channel. A bound beyond int8's range is left to saturation."""
    _, low, high = split_clamp(op.expr)
    if storage.is_uniform:
        return low, high
    steps = storage.steps
    low = -np.inf if low and (steps * (0.5 - storage.zero) >= low).all() else low
    high = np.inf if high and (steps * (LEVELS - storage.zero - 0.5) <= high).all() else high
    return (low, high) if low in (0, -np.inf) and high in (0, np.inf) else None
