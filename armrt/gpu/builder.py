"""Collects the launches of a program, and keeps track of where each value is."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from armrt.backend import Step
from armrt.gpu.code import Code, Kernel
from armrt.gpu.operands import Operand
from armrt.gpu.traits import Traits
from armrt.gpu.views import View, coalesce
from armrt.ir.graph import Node, Value, constant, label
from armrt.ir.primitives import Pads, Reinterpret, elementwise
from armrt.ir.tensor import INT32, Quant, Shape, TensorType


class Task(NamedTuple):
    """One launch. Its `variants` use the same storage and give the same result; the first is the likely best."""

    step: Step
    variants: Sequence[Callable[[], Kernel]]
    work: int
    """Multiply-adds, or the like."""


def along(quant: Quant, rank: int) -> tuple[Value, Value]:
    """A per-axis scale and zero point, as floats that broadcast over a tensor of this rank."""
    shape = [-1 if axis == quant.axis else 1 for axis in range(rank)]
    return constant(quant.scale.reshape(shape)), constant(quant.zero_point.reshape(shape), "float32")


def flattened(views: Sequence[View]) -> tuple[list[View], int]:
    """Views of one shape in as few axes as they allow, and the lanes that suit the last."""
    views = coalesce([view.broadcast((1, *view.shape)) for view in views], 0, len(views[0].axes) + 1)
    return views, 4 if views[0].shape[-1] > 1 else 1


def _copy_kernel(source: View, target: View) -> Kernel:
    (source, target), lanes = flattened([source, target])
    code = Code("copy")
    at = code.threads(target.shape, [lanes])
    Operand(code, "y", target, writable=True).at(at).write_stored(
        Operand(code, "x", source).at(at).read_stored(lanes), lanes
    )
    return code.finish()


class Builder:
    """`lower` adds the launches of a node, and records the views of its outputs."""

    def __init__(self, traits: Traits, half_storage: bool, lower: Callable[[Builder, Node], None]) -> None:
        self.traits = traits
        self.half_storage = half_storage
        self.tasks: list[Task] = []
        self.views: dict[Value, View] = {}
        self.homes: dict[Value, View] = {}
        """Where values have to end up, or would save a copy by being written in the first place."""
        self.fault = View.dense(TensorType((), INT32))
        """A kernel that meets an index out of range writes its number here."""
        self.index_limits: list[Shape] = []
        """What the indices of those kernels, counted from 1, must stay within."""
        self._lower = lower
        self._nodes: list[Node] = []

    def view(self, value: Value) -> View:
        """Where `value` is. If it has yet to be computed, as weights that a kernel has just derived, it is now."""
        if value not in self.views:
            if value.node is None:
                self.views[value] = View.dense(value.type, value.constant)
            else:
                label([value], self._nodes[-1].layers if self._nodes else ())
                self._nodes.append(value.node)
                self._lower(self, value.node)
                self._nodes.pop()
        return self.views[value]

    def numbers(self, value: Value) -> View:
        """A view that an `Operand` can decode, which it cannot do with a scale for each index."""
        if value.quant and value.quant.axis is not None:
            stored = Reinterpret(value.dtype)(value)
            value = elementwise(lambda x, scale, zero: (x - zero) * scale, stored, *along(value.quant, value.rank))
        return self.view(value)

    def launch(self, variants: Sequence[Callable[[], Kernel]], work: int) -> None:
        self.tasks.append(Task(Step.of(self._nodes[-1], ""), variants, work))

    def copy(self, source: View, target: View) -> None:
        if source != target and target.type.size:
            step = Step(self._nodes[-1].layers, self._nodes[-1].op.name, "", (source.type,), (target.type,), 0)
            self.tasks.append(Task(step, [partial(_copy_kernel, source, target)], target.type.size))

    def dense(self, view: View) -> View:
        """A row-major copy."""
        target = View.dense(view.type)
        self.copy(view, target)
        return target

    def reshape(self, view: View, shape: Shape) -> View:
        return view.reshape(shape) or self.reshape(self.dense(view), shape)

    def pad(self, view: View, pads: Pads, fill: float) -> View:
        if not any(map(any, pads)):
            return view
        return (self.dense(view) if view.is_padded and view.fill != fill else view).pad(pads, fill)

    def reinterpret(self, view: View, source: TensorType, target: TensorType) -> View:
        """The bytes of `source` as `target`. Half storage and the fill of padding have first to be spelt out."""
        if source.dtype != target.dtype:
            if view.dtype != source.dtype or view.is_padded:
                view, before = View.dense(source), view
                self.copy(before, view)
            view = replace(view, dtype=target.dtype)
        return replace(view, quant=target.quant)
