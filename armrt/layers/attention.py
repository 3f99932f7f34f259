"""Attention and the rotary embedding. `ir.primitives.attention` defines both."""

from __future__ import annotations

import math
from functools import reduce as fold

from armrt._support.records import NamedTuple
from armrt.errors import require
from armrt.ir.graph import Value
from armrt.ir.primitives import Attention, Rotary, convert
from armrt.ir.primitives.attention import UNLIMITED
from armrt.ir.tensor import BOOL, FLOAT64, INT32, float_dtype
from armrt.layers.activations import clamp, tanh
from armrt.layers.arithmetic import add, div, equal, greater_equal, less, less_equal, mul, select, sub
from armrt.layers.creation import arange
from armrt.layers.indexing import gather
from armrt.layers.movement import broadcast_to, concat, expand_dims, move_axis, reshape, stack, transpose
from armrt.layers.operands import present
from armrt.layers.products import matmul
from armrt.layers.reduction import reduce, softmax
from armrt.layers.sizes import listed
from armrt.layers.slicing import split, unstack

CAUSAL = (UNLIMITED, 0)
_MOST_POSITIONS = (1 << 31) - 1


def _as_int32(positions: Value) -> Value:
    """Clamps before the cast, so that a position that is out of range cannot wrap back into range."""
    require(positions.dtype.kind in "iu" and not positions.quant, f"the positions are {positions.type}, not integers")
    return (
        positions if positions.dtype == INT32 else convert(clamp(positions, -_MOST_POSITIONS, _MOST_POSITIONS), INT32)
    )


def spans_of(first: Value | int, count: Value | int, batch: int) -> Value:
    """The position of the first query and the number of keys, each a size or a vector [batch]."""
    parts = (_as_int32(x) if isinstance(x, Value) else listed((x,), INT32) for x in (first, count))
    return stack([broadcast_to(x, (batch,)) for x in parts], 1)


def plan_attention(
    q: Value,
    k: Value,
    v: Value,
    mask: Value | None = None,
    spans: Value | None = None,
    *,
    scale: float | None = None,
    softcap: float = 0.0,
    window: tuple[int, int] = (UNLIMITED, UNLIMITED),
    zero_if_masked: bool = False,
) -> tuple[Attention, list[Value]]:
    """The operator and its inputs, for q [batch, queries, heads, size], and k and v [batch, groups, keys, size].

    A mask of bools is true where a key is seen. The scale is `1 / sqrt(size)` by default.
    """
    if mask is not None:
        require(mask.rank <= 4, f"the mask is {mask.type}, and may have at most four axes")
        mask = expand_dims(select(mask, 0.0, -math.inf) if mask.dtype == BOOL else mask, range(4 - mask.rank))
    scale = max(int(q.shape[-1]), 1) ** -0.5 if scale is None else scale
    op = Attention(scale, max(softcap, 0.0), window, zero_if_masked, mask is not None, spans is not None)
    return op, present(q, k, v, mask, spans)


class AttentionSteps(NamedTuple):
    """What attention computes on its way, each [batch, heads, queries, keys], and its result."""

    scaled: Value
    capped: Value
    masked: Value
    weights: Value
    result: Value


def _by_group(a: Value, b: Value) -> Value:
    """A product in which each head of `b` serves a group of neighbouring heads of `a`."""
    (batch, heads, rows, depth), groups = a.shape, b.shape[1]
    product = matmul(reshape(a, (batch, groups, heads // groups * rows, depth)), b)
    return reshape(product, (batch, heads, rows, b.shape[3]))


def attention_steps(op: Attention, inputs: list[Value]) -> AttentionSteps:
    """`op` from simpler primitives, for whatever needs the scores or has no kernel for it."""
    op.infer([x.type for x in inputs])
    q, k, v = move_axis(inputs[0], 2, 1), transpose(inputs[1], op.key_axes), transpose(inputs[2], op.value_axes)
    queries, keys = q.shape[2], k.shape[2]
    scaled = mul(_by_group(q, move_axis(k, 2, 3)), op.scale)
    capped = mul(tanh(div(scaled, op.softcap)), op.softcap) if op.softcap > 0 else scaled

    spans = inputs[-1] if op.has_spans else spans_of(keys - queries, keys, 1)
    first, count = split(expand_dims(spans, (2, 3)), 2, 1)
    ahead = sub(arange(0, keys), add(expand_dims(arange(0, queries), 1), first))
    rules = [less(arange(0, keys), count)] if op.has_spans else []
    rules += [greater_equal(ahead, -op.window[0])] if op.window[0] != UNLIMITED else []
    rules += [less_equal(ahead, op.window[1])] if op.window[1] != UNLIMITED else []
    masked = fold(add, [*inputs[3 : 3 + op.has_mask], *(select(rule, 0.0, -math.inf) for rule in rules)], capped)

    weights = softmax(masked)
    if op.zero_if_masked:
        weights = select(equal(reduce(masked, "max", -1, keepdims=True), -math.inf), 0.0, weights)
    return AttentionSteps(scaled, capped, masked, weights, move_axis(_by_group(weights, v), 1, 2))


def attend(op: Attention, inputs: list[Value]) -> Value:
    """Applies what `plan_attention` gave. The primitive is float32, so float64 takes the steps."""
    return attention_steps(op, inputs).result if inputs[0].dtype == FLOAT64 else op(*inputs)


def rotary(x: Value, cosines: Value, sines: Value, positions: Value, *, interleaved: bool = False) -> Value:
    """Rotates the first pairs of each row of x [..., size] by tables [positions, pairs].

    The positions broadcast to the rows of `x`.
    """
    require(cosines.rank == 2, f"the cosines are {cosines.type}, not [positions, pairs]")
    op, positions = Rotary(2 * int(cosines.shape[1]), interleaved), broadcast_to(_as_int32(positions), x.shape[:-1])
    return rotary_steps(op, x, cosines, sines, positions) if x.dtype == FLOAT64 else op(x, cosines, sines, positions)


def rotary_steps(op: Rotary, x: Value, cosines: Value, sines: Value, positions: Value) -> Value:
    """`op` from simpler primitives."""
    half, pair_axis = op.size // 2, -1 if op.interleaved else -2

    def pairs(rows: Value) -> list[Value]:
        if rows.shape[-1] == half:
            return [rows, rows]
        return unstack(reshape(rows, rows.shape[:-1] + ((half, 2) if op.interleaved else (2, half))), pair_axis)

    places = select(less(positions, 0), _MOST_POSITIONS, positions)  # a gather would count from the end
    rotated, kept = split(convert(x, float_dtype(x.type)), (op.size, -1), -1)
    (a, b), cos, sin = pairs(rotated), pairs(gather(cosines, places)), pairs(gather(sines, places))
    both = [sub(mul(a, cos[0]), mul(b, sin[0])), add(mul(b, cos[1]), mul(a, sin[1]))]
    return concat([reshape(stack(both, pair_axis), rotated.shape), kept], -1)
