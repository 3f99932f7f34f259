"""Finds the layers that have weights to quantize, and what each other node can do with int8 tensors."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping
from enum import Enum, auto

from armrt.ir import primitives
from armrt.ir.graph import Graph, Node, Value
from armrt.ir.primitives import Map
from armrt.ir.primitives.expression import operand, split_clamp
from armrt.quantization.products import NO_WEIGHTS, PRODUCTS, Precision, Product, floats_of, is_float, obstacle
from armrt.quantization.weights import BLOCK, Nearest, Table

Plan = Mapping[Node, Precision]
"""The precision of each product, table, loop and branch. FLOAT also keeps a map from using an integer kernel."""

_A, _B = operand(0), operand(1)
_MOST_COPIES = 1.2  # how far the weights may grow when layers that share some each get a copy


class Role(Enum):
    """What a node can do with int8 tensors."""

    PRODUCT = auto()
    CLAMP = auto()  # of a product that nothing else reads. Requantizing does it at no cost.
    TABLE = auto()  # any other function of such a product
    SUM = auto()
    GATE = auto()  # a product of elements
    MOVE = auto()  # which leaves the channels as they are
    REGROUP = auto()  # which joins channels, or picks some
    AVERAGE = auto()  # within each channel. The result is float.
    MAP = auto()  # which computes in float, and can read and write int8
    OTHER = auto()


INTEGER_MAPS = (Role.TABLE, Role.SUM, Role.GATE)


def has_channels(x: Value) -> bool:
    return is_float(x) and x.constant is None and x.rank > 0 and isinstance(x.shape[-1], int) and x.shape[-1] > 0


def commutes_with_scaling(op: Map) -> bool:
    return all(bound in (0, -math.inf, math.inf) for bound in split_clamp(op.expr)[1:])


def gate_index(node: Node) -> int:
    """Which operand of a product of elements is broadcast, if either is."""
    return int(node.inputs[0].shape == node.outputs[0].shape)


class Structure:
    """The graph, with the role of each node. It does not depend on the plan."""

    def __init__(self, graph: Graph, precision: Precision, nearest: Nearest | None = None) -> None:
        self.nearest = nearest or Nearest()
        self.graph, self.nodes = graph, [node for node in graph.nodes() if node.outputs]
        found = {node: obstacle(node) for node in self.nodes if isinstance(node.op, PRODUCTS)}
        found |= {node: NO_WEIGHTS for node in self.nodes if isinstance(node.op, primitives.Attention)}
        if precision is not Precision.INT8:
            depthwise = [node for node, why in found.items() if not why and Product(node).is_depthwise]
            found |= dict.fromkeys(depthwise, "a depthwise layer gains only from an int8 input")
        self.obstacles = {node: why for node, why in found.items() if why}
        self.products = {node: Product(node) for node, why in found.items() if not why}
        self.tables = {node: Table(node, self.nearest) for node in self.nodes if Table.is_read_by(node)}
        nested = {node: _inner_structures(node, precision, self.nearest) for node in self.nodes}
        self.nested = {node: inner for node, inner in nested.items() if inner}
        """The graphs inside each loop and branch, by field. No sample reaches them, so only weights are quantized."""
        self.shared = self._with_shared_weights()
        """The products that must all round their weights alike, or the model would not shrink."""
        self.fastest = {node: self._least_precision(x, precision) for node, x in self.products.items()}
        controls = [node for node, inner in self.nested.items() if any(x.fastest for x in inner.values())]
        self.fastest |= dict.fromkeys([*self.tables, *controls], Precision.DYNAMIC)
        self._uses = Counter([*graph.outputs, *(x for node in graph.nodes() for x in node.inputs)])
        self.roles: dict[Node, Role] = {}
        for node in self.nodes:
            self.roles[node] = Role.PRODUCT if node in self.products else self._role(node)

    def with_nested(self) -> list[Structure]:
        """This, and all those inside it."""
        return [self, *(x for inner in self.nested.values() for each in inner.values() for x in each.with_nested())]

    def origin(self, x: Value) -> Value:
        """The tensor whose stored values `x` holds, channel for channel."""
        while x.node and self.roles[x.node] is Role.MOVE:
            x = x.node.inputs[0]
        return x

    def weight_count(self, node: Node) -> int:
        """How many weights a node of the plan has."""
        if node not in self.nested:
            return int((self.products.get(node) or self.tables[node]).weights.type.size)
        return sum(inner.weight_count(x) for inner in self.nested[node].values() for x in inner.fastest)

    def _with_shared_weights(self) -> set[Node]:
        weights = [product.weights for product in self.products.values()]
        sizes, readers = {x.constant: x.type.size for x in weights}, Counter(x.constant for x in weights)
        if sum(x.type.size for x in weights) <= _MOST_COPIES * sum(sizes.values()):
            return set()
        return {node for node, x in self.products.items() if readers[x.weights.constant] > 1 and not x.is_depthwise}

    def _least_precision(self, product: Product, asked: Precision) -> Precision:
        if asked is Precision.INT4:
            return asked if product.is_matmul and product.depth >= BLOCK else Precision.DYNAMIC
        return Precision.DYNAMIC if product.node in self.shared else asked

    def _role(self, node: Node) -> Role:
        op, inputs, y = node.op, node.inputs, node.outputs[0]
        if len(node.outputs) > 1 or not has_channels(y):
            return Role.OTHER
        if isinstance(op, Map):
            return self._role_of_map(op, node)
        if isinstance(op, primitives.Concat):
            return Role.REGROUP if op.axis == y.rank - 1 and all(map(has_channels, inputs)) else Role.OTHER
        if not inputs or not has_channels(inputs[0]):
            return Role.OTHER
        keeps_channels = inputs[0].shape[-1] == y.shape[-1]
        match op:
            case primitives.Slice():
                return Role.MOVE if keeps_channels and op.steps[-1] == 1 else Role.REGROUP
            case primitives.Reshape() if keeps_channels:
                return Role.MOVE
            case primitives.Transpose() if op.axes[-1] == y.rank - 1:
                return Role.MOVE
            case primitives.Pad() if keeps_channels and inputs[1].constant and floats_of(inputs[1]) == 0:
                return Role.MOVE
            case primitives.Pool() | primitives.Resize():
                return Role.MOVE if op.kind in ("max", "nearest") else Role.AVERAGE
            case primitives.Reduce() if op.kind in ("sum", "mean") and y.rank - 1 not in op.axes:
                return Role.AVERAGE
        return Role.OTHER

    def _role_of_map(self, op: Map, node: Node) -> Role:
        inputs, y, inner = node.inputs, node.outputs[0], split_clamp(op.expr)[0]
        if len(inputs) == 1 and inputs[0].node in self.products and self._uses[inputs[0]] == 1:
            return Role.CLAMP if inner is _A else Role.TABLE
        if len(inputs) != 2 or not all(map(has_channels, inputs)):
            return Role.MAP
        makers = [self.origin(x).node for x in inputs]
        if any(maker and self.roles[maker] is Role.REGROUP for maker in makers):
            return Role.MAP
        if inner in (_A + _B, _B + _A, _A - _B, _B - _A) and inputs[0].shape[-1] == inputs[1].shape[-1]:
            return Role.SUM
        is_gate = inner in (_A * _B, _B * _A) and inputs[1 - gate_index(node)].shape == y.shape
        return Role.GATE if is_gate else Role.MAP


def _inner_structures(node: Node, precision: Precision, nearest: Nearest) -> dict[str, Structure]:
    precision = Precision.DYNAMIC if precision is Precision.INT8 else precision
    return {
        name: Structure(field, precision, nearest) for name, field in vars(node.op).items() if isinstance(field, Graph)
    }
