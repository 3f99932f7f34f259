"""Maps between 8-bit tensors."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from armrt import Quant
from armrt.ir.primitives import convert, elementwise
from armrt.ir.primitives.expression import call, clamp
from armrt.ir.tensor import INT8, UINT8, TensorType
from support.engines import Engine, Tensor
from support.tensors import random_tensor

BINARY = {
    "add": lambda a, b: a + b,
    "add_relu": lambda a, b: clamp(b + a, 0.0, np.inf),
    "sub": lambda a, b: a - b,
    "sub_reversed": lambda a, b: clamp(b - a, -1.0, 1.0),
    "mul": lambda a, b: a * b,
    "mul_relu6": lambda a, b: clamp(a * b, 0.0, 6.0),
}
UNARY = {"same": lambda a: a, "sigmoid": lambda a: call("sigmoid", a), "affine": lambda a: a * -0.7 + 0.2}


def quants(dtype):
    scales = st.sampled_from([1e-6, 0.01, 0.02, 0.0374, 0.05, 300.0]) | st.floats(0.01, 0.1)
    return st.builds(Quant, scales, st.integers(np.iinfo(dtype).min, np.iinfo(dtype).max))


@given(
    st.data(), st.sampled_from(sorted(BINARY)), st.integers(1, 150), st.sampled_from([(1, 1), (1, 0), (0, 1), (0, 0)])
)
def test_arithmetic_is_within_a_step_and_the_same_everywhere(cpu_engine, data, name, columns, spans):
    dtype = data.draw(st.sampled_from([INT8, UINT8]))
    a_quant, b_quant, quant = (data.draw(quants(dtype)) for _ in range(3))
    b_shape = [size if span else 1 for size, span in zip((3, columns), spans, strict=True)]
    operands = random_tensor((3, columns), dtype, a_quant), random_tensor(b_shape, dtype, b_quant, seed=1)

    def build(a, b):
        return elementwise(BINARY[name], a, b, dtype=dtype, quant=quant)

    np.testing.assert_array_equal(cpu_engine.check(build, *operands), Engine("cpu", "scalar").run(build, *operands))


@pytest.mark.parametrize("name", ["add", "sub", "mul"])
@pytest.mark.parametrize("zeros", [(-128, -128, 127), (127, 127, -128), (127, -128, 0)])
def test_every_pair_of_values_at_the_largest_scale(cpu_engine, name, zeros):
    stored, scale = np.arange(-128, 128).astype(INT8), 1 if name == "mul" else 3.75
    a, b = Tensor(stored[:, None], Quant(scale, zeros[0])), Tensor(stored, Quant(scale, zeros[1]))
    cpu_engine.check(lambda a, b: elementwise(BINARY[name], a, b, dtype=INT8, quant=Quant(1, zeros[2])), a, b)


@given(st.data(), st.sampled_from(sorted(UNARY)), st.sampled_from([INT8, UINT8]), st.sampled_from([INT8, UINT8]))
def test_a_table_gives_the_reference_exactly(cpu_engine, data, name, source, dtype):
    x = Tensor(np.arange(256 + data.draw(st.integers(0, 15))).astype(source), data.draw(quants(source)))
    quant = data.draw(quants(dtype))

    def build(x):
        return elementwise(UNARY[name], x, dtype=dtype, quant=quant)

    np.testing.assert_array_equal(cpu_engine.run(build, x), Engine("reference").run(build, x))


def test_a_change_of_sign_keeps_the_numbers(cpu_engine):
    x = random_tensor((45,), UINT8, Quant(0.1, 131))
    (y,) = cpu_engine.run(lambda x: convert(x, INT8, Quant(0.1, 3)), x)
    np.testing.assert_array_equal(
        TensorType((45,), INT8, Quant(0.1, 3)).decode(y), TensorType((45,), UINT8, x.quant).decode(x.array)
    )
