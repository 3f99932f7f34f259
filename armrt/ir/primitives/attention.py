"""Attention, and the rotary embedding that goes with it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from armrt.errors import require
from armrt.ir.graph import Op
from armrt.ir.sizes import either, equal, every, same_shape
from armrt.ir.tensor import INT32, Array, Shape, TensorType

UNLIMITED = -1
HEADS_FIRST = (0, 1, 2, 3)
OUTSIDE_ROTARY_TABLE = "a position is outside the rotary table; the sequence may be longer than the model allows"


def _is_int32(tensor: TensorType, shape: Shape) -> object:
    return tensor.dtype == INT32 and not tensor.quant and same_shape(tensor.shape, shape)


class Attention(Op):
    """`softmax(cap(scale * q kᵀ) + mask) v` for each head, as float32 [batch, queries, heads, value size].

    The inputs are:

    - q [batch, queries, heads, size].
    - k and v, which are [batch, groups, keys, size] once transposed by `key_axes` and `value_axes`.
      Each group serves `heads / groups` neighbouring heads.
    - If `has_mask`, floats that broadcast to [batch, heads, queries, keys].
    - If `has_spans`, int32 [batch, 2]: the position of the first query among the keys, and how many of the
      keys count. Otherwise all count, and the last query is at the last key.

    A query sees `window[0]` keys before its own position and `window[1]` after it, so causal attention is
    `(UNLIMITED, 0)`. One that sees no key gives NaN, as softmax does, unless `zero_if_masked`.
    If there are no keys at all, the result is an empty sum: zeros.
    """

    scale: float
    softcap: float = 0.0
    """If it is positive, `cap(x)` is `softcap * tanh(x / softcap)`."""
    window: tuple[int, int] = (UNLIMITED, UNLIMITED)
    zero_if_masked: bool = False
    has_mask: bool = False
    has_spans: bool = False
    key_axes: Shape = HEADS_FIRST
    value_axes: Shape = HEADS_FIRST

    def infer(self, inputs: Sequence[TensorType]) -> Sequence[TensorType]:
        require(len(inputs) == 3 + self.has_mask + self.has_spans, "it has the wrong number of inputs")
        q, k, v, *others = inputs
        require(all(len(x.shape) == 4 and x.is_real for x in (q, k, v)), "q, k and v must be floats of four axes")
        for axes in (self.key_axes, self.value_axes):
            require(sorted(axes[:3]) == [0, 1, 2] and axes[3:] == (3,), f"{list(axes)} is no order of axes for heads")
        require(min(self.window) >= UNLIMITED, "the window is negative")
        batch, queries, heads, size = q.shape
        key_batch, groups, keys, key_size = (k.shape[axis] for axis in self.key_axes)
        require(
            same_shape((key_batch, key_size), (batch, size)), "the keys and the queries differ in batch or in head size"
        )
        value_shape = tuple(v.shape[axis] for axis in self.value_axes)
        require(
            same_shape(value_shape[:3], (batch, groups, keys)),
            "the keys and the values differ in batch, heads or length",
        )
        require(groups > 0, "there are no key heads")
        require(equal(heads % groups, 0), f"{heads} query heads do not divide among {groups} key heads")
        if self.has_mask:
            mask, scores = others[0], (batch, heads, queries, keys)
            require(mask.is_real and len(mask.shape) == 4, "the mask must be floats of four axes")
            fits = every(
                either(equal(own, 1), equal(own, wanted)) for own, wanted in zip(mask.shape, scores, strict=True)
            )
            require(fits, f"the mask does not broadcast to {list(scores)}")
        if self.has_spans:
            require(_is_int32(others[-1], (batch, 2)), "the spans must be int32 [batch, 2]")
        return [TensorType((batch, queries, heads, value_shape[3]))]

    def evaluate(self, inputs: Sequence[Array]) -> Sequence[Array]:
        q, k, v, *others = inputs
        q, k, v = q.transpose(0, 2, 1, 3), k.transpose(self.key_axes), v.transpose(self.value_axes)
        k, v = (np.repeat(x, q.shape[1] // x.shape[1], 1).astype(np.float64) for x in (k, v))
        scores = q @ k.swapaxes(2, 3) * self.scale
        if self.softcap > 0:
            scores = np.tanh(scores / self.softcap) * self.softcap
        if self.has_mask:  # in float32, where a mask of the lowest float swallows the score
            scores = (scores.astype(np.float32) + others[0]).astype(np.float64)
        queries, keys = scores.shape[2:]
        spans = others[-1] if self.has_spans else np.array([[keys - queries, keys]])
        scores = np.where(self._visible(spans, queries, keys), scores, -np.inf)
        largest = scores.max(3, keepdims=True, initial=-np.inf)
        powers = np.exp(scores - largest)
        result = powers @ v / powers.sum(3, keepdims=True)
        return [np.where(self.zero_if_masked & (largest == -np.inf) | (keys == 0), 0, result).transpose(0, 2, 1, 3)]

    def _visible(self, spans: Array, queries: int, keys: int) -> Array:
        first, count = spans.astype(np.int64).T[:, :, None, None, None]
        ahead = np.arange(keys) - (first + np.arange(queries)[:, None])
        before, after = (np.inf if reach == UNLIMITED else reach for reach in self.window)
        visible: Array = (np.arange(keys) < count) & (ahead >= -before) & (ahead <= after)
        return visible

    def multiply_adds(self, inputs: Sequence[TensorType], outputs: Sequence[TensorType]) -> int:
        return (inputs[0].size + outputs[0].size) * inputs[1].shape[self.key_axes[2]]


class Rotary(Op):
    """Rotates pairs among the first `size` elements of each row of x [..., n], and keeps the rest. It gives float32.

    The inputs are x, cosines, sines, and int32 positions [...], which pick a row of both tables for each row of x.
    A pair (a, b) becomes (a cos - b sin, b cos + a sin). Its elements are neighbours if `interleaved`, and
    otherwise `size / 2` apart. The tables have a column for each pair, or for each of the `size` elements.
    """

    size: int
    interleaved: bool = False

    def infer(self, inputs: Sequence[TensorType]) -> Sequence[TensorType]:
        x, cosines, sines, positions = inputs
        require(x.is_real and cosines.is_real and sines.is_real, "the input and the tables must be float or quantized")
        require(self.size > 0 and self.size % 2 == 0, f"{self.size} elements do not make pairs")
        require(x.shape and self.size <= x.shape[-1], f"a head has fewer than {self.size} elements")
        require(same_shape(cosines.shape, sines.shape), "the cosines and the sines differ in shape")
        fits = either(*(same_shape(cosines.shape[1:], (columns,)) for columns in (self.size // 2, self.size)))
        require(fits, f"the tables need {self.size // 2} columns")
        require(_is_int32(positions, x.shape[:-1]), "each row needs one int32 position")
        return [TensorType(x.shape)]

    def evaluate(self, inputs: Sequence[Array]) -> Sequence[Array]:
        x, cosines, sines, positions = inputs
        require(((positions >= 0) & (positions < len(cosines))).all(), OUTSIDE_ROTARY_TABLE)
        half = self.size // 2
        a, b = (
            (slice(0, self.size, 2), slice(1, self.size, 2))
            if self.interleaved
            else (slice(half), slice(half, self.size))
        )
        for_a, for_b = (a, b) if cosines.shape[1] == self.size else (slice(None), slice(None))
        cos, sin, result = cosines[positions], sines[positions], x.copy()
        result[..., a] = x[..., a] * cos[..., for_a] - x[..., b] * sin[..., for_a]
        result[..., b] = x[..., b] * cos[..., for_b] + x[..., a] * sin[..., for_b]
        return [result]
