"""What the integer lowerings know of their weights, however those are stored."""

import itertools

import numpy as np
import pytest

from armrt.cpu.quantized.operands import Weights
from armrt.ir.graph import constant
from armrt.ir.primitives import Reinterpret, Transpose
from armrt.ir.tensor import Quant

# The shape, the axis of the outputs and those that are summed. Each is large enough to stay a strided view.
LAYERS = {"conv": ((11, 3, 1, 37), 0, (1, 2, 3)), "matmul": ((57, 19), 1, (0,)), "batched": ((2, 3, 17, 11), 3, (2,))}


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize("layer", LAYERS)
def test_sums_and_extremes_are_those_of_numpy_in_any_order_of_storage(layer, dtype):
    (shape, output_axis, axes), shift = LAYERS[layer], 128 * (dtype == np.uint8)
    generator = np.random.default_rng(0)
    signed, zeros = generator.integers(-128, 128, shape), generator.integers(-128, 128, shape[output_axis])
    centred = signed - zeros.reshape([-1 if axis == output_axis else 1 for axis in range(len(shape))])
    quant = Quant(1, zeros + shift, output_axis)
    for order in itertools.permutations(range(len(shape))):
        stored = constant((signed + shift).astype(dtype).transpose(order).copy())
        value = Reinterpret(np.dtype(dtype), quant)(Transpose(tuple(np.argsort(order).tolist()))(stored))
        weights = Weights(value, len(zeros), axes)
        assert weights.extremes == (signed.min(), signed.max())
        assert weights.reach >= abs(centred).max()
        assert (weights._summary.sums.ravel() == signed.sum(axes).ravel()).all()
        assert (weights._summary.magnitudes.ravel() == abs(centred).sum(axes).ravel()).all()
