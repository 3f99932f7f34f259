"""What every test marked `gpu` needs. PoCL stands in for a GPU, and takes about 0.3 s to build a kernel."""

import os

import pytest
from hypothesis import settings

import armrt
from armrt.gpu.discovery import devices

EXAMPLES = int(os.environ.get("ARMRT_TEST_GPU_EXAMPLES", "3"))

# Builds are nearly all of the time. These stop a further one for each work-group size, and halve the first.
os.environ.setdefault("POCL_WORK_GROUP_SPECIALIZATION", "0")
os.environ.setdefault("POCL_EXTRA_BUILD_FLAGS", "-cl-opt-disable")


@pytest.fixture(autouse=True)
def on_a_device(request, monkeypatch):
    """Skips where there is no device, and draws fewer examples."""
    if not request.node.get_closest_marker("gpu"):
        return
    try:
        devices()
    except armrt.DeviceError as error:
        pytest.skip(str(error))
    if usual := getattr(request.function, "_hypothesis_internal_use_settings", None):
        fewer = settings(usual, max_examples=min(usual.max_examples, EXAMPLES))
        monkeypatch.setattr(request.function, "_hypothesis_internal_use_settings", fewer)
