"""The primitives that are made of others."""

from armrt.ir.primitives.dynamic import DynamicMatMul
from armrt.ir.primitives.grid_sample import GridSample

Composite = DynamicMatMul | GridSample
"""A back end with no kernel for one of these can run `op.expanded(*inputs)`, which is made of the others."""
