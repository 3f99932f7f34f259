"""Arm NN's TFLite delegate, as a choice of armrt's back ends."""

from __future__ import annotations

import os
from collections.abc import Mapping

from armrt._support.records import NamedTuple

_BACKENDS = {"CpuAcc": "cpu", "GpuAcc": "gpu", "CpuRef": "reference"}


class Delegate(NamedTuple):
    backends: tuple[str, ...]
    threads: int | None
    allows_fp16: bool


def load_delegate(library: str | os.PathLike[str], options: Mapping[str, object] | None = None) -> Delegate:
    """Stands in for libarmnnDelegate.so, which need not be installed. Any other library raises `ValueError`.

    Of its options, "backends", "number-of-threads" and "reduce-fp32-to-fp16" take effect.
    """
    if "armnn" not in os.path.basename(library).lower():
        raise ValueError(f"Failed to load delegate from {library}: armrt stands in only for Arm NN's delegate")
    settings = {key: str(value) for key, value in (options or {}).items()}
    names = [name.strip() for name in settings.get("backends", "CpuAcc").split(",")]
    if not set(names) <= _BACKENDS.keys():
        raise ValueError(f"the delegate's backends must be among {', '.join(_BACKENDS)}, not {settings['backends']!r}")
    threads = int(settings.get("number-of-threads", 0)) or None
    allows_fp16 = settings.get("reduce-fp32-to-fp16", "").lower() in ("1", "true")
    return Delegate(tuple(_BACKENDS[name] for name in names), threads, allows_fp16)
