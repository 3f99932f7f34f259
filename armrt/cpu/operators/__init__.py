"""The lowerings, one family of operators to a module. Importing a module registers them."""

from armrt.cpu.operators import elementwise

__all__ = ["elementwise"]
