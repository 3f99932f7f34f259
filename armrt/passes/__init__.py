"""Rewrites of the graph that help every back end. `optimize` runs them.

This package may import `ir` and what lies below it.
"""

# ruff: noqa: PLC0415 - a pass is imported only for a graph that needs it

from __future__ import annotations

from collections.abc import Sequence

from armrt._support.records import replace
from armrt.ir.calls import copy_of
from armrt.ir.graph import Graph
from armrt.ir.primitives import If, While
from armrt.passes import affine, conversions, maps, movement, normalization, windows
from armrt.passes.duplicates import remove_duplicates
from armrt.passes.rewrite import Rule, rewrite
from armrt.passes.spellings import respell

RULES: tuple[Rule, ...] = (
    maps.tidy,
    *conversions.RULES,
    maps.merge,
    *windows.RULES,
    *movement.RULES,
    *affine.RULES,
    *normalization.RULES,
)
"""A node takes the first that fits it."""


def optimize(graph: Graph, fusions: Sequence[Rule] = ()) -> None:
    """Changes a graph in place, keeping its results. `fusions` see it before its layout is changed."""
    names = _op_names(graph)
    if "block_dequantize" in names:
        from armrt.passes import blockwise

        blockwise.keep_quantized(graph)
    _simplify(graph, names)
    if fusions and rewrite(graph, fusions, once=True):
        _simplify(graph, _op_names(graph))
    if "transpose" in (names := _op_names(graph)):
        from armrt.passes.layout import settle_layout

        settle_layout(graph)
        _simplify(graph, names)
    respell(graph)
    for node in graph.nodes():
        if isinstance(op := node.op, If):
            node.op = replace(op, then=_optimized(op.then, fusions), otherwise=_optimized(op.otherwise, fusions))
        elif isinstance(op, While):
            node.op = replace(op, condition=_optimized(op.condition, fusions), body=_optimized(op.body, fusions))


def _op_names(graph: Graph) -> set[str]:
    return {node.op.name for node in graph.nodes()}


def _simplify(graph: Graph, op_names: set[str]) -> None:
    rules = RULES
    if op_names & {"attention", "rotary"}:
        from armrt.passes import attention, rotary

        rules += (rotary.before_transpose, attention.read_in_place)
    remove_duplicates(graph)
    if rewrite(graph, rules) and remove_duplicates(graph):  # rules can make nodes alike
        rewrite(graph, rules)


def _optimized(graph: Graph, fusions: Sequence[Rule]) -> Graph:
    """The original stays as it is, since the network that it came from may be built again."""
    copy = copy_of(graph)
    optimize(copy, fusions)
    return copy
