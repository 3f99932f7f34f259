"""What "the error" means: which tensors are compared with the float model's, and against what scale.

An output is taken apart where it was concatenated, so that scores are not drowned by coordinates. A choice, such as
the top class or the boxes that survive suppression, is judged by the scores that it was made from. A softmax is
judged by its input as well, because on easy samples its result hides any error.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence

import numpy as np

from armrt.ir import primitives
from armrt.ir.graph import Graph, Node, Value
from armrt.ir.tensor import Array
from armrt.quantization.products import PRODUCTS, is_float

_CHOICES = (primitives.TopK, primitives.NonMaxSuppression)
_LOOKED_THROUGH = (primitives.Reshape, primitives.Transpose, primitives.Concat)
_LEAST_HELD_ASIDE_SHARE = 0.25  # of the variance. Above it, the difference may be chance.
_SHARE_OF_MEAN = 0.01  # of its square. It gives a scale to a column that hardly varies.


def _variances(moments: Array) -> Array:
    """From the count, the sum and the sum of squares of each column."""
    _, mean, square = moments / np.maximum(moments[0], 1)
    return np.asarray(np.maximum(square - (1 - _SHARE_OF_MEAN) * mean**2, 0))


class _Kind:
    """Parts of one output that are computed alike, such as the scores at each level of a detector.

    The columns of a product each have a scale of their own. Any other part has one scale.
    """

    def __init__(self, output: str, columns: int) -> None:
        self.output = output
        self._columns = columns
        self._all, self._held_aside = np.zeros((2, 3, columns))

    def rows(self, array: Array) -> Array:
        """Masked scores are infinite in both models, and count as zero."""
        return np.nan_to_num(array.reshape(-1, self._columns), posinf=0, neginf=0)

    def observe(self, array: Array, is_held_aside: bool) -> None:
        rows = self.rows(array).astype(np.float64)
        moments = np.array([np.full(self._columns, len(rows)), rows.sum(0), np.square(rows).sum(0)])
        self._all += moments
        self._held_aside += moments * is_held_aside

    def scales(self) -> Array:
        """Deviations over all samples, reduced if the held-aside ones vary far less, as after an outlier."""
        variances = _variances(self._all)
        variances = np.where(variances > 0, variances, variances.max() or 1)
        share = np.mean(_variances(self._held_aside) / variances) if self._held_aside[0, 0] > 1 else 0
        return np.asarray(np.sqrt(variances * min(share / _LEAST_HELD_ASIDE_SHARE or 1, 1)))

    def squared_error(self, got: Array, want: Array) -> float:
        """The sum over the elements. After a NaN or a wrong shape, each element counts as an error of 1."""
        if got.shape != want.shape or not np.array_equal(np.isfinite(got), np.isfinite(want)):
            return want.size
        return float(np.square((self.rows(got) - self.rows(want)) / self.scales()).sum())


class Judge:
    """Measures how far the `parts` of a quantized graph are from those of the float one."""

    def __init__(self, graph: Graph, quantized: Iterable[Node]) -> None:
        affected, chosen = _downstream(graph, set(quantized))
        kinds: dict[Hashable, _Kind] = {}
        self._kinds: dict[Value, _Kind] = {}
        for output, name in zip(graph.outputs, graph.output_names, strict=True):
            for part in _parts(output, affected, chosen):
                columns = part.shape[-1] if isinstance(part.op, PRODUCTS) and isinstance(part.shape[-1], int) else 1
                key = (name, getattr(part.op, "expr", part.op and part.op.name), part.shape[-1:])
                self._kinds.setdefault(part, kinds.setdefault(key, _Kind(name, columns)))
        self.parts = list(self._kinds)

    def observe(self, arrays: Sequence[Array], is_held_aside: bool) -> None:
        """Learns the scales from the float model's parts for one sample."""
        for kind, array in zip(self._kinds.values(), arrays, strict=True):
            kind.observe(array, is_held_aside)

    def scales(self, part: Value) -> Array:
        """What an error in `part` is divided by. It broadcasts along the last axis."""
        return self._kinds[part].scales()

    def errors(self, pairs: Iterable[tuple[Sequence[Array], Sequence[Array]]]) -> dict[str, float]:
        """For each output, the root mean square error of its worst kind of part.

        Each pair is the quantized and the float parts for one sample.
        """
        totals = {kind: np.zeros(2) for kind in self._kinds.values()}
        for results, references in pairs:
            for kind, got, want in zip(self._kinds.values(), results, references, strict=True):
                totals[kind] += kind.squared_error(got, want), want.size
        errors: dict[str, float] = {}
        for kind, (total, count) in totals.items():
            errors[kind.output] = max(errors.get(kind.output, 0), float(np.sqrt(total / max(count, 1))))
        return errors


def _downstream(graph: Graph, quantized: set[Node]) -> tuple[set[Value], set[Value]]:
    """The values that quantizing changes, and those of them that follow from a choice with no product after it."""
    affected: set[Value] = set()
    chosen: set[Value] = set()
    for node in graph.nodes():
        if node in quantized or not affected.isdisjoint(node.inputs):
            affected.update(node.outputs)
            if node not in quantized:
                follows = isinstance(node.op, _CHOICES) or not chosen.isdisjoint(node.inputs)
                chosen.update(x for x in node.outputs if follows or not is_float(x))
    return affected, chosen


def _parts(output: Value, affected: set[Value], chosen: set[Value]) -> Iterator[Value]:
    pending, seen = [output], {output}
    for value in pending:
        if value not in affected or value.node is None:
            continue
        is_looked_through = value in chosen or isinstance(value.op, _LOOKED_THROUGH)
        if is_looked_through or isinstance(value.op, primitives.Softmax):
            pending += [x for x in dict.fromkeys(value.node.inputs) if x not in seen]
            seen.update(value.node.inputs)
        if not is_looked_through:
            yield value
