"""What a kernel does with the numbers that it computes: any epilogues, and then the store."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

from armrt.gpu import expressions
from armrt.gpu.code import Code
from armrt.gpu.operands import Cursor, Operand, decode, encode
from armrt.gpu.views import View
from armrt.ir.primitives.expression import Expr, operand
from armrt.ir.tensor import Shape, TensorType


class Stage(NamedTuple):
    """`expr` of the value so far and the next `operands` views, rounded as a `tensor` would round it."""

    expr: Expr
    operands: int
    tensor: TensorType


@dataclass(frozen=True)
class Result:
    """`views` are the target and then the stages' operands. They have one shape, and change it together."""

    views: tuple[View, ...]
    stages: tuple[Stage, ...]

    @property
    def shape(self) -> Shape:
        return self.views[0].shape

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_long(self) -> bool:
        return any(expressions.is_long(stage.expr) for stage in self.stages)

    def with_views(self, views: Sequence[View]) -> Result:
        return replace(self, views=tuple(views))

    def arranged(self, change: Callable[[View], View]) -> Result:
        return self.with_views([change(view) for view in self.views])

    def after(self, function: Callable[..., Expr], *operands: View) -> Result:
        """Puts a float function of the kernel's numbers and `operands`, such as a bias, before the other stages."""
        stage = Stage(function(*map(operand, range(1 + len(operands)))), len(operands), TensorType(()))
        views = (self.views[0], *(view.broadcast(self.shape) for view in operands), *self.views[1:])
        return Result(views, (stage, *self.stages))

    def store(self, code: Code, at: Sequence[str], value: str | None, lanes: int = 1) -> None:
        """Finishes and stores `value`. A map has none, and starts from its operands."""
        target, *operands = self._cursors(code, at)
        target.store_numbers(self._finished(code, value, [x.numbers(lanes) for x in operands], lanes), lanes)

    def store_rows(
        self, code: Code, corner: Sequence[str], rows: Sequence[str], lanes: int, as_floats: Callable[[str], str]
    ) -> None:
        """Stores a tile over the last two axes, less the rows that overhang. `as_floats` makes floats of a row."""
        target, *operands = cursors = self._cursors(code, corner)
        fixed = {x.operand.name: x.numbers(lanes) for x in operands if _is_same_in_each_row(x.operand.view)}
        left = code.let("int", "left", f"{code.scalar('rows', self.shape[-2])} - {corner[-2]}")

        def store_row(row: str) -> None:
            numbers = [fixed.get(x.operand.name) or x.numbers(lanes) for x in operands]
            target.store_numbers(self._finished(code, as_floats(row), numbers, lanes), lanes)
            for cursor in cursors:
                if cursor.operand.name not in fixed:
                    cursor.advance(-2, 1)

        if len(rows) > 1 and self.is_long:
            # Registers cannot be indexed, so the rows pass one by one through the first. This compiles far sooner.
            with code.loop("iteration", f"min({left}, {len(rows)})"):
                store_row(rows[0])
                for row, following in pairwise(rows):
                    code.line(f"{row} = {following};")
            return
        for index, row in enumerate(rows):
            if index:
                code.line(f"if ({left} <= {index}) return;")
            store_row(row)

    def _cursors(self, code: Code, at: Sequence[str]) -> list[Cursor]:
        operands = (Operand(code, f"operand{index}", view) for index, view in enumerate(self.views[1:]))
        return [x.at(at) for x in (Operand(code, "y", self.views[0], writable=True), *operands)]

    def _finished(self, code: Code, value: str | None, operands: Sequence[str], lanes: int) -> str:
        for index, (expr, count, tensor) in enumerate(self.stages):
            name = f"stage{index}"
            value = expressions.emit(code, name, expr, [*([value] if value else []), *operands[:count]], lanes)
            operands = operands[count:]
            if index + 1 < len(self.stages):
                value = decode(code, name, tensor, encode(code, name, tensor, value, lanes), lanes)
        assert value is not None
        return value


def _is_same_in_each_row(view: View) -> bool:
    """A lone row counts only in a constant, so that a kernel's text does not depend on the number of rows."""
    rows = view.axes[-2]
    return rows.stride == 0 and not rows.is_padded and (rows.size > 1 or view.storage.constant is not None)
