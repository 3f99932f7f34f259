"""Lets products and gathers read block-quantized weights as they are stored."""

from __future__ import annotations

from armrt.ir.graph import Graph, Node, Value
from armrt.ir.primitives import BlockDequantize, BlockGather, BlockMatMul, Gather, MatMul, Reshape, Transpose
from armrt.passes.rewrite import Uses, only_input, rewrite, rule


def _dequantized(x: Value | None) -> tuple[tuple[int, int, int], tuple[Value, ...]] | None:
    """The fields and the inputs of the `BlockDequantize` that gives `x`, if one does."""
    if x is None or x.node is None or not isinstance(op := x.op, BlockDequantize):
        return None
    return (op.bits, op.block_size, op.length), x.node.inputs


@rule(Transpose)
def _transposed_twice(op: Transpose, node: Node, uses: Uses) -> Value | None:
    source = only_input(node.inputs[0], Transpose)
    return source if _dequantized(source) and op == node.inputs[0].op else None


@rule(MatMul)
def _product(op: MatMul, node: Node, uses: Uses) -> Value | None:
    x, matrix, *bias = node.inputs
    found = _dequantized(only_input(matrix, Transpose))
    return BlockMatMul(*found[0])(*found[1], x, *bias) if found and matrix.op == Transpose((1, 0)) else None


@rule(Gather)
def _rows(op: Gather, node: Node, uses: Uses) -> Value | None:
    table, indices = node.inputs
    found = _dequantized(table)
    if found is None or op.axis != 0 or indices.shape[-1] != 1:
        return None
    return BlockGather(*found[0])(*found[1], Reshape(indices.shape[:-1])(indices))


@rule(BlockDequantize)
def _expand(op: BlockDequantize, node: Node, uses: Uses) -> Value:
    return op.expanded(*node.inputs)


def keep_quantized(graph: Graph) -> None:
    """Leaves no `BlockDequantize`. Any other reader gets floats, which fold if the weights are constant."""
    rewrite(graph, (_transposed_twice, _product, _rows), once=True)
    rewrite(graph, (_expand,), once=True)
