"""Tells a model's format from its first bytes, and says what a file is if it is not a model."""

from __future__ import annotations

import re

from armrt.errors import ModelError
from armrt.runtime.source import Source

SAVED_MAGIC = b"\x89ARMRT\r\n"

_EXPORT = "export it as ONNX, with torch.onnx.export"
_CONVERT = "convert it with tf.lite.TFLiteConverter"
_ORIGINAL = "use the .tflite or .onnx file that it was made from"
_UNPACK = "unpack it, and load the .tflite or .onnx file inside"
_AGAIN = "download or copy the model again"
_ZIP = rb"\0{0,4}PK\x03\x04"  # a MediaPipe bundle starts with padding
_TEXT = rb"(\xef\xbb\xbf)?\s*"
_SAMPLE_BYTES = 4096
_ZIP_DIRECTORY_BYTES = 1 << 17

# The first pattern that matches wins. It sees the start of the file and then, for a zip, the names at its end.
_NON_MODELS = (
    (rb"\Z", "empty", _AGAIN),
    (_TEXT + rb"version https://git-lfs", "a Git LFS pointer", "fetch the real file with 'git lfs pull'"),
    (_TEXT + rb"(<\?xml[^>]*>\s*)?<net\b", "an OpenVINO network", _ORIGINAL),
    (_TEXT + rb"<[!?A-Za-z]", "a web page", "download the file that it links to; on GitHub that is 'Raw'"),
    (rb".{4}\0{4}\{\s*\"", "a safetensors file, which has weights but no network", f"load it in PyTorch and {_EXPORT}"),
    (_ZIP + rb".*data\.pkl|\x80[\x02-\x05]", "a PyTorch file or another pickle", _EXPORT),
    (_ZIP + rb".*model\.weights\.h5|\x89HDF", "a Keras file", _CONVERT),
    (_ZIP, "a zip archive", _UNPACK),
    (rb"\x1f\x8b|BZh|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!|.{257}ustar", "an archive", _UNPACK),
    (rb"\x08\x01\x12", "a TensorFlow SavedModel", _CONVERT),
    (rb"\x0a.{1,5}\x0a.*\x12.(Placeholder|Const)", "a frozen TensorFlow graph", _CONVERT),
    (rb".{4}ORTM", "in onnxruntime's own format", _ORIGINAL),
    (rb".{4}ET\d\d", "an ExecuTorch program", _EXPORT),
    (rb"7767517", "an ncnn network", _ORIGINAL),
    (rb"RKNN|\x01HEF", "compiled for a Rockchip or Hailo accelerator", _ORIGINAL),
    (rb"GGUF", "a GGUF file", "run it with llama.cpp"),
    (rb"\xff\xd8\xff|\x89PNG|RIFF|\x93NUMPY", "a picture, a sound or an array", "pass it to a model as an input"),
    (rb"(\0+|\xff+)\Z", "blank at its start, as a failed write leaves a file", _AGAIN),
    (rb"[\t\n\r -~]+\Z", "text, perhaps a server's error message", f"read it, and {_AGAIN}"),
    (rb".{1,7}\Z", "cut short after a few bytes", _AGAIN),
)


def identify(source: Source) -> str:
    """The package in `armrt.formats` that reads this file."""
    data, described = source.data, source.path or "this"
    start = bytes(data[:_SAMPLE_BYTES])
    if start[4:8] == b"TFL3":
        return "tflite"
    if start.startswith(SAVED_MAGIC):
        return "saved"
    if _may_be_onnx(start):
        return "onnx"
    sample = start + bytes(data[-_ZIP_DIRECTORY_BYTES:] if re.match(_ZIP, start) else b"")
    for pattern, kind, remedy in _NON_MODELS:
        if re.match(pattern, sample, re.DOTALL):
            raise ModelError(f"{described} is not a model that armrt reads: it is {kind}; {remedy}")
    raise ModelError(f"{described} is not a TFLite, ONNX or .armrt model: it starts with {start[:8]!r}")


def _may_be_onnx(start: bytes) -> bool:
    """ONNX has no signature, but starts with the tag of its version. So can a SavedModel or a safetensors file."""
    return start[:1] == b"\x08" and start[1:3] != b"\x01\x12" and start[4:10] != b'\0\0\0\0{"'
