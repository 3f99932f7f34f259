"""Model files. Each format is a package whose `read` turns bytes into a `Network`."""

from __future__ import annotations

from importlib import import_module

from armrt.errors import ModelError
from armrt.formats.source import Source
from armrt.network import CustomOps, Network

SAVED_MAGIC = b"\x89ARMRT\r\n"


def identify(source: Source) -> str:
    """The package that reads this file, told from its content."""
    if bytes(source.data[4:8]) == b"TFL3":
        return "tflite"
    if bytes(source.data[:8]) == SAVED_MAGIC:
        return "saved"
    if bytes(source.data[:1]) == b"\x08":  # ONNX has no signature, but starts with the tag of its version
        return "onnx"
    raise ModelError("this is not a TFLite, ONNX or .armrt model")


def read(source: Source, signature: str | None, custom_ops: CustomOps) -> Network:
    """Reads a model of any format. Its large constants are views of `source.data`."""
    network: Network = import_module(f"armrt.formats.{identify(source)}").read(source, signature, custom_ops)
    return network
