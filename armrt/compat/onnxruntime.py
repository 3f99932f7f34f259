"""onnxruntime's Python interface, over armrt: `import armrt.compat.onnxruntime as ort`."""

from __future__ import annotations

import os

from armrt.compat._onnxruntime.binding import IOBinding
from armrt.compat._onnxruntime.exceptions import Fail, InvalidArgument, InvalidProtobuf, NoSuchFile
from armrt.compat._onnxruntime.options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from armrt.compat._onnxruntime.session import PROVIDER, InferenceSession, ModelMetadata, NodeArg
from armrt.compat._onnxruntime.values import OrtValue

__all__ = [
    "EPFail",
    "ExecutionMode",
    "ExecutionOrder",
    "Fail",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "InvalidArgument",
    "InvalidGraph",
    "InvalidProtobuf",
    "ModelMetadata",
    "NoSuchFile",
    "NodeArg",
    "NotImplemented",
    "OrtValue",
    "RunOptions",
    "RuntimeException",
    "SessionOptions",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "get_version_string",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_seed",
]
__version__ = "1.32.0"  # the release whose interface this follows; libraries read its parts as integers

# onnxruntime tells more causes apart than armrt does, and applications name them in `except` clauses.
NotImplemented = RuntimeException = EPFail = Fail  # noqa: A001
InvalidGraph = InvalidProtobuf


def get_available_providers() -> list[str]:
    return [PROVIDER]


def get_all_providers() -> list[str]:
    return [PROVIDER]


def get_device() -> str:
    return "CPU"


def get_version_string() -> str:
    return __version__


def set_seed(seed: int) -> None:
    """Makes the random operators of later sessions repeatable. The numbers are not onnxruntime's."""
    os.environ["ARMRT_SEED"] = str(seed % 2**64)


def set_default_logger_severity(severity: int) -> None:
    """Has no effect: armrt is silent unless asked."""


def set_default_logger_verbosity(verbosity: int) -> None:
    """Has no effect: armrt is silent unless asked."""


def disable_telemetry_events() -> None:
    """Has no effect: armrt has no telemetry."""


def enable_telemetry_events() -> None:
    """Has no effect: armrt has no telemetry."""
