"""A pytest plug-in for the emulated board, which leaves out the files that need a package that it lacks."""

from __future__ import annotations

from collections.abc import Generator

import pytest

ABSENT = {"ai_edge_litert", "onnx", "onnxruntime", "openvino", "pyopencl", "tosa_tools", "safetensors"}
_left_out: list[str] = []


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(
    collector: pytest.Collector,
) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
    report = yield
    if report.failed and any(f"No module named '{name}'" in report.longreprtext for name in ABSENT):
        _left_out.append(collector.nodeid)
        return pytest.CollectReport(collector.nodeid, "passed", None, [])
    return report


def pytest_report_collectionfinish() -> list[str]:
    return [f"left out, for want of a peer runtime: {name}" for name in _left_out]
