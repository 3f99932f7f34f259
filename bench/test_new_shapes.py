"""What a new input shape costs a transformer: in time, beside its first load and call, and in memory.

The model is Xenova/all-MiniLM-L6-v2 (Apache-2.0, 23 MB), downloaded from Hugging Face.
"""

import itertools
import subprocess
import sys

import numpy as np
import pytest

import armrt
from support.residue import Residue

FIRST_CALL = """
import sys, time, numpy, armrt
start = time.perf_counter()
armrt.load(sys.argv[1], threads=1)(*[numpy.ones((1, 32), numpy.int64)] * 3)
print(time.perf_counter() - start)
"""


@pytest.fixture(scope="module")
def path():
    return pytest.importorskip("huggingface_hub").hf_hub_download(
        "Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"
    )


def call(model, shape):
    return model(*[np.ones(shape, np.int64)] * 3)


def test_a_new_length(benchmark, capsys, path, tmp_path):
    command = [sys.executable, "-c", FIRST_CALL, path]
    first = np.median([float(subprocess.check_output(command, cwd=tmp_path)) for _ in range(5)])
    model, lengths = armrt.load(path, threads=1), itertools.count(24)
    benchmark.pedantic(lambda: call(model, (1, next(lengths))), rounds=40, warmup_rounds=1)
    shares = ", ".join(f"{name} {benchmark.stats[name] / first:.0%}" for name in ("median", "mean", "max"))
    with capsys.disabled():
        print(f"\nfirst load and call {first:.3f} s; a new length costs, of that: {shares}")


def test_a_thousand_shapes(benchmark, capsys, path):
    model, resident = armrt.load(path, threads=1), []

    def walk():
        for batch in range(10, 0, -1):  # the largest arena comes first, so that any growth is the cache's
            for length in range(100, 0, -1):
                call(model, (batch, length))
            resident.append(Residue.now().resident_bytes >> 20)

    benchmark.pedantic(walk, rounds=1)
    with capsys.disabled():
        print(f"\nresident MiB after each hundred shapes: {resident}")
