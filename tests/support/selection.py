"""A pytest plug-in that decides which tests run on a machine that is slow, or that lacks a peer runtime."""

import re
import zlib
from collections import defaultdict

import pytest

from support import corpus

# Not every board has a wheel of these.
_MISSING_PEER = re.compile(
    r"ModuleNotFoundError: No module named "
    r"'(ai_edge_litert|cv2|flatbuffers|PIL|onnx|onnxruntime|pyopencl|safetensors|tflite|tosa\w*)'"
)


def pytest_addoption(parser):
    parser.addoption("--sample", type=int, metavar="N", help="run N tests of each file, on the best kernel target")
    parser.addoption("--no-skips", action="store_true", help="fail on any skip, except for want of the corpus")


def _skip_for_missing_peer(report):
    if report.failed and (missing := _MISSING_PEER.search(report.longreprtext)):
        report.outcome, report.longrepr = "skipped", (report.fspath, 0, f"{missing[1]} is not installed")
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _skip_for_missing_peer((yield))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _skip_for_missing_peer((yield))


def _sample(items, count):
    """A choice that is the same in every run, and has one case of each function before a second of any."""
    from armrt._kernels.engine import runnable_targets

    best = runnable_targets()[-1]
    turns, files = defaultdict(int), defaultdict(list)
    for item in sorted(items, key=lambda item: zlib.crc32(item.name.encode())):
        parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
        if all(getattr(parameter, "target", best) == best for parameter in parameters):
            turns[item.function] += 1
            files[item.path].append((turns[item.function], item))
    return {item for ranked in files.values() for _, item in sorted(ranked, key=lambda pair: pair[0])[:count]}


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    if count := config.getoption("--sample"):
        chosen = _sample(items, count)
        config.hook.pytest_deselected(items=[item for item in items if item not in chosen])
        items[:] = [item for item in items if item in chosen]


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    skipped = reporter.stats.get("skipped", []) if reporter else []
    if session.config.getoption("--no-skips") and any(corpus.ABSENT not in x.longrepr[2] for x in skipped):
        reporter.write_line("\nTests were skipped, which --no-skips forbids.", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
