"""Lowers 3x3 convolution of floats by Winograd's method, where that wins."""

from __future__ import annotations

from armrt.cpu import winograd
from armrt.cpu.epilogue import take_epilogue
from armrt.cpu.lowering import Layer, lowers
from armrt.cpu.operators.convolution import FloatOperands
from armrt.ir.graph import Value
from armrt.ir.primitives import Conv
from armrt.ir.tensor import Array
from armrt.passes.rounding import are_short_fractions

_FILTERS_READ = 16


def _is_designed(filters: Array) -> bool:
    """Whether a model may count on these filters for exact sums, or for sums that keep their sign.

    A box filter over a mask or over squares is the usual case. Winograd's method in floats gives neither.
    """
    axes = (1, 2, 3)
    return bool(((filters.min(axes) >= 0) | (filters.max(axes) <= 0)).all()) or are_short_fractions(filters)


@lowers(Conv)
def in_floats(op: Conv, layer: Layer) -> Value | None:
    if layer.inputs[1].quant is not None or layer.inputs[1].shape[1:3] != (3, 3):
        return None
    x, weights, bias, output = FloatOperands.of(layer)
    arithmetic = winograd.FLOATS[output.dtype]
    if (size := winograd.tile_size(op, layer, arithmetic)) is None or _is_designed(weights.array()[:_FILTERS_READ]):
        return None
    epilogue = take_epilogue(layer, output, can_add=True, can_run_code=False)
    return winograd.launch_tiles(
        op, winograd.Operands(x, weights, bias, epilogue.bounds, epilogue, output), arithmetic, size, layer.machine
    )
