"""The lowerings, one family of operators to a module. Importing a module registers them."""

from armrt.cpu.operators import (
    convolution,
    depthwise,
    elementwise,
    fourier,
    indexing,
    movement,
    normalization,
    overlap,
    pool,
    quantized_averages,
    quantized_depthwise,
    quantized_products,
    reduction,
    resize,
    selection,
    winograd,
)

__all__ = [
    "convolution",
    "depthwise",
    "elementwise",
    "fourier",
    "indexing",
    "movement",
    "normalization",
    "overlap",
    "pool",
    "quantized_averages",
    "quantized_depthwise",
    "quantized_products",
    "reduction",
    "resize",
    "selection",
    "winograd",
]
