"""Listens for a wake word with a streaming microWakeWord model. Needs pymicro-features.

    arecord -q -r 16000 -c 1 -f S16_LE -t raw | python examples/wake_word.py okay_nabu.tflite

The model keeps what it has heard as state, so each call gets only the newest 30 ms.
"""

import argparse
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from typing import BinaryIO

import numpy as np
from pymicro_features import MicroFrontend

import armrt

STEP_SECONDS, STEP_BYTES = 0.01, 320
THRESHOLD, CALLS_AVERAGED = 0.85, 5


def spectra(audio: BinaryIO) -> Iterator[list[float]]:
    """Forty features for each step of 16-bit audio at 16 kHz."""
    frontend = MicroFrontend()
    while len(samples := audio.read(STEP_BYTES)) == STEP_BYTES:
        if features := frontend.process_samples(samples).features:
            yield features


def wakings(model: armrt.Model, steps: Iterable[list[float]]) -> Iterator[float]:
    """The times at which the word is heard, in seconds."""
    window, scores = np.zeros(model.inputs[0].shape, np.float32), deque(maxlen=CALLS_AVERAGED)
    for step, features in enumerate(steps):
        window[0, step % window.shape[1]] = features
        if (step + 1) % window.shape[1]:
            continue
        scores.append(model(window).item())
        if sum(scores) > THRESHOLD * CALLS_AVERAGED:
            yield (step + 1) * STEP_SECONDS
            model.reset()  # or the same word would wake it again
            scores.clear()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model")
    model = armrt.load(parser.parse_args().model, float_io=True, threads=1)
    for seconds in wakings(model, spectra(sys.stdin.buffer)):
        print(f"heard it at {seconds:.2f} s", flush=True)


if __name__ == "__main__":
    main()
