"""Kernels that pick or place elements by indices found at run time."""

from __future__ import annotations

import math
from collections.abc import Sequence

from armrt.gpu import expressions
from armrt.gpu.builder import Builder
from armrt.gpu.code import Code, Kernel
from armrt.gpu.operands import Operand, number_type, stored_type
from armrt.gpu.views import View
from armrt.ir.graph import Value
from armrt.ir.primitives import Gather, Scatter, TopK
from armrt.ir.tensor import Shape

LONGEST_RANKING = 4096  # ranking compares every pair


class _Indices:
    """Coordinates on the leading axes of `shape`, checked as they are read."""

    def __init__(self, builder: Builder, value: Value, shape: Shape) -> None:
        self._view = builder.view(value)
        self._limits = shape[: value.shape[-1]]
        self._fault = builder.fault
        builder.index_limits.append(self._limits)
        self._number = len(builder.index_limits)

    def read(self, code: Code, at: Sequence[str]) -> list[str]:
        """A thread that finds one out of range reports the fault and ends."""
        coordinates = []
        for axis, limit in enumerate(self._limits):
            index = Operand(code, "indices", self._view).at([*at, str(axis)]).read_stored()
            size = code.scalar(f"limit{axis}", limit)
            with code.block(f"if ({index} < -{size} || {index} >= {size})"):
                fault = Operand(code, "fault", self._fault, writable=True)
                fault.at([]).write_stored(code.scalar("number", self._number))
                code.line("return;")
            coordinates.append(code.let("int", "place", f"{index} < 0 ? {index} + {size} : {index}"))
        return coordinates


def gather(builder: Builder, op: Gather, inputs: Sequence[Value], targets: Sequence[View]) -> None:
    x, (target,) = builder.view(inputs[0]), targets
    indices, end = _Indices(builder, inputs[1], x.shape[op.axis :]), op.axis + inputs[1].rank - 1
    lanes = 4 if end < len(target.axes) and target.shape[-1] >= 4 else 1

    def kernel() -> Kernel:
        code = Code("gather")
        at = code.threads(target.shape, [lanes] if target.axes else [])
        picked = indices.read(code, at[op.axis : end])
        stored = Operand(code, "x", x).at([*at[: op.axis], *picked, *at[end:]]).read_stored(lanes)
        Operand(code, "y", target, writable=True).at(at).write_stored(stored, lanes)
        return code.finish()

    builder.launch([kernel], target.type.size)


def scatter(builder: Builder, op: Scatter, inputs: Sequence[Value], targets: Sequence[View]) -> None:
    """Each thread takes one element of every update in turn, which keeps their order without atomics."""
    x, updates, (target,) = builder.view(inputs[0]), builder.view(inputs[2]), targets
    indices, (*picks, addressed) = _Indices(builder, inputs[1], x.shape), inputs[1].shape
    scalar = number_type(x.type)

    def kernel() -> Kernel:
        code = Code("scatter")
        within = code.threads(x.shape[addressed:])
        y = Operand(code, "y", target, writable=True)
        with code.loop("update", code.scalar("count", math.prod(picks))) as update:
            which = code.unravel("which", update, picks)
            place = y.at([*indices.read(code, which), *within])
            new = Operand(code, "updates", updates).at([*which, *within]).numbers()
            if op.kind != "replace":
                new = code.let(scalar, "combined", expressions.apply(op.kind, scalar, [place.numbers(), new]))
            place.store_numbers(new)
        return code.finish(op.kind)

    builder.copy(x, target)
    if updates.type.size:
        builder.launch([kernel], updates.type.size)


def top_k(builder: Builder, op: TopK, inputs: Sequence[Value], targets: Sequence[View]) -> None:
    """Each thread counts the elements that go before its own, which is then its place."""
    row = builder.view(inputs[0])

    def kernel() -> Kernel:
        code = Code("top_k")
        *outer, index = code.threads(row.shape)
        x = Operand(code, "x", row)
        mine, rank = x.at([*outer, index]).read_stored(), code.let("int", "rank", "0")

        def beats(a: str, b: str) -> str:
            high, low = (a, b) if op.largest else (b, a)
            nan_is_higher = f" || (isnan({high}) && !isnan({low}))" if stored_type(row.dtype) == "float" else ""
            return f"({high} > {low}{nan_is_higher})"

        with code.loop("other", code.scalar("length", row.shape[-1])) as other:
            theirs = x.at([*outer, other]).read_stored()
            code.line(f"{rank} += {other} < {index} ? !{beats(mine, theirs)} : {beats(theirs, mine)};")
        code.line(f"if ({rank} >= {code.scalar('count', op.count)}) return;")
        Operand(code, "y", targets[0], writable=True).at([*outer, rank]).write_stored(mine)
        Operand(code, "indices", targets[1], writable=True).at([*outer, rank]).write_stored(index)
        return code.finish()

    builder.launch([kernel], row.type.size * row.shape[-1])
