"""Convolutions and matrix products: int32 sums of 8-bit operands where that is exact, and otherwise float32."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from armrt.ir.primitives import Conv, ConvTranspose, MatMul
from armrt.ir.tensor import FLOAT32, INT32, Array
from armrt.tosa.numbers import Numbers, as_floats
from armrt.tosa.operators.table import Layer, lowers
from armrt.tosa.operators.window import as_image, check_level, fitted, over_image
from armrt.tosa.tensors import (
    TYPE_NAMES,
    Tensor,
    apply,
    broadcast,
    concat,
    constant,
    crop,
    elementwise,
    need,
    reshape,
    resized,
    transpose,
)

_POINTWISE = Conv((1, 1), (1, 1), ((0, 0), (0, 0)))


class Product(NamedTuple):
    """The operands of a product as TOSA takes them. The bias has the type of the sums."""

    x: Tensor
    weights: Tensor
    bias: Tensor
    zero_points: tuple[Tensor, Tensor]

    def slide(self, name: str, space: tuple[int, ...], **geometry: object) -> Tensor:
        """Applies one of TOSA's convolutions."""
        return apply(
            name,
            *(self.x, self.weights, self.bias, *self.zero_points),
            shape=(self.x.shape[0], *space, *self.bias.shape),
            dtype=self.bias.dtype,
            **geometry,
            local_bound=False,
            acc_type=TYPE_NAMES[self.bias.dtype],
        )

    def by_group(self, groups: int, compute: Callable[[Product], Tensor]) -> Tensor:
        """TOSA's convolutions have no groups, so each is one of its own."""

        def part(x: Tensor, axis: int, group: int) -> Tensor:
            size = x.shape[axis] // groups
            return crop(x, resized((0,) * x.rank, axis, group * size), resized(x.shape, axis, size))

        last = self.x.rank - 1
        parts = (
            Product(
                part(self.x, last, group), part(self.weights, 0, group), part(self.bias, 0, group), self.zero_points
            )
            for group in range(groups)
        )
        return concat([compute(each) for each in parts], last)


def _integer_product(layer: Layer, axis: int, depth: int) -> tuple[Product, Array] | None:
    """The product in integers and the scale of its sums, unless they could overflow or lose the bias."""
    x, weights, *bias = layer.inputs
    outputs = layer.output.shape[-1]
    by_output = weights.scale.ndim == 0 or weights.scale.shape[axis] > 1
    offsets = as_floats(bias[0]).data if bias else np.zeros(outputs)
    if not (x.is_uniform_bytes and weights.is_bytes and by_output) or offsets is None:
        return None
    scale = x.scale * weights.scale.ravel()
    stored = np.rint(offsets / scale)
    largest = depth * (128 + abs(int(x.zero))) * (128 + abs(int(weights.zero))) + np.abs(stored).max()
    keeps_bias = np.allclose(stored * scale, offsets, rtol=1e-6, atol=layer.step / 8)
    if not (largest < 2**31 and keeps_bias):
        return None
    product = Product(x.tensor, weights.tensor, constant(stored, INT32), (x.zero_point, weights.zero_point))
    return product, scale.reshape((1,) * (len(layer.output.shape) - 1) + (-1,) if scale.size > 1 else ())


def _product(layer: Layer, axis: int, depth: int) -> tuple[Product, Array]:
    """For weights whose outputs lie along `axis`, and sums of `depth` terms."""
    if integer := _integer_product(layer, axis, depth):
        return integer
    x, weights, *bias = map(as_floats, layer.inputs)
    offsets = bias[0] if bias else constant(np.zeros(layer.output.shape[-1]), FLOAT32)
    zero = constant([0], FLOAT32)
    return Product(x, weights, offsets, (zero, zero)), np.ones(())


def convolve(op: Conv, product: Product) -> Tensor:
    """A convolution over two or three axes."""
    outputs, *window, depth = product.weights.shape
    x, pads, space = fitted(op, product.x, tuple(window))
    product = product._replace(x=x)
    geometry = {"pad": pads, "stride": op.strides, "dilation": op.dilations}
    if depth == 1 and op.groups > 1 and len(window) == 2:
        filters = reshape(transpose(product.weights, (1, 2, 0, 3)), (*window, op.groups, outputs // op.groups))
        return product._replace(weights=filters).slide("DEPTHWISE_CONV2D", space, **geometry)
    return product.by_group(op.groups, lambda group: group.slide(f"CONV{len(window)}D", space, **geometry))


def _spread(op: ConvTranspose, product: Product) -> Tensor:
    """TRANSPOSE_CONV2D crops less than a window from each side, so any more is a slice."""
    window = product.weights.shape[1:-1]
    need(len(window) == 2, "TOSA has no transposed convolution over three axes")
    need(op.spans(window) == window, "TOSA's transposed convolution has no dilation")
    check_level(op, window)
    crops = np.array(op.pads)
    rest = np.maximum(crops, 0) * (crops.max(axis=1) >= window)[:, None]
    uncropped = (np.array(product.x.shape[1:-1]) - 1) * op.strides + window
    space, kept = (tuple((uncropped - amounts.sum(axis=1)).tolist()) for amounts in (crops - rest, crops))
    geometry = {"out_pad": (rest - crops).ravel().tolist(), "stride": op.strides}
    y = product.by_group(op.groups, lambda group: group.slide("TRANSPOSE_CONV2D", space, **geometry))
    return crop(y, (0, *rest[:, 0].tolist(), 0), (y.shape[0], *kept, y.shape[-1]))


@lowers(Conv, ConvTranspose)
def convolution(op: Conv | ConvTranspose, layer: Layer) -> Numbers:
    product, scale = _product(layer, 0, math.prod(layer.input_types[1].shape[1:]))
    product = product._replace(x=as_image(product.x), weights=as_image(product.weights))
    sums = convolve(over_image(op), product) if isinstance(op, Conv) else _spread(over_image(op), product)
    return Numbers(reshape(sums, layer.output.shape), scale)


def _fully_connected(product: Product) -> Tensor:
    """As a convolution, which is the operator whose constant weights NPU compilers pack."""
    depth, columns = product.weights.shape
    pixels = reshape(product.x, (1, math.prod(product.x.shape[:-1]), 1, depth))
    filters = reshape(transpose(product.weights, (1, 0)), (columns, 1, 1, depth))
    return convolve(_POINTWISE, product._replace(x=pixels, weights=filters))


def _batched(product: Product, batch: tuple[int, ...], has_bias: bool) -> Tensor:
    """MATMUL has one batch axis, which does not broadcast, and no bias."""
    a, b = (
        reshape(broadcast(x, (*batch, *x.shape[-2:])), (math.prod(batch), *x.shape[-2:]))
        for x in (product.x, product.weights)
    )
    sums = apply("MATMUL", a, b, *product.zero_points, shape=(*a.shape[:2], b.shape[2]), dtype=product.bias.dtype)
    return elementwise("ADD", sums, product.bias) if has_bias else sums


@lowers(MatMul)
def matmul(op: MatMul, layer: Layer) -> Numbers:
    product, scale = _product(layer, -1, layer.input_types[0].shape[-1])
    if product.weights.data is not None and product.weights.rank == 2:
        sums = _fully_connected(product)
    else:
        sums = _batched(product, layer.output.shape[:-2], has_bias=len(layer.inputs) == 3)
    return Numbers(reshape(sums, layer.output.shape), scale)
