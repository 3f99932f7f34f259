"""A complete back end for armrt. It gives fully connected layers and 1x1 convolutions to NumPy's BLAS.

pip install examples/blas_backend
armrt.load("mobilenet.tflite", backends=("blas", "cpu"))
"""

import time
from collections.abc import Sequence

import numpy as np

from armrt.backend import Graph, Memory, Node, Options, Step, core

PROTOCOL_VERSION = 1  # the one that this was written for, so never armrt's own constant


class Product:
    """One layer: each row of its input times a matrix, plus a bias."""

    def __init__(self, node: Node) -> None:
        self.source, weights, *bias = node.inputs
        (self.target,) = node.outputs
        is_conv = isinstance(node.op, core.Conv)  # whose weights are [outputs, *window, inputs]
        matrix = weights.array().reshape(weights.shape[0], -1).T if is_conv else weights.array()
        self.matrix = np.array(matrix, order="C")  # a constant may be strided or unaligned
        self.bias = np.array(bias[0].array()) if bias else np.zeros(matrix.shape[1], np.float32)

    def run(self, x: np.ndarray, y: np.ndarray) -> None:
        depth, columns = self.matrix.shape
        np.matmul(x.reshape(-1, depth), self.matrix, out=y.reshape(-1, columns))
        y += self.bias


class Products:
    """The executable. armrt may hand over several layers at once, and then some results stay inside."""

    def __init__(self, graph: Graph) -> None:
        nodes = graph.nodes()
        self._ends = [*graph.inputs, *graph.outputs]
        self._products = [Product(node) for node in nodes]
        self._inner = [x.target for x in self._products if x.target not in graph.outputs]
        self.steps = [Step.of(node, "sgemm") for node in nodes]
        inner_bytes = sum(value.type.nbytes for value in self._inner)
        weight_bytes = sum(x.matrix.nbytes + x.bias.nbytes for x in self._products)
        self.memory = Memory(arena_bytes=inner_bytes, lower_bound_bytes=inner_bytes, weight_bytes=weight_bytes)

    def run(self, inputs: Sequence[np.ndarray], outputs: Sequence[np.ndarray]) -> None:
        self.time_steps(inputs, outputs)

    def time_steps(self, inputs: Sequence[np.ndarray], outputs: Sequence[np.ndarray]) -> list[float]:
        arrays = dict(zip(self._ends, [*inputs, *outputs], strict=True))
        arrays.update({value: np.empty(value.shape, value.dtype) for value in self._inner})
        seconds = []
        for product in self._products:
            start = time.perf_counter()
            product.run(arrays[product.source], arrays[product.target])
            seconds.append(time.perf_counter() - start)
        return seconds

    def clone(self) -> "Products":
        return self  # a run keeps nothing, so threads can share it


def _is_pointwise(op: core.Conv, window: Sequence[int]) -> bool:
    return op.groups == 1 and {*window, *op.strides} == {1} and not np.any(op.pads)


class Blas:
    def refuses(self, node: Node) -> str | None:
        if not isinstance(node.op, core.Conv | core.MatMul):
            return "not a matrix product"
        weights = node.inputs[1]
        if any(value.dtype != np.float32 or value.type.size == 0 for value in node.inputs):
            return "an operand is empty, or is not float32"
        if any(value.constant is None for value in node.inputs[1:]):
            return "the weights are not constant"
        if isinstance(node.op, core.Conv):
            return None if _is_pointwise(node.op, weights.shape[1:-1]) else "not a plain 1x1 convolution"
        return None if weights.rank == 2 else "the weights have a batch"

    def compile(self, graph: Graph) -> Products:
        return Products(graph)


def create(options: Options) -> Blas:
    return Blas()
