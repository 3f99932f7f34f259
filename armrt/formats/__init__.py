"""Model files. Each format is a package whose `read` turns bytes into a `Network`. `built` does so for a graph."""

from __future__ import annotations

from importlib import import_module

from armrt.formats.recognition import identify
from armrt.formats.source import Source
from armrt.network import CustomOps, Network

__all__ = ["identify", "read"]


def read(source: Source, signature: str | None, custom_ops: CustomOps) -> Network:
    """Reads a model of any format. Its large constants are views of `source.data`."""
    network: Network = import_module(f"armrt.formats.{identify(source)}").read(source, signature, custom_ops)
    return network
