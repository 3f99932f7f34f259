"""Reads a model of any format, importing only that format's loader."""

# ruff: noqa: PLC0415

from __future__ import annotations

from collections.abc import Collection

from armrt.formats.network import CustomOps, Network
from armrt.formats.recognition import identify
from armrt.runtime.source import Source


def read_network(source: Source, signature: str | None, custom_ops: CustomOps, fed: Collection[str] = ()) -> Network:
    """The network's large constants are views of `source.data`. `fed` names ONNX inputs whose defaults are unwanted."""
    kind = identify(source)
    if kind == "onnx":
        from armrt.formats import onnx

        return onnx.read(source, signature, custom_ops, fed)
    if kind == "tflite":
        from armrt.formats.tflite import read
    else:
        from armrt.formats.saved import read
    return read(source, signature, custom_ops)
