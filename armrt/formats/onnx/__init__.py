"""ONNX models. `schema` parses one, `converters` says what each operator means, and `reader` joins the two."""

from armrt.formats.onnx.reader import read

__all__ = ["read"]
