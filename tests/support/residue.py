"""What a process holds on to, and a small model that uses all of it: threads, state, an arena and weights."""

import gc
import os
from pathlib import Path
from typing import NamedTuple

import numpy as np

import armrt
from armrt import ops

IMAGE = np.ones((1, 24, 24, 8), np.float32)


class Residue(NamedTuple):
    resident_bytes: int
    threads: int
    files: int

    @staticmethod
    def now():
        gc.collect()
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        return Residue(
            pages * os.sysconf("SC_PAGE_SIZE"), *(len(os.listdir(f"/proc/self/{x}")) for x in ("task", "fd"))
        )

    def __sub__(self, earlier):
        return Residue(*np.subtract(self, earlier).tolist())


def small_network():
    """On `IMAGE`, every element of its output is 72."""
    graph = armrt.Graph()
    x, calls = graph.input("x", (None, *IMAGE.shape[1:])), graph.state(np.zeros(1, np.float32))
    graph.update(calls, ops.add(calls, 1))
    graph.output(ops.max_pool2d(ops.conv2d(x, np.ones((16, 3, 3, 8), np.float32), strides=2), 2))
    return graph


def growth_over(action, times):
    """What `times` repeats leave behind, once a tenth as many have filled the caches."""
    for _ in range(times // 10):
        action()
    before = Residue.now()
    for _ in range(times):
        action()
    return Residue.now() - before


def growth_over_calls(times):
    model = armrt.compile(small_network(), threads=2)
    return growth_over(lambda: model(IMAGE), times)


def growth_over_loads(times, folder):
    armrt.compile(small_network()).save(path := Path(folder, "small.armrt"))
    return growth_over(lambda: armrt.load(path, threads=2)(IMAGE), times)
