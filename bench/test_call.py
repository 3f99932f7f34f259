"""What a call costs beyond its work: a one-operator model beside NumPy, on the same small array."""

import numpy as np
import pytest

import armrt
from armrt import ops


def negation():
    graph = armrt.Graph()
    graph.output(ops.neg(graph.input("x", (16,))))
    return armrt.compile(graph)


@pytest.mark.parametrize("runtime", ["numpy", "armrt"])
def test_call_overhead(benchmark, runtime):
    function, x = np.negative if runtime == "numpy" else negation(), np.ones(16, np.float32)
    benchmark.group = "one operator on 16 floats"
    benchmark.pedantic(function, [x], iterations=1000, rounds=200, warmup_rounds=1)
