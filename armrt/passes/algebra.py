"""Identities that make an expression cheaper, and change none of its roundings."""

from __future__ import annotations

import numpy as np

from armrt.ir.primitives.expression import Expr, call, clamp, evaluate, literal, split_clamp
from armrt.passes.patterns import transform

_NEUTRAL = {("mul", 1), ("div", 1), ("pow", 1), ("sub", 0)}  # adding 0 is left out, as it turns -0 into 0


def simplify(expr: Expr) -> Expr:
    """Computes what is literal, drops what does nothing, and joins bounds into one clamp."""
    return transform(expr, _simplify_part)


def _is_number(expr: Expr, value: float) -> bool:
    return expr.name == "number" and expr.value == value


def _is_truth(expr: Expr) -> bool:
    """Whether it is always 0 or 1."""
    return expr.name in ("equal", "less", "less_equal") or _negated(expr) is not None


def _negated(expr: Expr) -> Expr | None:
    """What is non-zero exactly where `expr` is zero, if `expr` is a negation."""
    if expr.name == "equal" and _is_number(expr.operands[1], 0):
        return expr.operands[0]
    if expr.name == "sub" and _is_number(expr.operands[0], 1) and _is_truth(expr.operands[1]):
        return expr.operands[1]
    return None


def _simplify_select(condition: Expr, chosen: Expr, otherwise: Expr) -> Expr | None:
    """Bools that pass from map to map leave such selects behind, and each would be a pass over the elements."""
    if _is_truth(condition) and _is_number(chosen, 1) and _is_number(otherwise, 0):
        return condition
    if (opposite := _negated(condition)) is not None:
        return _simplify_part(call("select", opposite, otherwise, chosen))
    if condition.name == "select" and _is_number(condition.operands[1], 1) and _is_number(condition.operands[2], 0):
        return _simplify_part(call("select", condition.operands[0], chosen, otherwise))
    return None


def _simplify_part(part: Expr) -> Expr:
    if not part.operands:
        return part
    first, last = part.operands[0], part.operands[-1]
    if all(x.name == "number" for x in part.operands):
        with np.errstate(all="ignore"):
            return literal(evaluate(part, []).item(), part.kind)
    if part.name == "select" and first.name == "number":
        return part.operands[1] if first.value else last
    if part.name == "select" and (simpler := _simplify_select(*part.operands)) is not None:
        return simpler
    if part.name == first.name == "neg":
        return first.operands[0]
    if last.name != "number":
        return part
    if (part.name, last.value) in _NEUTRAL:
        return first
    if part.name == "pow" and last.value == 2:
        return first * first
    if part.name == "pow" and last.value == 0.5:
        return call("sqrt", first)
    return clamp(*split_clamp(part)) if {part.name, first.name} <= {"min", "max"} else part
