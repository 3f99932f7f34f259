"""Moves transposes forwards until they cancel, so that a channels-first network runs channels last.

Reshapes and transposes are not built as they are met, but gathered into views. An operator that can
work in any order of axes is applied in the order that its input is stored in, and its result is a
view again. A view is built as nodes only for the other operators, and for the outputs.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import TypeVar

from armrt._support.records import replace
from armrt.ir import primitives
from armrt.ir.graph import Graph, Node, Op, Value, label
from armrt.ir.sizes import is_dynamic, magnitude, typical
from armrt.ir.tensor import Shape
from armrt.passes.rewrite import count_uses
from armrt.passes.view import View, inverse, moves_freely, reshape

_Item = TypeVar("_Item")

_SHRINKING = (primitives.Reduce, primitives.ArgReduce)
_BEST_ON_LAST_AXES = (primitives.Softmax, primitives.Normalize, primitives.CumSum)
_ORDER_FREE = (
    primitives.Map,
    primitives.Reinterpret,
    primitives.Concat,
    primitives.Slice,
    primitives.Pad,
    *_SHRINKING,
    *_BEST_ON_LAST_AXES,
)


def settle_layout(graph: Graph) -> None:
    """Changes a graph in place."""
    nodes = graph.nodes()
    layout = _Layout(graph, nodes)
    for node in nodes:
        layout.visit(node)
    graph.outputs = [layout.real(x) for x in graph.outputs]


def _laid_out_inputs(node: Node) -> Sequence[Value]:
    """The inputs whose axes are those of the result, if the node can work in any order of them."""
    if not all(map(moves_freely, (*node.inputs, *node.outputs))):
        return ()
    if isinstance(node.op, primitives.Gather):
        return node.inputs[:1] if node.inputs[1].shape[1:] == (1,) else ()
    if isinstance(node.op, primitives.Pad):
        return node.inputs[:1]
    return node.inputs if isinstance(node.op, _ORDER_FREE) else ()


def _in_order(op: Op, order: Shape) -> Op:
    """`op`, for inputs and a result that are transposed by `order`."""

    def pick(items: Sequence[_Item]) -> tuple[_Item, ...]:
        return tuple(items[axis] for axis in order)

    if isinstance(
        op, primitives.Concat | primitives.Softmax | primitives.ArgReduce | primitives.CumSum | primitives.Gather
    ):
        return replace(op, axis=order.index(op.axis))
    if isinstance(op, primitives.Reduce | primitives.Normalize):
        return replace(op, axes=tuple(sorted(map(order.index, op.axes))))
    if isinstance(op, primitives.Slice):
        return primitives.Slice(pick(op.starts), pick(op.steps), pick(op.shape))
    return primitives.Pad(pick(op.pads)) if isinstance(op, primitives.Pad) else op


def _promising(nodes: Sequence[Node]) -> set[Node]:
    """The nodes past which a transpose could go on to meet another, or to shrink."""
    found: set[Node] = set()
    for node in reversed(nodes):
        if isinstance(node.op, (primitives.Transpose, *_SHRINKING)):
            found.add(node)
        if node in found:
            sources = (x.node for x in node.inputs if x.node)
            found.update(x for x in sources if isinstance(x.op, (primitives.Reshape, primitives.Gather, *_ORDER_FREE)))
    return found


class _Layout:
    def __init__(self, graph: Graph, nodes: Sequence[Node]) -> None:
        self._uses = count_uses(graph, nodes)
        self._promising = _promising(nodes)
        self._views: dict[Value, View] = {}
        self._reordered: dict[Hashable, Value] = {}

    def visit(self, node: Node) -> None:
        op = node.op
        if isinstance(op, primitives.Transpose) and moves_freely(node.inputs[0]):
            self._views[node.outputs[0]] = self._view(node.inputs[0]).transposed(op.axes)
        elif isinstance(op, primitives.Reshape) and moves_freely(node.inputs[0]):
            self._views[node.outputs[0]] = self._reshaped(node.inputs[0], op.shape)
        elif any(x in self._views for x in node.inputs):
            if (order := self._better_order(node)) is not None:
                self._apply_in_order(node, order)
            else:
                if isinstance(op, primitives.MatMul):
                    self._reorder_weights(node)
                node.inputs = tuple(map(self.real, node.inputs))

    def real(self, x: Value) -> Value:
        """`x`, with any view of it built as nodes."""
        return self._built(self._views[x], x) if x in self._views else x

    def _built(self, view: View, source: Value) -> Value:
        key = (view.base, view.runs)
        if key not in self._reordered:
            self._reordered[key] = view.reordered()
        result = reshape(self._reordered[key], view.shape)
        label([result], source.node.layers if source.node else ())
        return result

    def _view(self, x: Value) -> View:
        return self._views.get(x) or View.of(x)

    def _reshaped(self, x: Value, shape: Shape) -> View:
        view = self._view(x)
        if view.shape == shape:
            return view
        if reshaped := view.reshaped(shape) or View.of(self.real(x)).reshaped(shape):
            return reshaped
        result = primitives.Reshape(shape)(self.real(x))  # only a check at run time tells that the sizes agree
        label([result], x.node.layers if x.node else ())
        return View.of(result)

    def _better_order(self, node: Node) -> Shape | None:
        """The order of axes to work in, unless the node's own is as good."""
        if not (laid_out := _laid_out_inputs(node)):
            return None
        output = node.outputs[0]
        inputs = [x for x in dict.fromkeys(laid_out) if x.rank == output.rank and not x.constant]
        permuted = [x for x in inputs if x in self._views and self._views[x].moves_data]
        if node not in self._promising:
            saved = sum(x.type.nbytes for x in permuted if self._uses[x] == node.inputs.count(x))
            if typical(saved) < typical(output.type.nbytes) or isinstance(node.op, _BEST_ON_LAST_AXES):
                return None
        if not inputs:
            return None
        order = self._view(max(permuted or inputs, key=lambda x: typical(x.type.size))).order
        return None if order == tuple(range(output.rank)) else order

    def _apply_in_order(self, node: Node, order: Shape) -> None:
        laid_out = _laid_out_inputs(node)
        views = (self._reshaped(x, (1,) * (len(order) - x.rank) + x.shape).transposed(order) for x in laid_out)
        inputs = [*map(self._built, views, laid_out), *map(self.real, node.inputs[len(laid_out) :])]
        wanted = tuple([node.outputs[0].shape[axis] for axis in order])
        result = reshape(_in_order(node.op, order)(*inputs), wanted)
        label([result], node.layers)
        self._views[node.outputs[0]] = View.of(result).transposed(inverse(order))

    def _reorder_weights(self, node: Node) -> None:
        """Where a product takes a flattened transpose, shuffles the rows of its weights instead."""
        x, weights, *bias = node.inputs
        view = self._views.get(x)
        if (
            view is None
            or is_dynamic(view.axes[-1])
            or not weights.constant
            or weights.rank != 2
            or not weights.type.size
        ):
            return
        *rows, depth = view.axes
        stored = sorted(depth, key=lambda run: magnitude(run.stride), reverse=True)
        plain = View(view.base, (*rows, tuple(stored)))
        if view.moves_data and not plain.moves_data and (weights.quant is None or weights.quant.axis != 0):
            split = primitives.Reshape((*(run.size for run in depth), weights.shape[1]))(weights)
            shuffled = primitives.Transpose((*map(depth.index, stored), len(depth)))(split)
            node.inputs = (self._built(plain, x), primitives.Reshape(weights.shape)(shuffled), *bias)
