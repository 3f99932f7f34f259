"""Operators that only the CPU has kernels for: made where it runs a model, and spelled out where it does not."""

# ruff: noqa: PLC0415 - the CPU spells nothing out, and is spared those layers

from __future__ import annotations

from collections.abc import Sequence

from armrt.ir import primitives
from armrt.ir.graph import Node, Value
from armrt.ir.primitives import Attention, Rotary
from armrt.passes import attention, rotary
from armrt.passes.rewrite import Rule, Uses, rule


@rule(Attention)
def _spell_attention(op: Attention, node: Node, uses: Uses) -> Value:
    from armrt.layers.attention import attention_steps

    return attention_steps(op, list(node.inputs)).result


@rule(Rotary)
def _spell_rotary(op: Rotary, node: Node, uses: Uses) -> Value:
    from armrt.layers.attention import rotary_steps

    return rotary_steps(op, *node.inputs)


def _on_floats(op: primitives.BlockGather | primitives.BlockMatMul, node: Node, uses: Uses) -> Value:
    return op.on_floats(*node.inputs)


def fusion_rules(backends: Sequence[str], carries: bool = False) -> list[Rule]:
    """The rules for `optimize`, given the chosen back ends. The reference needs none.

    Block-quantized weights are several times larger as floats, so they stay on the CPU if that was chosen at all.
    """
    appending: Sequence[Rule] = ()
    if carries:
        from armrt.passes import caches

        appending = caches.RULES
    if backends[0] == "cpu":
        return [*appending, *rotary.RULES, attention.fuse]
    if backends[0] == "reference":
        return list(appending)
    widened = [] if "cpu" in backends else [primitives.BlockGather, primitives.BlockMatMul]
    return [*appending, _spell_attention, _spell_rotary, *(Rule(op_type, _on_floats) for op_type in widened)]
