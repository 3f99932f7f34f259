import importlib.util
import sys
from types import ModuleType
from unittest import mock

import pytest

from armrt import compat


@pytest.fixture(autouse=True)
def _modules_of_a_fresh_process():
    with mock.patch.dict(sys.modules):
        for name in compat._STAND_INS:
            sys.modules.pop(name, None)
        yield


@pytest.mark.filterwarnings("error")
def test_the_original_names_give_ours():
    compat.install()
    compat.install()
    import onnxruntime
    import tflite_runtime.interpreter
    from ai_edge_litert import interpreter
    from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

    assert tflite_runtime.interpreter.Interpreter is interpreter.Interpreter is compat.tflite.Interpreter
    assert onnxruntime.InferenceSession is compat.onnxruntime.InferenceSession
    assert InvalidArgument is compat.onnxruntime.InvalidArgument
    assert all(map(importlib.util.find_spec, ["onnxruntime", "tflite_runtime", "ai_edge_litert"]))


def test_installing_too_late_warns():
    sys.modules["onnxruntime"] = ModuleType("onnxruntime")
    with pytest.warns(UserWarning, match="onnxruntime was imported before"):
        compat.install()
    assert sys.modules["onnxruntime"] is compat.onnxruntime
