"""The core operators: all that a pass or a back end has to know. Every layer is composed from them."""

from armrt.core.control import If, While
from armrt.core.custom import Custom
from armrt.core.elementwise import Fused, Map, Reinterpret, convert, elementwise
from armrt.core.fourier import RealFft
from armrt.core.indexing import Gather, Scatter, TopK
from armrt.core.matmul import MatMul
from armrt.core.movement import Concat, Pad, Reshape, Slice, Transpose
from armrt.core.reduction import ArgReduce, CumSum, Normalize, Reduce, Softmax
from armrt.core.resize import Resize
from armrt.core.suppression import NonMaxSuppression
from armrt.core.window import Conv, ConvTranspose, Pads, Pool

__all__ = [
    "ArgReduce",
    "Concat",
    "Conv",
    "ConvTranspose",
    "CumSum",
    "Custom",
    "Fused",
    "Gather",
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
    "Scatter",
    "Slice",
    "Softmax",
    "TopK",
    "Transpose",
    "While",
    "convert",
    "elementwise",
]
