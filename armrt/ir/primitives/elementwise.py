"""Operators that treat each element alone."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from armrt.errors import require
from armrt.ir.graph import Op, Value
from armrt.ir.primitives import expression
from armrt.ir.primitives.expression import Expr, Kind
from armrt.ir.sizes import broadcast, either, equal, every
from armrt.ir.tensor import BOOL, FLOAT32, FLOAT64, FLOATS, INT32, Array, DType, Quant, Shape, TensorType

_KINDS = dict.fromkeys([*FLOATS, BOOL], Kind.FLOAT32) | {FLOAT64: Kind.FLOAT64}


def broadcast_shapes(shapes: Sequence[Shape]) -> Shape:
    """NumPy's rule. A dynamic size may turn out to be 1, or not."""
    if len(shapes) == 1:
        return shapes[0]
    result = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for axis, size in enumerate(shape, len(result) - len(shape)):
            if type(size) is int and type(result[axis]) is int:
                require(size == result[axis] or 1 in (size, result[axis]), "the shapes do not broadcast together")
                result[axis] = result[axis] if size == 1 else size
            elif size is not result[axis]:
                parts, result[axis] = (size, result[axis]), broadcast(size, result[axis])
                fits = (either(equal(part, 1), equal(part, result[axis])) for part in parts)
                require(every(fits), "the shapes do not broadcast together")
    return tuple(result)


class Map(Op):
    """Computes `expr` for each element of its broadcast inputs, and stores it as `dtype`.

    Storing quantizes if there is a `quant`. Otherwise an integer wraps, and a bool is "not zero".
    """

    expr: Expr
    dtype: DType = FLOAT32
    quant: Quant | None = None

    def infer(self, inputs: Sequence[TensorType]) -> Sequence[TensorType]:
        output = TensorType(broadcast_shapes([x.shape for x in inputs]), self.dtype, self.quant)
        require(self.dtype == BOOL or kind_of(output) == self.expr.kind, "the result is of the wrong kind")
        for part in expression.walk(self.expr):
            if part.name == "input":
                require(0 <= part.value < len(inputs), "an input is missing")
                require(part.kind == kind_of(inputs[int(part.value)]), "an input is of the wrong kind")
        return [output]

    def evaluate(self, inputs: Sequence[Array]) -> Sequence[Array]:
        shape = broadcast_shapes([x.shape for x in inputs])
        result = expression.evaluate(self.expr, inputs)
        return [result if result.shape == shape else np.broadcast_to(result, shape)]


def reads_as_real(tensor: TensorType) -> bool:
    """Whether an expression reads this tensor as floats. It reads bools so too, which keeps masks in vector code."""
    return tensor.quant is not None or tensor.dtype in _KINDS


def kind_of(tensor: TensorType) -> Kind:
    """The kind in which an expression reads or writes this tensor."""
    return _KINDS.get(tensor.dtype, Kind.INT64) if tensor.quant is None else Kind.FLOAT32


def elementwise(
    function: Callable[..., Expr], *inputs: Value, dtype: DType | None = None, quant: Quant | None = None
) -> Value:
    """Maps `function`, which is given one `Expr` for each input, over the inputs.

    Without a `dtype`, a float result is of the expression's kind and an integer has the widest type among the inputs.
    Beside integers alone, a bool is an integer too.
    """
    elements = [expression.operand(i, kind_of(x.type)) for i, x in enumerate(inputs)]
    integers = [x.dtype for x in inputs if not reads_as_real(x.type)]
    if integers and not any(x.type.is_real for x in inputs):
        elements = list(map(expression.to_int, elements))
    expr = function(*elements)
    if dtype is None:
        dtype = expr.kind.dtype if expr.is_real else np.result_type(*integers or [INT32])
    if dtype != BOOL:
        expr = expression.as_kind(expr, kind_of(TensorType((), dtype, quant)))
    return Map(expr, dtype, quant)(*inputs)


def convert(x: Value, dtype: DType, quant: Quant | None = None) -> Value:
    """The same numbers in another storage: a cast, a quantization or a dequantization."""
    if x.dtype == dtype and x.quant == quant:
        return x
    return elementwise(lambda element: element, x, dtype=dtype, quant=quant)


class Reinterpret(Op):
    """The same bytes under another quantization, or another type of the same size."""

    dtype: DType
    quant: Quant | None = None
    on_stored = True

    def infer(self, inputs: Sequence[TensorType]) -> Sequence[TensorType]:
        (x,) = inputs
        require(x.dtype.itemsize == self.dtype.itemsize, "the element types differ in size")
        return [TensorType(x.shape, self.dtype, self.quant)]

    def evaluate(self, inputs: Sequence[Array]) -> Sequence[Array]:
        return [inputs[0].view(self.dtype)]


class Fused(Op):
    """`epilogue(anchor(*inputs[:anchor_inputs]), *inputs[anchor_inputs:])`, as one kernel.

    Only a back end makes these, for itself. They are never saved.
    """

    anchor: Op
    epilogue: Map
    anchor_inputs: int

    def infer(self, inputs: Sequence[TensorType]) -> Sequence[TensorType]:
        (result,) = self.anchor.infer_as_part(inputs[: self.anchor_inputs])
        (output,) = self.epilogue.infer_as_part([result, *inputs[self.anchor_inputs :]])
        require(output.shape == result.shape, "an epilogue cannot broadcast its anchor")
        return [output]

    def compute(
        self, arrays: Sequence[Array], inputs: Sequence[TensorType], outputs: Sequence[TensorType]
    ) -> list[Array]:
        count = self.anchor_inputs
        between = self.anchor.infer(inputs[:count])
        results = self.anchor.compute(arrays[:count], inputs[:count], between)
        return self.epilogue.compute([*results, *arrays[count:]], [*between, *inputs[count:]], outputs)

    def multiply_adds(self, inputs: Sequence[TensorType], outputs: Sequence[TensorType]) -> int:
        return self.anchor.multiply_adds(inputs[: self.anchor_inputs], outputs)


def anchor_of(op: Op) -> Op:
    """The operator under any epilogues."""
    return anchor_of(op.anchor) if isinstance(op, Fused) else op
