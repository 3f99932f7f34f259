"""Small hand-built networks, for tests of what a `Model` does around its kernels."""

import numpy as np

import armrt
from armrt import ops
from support.building import build


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


IMAGE = normal(1, 8, 8, 3)


def classifier(shape=IMAGE.shape):
    def layers(x):
        x = ops.relu(ops.conv2d(x, normal(16, 3, 3, 3), normal(16), padding="same"))
        x = ops.conv2d(ops.max_pool2d(x, 2), normal(32, 1, 1, 16) / 16)
        return ops.softmax(ops.reduce(x, "mean", (1, 2)))

    return build(layers, (shape,))


def accumulator(shape=(1, 3)):
    """Gives 10 plus the sum of all the rows that it has seen."""
    graph = armrt.Graph()
    total = graph.state(np.full(3, 10, np.float32))
    updated = ops.add(total, ops.reduce(graph.input("rows", shape), "sum", 0))
    graph.update(total, updated)
    graph.output(updated, "total")
    return graph


def quantized_relu(shape=(4,)):
    quant = armrt.Quant(0.5, 10)
    return build(lambda x: ops.quantize(ops.relu(x), quant), (shape, np.int8, quant))


def refuse_on_cpu(monkeypatch, op_name):
    """Has the CPU refuse an operator, since it has a kernel for every one."""
    monkeypatch.setattr("armrt.cpu.Cpu.refuses", lambda _, node: "not today" if node.op.name == op_name else None)
