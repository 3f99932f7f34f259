"""A load holds its weights once, even where one tensor is nearly all of them."""

import subprocess
import sys

import numpy as np
import onnx
import pytest

from armrt.cpu import weights
from support.closeness import assert_close
from support.models import normal
from support.onnx_writer import load, model_for, onnxruntime_outputs, random_integers

ROWS, LENGTH = 65536, 2048
PROGRAM = """
import sys, numpy, armrt.compiler.loading, armrt.cpu
def status(name): return int(open("/proc/self/status").read().split(name)[1].split()[0]) << 10
before, model = status("VmRSS:"), armrt.load(sys.argv[1], threads=1)
print(status("VmHWM:") - before)
numpy.save(sys.argv[2], model(numpy.load(sys.argv[2])))
"""


def floats():
    inputs = {"x": normal(1, LENGTH)}
    return model_for("y = MatMul(x, w)", inputs, w=normal(LENGTH, ROWS // 8)), inputs


def packed_product():
    inputs = {"x": normal(1, LENGTH)}
    node = f"y = com.microsoft.MatMulNBits<K={LENGTH}, N={ROWS}, block_size=128>(x, w, scales)"
    return model_for(node, inputs, w=random_integers(ROWS, LENGTH // 128, 64), scales=normal(ROWS, 16)), inputs


def signed_table():
    inputs = {"x": np.int64([0, 777, ROWS - 1])}
    node = "y = com.microsoft.GatherBlockQuantized<block_size=128>(w, x, scales)"
    model, data = model_for(node, inputs, 21, scales=normal(ROWS, 16)), random_integers(ROWS, LENGTH // 2).tobytes()
    model.graph.initializer.add(name="w", data_type=onnx.TensorProto.INT4, dims=(ROWS, LENGTH), raw_data=data)
    return model, inputs


@pytest.mark.parametrize("make", [floats, packed_product, signed_table])
def test_a_cold_load_never_holds_two_copies(make, tmp_path):
    (model, inputs), path, array = make(), tmp_path / "model.onnx", tmp_path / "array.npy"
    onnx.save(model, path)
    np.save(array, inputs["x"])
    peak = int(subprocess.check_output([sys.executable, "-c", PROGRAM, path, array]))
    assert peak < 1.6 * path.stat().st_size
    assert_close(np.load(array), onnxruntime_outputs(model, inputs)[0], 1e-4)


def test_a_further_variant_takes_no_room_for_weights_that_it_shares(monkeypatch):
    model = model_for("y = MatMul(x, w)", {"x": normal(1, 256)}, w=normal(256, 256))
    model.graph.input[0].type.tensor_type.ClearField("shape")
    loaded, sizes, room = load(model, "cpu", cache_dir=False), [], weights.room
    loaded(normal(2, 256))
    monkeypatch.setattr(weights, "room", lambda size: sizes.append(size) or room(size))
    assert loaded(normal(2, 3, 256)).shape == (2, 3, 256)
    assert sum(sizes) < 4096
