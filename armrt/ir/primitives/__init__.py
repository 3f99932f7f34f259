"""The primitives: all that a pass or a back end has to know. Every layer is composed from them."""

from typing import TYPE_CHECKING

from armrt._support.lazy import exports
from armrt.ir.primitives.control import If, While
from armrt.ir.primitives.dynamic import DynamicMatMul
from armrt.ir.primitives.elementwise import Fused, Map, Reinterpret, convert, elementwise
from armrt.ir.primitives.indexing import Gather, Scatter, TopK
from armrt.ir.primitives.matmul import MatMul
from armrt.ir.primitives.movement import Concat, Pad, Reshape, Slice, Transpose
from armrt.ir.primitives.reduction import ArgReduce, CumSum, Normalize, Reduce, Softmax
from armrt.ir.primitives.resize import Resize
from armrt.ir.primitives.window import Conv, ConvTranspose, Pads, Pool

if TYPE_CHECKING:
    from armrt.ir.primitives.attention import Attention, Rotary
    from armrt.ir.primitives.blockwise import BlockDequantize, BlockGather, BlockMatMul
    from armrt.ir.primitives.composite import Composite
    from armrt.ir.primitives.custom import Custom
    from armrt.ir.primitives.fourier import RealFft
    from armrt.ir.primitives.grid_sample import GridSample
    from armrt.ir.primitives.suppression import NonMaxSuppression
else:  # few models have these
    __getattr__ = exports(
        __name__,
        {
            "attention": "Attention Rotary",
            "blockwise": "BlockDequantize BlockGather BlockMatMul",
            "composite": "Composite",
            "custom": "Custom",
            "fourier": "RealFft",
            "grid_sample": "GridSample",
            "suppression": "NonMaxSuppression",
        },
    )

__all__ = [
    "ArgReduce",
    "Attention",
    "BlockDequantize",
    "BlockGather",
    "BlockMatMul",
    "Composite",
    "Concat",
    "Conv",
    "ConvTranspose",
    "CumSum",
    "Custom",
    "DynamicMatMul",
    "Fused",
    "Gather",
    "GridSample",
    "If",
    "Map",
    "MatMul",
    "NonMaxSuppression",
    "Normalize",
    "Pad",
    "Pads",
    "Pool",
    "RealFft",
    "Reduce",
    "Reinterpret",
    "Reshape",
    "Resize",
    "Rotary",
    "Scatter",
    "Slice",
    "Softmax",
    "TopK",
    "Transpose",
    "While",
    "convert",
    "elementwise",
]
