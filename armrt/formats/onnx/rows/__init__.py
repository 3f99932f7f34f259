"""ONNX's operators, as short functions over `armrt.layers`. `table` says how they are written."""

from armrt.formats.onnx.rows import (
    control,
    conversion,
    elementwise,
    indexing,
    integer,
    movement,
    normalization,
    products,
    quantized,
    recurrent,
    reduction,
    resampling,
    window,
)
from armrt.formats.onnx.rows.table import ROWS

__all__ = [
    "ROWS",
    "control",
    "conversion",
    "elementwise",
    "indexing",
    "integer",
    "movement",
    "normalization",
    "products",
    "quantized",
    "recurrent",
    "reduction",
    "resampling",
    "window",
]
