"""Runs a NumPy function in the middle of a network: a median filter, between two native layers.

    python examples/custom_operator.py

The same function can stand in for an operator of a file: armrt.load(path, custom_ops={"Median": median}).
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import armrt
from armrt import ops


def median(signal: np.ndarray) -> np.ndarray:
    return np.median(sliding_window_view(signal, 3), axis=-1)


def main() -> None:
    graph = armrt.Graph()
    level = ops.abs(graph.input("signal", (8,)))
    (smooth,) = ops.custom("Median", median, [level], results=[((6,), np.float32)])
    graph.output(ops.reduce(smooth, "max"), "peak")

    model = armrt.compile(graph)
    print("peak, without the spike:", model([1, -2, 3, -90, 3, -2, 1, 0]))
    for step in model.placement:
        print(f"{step.op} runs on {step.backend}")


if __name__ == "__main__":
    main()
