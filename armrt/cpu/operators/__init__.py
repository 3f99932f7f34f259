"""The lowerings, one family of operators to a module. Importing a module registers them."""

from armrt.cpu.operators import (
    convolution,
    depthwise,
    elementwise,
    indexing,
    movement,
    normalization,
    pool,
    reduction,
    resize,
)

__all__ = [
    "convolution",
    "depthwise",
    "elementwise",
    "indexing",
    "movement",
    "normalization",
    "pool",
    "reduction",
    "resize",
]
