"""Model files. Each format is a package whose `read` turns bytes into a `Network`."""

from __future__ import annotations

from importlib import import_module

from armrt.errors import ModelError
from armrt.formats.source import Source
from armrt.network import CustomOps, Network

SAVED_MAGIC = b"\x89ARMRT\r\n"


def read(source: Source, signature: str | None, custom_ops: CustomOps) -> Network:
    """Reads a model of any format. Its large constants are views of `source.data`."""
    if bytes(source.data[4:8]) == b"TFL3":
        name = "tflite"
    elif bytes(source.data[:8]) == SAVED_MAGIC:
        name = "saved"
    elif bytes(source.data[:1]) == b"\x08":  # ONNX has no signature, but starts with the tag of its version
        name = "onnx"
    else:
        raise ModelError("this is not a TFLite, ONNX or .armrt model")
    network: Network = import_module(f"armrt.formats.{name}").read(source, signature, custom_ops)
    return network
