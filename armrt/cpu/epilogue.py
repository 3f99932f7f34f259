"""What a float convolution or matmul does to its sums before they leave the cache."""

from __future__ import annotations

import math

import numpy as np

from armrt._support.records import NamedTuple
from armrt.cpu.lowering import ABSENT, Layer
from armrt.cpu.map_code import MapCode, compile_map
from armrt.ir.graph import Value, constant
from armrt.ir.primitives import Map
from armrt.ir.primitives.expression import operand, split_clamp
from armrt.ir.tensor import FLOAT16, TensorType


class Epilogue(NamedTuple):
    """The micro-kernel adds `other` if `adds_other`, and clamps. Anything else is `code`, run after it."""

    low: float = -math.inf
    high: float = math.inf
    other: Value | None = None
    """A second input, of the output's own type."""
    adds_other: bool = False
    code: MapCode | None = None

    @property
    def bounds(self) -> Value:
        return constant([self.low, self.high], np.float32)

    @property
    def operands(self) -> tuple[Value, Value]:
        return self.code.code if self.code else ABSENT, self.other or ABSENT

    @property
    def settings(self) -> dict[str, int]:
        """What a kernel's loops need to know of it."""
        register_bytes = self.code.register_bytes if self.code else 0
        return {"has_epilogue": bool(self.code), "has_other": bool(self.other), "register_bytes": register_bytes}


def take_half_store(layer: Layer) -> bool:
    """Takes the map with which `use_half_precision` asks for a half result from a half input, if there is one."""
    reads_half = layer.machine.uses_half and layer.inputs[0].dtype == FLOAT16
    if not (reads_half and layer.epilogue and layer.epilogue[0].op == Map(operand(0), FLOAT16)):
        return False
    del layer.epilogue[0]
    return True


def take_epilogue(layer: Layer, result: TensorType, can_add: bool, can_run_code: bool = True) -> Epilogue:
    """Takes the layer's next map, if it gives the kernel's `result` type, from at most one more input like that."""
    if not layer.epilogue:
        return Epilogue()
    op, others = layer.epilogue[0]
    if (op.dtype, op.quant) != result[1:] or [x.type for x in others] not in ([], [result]):
        return Epilogue()
    inner, low, high = split_clamp(op.expr)
    if inner is operand(0):
        epilogue = Epilogue(low, high)
    elif can_add and inner in (operand(0) + operand(1), operand(1) + operand(0)):
        epilogue = Epilogue(low, high, others[0], adds_other=True)
    elif can_run_code:
        epilogue = Epilogue(other=others[0] if others else None, code=compile_map(op, [result, result], layer.machine))
    else:
        return Epilogue()
    del layer.epilogue[0]
    return epilogue
