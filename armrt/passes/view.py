"""A chain of reshapes and transposes, held as strides so that it can be built in its shortest form."""

from __future__ import annotations

import math
from collections.abc import Sequence

from armrt._support.records import NamedTuple
from armrt.ir.graph import Op, Value
from armrt.ir.primitives import Reshape, Transpose
from armrt.ir.sizes import exact_quotient, magnitude
from armrt.ir.tensor import Shape

_LONGEST_CHAIN = 4


class Run(NamedTuple):
    """`size` elements of the base, `stride` apart."""

    size: int
    stride: int


def reshape(x: Value, shape: Shape) -> Value:
    return x if x.shape == shape else Reshape(shape)(x)


def inverse(axes: Sequence[int]) -> Shape:
    return tuple(sorted(range(len(axes)), key=axes.__getitem__))


def moves_freely(x: Value) -> bool:
    """Whether any view of `x` is valid: it has elements, and no axis carries its quantization."""
    shape, _, quant = x.type
    return 0 not in shape and (quant is None or quant.axis is None)


def _storage_order(runs: Sequence[Run]) -> Shape:
    """Outermost first. A run of one element has the stride of the run outside it."""
    return tuple(
        sorted(range(len(runs)), key=lambda i: (*(-part for part in magnitude(runs[i].stride)), runs[i].size == 1))
    )


class View(NamedTuple):
    """The elements of `base`, rearranged. Each axis steps through its runs, outermost first."""

    base: Value
    axes: tuple[tuple[Run, ...], ...]

    @staticmethod
    def of(base: Value) -> View:
        shape = base.shape
        return View(base, tuple((Run(size, math.prod(shape[axis + 1 :])),) for axis, size in enumerate(shape)))

    @property
    def shape(self) -> Shape:
        return tuple(math.prod(run.size for run in axis) for axis in self.axes)

    @property
    def runs(self) -> tuple[Run, ...]:
        """The order of the elements, in the fewest runs. Views that agree on it differ by a reshape."""
        runs: list[Run] = []
        for size, stride in (run for axis in self.axes for run in axis if run.size != 1):
            if runs and runs[-1].stride == size * stride:
                runs[-1] = Run(runs[-1].size * size, stride)
            else:
                runs.append(Run(size, stride))
        return tuple(runs)

    @property
    def moves_data(self) -> bool:
        return len(self.runs) > 1

    @property
    def order(self) -> Shape:
        """The transposition that brings the axes closest to how they are stored."""
        return _storage_order([min(axis, key=lambda run: magnitude(run.stride)) for axis in self.axes])

    def transposed(self, axes: Sequence[int]) -> View:
        return View(self.base, tuple(self.axes[axis] for axis in axes))

    def reshaped(self, shape: Shape) -> View | None:
        """None if an axis would have to end part of the way through a step of a run."""
        left = list(reversed(self.runs))
        axes, stride = [], self.base.type.size
        for size in shape:
            axis = []
            while size != 1:
                if not left:
                    return None
                run = left.pop()
                if (rest := exact_quotient(run.size, size)) is not None:
                    left += [Run(rest, run.stride)] * (rest != 1)
                    run, size = Run(size, rest * run.stride), 1
                elif (size := exact_quotient(size, run.size)) is None:
                    return None
                axis.append(run)
                stride = run.stride
            axes.append(tuple(axis or [Run(1, stride)]))
        return None if left else View(self.base, tuple(axes))

    def reordered(self) -> Value:
        """The elements in this view's order, in whichever shape takes the fewest nodes."""
        if not self.moves_data:
            return self.base
        runs: Sequence[Run] = [run for axis in self.axes for run in axis]
        if tuple(runs[i].size for i in _storage_order(runs)) != self.base.shape:
            runs = self.runs
        order = _storage_order(runs)
        return Transpose(inverse(order))(reshape(self.base, tuple(runs[i].size for i in order)))

    def build(self) -> Value:
        return reshape(self.reordered(), self.shape)


def view_behind(x: Value) -> View | None:
    """`x` as a view of what the few reshapes and transposes just behind it start from, if it is one."""
    chain: list[Op] = []
    while x.node is not None and isinstance(x.op, Reshape | Transpose) and len(chain) < _LONGEST_CHAIN:
        chain.append(x.node.op)
        x = x.node.inputs[0]
    view = View.of(x) if moves_freely(x) else None
    for op in reversed(chain):
        if view is not None and isinstance(op, Reshape | Transpose):
            view = view.reshaped(op.shape) if isinstance(op, Reshape) else view.transposed(op.axes)
    return view
