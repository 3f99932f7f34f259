"""Every public layer, in float32 and quantized, on Arm's reference model. What TOSA refuses runs on the CPU."""

import numpy as np
import pytest

import armrt
from armrt import ops
from support.building import graph_of_case, listed, quant_for, quantized_operands
from support.layer_cases import CASES
from support.tosa import BOTH_PROFILES, check_graph, check_shared

PLAINEST = {case.name: case for case in reversed(CASES)}
QUANTIZABLE = [name for name in PLAINEST if name != "lstm" and not name.startswith("logical")]
REFUSED = {
    *("arg_max", "arg_min", "cast", "mod", "power", "scatter_nd", "top_k", "detection_postprocess"),
    *("average_pool3d", "l2_pool3d", "max_pool3d"),
}
NEED_FLOATS = {
    *("equal", "not_equal", "less", "less_equal", "greater", "greater_equal", "select"),
    *("div", "floor_div", "prelu", "squared_difference", "log_softmax", "l2_pool2d"),
    *("batch_norm", "instance_norm", "l2_norm", "layer_norm", "local_response_norm"),
}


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
    is_taken = check_shared(graph, [x])
    if case is PLAINEST[case.name]:
        assert is_taken == (case.name not in REFUSED)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16])
@pytest.mark.parametrize("name", sorted(set(QUANTIZABLE) - REFUSED))
def test_quantized(name, dtype):
    graph, x = quantized_graph(PLAINEST[name], dtype)
    check_graph(graph, [x], BOTH_PROFILES if dtype == np.int16 or name in NEED_FLOATS else "pro_int")
