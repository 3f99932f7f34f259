"""`armrt info`"""

from __future__ import annotations

import argparse
import platform
from collections import Counter

import numpy as np

import armrt
from armrt._kernels import engine
from armrt._support import topology
from armrt.cli.report import Report, table
from armrt.cpu import machine
from armrt.gpu import describe_devices
from armrt.profiling.text import byte_count
from armrt.runtime.writable_cache import WritableCache

SUMMARY = "Show the version, and what armrt finds on this machine: cores, kernels, its disk cache and OpenCL devices."
EXAMPLES = """
armrt info
armrt info --json
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It has none of its own."""


def execute(arguments: argparse.Namespace) -> Report:
    found = topology.current()
    target, targets, devices = machine.chosen_target(), engine.runnable_targets(), describe_devices()
    l1_bytes, l2_bytes = topology.cache_bytes()
    cache = WritableCache(None)
    used, limit = cache.size(), cache.limit()
    data = {
        "version": armrt.__version__,
        "python": platform.python_version(),
        "numpy": np.__version__,
        "machine": platform.machine(),
        "cores": [{"number": x.number, "design": x.design, "big": x in found.big_cores} for x in found.cores],
        "cpu_quota": found.quota,
        "l1_bytes": l1_bytes,
        "l2_bytes": l2_bytes,
        "target": target,
        "targets": targets,
        "threads": found.threads,
        "disk_cache": {"directory": cache.directory, "bytes": used, "limit_bytes": limit},
        "opencl": devices,
    }
    designs = Counter(core.design for core in found.cores)
    quota = "" if found.quota is None else f", with a quota of {found.quota:g}"
    rows = [
        ("armrt", f"{data['version']} (Python {data['python']}, NumPy {data['numpy']}, {data['machine']})"),
        ("cores", ", ".join(f"{number} x {name}" for name, number in designs.items()) + quota),
        ("CPU caches", f"L1 {byte_count(l1_bytes)}, L2 {byte_count(l2_bytes)} a core"),
        ("kernel target", f"{target} (this CPU runs {', '.join(targets)})"),
        ("default threads", str(found.threads)),
        ("disk cache", f"{cache.directory}: {byte_count(used)} of {byte_count(limit)}" if limit else "off"),
        *(("OpenCL", device) for device in devices),
    ]
    return Report(data, table(rows, texts=2))
