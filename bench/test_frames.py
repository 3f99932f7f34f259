"""A 1280x720 four-channel frame to a 300x300 input, beside OpenCV and NumPy. Each has one thread."""

import cv2
import numpy as np
import pytest

import armrt
from armrt.vision import Preprocessor


def with_opencv(frame, dtype):
    """Resizing comes first, so that the other steps have fewer pixels."""
    pixels = cv2.cvtColor(cv2.resize(frame, (300, 300)), cv2.COLOR_BGRA2RGB)[None]
    if dtype == "uint8":
        return pixels
    numbers = pixels.astype(np.float32)
    numbers *= np.float32(1 / 127.5)
    numbers -= 1
    return numbers


@pytest.mark.parametrize("way", ["armrt", "opencv"])
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_frame(benchmark, dtype, way):
    cv2.setNumThreads(1)
    graph = armrt.Graph()
    graph.output(graph.input("image", (1, 300, 300, 3), dtype))
    scaling = {"mean": 127.5, "std": 127.5} if dtype == "float32" else {}
    prepare = Preprocessor(armrt.compile(graph), "bgra", **scaling)
    frame = np.random.default_rng(0).integers(0, 256, (720, 1280, 4), np.uint8)
    one_level = 1 / scaling.get("std", 1)
    np.testing.assert_allclose(prepare(frame).astype(float), with_opencv(frame, dtype), atol=1.5 * one_level)
    benchmark.group = f"frame to {dtype}"
    benchmark(prepare if way == "armrt" else lambda frame: with_opencv(frame, dtype), frame)
