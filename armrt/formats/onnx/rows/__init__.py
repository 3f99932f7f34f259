"""ONNX's operators, as short functions over `armrt.layers`. `table` says how they are written."""

from armrt.formats.onnx.rows import (
    attention,
    control,
    conversion,
    elementwise,
    fused,
    indexing,
    integer,
    movement,
    normalization,
    products,
    quantized,
    random,
    recurrent,
    reduction,
    resampling,
    signal,
    window,
)
from armrt.formats.onnx.rows.table import ROWS

__all__ = [
    "ROWS",
    "attention",
    "control",
    "conversion",
    "elementwise",
    "fused",
    "indexing",
    "integer",
    "movement",
    "normalization",
    "products",
    "quantized",
    "random",
    "recurrent",
    "reduction",
    "resampling",
    "signal",
    "window",
]
