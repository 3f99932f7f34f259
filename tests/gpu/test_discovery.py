import sys

import numpy as np
import pyopencl as cl
import pytest

import armrt
from armrt.gpu import describe_devices, discovery


@pytest.fixture
def graph():
    graph = armrt.Graph()
    graph.output(armrt.ops.relu(graph.input("x", (None,))))
    return graph


@pytest.fixture
def board(monkeypatch, tmp_path):
    """A folder that stands for a board with no device: its name, its driver's node and its .icd files."""
    monkeypatch.setattr(cl, "get_platforms", list)
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path))
    monkeypatch.delenv("RUSTICL_ENABLE", raising=False)
    monkeypatch.setattr(discovery, "_BOARD_NAME", tmp_path / "model")
    monkeypatch.setattr(discovery, "_MALI_NODE", tmp_path / "mali0")
    return tmp_path


def test_without_a_device_the_cpu_takes_over_with_one_warning(graph, board):
    with pytest.warns(UserWarning, match="without the gpu back end.*no .icd file") as caught:
        model = armrt.compile(graph, backends=("gpu", "cpu"))
    assert len(caught) == 1
    assert caught[0].filename == __file__
    assert model(np.array([-1, 2], np.float32)).tolist() == [0, 2]
    assert {step.backend for step in model.placement} == {"cpu"}


def test_without_a_device_the_gpu_alone_raises(graph, board):
    with pytest.raises(armrt.DeviceError, match=r"no \.icd file"):
        armrt.compile(graph, backends=("gpu",))


def test_missing_pyopencl(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyopencl", None)
    assert "pip install pyopencl" in describe_devices()[0]


def test_missing_driver(board):
    (board / "mali.icd").write_text(f"{board}/libmali.so\n")
    assert "mali.icd names cannot be loaded" in describe_devices()[0]


@pytest.mark.parametrize(
    ("files", "advice"),
    [
        ({"model": "Raspberry Pi 5 Model B\0"}, "Raspberry Pi has no OpenCL driver"),
        ({"model": "NVIDIA Jetson Orin Nano\0"}, "Jetson has no OpenCL driver"),
        ({"a.icd": "libRusticlOpenCL.so.1"}, "RUSTICL_ENABLE=panfrost"),
        ({"a.icd": "libmali.so"}, "only a kernel with Arm's driver"),
        ({"a.icd": "libmali.so", "mali0": ""}, "join the group"),
        ({"a.icd": "libother.so"}, "finds no device"),
    ],
)
def test_the_diagnosis_names_what_is_missing(board, monkeypatch, files, advice):
    for name, text in files.items():
        (board / name).write_text(text)
    monkeypatch.setattr("ctypes.CDLL", str)
    monkeypatch.setattr("os.access", lambda path, mode: False)
    (line,) = describe_devices()
    assert advice in line


@pytest.mark.gpu
def test_a_device_is_chosen_by_index_name_or_object(graph):
    first = discovery.devices()[0]
    assert describe_devices()[0].startswith(f"0: {first.name}")
    assert all(discovery.choose_device(wanted) == first for wanted in (None, 0, first.name[1:8].upper(), first))
    for wanted in (99, -1, "no such device"):
        with pytest.raises(armrt.DeviceError, match="there are 0: "):
            armrt.compile(graph, backends="gpu", device=wanted)


@pytest.mark.gpu
@pytest.mark.parametrize("option", [{"device": 0.5}, {"tune": True}, {"cache_dir": 3}])
def test_a_bad_option_is_named(graph, option):
    with pytest.raises(armrt.InputError, match=next(iter(option))):
        armrt.compile(graph, backends="gpu", **option)
