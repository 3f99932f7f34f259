"""The lowerings, one family of operators to a module. Importing a module registers them."""

from armrt.cpu.operators import convolution, depthwise, elementwise

__all__ = ["convolution", "depthwise", "elementwise"]
