"""Operators without inputs. With static sizes, all but the random one fold at once."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from armrt.ir.graph import Op
from armrt.ir.tensor import Array, DType, Shape, TensorType


class Listed(Op):
    """A tensor of these stored elements."""

    elements: tuple[float, ...]
    tensor: TensorType
    on_stored = True

    def infer(self, inputs: Sequence[TensorType]) -> Sequence[TensorType]:
        return [self.tensor]

    def evaluate(self, inputs: Sequence[Array]) -> Sequence[Array]:
        return [np.array(self.elements, self.tensor.dtype).reshape(self.tensor.shape)]


class Range(Op):
    """A vector whose element i is `start + i * step`."""

    start: float
    step: float
    count: int
    dtype: DType

    def infer(self, inputs: Sequence[TensorType]) -> Sequence[TensorType]:
        return [TensorType((self.count,), self.dtype)]

    def evaluate(self, inputs: Sequence[Array]) -> Sequence[Array]:
        return [self.start + np.arange(self.count, dtype=np.int64) * self.step]


class Uniform(Op, eq=False):
    """Random float32 numbers between 0 and 1, and never either. They are new at each run.

    With a `seed`, a back end gives the same series of them after each load.
    """

    shape: Shape
    seed: int | None
    generator: Callable[[], np.random.Generator]
    """Returns the operator's one random generator, which starts from `seed`."""

    folds = False

    def infer(self, inputs: Sequence[TensorType]) -> Sequence[TensorType]:
        return [TensorType(self.shape)]

    def evaluate(self, inputs: Sequence[Array]) -> Sequence[Array]:
        return [(self.generator().integers(0, 1 << 23, self.shape) + 0.5) / (1 << 23)]
