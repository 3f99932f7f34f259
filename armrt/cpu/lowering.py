"""Turns core operators into launches of native kernels.

A lowering is a function that rebuilds one node out of `Launch`es and simpler core operators, which are
lowered in their turn. So packing weights is ordinary padding and transposing: it folds when they are
constant, and becomes steps of the program when they arrive as inputs.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from armrt._kernels import Kernel
from armrt.backend import Step
from armrt.core import ConvTranspose, Fused, Map, convert
from armrt.core.elementwise import anchor_of
from armrt.cpu.depth_first import run_depth_first
from armrt.cpu.half import use_half_precision
from armrt.cpu.machine import Machine
from armrt.cpu.simplify import simplify
from armrt.cpu.views import needs_no_kernel
from armrt.errors import UnsupportedError
from armrt.graph import Graph, Node, Op, Value, constant
from armrt.passes.epilogues import fuse_epilogues
from armrt.passes.rewrite import Replacement, Rule, SomeOp, Uses, rewrite
from armrt.tensor import FLOAT32, TensorType


@dataclass(frozen=True, eq=False)
class Launch(Op):
    """One step of the program: `kernel`, run `tasks` times over the node's inputs and outputs."""

    kernel: Kernel
    description: str
    outputs: Sequence[TensorType]
    tasks: int = 1
    scratch_bytes: int = 0
    """For each thread. It is 64-byte aligned, and holds nothing from one task to the next."""
    in_place: Sequence[int] = ()
    """The inputs that the first output may overwrite, if it has their size and they are done with."""
    fault: str = ""
    """What to tell the user when a task returns true."""
    folds = False

    def infer(self, inputs: Sequence[TensorType]) -> Sequence[TensorType]:
        return self.outputs


class Stage(NamedTuple):
    """A map that follows a layer. Its first input is the result so far, and `others` are the rest."""

    op: Map
    others: tuple[Value, ...]


@dataclass
class Layer:
    """What a lowering works from.

    `outputs` are the operator's own. A lowering removes from the front of `epilogue` the stages that
    its kernel does too, and gives their result instead. What it leaves becomes steps of their own.
    """

    inputs: tuple[Value, ...]
    outputs: Sequence[TensorType]
    epilogue: list[Stage]
    machine: Machine


Lowering = Callable[[SomeOp, Layer], Replacement]
_LOWERINGS: defaultdict[type[Op], list[tuple[int, Lowering[Any]]]] = defaultdict(list)
_TAKES_EPILOGUE: set[type[Op]] = set()


def lowers(
    op_type: type[SomeOp], *, priority: int = 0, takes_epilogue: bool = False
) -> Callable[[Lowering[SomeOp]], Lowering[SomeOp]]:
    """Registers a lowering. They are tried from the highest priority down, until one gives a result.

    The last must take every node, converting types if it has to. No output is empty.
    """

    def register(lowering: Lowering[SomeOp]) -> Lowering[SomeOp]:
        _LOWERINGS[op_type].append((priority, lowering))
        _LOWERINGS[op_type].sort(key=lambda entry: -entry[0])
        if takes_epilogue:
            _TAKES_EPILOGUE.add(op_type)
        return lowering

    return register


def has_lowering(op: Op) -> bool:
    return type(op) in _LOWERINGS or isinstance(op, ConvTranspose)


def as_float32(x: Value) -> Value:
    return convert(x, FLOAT32)


def table(entries: Any) -> Value:
    """Offsets or sizes for a kernel to read as `Py_ssize_t`."""
    return constant(np.array(entries, np.intp))


def _unfused(op: Op, inputs: Sequence[Value]) -> tuple[Op, tuple[Value, ...], list[Stage]]:
    stages: list[Stage] = []
    while isinstance(op, Fused):
        stages.insert(0, Stage(op.epilogue, tuple(inputs[op.anchor_inputs :])))
        inputs, op = inputs[: op.anchor_inputs], op.anchor
    return op, tuple(inputs), stages


def _lowered(node: Node, machine: Machine) -> Sequence[Value]:
    op, inputs, stages = _unfused(node.op, node.inputs)
    outputs = op.infer([x.type for x in inputs]) if stages else [x.type for x in node.outputs]
    for _, lowering in _LOWERINGS.get(type(op), ()):
        layer = Layer(inputs, outputs, list(stages), machine)
        if (result := lowering(op, layer)) is not None:
            results = [result] if isinstance(result, Value) else result
            for stage in layer.epilogue:
                results = [stage.op(*results, *stage.others)]
            return results
    raise UnsupportedError(f"the CPU has no kernel for {op.name} of {', '.join(str(x.type) for x in inputs)}")


def _nothing(tensor: TensorType) -> Value:
    return constant(np.empty(tensor.shape, tensor.dtype), quant=tensor.quant)


def lower(graph: Graph, machine: Machine) -> dict[Op, Step]:
    """Rewrites `graph` until only launches, views and control flow remain, and describes each launch."""
    steps: dict[Op, Step] = {}

    def describe(value: Value, origin: Node, is_last: bool) -> None:
        """The launch that finishes a node stands for its work. Those before it only share its name."""
        node = value.node
        if node is None or node.layers or node.op in steps:
            return
        if isinstance(node.op, Launch):
            step = Step.of(origin, node.op.description)
            steps[node.op] = step if is_last else Step.of(node, step.kernel)._replace(op=step.op)
            is_last = False
        for source in node.inputs:
            if source not in origin.inputs:
                describe(source, origin, is_last)

    def replace(op: Op, node: Node, uses: Uses) -> Replacement:
        if needs_no_kernel(node):
            return None
        if not any(x.type.size for x in node.outputs):
            return [_nothing(x.type) for x in node.outputs]
        if all(x.constant or not x.type.size for x in node.inputs):
            return op.apply(*(x if x.constant else _nothing(x.type) for x in node.inputs))
        results = _lowered(node, machine)
        for value in results:
            describe(value, node, is_last=True)
        return results

    simplify(graph)
    fuse_epilogues(graph, lambda fused, inputs: type(anchor_of(fused)) in _TAKES_EPILOGUE)
    if machine.uses_half:
        use_half_precision(graph)
    run_depth_first(graph, machine)
    rewrite(graph, [Rule(op_type, replace) for op_type in (*_LOWERINGS, Fused)], once=True)
    return steps
