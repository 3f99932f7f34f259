"""Every public layer against its formula: built, built on a dynamic shape, run at once, and quantized."""

import numpy as np
import pytest

import armrt
from armrt import ops
from armrt.ir.graph import Value
from armrt.ir.tensor import FLOAT32, TensorType
from armrt.ir.walks import replace_leaves
from support.building import graph_of_case, listed, numbers_of, on_each_backend, quant_for, quantized_operands
from support.layer_cases import CASES

PLAINEST = list({case.name: case for case in reversed(CASES)}.values())
TESTED_APART = {"arange", "constant", "custom", "dequantize", "fill", "if_", "quantize", "while_"}


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.name)


def expected_of(case, operands):
    def widened(x):
        x = numbers_of(x) if isinstance(x, Value) else x
        return x.astype(np.float64) if getattr(x, "dtype", None) == FLOAT32 else x

    return [np.asarray(x) for x in listed(case.formula(*replace_leaves(operands, widened)))]


def check(results, case):
    for result, expected in zip(listed(results), expected_of(case, case.operands), strict=True):
        assert (result.shape, result.dtype.kind) == (expected.shape, expected.dtype.kind)
        if result.dtype.kind == "f":
            np.testing.assert_allclose(result, expected, rtol=2e-5, atol=2e-5)
        else:
            np.testing.assert_array_equal(result, expected)


def test_every_layer_has_a_case():
    assert {case.name for case in CASES} | TESTED_APART == set(ops.__all__)


@on_each_backend
@each(CASES)
def test_built(case, backend):
    graph, x = graph_of_case(case, case.operands)
    check(armrt.compile(graph, backends=backend, strict=True)(x), case)


@each(PLAINEST)
def test_built_on_a_dynamic_shape(case):
    graph, x = graph_of_case(case, case.operands, is_dynamic=True)
    assert {node.op.layer for node in graph.nodes()} == {f"ops.{case.name}"}
    check(armrt.compile(graph, backends="reference")(x), case)


@each(CASES)
def test_eager(case):
    check(getattr(ops, case.name)(*case.operands, **case.options), case)


@on_each_backend
@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16])
@each([case for case in PLAINEST if case.name != "lstm" and not case.name.startswith("logical")])
def test_quantized_is_within_a_step(case, dtype, backend):
    operands = quantized_operands(case, dtype)
    expected = expected_of(case, operands)
    quants = [quant_for(x, dtype) if x.dtype.kind == "f" else None for x in expected]

    def requantized(results):
        return [ops.quantize(x, quant, dtype) if quant else x for x, quant in zip(results, quants, strict=True)]

    graph, x = graph_of_case(case, operands, requantized)
    results = listed(armrt.compile(graph, backends=backend, strict=True)(x))
    for result, numbers, quant in zip(results, expected, quants, strict=True):
        stored = TensorType(numbers.shape, result.dtype, quant).encode(numbers)
        assert result.shape == stored.shape
        assert np.abs(result.astype(int) - stored).max(initial=0) <= (quant is not None)
