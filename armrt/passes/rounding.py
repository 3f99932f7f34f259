"""Finds where the last place of a float can be seen, so that rewrites which move it stay away from there.

`41 / 41` is 1, but `41 * (1 / 41)` is just under it. A floor or a comparison shows the difference, and so does
a root once 1 has been subtracted. A sum of products with learned weights hides it, because that sum's own rounding
already depends on the order of its terms. Quantizing is allowed to show it, as one step.
"""

from __future__ import annotations

import numpy as np

from armrt._support.collector import memoized
from armrt.ir.graph import Graph, Node
from armrt.ir.primitives import Conv, ConvTranspose, Map, MatMul, Normalize, Softmax
from armrt.ir.primitives.expression import Expr, walk
from armrt.ir.tensor import Array

PRODUCTS = (Conv, ConvTranspose, MatMul)

_SMOOTH = {"add", "sub", "mul", "neg", "abs", "min", "max", "exp", "sigmoid", "tanh", "erf", "sin", "cos"}
_MOST_WEIGHTS_READ = 1 << 14  # reading larger ones would slow a load, and they are learned, not designed


def are_short_fractions(weights: Array) -> bool:
    """Whether all are multiples of 1/256, as in a box or Sobel filter. Their sums over whole numbers are exact."""
    with np.errstate(over="ignore", invalid="ignore"):  # the first few nearly always settle it
        return all((np.rint(part * 256) == part * 256).all() for part in (weights.flat[:256], weights))


def _can_sum_exactly(product: Node) -> bool:
    weights = product.inputs[1]
    if not weights.constant:
        return True
    return weights.type.size <= _MOST_WEIGHTS_READ and are_short_fractions(weights.type.decode(weights.array()))


@memoized
def _is_smooth(expr: Expr) -> bool:
    """Whether it has no jump, no pole and no edge to its domain, so that a small change of input stays small."""
    return all(_is_smooth_part(part) for part in walk(expr) if any(x.is_real for x in part.operands))


def _is_smooth_part(part: Expr) -> bool:
    last = part.operands[-1]
    if last.name == "number" and (part.name == "div" or (part.name == "pow" and last.value in (2, 3, 4))):
        return True
    return part.name in _SMOOTH


def _hides_rounding(node: Node) -> bool:
    if isinstance(node.op, Softmax | Normalize):
        return True
    return isinstance(node.op, PRODUCTS) and not _can_sum_exactly(node)


def _shows_rounding(node: Node) -> bool:
    """Whether a tiny change of input can make the result jump, as an index or a bool does.

    Branches, loops and users' functions, which are the operators that do not fold, are assumed to.
    """
    if not node.op.folds or not all(x.type.is_real for x in node.outputs):
        return True
    return isinstance(node.op, Map) and not _is_smooth(node.op.expr)


def exact_nodes(graph: Graph) -> set[Node]:
    """The nodes whose rounding may show. That includes every output's, since the graph may be a branch of another."""
    seen, exact = set(graph.outputs), set()
    for node in reversed(graph.nodes()):
        is_quantized = all(x.quant for x in node.outputs)
        if _shows_rounding(node) or not (is_quantized or seen.isdisjoint(node.outputs)):
            exact.add(node)
            if not is_quantized and not _hides_rounding(node):
                seen.update(node.inputs)
    return exact
