"""Every public layer, in float32 and quantized, on Arm's reference model."""

import numpy as np
import pytest

import armrt
from armrt import ops
from support.building import graph_of_case, listed, quant_for, quantized_operands
from support.layer_cases import CASES
from support.tosa import check_graph

PLAINEST = list({case.name: case for case in reversed(CASES)}.values())
REFUSED = set()
IN_INTEGERS = set()


def quantized_graph(case, dtype):
    operands = quantized_operands(case, dtype)
    graph, x = graph_of_case(case, operands)
    results = iter(listed(armrt.compile(graph, backends="reference")(x)))

    def requantized(value):
        numbers = next(results)
        return ops.quantize(value, quant_for(numbers, dtype), dtype) if numbers.dtype.kind == "f" else value

    return graph_of_case(case, operands, lambda values: list(map(requantized, values)))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_float(case):
    graph, x = graph_of_case(case, case.operands)
    check_graph(graph, [x])


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16])
@pytest.mark.parametrize(
    "case", [c for c in PLAINEST if not c.name.startswith(("logical", "lstm"))], ids=lambda case: case.name
)
def test_quantized(case, dtype):
    graph, x = quantized_graph(case, dtype)
    check_graph(graph, [x], "pro_int" if dtype != np.int16 else "pro_int,pro_fp")
