"""Bias correction: takes from each product's bias the mean error that rounding before it leaves in its result."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from armrt.ir.graph import Node, Value, constant
from armrt.ir.primitives import Reduce, elementwise
from armrt.ir.primitives.expression import Expr
from armrt.ir.tensor import FLOAT32, Array
from armrt.quantization.building import Builder
from armrt.quantization.layout import Layout
from armrt.quantization.products import Precision, Product
from armrt.quantization.samples import Sample
from armrt.quantization.steps import Storage
from armrt.quantization.subject import Subject, effects_for
from armrt.quantization.weights import Weights


class _Aligning(Builder):
    """Runs the float graph alongside, and moves each channel of each product to the mean that it has there.

    So a product sees no shift from those before it, and one run measures the shift that each adds.
    """

    def __init__(self, layout: Layout, storages: Mapping[Value, Storage], weights: Mapping[Node, Weights]) -> None:
        super().__init__(layout, storages, weights)
        self.shifts: dict[Value, tuple[Node, Array]] = {}

    def product(self, product: Product, factors: Array) -> Value:
        result = super().product(product, factors)
        if self._layout.plan[product.node] is not Precision.INT8:
            return result
        mean = Reduce("mean", tuple(range(result.rank - 1)))
        shift = elementwise(
            lambda got, want, factor: got - want / factor, mean(result), mean(product.output), constant(factors)
        )
        self.shifts[shift] = product.node, factors
        return elementwise(Expr.__sub__, result, shift)


def with_corrected_biases(
    subject: Subject,
    layout: Layout,
    storages: Mapping[Value, Storage],
    weights: Mapping[Node, Weights],
    samples: Iterable[Sample],
) -> dict[Node, Weights]:
    builder, result = _Aligning(layout, storages, weights), dict(weights)
    graph = builder.build().graph()
    alive = set(graph.nodes())
    if not (shifts := {shift: maker for shift, maker in builder.shifts.items() if shift.node in alive}):
        return result
    run = subject.runner(shifts, effects_for(shifts, subject.graph))  # both take the float graph's sizes
    for (node, factors), found in zip(shifts.values(), zip(*map(run, samples), strict=True), strict=True):
        shift = _trusted_mean(np.vstack([x.ravel() for x in found])) * factors
        result[node] = replace(weights[node], bias=weights[node].bias - shift)
    return result


def _trusted_mean(shifts: Array) -> Array:
    """The mean over the samples, shrunk by as much as it could be chance."""
    shifts = np.nan_to_num(shifts, posinf=0, neginf=0).astype(np.float64)
    mean, chance = shifts.mean(0), shifts.var(0) / max(len(shifts) - 1, 1)
    return np.asarray(mean * np.maximum(1 - chance / (mean**2 + 1e-300), 0) * (len(shifts) > 1), FLOAT32)
