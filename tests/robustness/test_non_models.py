"""What people load by mistake gets a message that says what it is, and what to do."""

import gzip
import io
import json
import os
import pickle
import tarfile
import zipfile

import numpy as np
import pytest

import armrt
from support.onnx_writer import model_for
from support.tflite_writer import Operator, Tensor, feed, write

X, WEIGHTS = np.ones((1, 4), "float32"), np.ones((100, 4), "float32")
TFLITE = write(Operator("FULLY_CONNECTED", [feed(X), WEIGHTS, None], [Tensor()]))
ONNX = model_for("y = MatMul(x, w)", {"x": X}, w=WEIGHTS.T).SerializeToString()


def zipped(members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return file.getvalue()


def tarred():
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w") as archive:
        archive.addfile(tarfile.TarInfo("model.tflite"))
    return file.getvalue()


def safetensors(header_bytes):
    header = json.dumps({"w": {"dtype": "U8", "shape": [1], "data_offsets": [0, 1]}}).encode()
    return header_bytes.to_bytes(8, "little") + header.ljust(header_bytes) + b"\1"


NON_MODELS = {
    "lfs": (b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n", "Git LFS.*git lfs pull"),
    "page": (b"\n\n<!DOCTYPE html>\n<html lang='en'>\xc3\xa9", "web page.*download"),
    "page with a mark": (b"\xef\xbb\xbf<html>", "web page.*download"),
    "server's answer": (b'{"error": "Invalid credentials"}', "text.*download"),
    "half a tflite": (TFLITE[: len(TFLITE) // 2], "cut short.*again"),
    "half an onnx": (ONNX[: len(ONNX) // 2], "cut short.*again"),
    "three bytes": (TFLITE[:3], "cut short.*again"),
    "empty": (b"", "empty.*again"),
    "zeros": (bytes(9000), "blank.*again"),
    "zip": (zipped({"model.tflite": TFLITE}), "zip archive.*unpack"),
    "task bundle": (bytes(2) + zipped({"model.tflite": TFLITE}), "zip archive.*unpack"),
    "gzip": (gzip.compress(TFLITE), "archive.*unpack"),
    "tar": (tarred(), "archive.*unpack"),
    "pytorch": (zipped({"model/data.pkl": pickle.dumps({}, 2)}), "PyTorch.*torch.onnx.export"),
    "torchscript": (zipped({"model/data/0": bytes(9000), "model/data.pkl": b""}), "PyTorch.*torch.onnx.export"),
    "old pytorch": (pickle.dumps(0x1950A86A20F9469CFC6C, 2), "PyTorch.*torch.onnx.export"),
    "keras": (zipped({"metadata.json": "{}", "model.weights.h5": bytes(9000)}), "Keras.*TFLiteConverter"),
    "old keras": (b"\x89HDF\r\n\x1a\n" + bytes(99), "Keras.*TFLiteConverter"),
    "safetensors": (safetensors(64), "safetensors.*export"),
    "safetensors that starts like onnx": (safetensors(264), "safetensors.*export"),
    "saved model": (b"\x08\x01\x12\x80\x01" + bytes(128), "SavedModel.*TFLiteConverter"),
    "frozen graph": (b"\x0a\x14\x0a\x05input\x12\x0bPlaceholder", "frozen.*TFLiteConverter"),
    "picture": (b"\xff\xd8\xff\xe0\0\x10JFIF", "picture.*input"),
    "edge tpu": (write(Operator("edgetpu-custom-op", [feed(X)], [Tensor()])), "Edge TPU.*compiled from"),
    "noise": (bytes(range(200, 256)), "not a TFLite, ONNX or .armrt model"),
}


@pytest.mark.parametrize(("data", "message"), NON_MODELS.values(), ids=NON_MODELS)
def test_a_non_model_is_named(data, message, tmp_path):
    (path := tmp_path / "model.tflite").write_bytes(data)
    for source in (data, path):
        with pytest.raises((armrt.ModelError, armrt.UnsupportedError), match=message):
            armrt.load(source)


@pytest.mark.parametrize(
    ("inside", "advice"),
    [("a.txt", "give the path of a .tflite"), ("net.onnx", "such as net.onnx"), ("saved_model.pb", "SavedModel")],
)
def test_a_folder_gets_advice_by_what_is_in_it(inside, advice, tmp_path):
    (tmp_path / inside).touch()
    with pytest.raises(armrt.ModelError, match=f"is a folder; .*{advice}"):
        armrt.load(tmp_path)


def test_a_pipe_is_refused_without_waiting_for_a_writer(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(armrt.ModelError, match="pipe or a device"):
        armrt.load(tmp_path / "pipe")


@pytest.mark.parametrize(
    ("path", "message"),
    [("absent.onnx", "No such file"), ("a\0b", "null byte"), ("https://example.com/a.onnx", "download it first")],
)
def test_a_path_that_leads_nowhere(path, message):
    with pytest.raises(armrt.ModelError, match=message):
        armrt.load(path)
