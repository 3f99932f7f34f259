"""Rounds weights so that the errors of one layer cancel on the inputs that it really sees."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import replace

import numpy as np

from armrt.ir.graph import Node, Value
from armrt.ir.tensor import FLOAT32, INT8, Array
from armrt.quantization.layout import Layout
from armrt.quantization.moments import InputMoments
from armrt.quantization.products import Precision, Product
from armrt.quantization.progress import Progress
from armrt.quantization.steps import Storage
from armrt.quantization.structure import Structure
from armrt.quantization.weights import (
    BLOCK,
    LARGEST,
    Int4Weights,
    Int8Weights,
    Weights,
    block_scales,
    in_blocks,
    row_scales,
)

_LEAST_DAMPING = 0.01
_LARGEST_BIAS = 2**22  # in units of the sums, so that they stay within 32 bits


class Rounder:
    """Remembers the last rounding of each layer, which the next plan mostly shares."""

    def __init__(self, structure: Structure, moments: Mapping[Node, InputMoments], progress: Progress) -> None:
        self._structure, self._moments, self._progress = structure, moments, progress
        self._last: dict[object, tuple[Hashable, Weights]] = {}
        self.variances: dict[Node, Array] = {}
        """By layer, the variance of the error that its last rounding leaves in each output."""

    def weights(self, layout: Layout, storages: Mapping[Value, Storage]) -> dict[Node, Weights]:
        products = [x for node, x in self._structure.products.items() if layout.plan[node] is not Precision.FLOAT]
        found = {}
        for number, product in enumerate(products, 1):
            self._progress.show(f"rounding the weights of layer {number} of {len(products)}")
            precision = layout.plan[product.node]
            steps = storages[product.input].steps if precision is Precision.INT8 else None
            found[product.node] = self._rounded(product, precision, steps)
        return found

    def _rounded(self, product: Product, precision: Precision, steps: Array | None) -> Weights:
        node, moments = product.node, self._moments[product.node]
        is_shared = node in self._structure.shared
        owner = (product.weights.constant, type(node.op), precision) if is_shared else node
        key = (precision, b"" if steps is None else steps.tobytes())
        if owner not in self._last or self._last[owner][0] != key:
            weights: Weights
            if precision is Precision.INT4:
                weights, self.variances[node] = _to_int4(product, moments)
            else:
                weights, self.variances[node] = _to_int8(product, moments, steps)
            self._last[owner] = key, weights
        weights = self._last[owner][1]
        return replace(weights, bias=product.bias()) if is_shared else weights


def _to_int8(product: Product, moments: InputMoments, steps: Array | None) -> tuple[Int8Weights, Array]:
    """For an input in units of `steps`, one for each channel, or else for a float input."""
    units = np.ones((product.groups, 1, product.depth), FLOAT32) if steps is None else product.along_depth(steps)
    matrices, bias = product.matrices() * units, product.bias()
    scales = row_scales(matrices, 0 if steps is None else np.abs(bias).reshape(product.groups, -1) / _LARGEST_BIAS)
    units = moments.in_blocks(units, fill=1)
    covariance = moments.covariance() / units / units.swapaxes(2, 3)
    if steps is not None:  # the input's own rounding meets the weights too
        covariance += np.eye(moments.width, dtype=FLOAT32) / 12
    integers, errors = _compensated(
        moments.in_blocks(matrices), scales[:, None, :, None], -LARGEST, LARGEST, covariance, moments.rows
    )
    shifts, variances = _effects(errors, moments.mean() / units, covariance)
    return Int8Weights(product.as_weights(moments.from_blocks(integers)), scales.ravel(), bias - shifts), variances


def _to_int4(product: Product, moments: InputMoments) -> tuple[Int4Weights, Array]:
    matrices, covariance = product.matrices(), moments.covariance()
    scales = block_scales(in_blocks(matrices[0]))
    each = moments.in_blocks(scales.repeat(BLOCK, axis=1)[None, :, : product.depth], fill=1)
    integers, errors = _compensated(moments.in_blocks(matrices), each, -8, 7, covariance, moments.rows)
    shifts, variances = _effects(errors, moments.mean(), covariance)
    return Int4Weights.of(moments.from_blocks(integers)[0], scales, product.bias() - shifts), variances


def _effects(errors: Array, mean: Array, covariance: Array) -> tuple[Array, Array]:
    """The mean and the variance of the error in each output, from the errors of its weights."""
    variances = ((errors @ covariance) * errors).sum((1, 3), np.float64)
    return (errors * mean).sum((1, 3)).ravel(), np.maximum(variances.ravel(), 0)


def _compensated(
    weights: Array, scales: Array, least: int, most: int, covariance: Array, rows: int
) -> tuple[Array, Array]:
    """Rounds [..., outputs, width] to multiples of `scales`, and gives the integers and the error of each weight.

    This is the method of GPTQ: each column makes up for the errors of those before it, as far as its input follows
    theirs. With `covariance = U D U'` and U unit upper triangular, the columns of U say by how much. A covariance
    that was estimated from few `rows` is trusted less.
    """
    width = weights.shape[-1]
    variances = np.diagonal(covariance, axis1=-2, axis2=-1).astype(np.float64)
    damping = variances * (_LEAST_DAMPING + width / max(rows, 1)) + 1e-4 * variances.mean(-1, keepdims=True) + 1e-30
    upper = np.linalg.cholesky((covariance + damping[..., None] * np.eye(width))[..., ::-1, ::-1])[..., ::-1, ::-1]
    feedback = (
        (upper / np.diagonal(upper, axis1=-2, axis2=-1)[..., None, :]).swapaxes(-1, -2).astype(FLOAT32, order="C")
    )
    columns = np.ascontiguousarray(weights.swapaxes(-1, -2))
    steps = np.broadcast_to(scales, weights.shape)
    integers, errors = np.empty(columns.shape, INT8), np.empty_like(columns)
    for index in range(width):
        column, step = columns[..., index, :], steps[..., index]
        wanted = column - (feedback[..., index : index + 1, :index] @ errors[..., :index, :])[..., 0, :]
        integers[..., index, :] = np.clip(np.rint(wanted / step), least, most)
        errors[..., index, :] = integers[..., index, :] * step - column
    return integers.swapaxes(-1, -2), errors.swapaxes(-1, -2)
