"""Lowers `Attention` and `Rotary`."""

from __future__ import annotations

import math

from armrt._support.limits import MOST_ELEMENTS
from armrt.cpu.epilogue import take_half_store
from armrt.cpu.lowering import ABSENT, Layer, as_float32, launch, lowers
from armrt.ir.graph import Value, constant
from armrt.ir.primitives import Attention, Rotary, convert
from armrt.ir.primitives.attention import OUTSIDE_ROTARY_TABLE
from armrt.ir.sizes import either, equal
from armrt.ir.tensor import FLOAT16, FLOAT32, Shape, TensorType

_SCORE_AXES = ("batch", "heads", "queries", "keys")


def _strides(x: Value, axes: Shape) -> dict[str, int]:
    return {name: math.prod(x.shape[axis + 1 :]) for name, axis in zip(("batch", "group", "key"), axes, strict=False)}


@lowers(Attention)
def attention(op: Attention, layer: Layer) -> Value:
    name, dtype = ("attention_f16", FLOAT16) if take_half_store(layer) else ("attention_f32", FLOAT32)
    q, k, v = (convert(x, dtype) for x in layer.inputs[:3])
    mask, spans = as_float32(layer.inputs[3]) if op.has_mask else ABSENT, layer.inputs[-1] if op.has_spans else ABSENT
    batch, queries, heads, size = q.shape
    groups, keys = (k.shape[axis] for axis in op.key_axes[1:3])
    settings = {
        "attend": layer.machine.number_of(name),
        "itemsize": dtype.itemsize,
        "scores": dict(zip(_SCORE_AXES, (batch, heads, queries, keys), strict=True)),
        "mask": dict(zip(_SCORE_AXES, mask.shape if op.has_mask else (1,) * 4, strict=True)),
        "groups": groups,
        "size": size,
        "value_size": v.shape[3],
        "key_strides": _strides(k, op.key_axes),
        "value_strides": _strides(v, op.value_axes),
        "before": min(op.window[0], MOST_ELEMENTS),
        "after": min(op.window[1], MOST_ELEMENTS),
        "has_mask": op.has_mask,
        "has_spans": op.has_spans,
        "zero_if_masked": either(op.zero_if_masked, equal(keys, 0)),
    }
    step = launch("attention", settings, str(layer.machine.kernels[name]), [TensorType(layer.outputs[0].shape, dtype)])
    return step(constant([op.scale, op.softcap], FLOAT32), q, k, v, mask, spans)


@lowers(Rotary)
def rotary(op: Rotary, layer: Layer) -> Value:
    x, cosines, sines, positions = layer.inputs
    name = "rotary_interleaved_f32" if op.interleaved else "rotary_halves_f32"
    settings = {
        "rotate": layer.machine.number_of(name),
        "rows": positions.type.size,
        "length": x.shape[-1],
        "size": op.size,
        "table_rows": cosines.shape[0],
        "table_columns": cosines.shape[1],
    }
    description = str(layer.machine.kernels[name])
    step = launch("rotary", settings, description, layer.outputs, in_place=[0], fault=OUTSIDE_ROTARY_TABLE)
    return step(*map(as_float32, (x, cosines, sines)), positions)
