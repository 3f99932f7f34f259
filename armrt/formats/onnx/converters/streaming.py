"""Layers of language and speech models that take their state from the last call, and give it for the next."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from armrt import layers
from armrt._support.limits import MOST_ELEMENTS
from armrt.errors import require
from armrt.formats.onnx.converters.operands import along, positions, unquantized
from armrt.formats.onnx.converters.table import OutputCount, converter
from armrt.formats.onnx.converters.window import conv
from armrt.ir.graph import Value


@converter("TensorScatter")
def tensor_scatter(
    cache: Value,
    update: Value,
    starts: Value | None = None,
    *,
    axis: int = -2,
    mode: Literal["linear", "circular"] = "linear",
) -> Value:
    axis = layers.axis_of(axis, cache.rank)
    require(axis > 0 and update.rank == cache.rank, f"{update.type} is no update of {cache.type} along axis {axis}")
    shape = update.shape[: axis + 1]
    *leading, times = (positions(size, place, axis + 1) for place, size in enumerate(shape))
    if starts and mode == "linear":  # a scatter would count a negative start from the end, and refuses one past it
        starts = layers.select(layers.less(starts, 0), MOST_ELEMENTS, starts)
    times = layers.add(times, along(starts, 0, axis + 1)) if starts else times
    times = layers.mod(times, cache.shape[axis]) if mode == "circular" else times
    places = layers.stack([layers.broadcast_to(part, shape) for part in (*leading, times)], -1)
    return layers.scatter_nd(unquantized(cache), places, update)


@converter("CausalConvWithState")
def causal_conv(
    x: Value,
    weights: Value,
    bias: Value | None = None,
    past: Value | None = None,
    *,
    dilation: int = 1,
    activation: Literal["none", "silu", "swish"] = "none",
) -> list[Value]:
    require(x.rank == weights.rank == 3 and dilation > 0, f"{weights.type} holds no causal filters for {x.type}")
    (batch, channels, length), history = x.shape, (weights.shape[2] - 1) * dilation
    require(not past or past.shape == (batch, channels, history), f"the state must be {[batch, channels, history]}")
    whole = layers.concat([past, x], 2) if past else layers.pad(x, [(0, 0), (0, 0), (history, 0)])
    y = x if length == 0 else conv(whole, weights, bias, group=channels, dilations=(dilation,))
    return [y if activation == "none" else layers.silu(y), layers.slice_axis(whole, 2, length, None)]


def _by_head(x: Value, heads: int, repeats: int = 1) -> Value:
    """[batch, time, heads * size] as [time, batch, heads * repeats, size], with each head's copies side by side."""
    require(x.rank == 3 and 0 < heads <= x.shape[2] and x.shape[2] % heads == 0, f"{x.type} holds no {heads} heads")
    batch, time, size = *x.shape[:2], x.shape[2] // heads
    split = layers.reshape(layers.move_axis(unquantized(x), 1, 0), (time, batch, heads, 1, size))
    repeated = layers.broadcast_to(split, (time, batch, heads, repeats, size))
    return layers.reshape(repeated, (time, batch, heads * repeats, size))


@converter("LinearAttention")
def linear_attention(
    query: Value,
    key: Value,
    value: Value,
    past: Value | None = None,
    decay: Value | None = None,
    beta: Value | None = None,
    *,
    q_num_heads: int,
    kv_num_heads: int,
    v_num_heads: int = 0,
    update_rule: Literal["linear", "gated", "delta", "gated_delta"] = "gated_delta",
    scale: float = 0.0,
    chunk_size: int = 64,
    output_count: OutputCount,
) -> list[Value]:
    """Each head's state is a matrix that maps keys to values. A token decays it, writes to it, and reads from it."""
    heads = v_num_heads or kv_num_heads
    require(kv_num_heads > 0 == heads % kv_num_heads == q_num_heads % kv_num_heads, "the counts of heads do not fit")
    require(not v_num_heads or q_num_heads == kv_num_heads, "v_num_heads needs as many query heads as key heads")
    is_given = decay is not None, beta is not None
    require(is_given == ("gated" in update_rule, "delta" in update_rule), f"the inputs do not fit {update_rule!r}")
    repeats, readers = heads // kv_num_heads, q_num_heads // kv_num_heads
    keys, values = _by_head(key, kv_num_heads, repeats), _by_head(value, heads)
    (time, batch, _, key_size), value_size = keys.shape, values.shape[3]
    queries = layers.reshape(_by_head(query, q_num_heads, repeats), (time, batch, heads, readers, key_size))
    sequences = {"query": queries, "key": layers.expand_dims(keys, -1), "value": layers.expand_dims(values, -2)}
    if decay:
        sequences["decay"] = layers.exp(layers.expand_dims(_by_head(decay, heads), -1))
    if beta:
        sequences["beta"] = layers.expand_dims(_by_head(beta, 1 if beta.shape[2:] == (1,) else heads), -1)

    def step(states: Sequence[Value], parts: Sequence[Value]) -> tuple[list[Value], list[Value]]:
        token = dict(zip(sequences, parts, strict=True))
        state, written = layers.mul(states[0], token["decay"]) if decay else states[0], token["value"]
        if beta:
            written = layers.mul(
                token["beta"], layers.sub(written, layers.matmul(token["key"], state, transpose_a=True))
            )
        state = layers.add(state, layers.mul(token["key"], written))
        return [state], [layers.matmul(token["query"], state), *([state] if output_count > 2 else [])]

    initial = unquantized(past) if past else layers.fill((batch, heads, key_size, value_size), 0.0)
    (present,), (read, *states) = layers.scan(step, [initial], list(sequences.values()))
    y = layers.reshape(layers.move_axis(read, 0, 1), (batch, time, heads * readers * value_size))
    return [layers.mul(y, scale or int(key_size) ** -0.5), present, *(layers.move_axis(x, 0, 1) for x in states)]
