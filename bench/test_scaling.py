"""How time and memory grow with the batch, the pixels and the layers. Each case prints its cost for a unit of work."""

import numpy as np
import pytest

import armrt
from armrt import ops


def mobile_network(batch, height, width):
    """A stem and three inverted residual blocks."""
    rng, graph = np.random.default_rng(0), armrt.Graph()

    def conv(x, outputs, size, **options):
        shape = (outputs, size, size, x.shape[3] // options.get("groups", 1))
        return ops.conv2d(x, rng.normal(0, 0.1, shape).astype(np.float32), padding="same", **options)

    x = ops.relu(conv(graph.input("x", (batch, height, width, 3)), 16, 3, strides=2))
    for outputs in (24, 32, 64):
        x = ops.relu(conv(x, 6 * x.shape[3], 1))
        x = conv(ops.relu(conv(x, x.shape[3], 3, groups=x.shape[3], strides=2)), outputs, 1)
    graph.output(ops.reduce(x, "mean", (1, 2)))
    return graph


@pytest.mark.parametrize(("batch", "height", "width"), [(1, 160, 160), (10, 160, 160), (1, 400, 640)])
def test_more_work(benchmark, capsys, batch, height, width):
    model = armrt.compile(mobile_network(batch, height, width), threads=1)
    benchmark.group = "batch and pixels"
    benchmark(model, np.ones((batch, height, width, 3), np.float32))
    pixels, arena = batch * height * width, model.memory.arena_bytes
    nanoseconds = benchmark.stats["min"] / pixels * 1e9
    benchmark.extra_info["arena_bytes"] = arena
    with capsys.disabled():
        print(f"\n{batch}x{height}x{width}: {nanoseconds:.1f} ns and {arena / pixels:.1f} bytes a pixel")


@pytest.mark.parametrize("layers", [100, 1000, 10_000])
def test_more_layers(benchmark, capsys, layers):
    rng, graph = np.random.default_rng(0), armrt.Graph()
    x = graph.input("x", (1, 4, 4, 8))
    for _ in range(layers // 4):
        y = ops.relu(ops.conv2d(x, rng.normal(0, 0.1, (8, 1, 1, 8)).astype(np.float32)))
        x = ops.add(x, ops.max_pool2d(y, 2, strides=1, padding="same"))
    graph.output(x)
    benchmark.group = "loading"
    benchmark.pedantic(armrt.compile, [graph], rounds=3)
    with capsys.disabled():
        print(f"\n{layers} layers: {benchmark.stats['min'] / layers * 1e6:.0f} us a layer")
