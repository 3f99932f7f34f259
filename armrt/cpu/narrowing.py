"""Stores float32 constants in 16 bits where that loses nothing. Decoding is bound by the bytes that it reads."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from armrt.ir.graph import Op, Value
from armrt.ir.tensor import BFLOAT16, FLOAT16, FLOAT32, Array, DType, TensorType

_ELEMENTS_AT_ONCE = 1 << 16


def _holds(dtype: DType, array: Array) -> bool:
    """Whether `dtype` holds every element exactly. Going piece by piece saves memory, and most weights fail early."""
    for piece in np.nditer(array, ["external_loop", "buffered", "zerosize_ok"], buffersize=_ELEMENTS_AT_ONCE):
        floats = np.asarray(piece)
        with np.errstate(all="ignore"):
            lost = floats.view(np.uint32) & 0xFFFF if dtype == BFLOAT16 else floats.astype(dtype) != floats
        if lost.any():
            return False
    return True


def narrowest(*constants: Value) -> DType:
    """The smallest type that holds all of these float32 constants exactly."""
    arrays = [x.array() for x in constants]
    return next((dtype for dtype in (BFLOAT16, FLOAT16) if all(_holds(dtype, x) for x in arrays)), FLOAT32)


class _Narrow(Op):
    """Stores floats in a type that holds them exactly. With no rounding to do, bfloat16 is only a view."""

    dtype: DType
    on_stored = True

    def infer(self, inputs: Sequence[TensorType]) -> Sequence[TensorType]:
        return [TensorType(inputs[0].shape, self.dtype)]

    def evaluate(self, inputs: Sequence[Array]) -> Sequence[Array]:
        if self.dtype == BFLOAT16:
            return [inputs[0][..., None].view(BFLOAT16)[..., 1]]
        return [inputs[0].astype(self.dtype, order="C")]


def narrowed(x: Value, dtype: DType) -> Value:
    """A float32 constant as a type that `narrowest` gave for it."""
    return x if dtype == FLOAT32 else _Narrow(dtype)(x)
