"""One short function, a row, for each TFLite operator. Rows need nothing of the file's format."""

from armrt.formats.tflite.rows import control, detection, elementwise, indexing, movement, recurrent, reduction, window
from armrt.formats.tflite.rows.table import ROWS

__all__ = ["ROWS", "control", "detection", "elementwise", "indexing", "movement", "recurrent", "reduction", "window"]
