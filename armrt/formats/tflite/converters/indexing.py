"""Operators that pick or place elements by indices that may be found at run time."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from armrt import layers
from armrt.errors import require
from armrt.formats.tflite.converters.table import CONVERTERS, converter, integer, ints
from armrt.ir.calls import Layer
from armrt.ir.graph import Value, constant
from armrt.ir.primitives import Reduce
from armrt.ir.tensor import BOOL, FLOAT32
from armrt.layers.indexing import update_slice

CONVERTERS.update(
    DYNAMIC_UPDATE_SLICE=update_slice,
    EMBEDDING_LOOKUP=lambda indices, table: layers.gather(table, indices),
    GATHER=lambda x, indices, *, axis=0, batch_dims=0: layers.gather(x, indices, axis, batch_dims=batch_dims),
    GATHER_ND=lambda x, indices: layers.gather_nd(x, indices),
    ONE_HOT=lambda indices, depth, on, off, *, axis=-1: layers.one_hot(indices, integer(depth), on, off, axis),
)


@converter("SCATTER_ND")
def _scatter_nd(indices: Value, updates: Value, shape: Value) -> Value:
    zeros = layers.fill(ints(shape), layers.scalar_like(updates, 0))
    return layers.scatter_nd(zeros, indices, updates, "max" if updates.dtype == BOOL else "add")


@converter("SPARSE_TO_DENSE")
def _sparse_to_dense(indices: Value, shape: Value, values: Value, default: Value) -> Value:
    places = layers.reshape(indices, (*(indices.shape[:1] or [1]), math.prod(indices.shape[1:])))
    return layers.scatter_nd(layers.fill(ints(shape), default), places, layers.broadcast_to(values, places.shape[:1]))


@converter("REVERSE_SEQUENCE")
def _reverse_sequence(x: Value, lengths: Value, *, seq_dim: int = 0, batch_dim: int = 0) -> Value:
    require(seq_dim != batch_dim and lengths.rank == 1, "it needs two axes, and a length for each batch entry")
    axis = layers.axis_of(seq_dim, x.rank)
    steps, ends = layers.arange(0, x.shape[axis]), layers.expand_dims(lengths, 1)
    places = layers.select(layers.less(steps, ends), layers.sub(layers.sub(ends, 1), steps), steps)
    batch_first = layers.move_axis(x, batch_dim, 0)
    return layers.move_axis(layers.gather(batch_first, places, axis + (axis < batch_dim), batch_dims=1), 0, batch_dim)


def _unsorted_segments(kind: Any, combine: Any) -> Layer:
    def segments(x: Value, ids: Value, count: Value) -> Value:
        """Negative ids are dropped, by way of a spare segment at the end."""
        total = integer(count)
        empty = Reduce(kind, ()).identity(x.dtype)
        if x.dtype == FLOAT32:
            empty = float(np.nan_to_num(np.float32(empty)))
        start = layers.fill((total + 1, *x.shape[ids.rank :]), layers.scalar_like(x, empty))
        combined = layers.scatter_nd(start, layers.expand_dims(layers.maximum(ids, -1), -1), x, combine)
        return layers.slice_axis(combined, 0, 0, total)

    return segments


CONVERTERS.update(
    UNSORTED_SEGMENT_MAX=_unsorted_segments("max", "max"),
    UNSORTED_SEGMENT_MIN=_unsorted_segments("min", "min"),
    UNSORTED_SEGMENT_PROD=_unsorted_segments("product", "mul"),
    UNSORTED_SEGMENT_SUM=_unsorted_segments("sum", "add"),
)


@converter("SEGMENT_SUM")
def _segment_sum(x: Value, ids: Value) -> Value:
    last = layers.reduce(layers.concat([constant([-1], ids.dtype), layers.reshape(ids, (ids.type.size,))]), "max")
    zeros = layers.fill((integer(last) + 1, *x.shape[1:]), layers.scalar_like(x, 0))
    return layers.scatter_nd(zeros, layers.expand_dims(ids, -1), x, "add")


@converter("MATRIX_SET_DIAG")
def _matrix_set_diag(x: Value, diagonal: Value) -> Value:
    require(x.rank >= 2, f"{x.type} holds no matrices")
    rows, columns = x.shape[-2:]
    on_diagonal = layers.equal(layers.expand_dims(layers.arange(0, rows), 1), layers.arange(0, columns))
    return layers.select(on_diagonal, layers.expand_dims(diagonal, -1 if rows <= columns else -2), x)


@converter("MATRIX_DIAG")
def _matrix_diag(diagonal: Value) -> Value:
    zeros = layers.fill((*diagonal.shape, *diagonal.shape[-1:]), layers.scalar_like(diagonal, 0))
    return _matrix_set_diag(zeros, diagonal)


@converter("WHERE")
def _where(condition: Value) -> Value:
    return layers.argwhere(condition)
