"""Builds a motion detector by hand: it compares each blurred frame with a background that it keeps as state.

python examples/build_network.py
"""

import numpy as np

import armrt
from armrt import ops

HEIGHT, WIDTH = 120, 160


def motion_detector() -> armrt.Graph:
    graph = armrt.Graph()
    frame = graph.input("frame", (1, HEIGHT, WIDTH, 1), np.uint8, armrt.Quant(1 / 255))
    background = graph.state(np.zeros((1, HEIGHT // 2, WIDTH // 2, 1), np.float32))

    blur = np.float32(np.outer([1, 2, 1], [1, 2, 1]) / 16).reshape(1, 3, 3, 1)
    small = ops.conv2d(ops.dequantize(frame), blur, strides=2, padding="same")
    change = ops.sub(small, background)
    graph.update(background, ops.add(background, ops.mul(change, 0.5)))

    moving = ops.cast(ops.greater(ops.abs(change), 0.2), np.float32)
    graph.output(ops.reduce(moving, "mean"), "share_moving")
    return graph


def main() -> None:
    model = armrt.compile(motion_detector())
    frame = np.zeros((1, HEIGHT, WIDTH, 1), np.uint8)
    for number in range(6):
        if number == 2:
            frame[0, :60, :80] = 255  # something arrives, and stays
        print(f"frame {number}: {model(frame).item():.0%} is moving")


if __name__ == "__main__":
    main()
