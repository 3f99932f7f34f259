"""Gives each activation one form, however its exporter spelled it, and turns divisions into products.

Either may move a result by a unit in the last place. `rounding` says where that could be seen.
"""

from __future__ import annotations

import math
from functools import cache, partial

from armrt._support.collector import memoized
from armrt.ir.graph import Graph
from armrt.ir.primitives import Map
from armrt.ir.primitives.expression import Expr, call, clamp, operand, substitute, walk
from armrt.passes.patterns import match, transform
from armrt.passes.rounding import exact_nodes

Spellings = list[tuple[Expr, Expr]]
"""Patterns, each with the form of it that back ends know."""


def _products(a: Expr, b: Expr, factor: float) -> list[Expr]:
    return [a * factor * b, a * b * factor, a * (b * factor)]


def _spellings(*groups: list[Expr]) -> Spellings:
    """Each group lists equal expressions, with the known form first."""
    return [(spelling, group[0]) for group in groups for spelling in group if spelling.operands]


@cache
def _transcendental_spellings(x: Expr) -> Spellings:
    """No library rounds these functions exactly, so no model can count on their last place."""
    cube = x * x * x
    cubics = [(x + term) * math.sqrt(2 / math.pi) for term in (cube * 0.044715, x * 0.044715 * x * x)]
    cubics.append(x * math.sqrt(2 / math.pi) * (x * 0.044715 * x + 1))
    erf = call("erf", x * math.sqrt(0.5))
    return _spellings(
        [cube, call("pow", x, 3)],
        [1 / call("sqrt", x), call("pow", x, -0.5)],
        [1 / x, call("pow", x, -1)],
        [call("sigmoid", x), 1 / (call("exp", -x) + 1)],
        [x * call("sigmoid", x), x / (call("exp", -x) + 1)],
        [erf, call("erf", x / math.sqrt(2))],
        _products(x, erf + 1, 0.5),
        [product for cubic in cubics for product in _products(x, call("tanh", cubic) + 1, 0.5)],
    )


@cache
def _arithmetic_spellings(x: Expr) -> Spellings:
    hard_sigmoid = clamp(x * (1 / 6) + 0.5, 0, 1)
    return _spellings(
        [x, x + 0.0],
        [hard_sigmoid, clamp(x + 3, 0, 6) * (1 / 6), clamp((x + 3) * (1 / 6), 0, 1)],
        [x * hard_sigmoid, *_products(x, clamp(x + 3, 0, 6), 1 / 6)],
    )


def respell(graph: Graph) -> None:
    """Changes the maps of a static graph in place."""
    exact = exact_nodes(graph)
    for node in graph.nodes():
        if isinstance(op := node.op, Map):
            node.op = Map(_respelled(op.expr, node in exact), op.dtype, op.quant)


@memoized
def _respelled(expr: Expr, is_exact: bool) -> Expr:
    names, spellings = {part.name for part in walk(expr)}, Spellings()
    if not names.isdisjoint(("erf", "exp", "pow", "sigmoid", "tanh")):
        spellings += _transcendental_spellings(operand(0))
    if "add" in names and not is_exact:
        spellings += _arithmetic_spellings(operand(0))
    return transform(expr, partial(_respell_part, spellings=spellings, is_exact=is_exact))


def _respell_part(part: Expr, spellings: Spellings, is_exact: bool) -> Expr:
    if part.name == "div" and part.is_real:
        dividend, divisor = part.operands
        is_power_of_two = abs(math.frexp(divisor.value)[0]) == 0.5
        if divisor.name == "number" and 1e-30 < abs(divisor.value) < 1e30 and (is_power_of_two or not is_exact):
            part = dividend * (1 / divisor.value)
    for spelling, known in spellings:
        if spelling.name == part.name and (bound := match(spelling, part)):
            return substitute(known, [bound[0]])
    return part
