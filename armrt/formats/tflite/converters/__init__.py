"""One short function, a converter, for each TFLite operator. They need nothing of the file's format."""

from armrt.formats.tflite.converters.table import CONVERTERS

__all__ = ["CONVERTERS"]
