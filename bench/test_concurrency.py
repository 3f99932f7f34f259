"""Clones on threads, and the cost of listening all day. Both need a machine that is otherwise idle."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import armrt
from support.corpus import corpus_file


def calls_a_second(models, image, seconds=0.5):
    def count_calls(model):
        calls, start = 0, time.perf_counter()
        while (elapsed := time.perf_counter() - start) < seconds:
            model(image)
            calls += 1
        return calls / elapsed

    with ThreadPoolExecutor(len(models)) as pool:
        return sum(pool.map(count_calls, models))


def test_two_clones_on_two_threads(capsys):
    model = armrt.load(corpus_file("models/mobilenet_v2_int8.tflite"), threads=1)
    clone, image = model.clone(), np.random.default_rng(0).integers(0, 256, model.inputs[0].shape, np.uint8)
    np.testing.assert_array_equal(clone(image), model(image))
    rounds = [(calls_a_second([model], image), calls_a_second([model, clone], image)) for _ in range(5)]
    one, two = np.max(rounds, axis=0)
    with capsys.disabled():
        print(f"\ntwo clones make {two:.0f} calls a second, and one {one:.0f}: {two / one:.2f} times (target 1.7)")


def test_voice_activity_every_32_ms(capsys):
    model, calls, period = armrt.load(corpus_file("models/silero_vad.onnx")), 150, 0.032
    audio = np.random.default_rng(0).uniform(-0.1, 0.1, (1, 576)).astype(np.float32)
    rate = np.array(16000)
    _, state = model(audio, np.zeros((2, 1, 128), np.float32), rate)
    start, busy_before = time.perf_counter(), time.process_time()  # which counts every thread
    for call in range(1, calls + 1):
        speech, state = model(audio, state, rate)
        time.sleep(max(start + call * period - time.perf_counter(), 0))
    share = (time.process_time() - busy_before) / (time.perf_counter() - start)
    assert speech.item() < 0.5
    with capsys.disabled():
        print(f"\nsilero_vad every 32 ms uses {share:.2%} of a core (target under 3%)")
