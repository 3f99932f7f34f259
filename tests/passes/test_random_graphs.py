"""Every pass keeps the results of random graphs, alone and with the others."""

import numpy as np
import pytest

from armrt import passes
from armrt.ir.calls import copy_of
from armrt.ir.primitives.control import evaluate_graph
from armrt.passes.layout import settle_layout
from armrt.passes.order import schedule
from armrt.passes.rewrite import rewrite
from support.random_graphs import peak_bytes, random_graph, random_inputs

PASSES = {
    "optimize": passes.optimize,
    "duplicates": passes.remove_duplicates,
    "layout": settle_layout,
    "spellings": passes.respell,
    "maps": lambda graph: rewrite(graph, [passes.maps.tidy, passes.maps.merge]),
    **{
        name: lambda graph, name=name: rewrite(graph, getattr(passes, name).RULES)
        for name in ("affine", "conversions", "movement", "normalization", "windows")
    },
}


def check(seed, quantized, names):
    graph = random_graph(seed, quantized)
    inputs = random_inputs(graph, seed)
    expected = evaluate_graph(graph, inputs)
    for name in names:
        changed = copy_of(graph)
        PASSES[name](changed)
        assert [x.type for x in changed.outputs] == [x.type for x in graph.outputs]
        for got, wanted in zip(evaluate_graph(changed, inputs), expected, strict=True):
            tolerance = 1e-4 if got.dtype.kind == "f" else 1
            np.testing.assert_allclose(got * 1.0, wanted * 1.0, 1e-4, tolerance, err_msg=f"{name}, seed {seed}")


@pytest.mark.parametrize("quantized", [False, True])
def test_each_pass_keeps_results(quantized):
    for seed in range(60):
        check(seed, quantized, PASSES)


@pytest.mark.parametrize("quantized", [False, True])
def test_all_passes_together_keep_results(quantized):
    for seed in range(60, 260):
        check(seed, quantized, ["optimize"])


def test_a_schedule_is_an_order_of_the_graph_and_never_worse(monkeypatch):
    monkeypatch.setattr("armrt.passes.order._SMALL_PEAK", 0)
    for seed in range(40):
        graph = random_graph(seed, size=60)
        order = schedule(graph)
        step = {node: index for index, node in enumerate(order)}
        assert len(order) == len(step)
        assert step.keys() == set(graph.nodes())
        assert all(step[x.node] < step[node] for node in order for x in node.inputs if x.node)
        assert peak_bytes(graph, order) <= peak_bytes(graph, graph.nodes())
