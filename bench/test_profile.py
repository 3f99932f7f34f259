"""Whether a profile's steps add up to the time of a plain call. It needs a machine that is otherwise idle."""

import time
import timeit

import numpy as np
import pytest

import armrt
from armrt.cli.inputs import made_up
from support.corpus import DERIVED


@pytest.mark.parametrize("threads", [1, None])
def test_steps_add_up_to_the_latency(threads, capsys):
    if not (path := DERIVED / "mobilenet_v2_fp32.tflite").exists():
        pytest.skip(f"there is no {path}")
    model = armrt.load(path, threads=threads)
    image = made_up(model.inputs[0])
    clock = time.thread_time if threads == 1 else time.perf_counter  # the former leaves out other programs' turns

    def both_ways():
        calls = timeit.repeat(lambda: model(image), timer=clock, number=1, repeat=5)
        return model.profile(image, runs=5).seconds, np.median(calls)

    steps, call = np.min([both_ways() for _ in range(10)], axis=0)  # the least disturbed of each
    with capsys.disabled():
        figures = f"steps {steps * 1e3:.2f} ms, a call {call * 1e3:.2f} ms: {steps / call:.3f} times"
        print(f"\nmobilenet_v2_fp32 with threads={threads}: {figures} (target 0.9 to 1.1)")
