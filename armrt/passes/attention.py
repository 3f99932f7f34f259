"""Finds attention in the products, maps and softmax that exporters write for it.

It runs before the layout pass, while heads are still laid out as the exporter had them.
"""

from __future__ import annotations

import math

import numpy as np

from armrt._support.records import NamedTuple, replace
from armrt.ir.graph import Node, Value, constant
from armrt.ir.primitives import Attention, Map, MatMul, Reshape, Slice, Softmax, Transpose, elementwise
from armrt.ir.primitives.attention import HEADS_FIRST
from armrt.ir.primitives.expression import Expr, Kind, call, evaluate, number, operand, walk
from armrt.ir.tensor import FLOAT32, Shape
from armrt.passes.maps import tidy_map
from armrt.passes.rewrite import Uses, only_input, rule
from armrt.passes.view import reshape, view_behind

_SWALLOWS_SCORES = -1e30  # a score plus a number this low is that number, so adding it equals selecting it
_MOST_STEPS = 8  # between the first product and the softmax
_SWAP_HEADS = (0, 2, 1, 3)


class _Scores(NamedTuple):
    """`softcap(q @ keys * scale) + mask`. The mask broadcasts to `shape`, which may group the leading axes anew."""

    q: Value
    keys: Value
    shape: Shape
    scale: float = 1.0
    softcap: float = 0.0
    mask: Value | None = None

    def times(self, factor: float) -> _Scores | None:
        if self.softcap and factor <= 0:
            return None
        mask = self.mask and elementwise(lambda element: element * factor, self.mask)
        return self._replace(scale=self.scale * factor, softcap=self.softcap * factor, mask=mask)

    def plus(self, mask: Value, shape: Shape) -> _Scores | None:
        if self.mask is None:
            return self._replace(mask=mask, shape=shape)
        return self._replace(mask=elementwise(lambda a, b: a + b, self.mask, mask)) if shape == self.shape else None


def _is_float32(*values: Value) -> bool:
    return all(x.dtype == FLOAT32 for x in values)


def _regrouped(x: Value, uses: Uses) -> Value:
    """Looks through a reshape that changes only the leading axes, if nothing else reads its input."""
    source = only_input(x, Reshape)
    return source if source and uses[source] == 1 and source.shape[-2:] == x.shape[-2:] else x


def _scores(x: Value, uses: Uses, steps: int = _MOST_STEPS) -> _Scores | None:
    """Matches `x` as a matrix product that is then scaled, capped or masked. `x` must have one reader."""
    x = _regrouped(x, uses)
    node = x.node
    if node is None or not steps or not _is_float32(x):
        return None
    if isinstance(node.op, MatMul):
        q, keys, *bias = node.inputs
        return _Scores(q, keys, x.shape, mask=next(iter(bias), None)) if _is_float32(*node.inputs) else None
    if isinstance(node.op, Map):
        for index, source in enumerate(node.inputs):
            if source.shape == x.shape and uses[source] == 1 and (inner := _scores(source, uses, steps - 1)):
                return _through(node.op.expr, operand(index), inner, node)
    return None


def _through(expr: Expr, source: Expr, scores: _Scores, node: Node) -> _Scores | None:
    """The result of `expr`, a part of a map, whose input `source` is these scores."""
    if expr is source:
        return scores
    reading = [place for place, part in enumerate(expr.operands) if source in walk(part)]
    if len(reading) != 1 or expr.kind != Kind.FLOAT32:
        return None
    place = reading[0]
    inner, other = _through(expr.operands[place], source, scores, node), expr.operands[0 if place else -1]

    def masked(mask: Expr) -> _Scores | None:
        read = {int(part.value) for part in walk(mask) if part.name == "input"}
        unread = constant(0, FLOAT32)  # or the mask would take the shape of the scores
        op, inputs = tidy_map(Map(mask), mask, [x if i in read else unread for i, x in enumerate(node.inputs)])
        return inner and inner.plus(op(*inputs), node.outputs[0].shape)

    if inner is None:
        return None
    if expr.name in ("mul", "div") and place == 0 and other.name == "number" and 0 < abs(other.value) < math.inf:
        return inner.times(other.value if expr.name == "mul" else 1 / other.value)
    if expr.name == "tanh" and not inner.softcap and inner.mask is None:
        return inner._replace(softcap=1.0)
    if expr.name == "add" or (expr.name == "sub" and place == 0):
        return masked(other if expr.name == "add" else -other)
    if expr.name == "select" and place:
        condition, lowest = expr.operands[0], expr.operands[3 - place]
        if lowest.name == "number" and lowest.value <= _SWALLOWS_SCORES and inner.mask is None:
            return masked(call("select", condition, *((0.0, lowest) if place == 1 else (lowest, 0.0))))
    return None


def _replaces_nan(op: Map) -> bool:
    """Whether a map is `where(isnan(x), 0, x)`, which exporters spell in several ways."""
    x = operand(0)
    if op.expr.name != "select" or {op.expr.operands[1], op.expr.operands[2]} != {x, number(0.0)}:
        return False
    condition = walk(op.expr.operands[0])
    if any(x in part.operands and part is not call("equal", x, x) for part in condition):
        return False
    return np.array_equal(evaluate(op.expr, [np.array([np.nan, 1])]), [0, 1])


def _weights(x: Value, uses: Uses) -> tuple[_Scores, bool] | None:
    """The scores of which `x` is the softmax, and whether a row that sees nothing becomes zeros."""
    if uses[x] != 1:
        return None
    x = _regrouped(x, uses)
    guarded = only_input(x, Map)
    is_guarded = bool(guarded and uses[guarded] == 1 and isinstance(x.op, Map) and _replaces_nan(x.op))
    x = _regrouped(guarded, uses) if guarded and is_guarded else x
    source = only_input(x, Softmax)
    if source is None or x.op != Softmax(x.rank - 1) or uses[source] != 1:
        return None
    scores = _scores(source, uses)
    return scores and (scores, is_guarded)


def _unscaled(x: Value) -> tuple[Value, float]:
    """`x` without a factor that a map gave it, perhaps before some reshapes and transposes; and that factor."""
    if x.node is None or len(x.node.inputs) != 1 or not _is_float32(source := x.node.inputs[0]):
        return x, 1.0
    op = x.node.op
    if isinstance(op, Reshape | Transpose):
        inner, factor = _unscaled(source)
        return (x if inner is source else op(inner)), factor
    if isinstance(op, Map) and op.expr.name in ("mul", "div") and op.expr.operands[0] is operand(0):
        literal = op.expr.operands[1]
        if literal.name == "number" and 1e-6 < abs(literal.value) < 1e6:
            return source, literal.value if op.expr.name == "mul" else 1 / literal.value
    return x, 1.0


def _swap_last(x: Value) -> Value:
    return Transpose((*range(x.rank - 2), x.rank - 1, x.rank - 2))(x)


def _repetition(x: Value) -> tuple[Value, int, int] | None:
    """If `x` broadcasts a tensor along one axis: that tensor, the count of copies, and the elements in each."""
    source, op = only_input(x, Slice), x.op
    if source is None or not isinstance(op, Slice):
        return None
    axes = zip(op.starts, op.steps, op.shape, source.shape, strict=True)
    changed = [
        axis
        for axis, (start, step, size, own) in enumerate(axes)
        if size != own or (own != 1 and (start, step) != (0, 1))
    ]
    if len(changed) != 1 or source.shape[changed[0]] != 1:
        return None
    return source, op.shape[changed[0]], math.prod(op.shape[changed[0] + 1 :])


def _ungrouped(x: Value) -> Value:
    """[batch, groups, keys, size], if the heads of `x` only repeat those. Otherwise it is `x`."""
    view = view_behind(x)
    found = view and _repetition(view.base)
    if not view or not found:
        return x
    source, copies, each = found
    for order in (HEADS_FIRST, _SWAP_HEADS):
        stored, heads = view.transposed(order), order[1]
        shape = stored.shape
        if not stored.moves_data and each == math.prod(shape[heads + 1 :]) and shape[heads] % copies == 0:
            return Transpose(order)(Reshape((*shape[:heads], shape[heads] // copies, *shape[heads + 1 :]))(source))
    return x


def _batch_and_heads(leading: Shape, q: Value) -> tuple[int, int]:
    """Where one axis holds both, it is divided as the queries are stored, so that their transposes cancel."""
    if len(leading) > 1:
        return math.prod(leading[:-1]), leading[-1]
    view = view_behind(q)
    if view is None or not view.moves_data or view.shape[:-2] != leading or not leading:
        return math.prod(leading), 1
    return math.prod(run.size for run in view.axes[0][:-1]), view.axes[0][-1].size


def _attend(weights: tuple[_Scores, bool], v: Value) -> Value | None:
    """[batch, heads, queries, size]. It is None where the operands broadcast in a way that `Attention` does not."""
    scores, is_guarded = weights
    (q, q_factor), (keys, key_factor) = _unscaled(scores.q), _unscaled(scores.keys)
    leading = scores.shape[:-2]
    batch, heads = _batch_and_heads(leading, q)

    def as_heads(x: Value) -> Value | None:
        if len(leading) == 2 and x.shape[:-2] == (batch, 1):
            return x
        return reshape(x, (batch, heads, *x.shape[-2:])) if math.prod(x.shape[:-2]) == batch * heads else None

    queries, k, values = map(as_heads, (q, _swap_last(keys), v))
    if not (queries and k and values) or keys.constant or v.constant:  # constants are better packed, for a product
        return None
    if queries.shape[1] != heads or k.shape[1] != values.shape[1]:
        return None
    if (grouped := (_ungrouped(k), _ungrouped(values)))[0].shape[1] == grouped[1].shape[1]:
        k, values = grouped
    masks = []
    if scores.mask:
        *own, rows, columns = (1,) * (len(scores.shape) - scores.mask.rank) + scores.mask.shape
        shared = (math.prod(own[:-1]), own[-1]) if len(own) > 1 else (1, 1) if math.prod(own) == 1 else (batch, heads)
        if shared[0] not in (batch, 1):
            return None
        masks.append(reshape(scores.mask, (*shared, rows, columns)))
    op = Attention(
        scores.scale * q_factor * key_factor, scores.softcap, zero_if_masked=is_guarded, has_mask=bool(masks)
    )
    return Transpose(_SWAP_HEADS)(op(Transpose(_SWAP_HEADS)(queries), k, values, *masks))


@rule(MatMul)
def fuse(op: MatMul, node: Node, uses: Uses) -> Value | None:
    """`softmax(...) @ v`, or the transpose of it that YOLO's blocks compute."""
    if len(node.inputs) > 2 or not _is_float32(*node.inputs):
        return None
    (a, b), output = node.inputs, node.outputs[0]
    is_swapped = b.op == _swap_last(b).op and uses[b] == 1 and not _weights(a, uses)
    shares, v = (only_input(b, Transpose), _swap_last(a)) if is_swapped else (a, b)
    weights = shares and shares.shape[:-2] == output.shape[:-2] and _weights(shares, uses)
    result = _attend(weights, v) if weights else None
    if result is None:
        return None
    return reshape(_swap_last(result) if is_swapped else result, output.shape)


def _as_stored(x: Value, axes: Shape) -> tuple[Value, Shape]:
    """Keys or values, and their order of axes, without any transposes behind them that leave the last axis alone."""
    view = view_behind(x)
    if view is None or view.order[3] != 3 or (stored := view.transposed(view.order)).moves_data:
        return x, axes
    if x is view.base or only_input(x, Reshape) is view.base:
        return x, axes
    return stored.build(), tuple(map(view.order.index, axes))


@rule(Attention)
def read_in_place(op: Attention, node: Node, uses: Uses) -> Value | None:
    """Folds transposes of the keys and values into the operator, or the layout pass might transpose a whole cache."""
    q, k, v, *others = node.inputs
    (keys, key_axes), (values, value_axes) = _as_stored(k, op.key_axes), _as_stored(v, op.value_axes)
    if keys is k and values is v:
        return None
    return replace(op, key_axes=key_axes, value_axes=value_axes)(q, keys, values, *others)
