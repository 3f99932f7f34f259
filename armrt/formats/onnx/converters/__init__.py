"""ONNX's operators, as short functions over `armrt.layers`. `table` says how they are written."""

from armrt.formats.onnx.converters.table import CONVERTERS

__all__ = ["CONVERTERS"]
