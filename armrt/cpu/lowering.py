"""Turns primitives into launches of native kernels.

A lowering is a function that rebuilds one node out of `Launch`es and simpler primitives, which are
lowered in their turn. So packing weights is ordinary padding and transposing: it folds when they are
constant, and becomes steps of the program when they arrive as inputs. A lowering sees only the types of
run-time inputs.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from armrt._kernels.engine import KERNELS
from armrt._support.collector import memoized
from armrt._support.records import Frozen, NamedTuple
from armrt.backend import Step
from armrt.cpu.machine import Machine
from armrt.errors import UnsupportedError
from armrt.ir.graph import Node, Op, Value, constant
from armrt.ir.primitives import ConvTranspose, Fused, Map, convert
from armrt.ir.primitives.elementwise import anchor_of
from armrt.ir.primitives.window import Window
from armrt.ir.tensor import FLOAT32, Shape, TensorType, dtype_name
from armrt.ir.walks import numbers_like
from armrt.passes.rewrite import Replacement, SomeOp

ABSENT = constant(np.empty(0, np.uint8))
"""In place of an operand that a kernel will not read."""


class Launch(Op, eq=False):
    """One step of the program, over the node's inputs and outputs. `launch` makes one."""

    kernel: int
    settings: tuple[int, ...]
    description: str
    outputs: Sequence[TensorType]
    in_place: Sequence[int] = ()
    """The inputs that the first output may overwrite, if it has their size and they are done with."""
    fault: str = ""
    """What to tell the user when a task returns true. The sizes that are `shown` are formatted into it."""
    shown: Shape = ()
    step: Step | None = None
    """How reports describe it."""

    folds = False

    def infer(self, inputs: Sequence[TensorType]) -> Sequence[TensorType]:
        return self.outputs


def launch(
    kernel: str,
    settings: Mapping[str, Any],
    description: str,
    outputs: Sequence[TensorType],
    *,
    listed: Iterable[int] = (),
    **options: Any,
) -> Launch:
    """A step of the kernel of this name in _kernels/kernels.pxi. Any of its `Settings` may be a dynamic size."""
    number, fields = KERNELS[kernel]
    more = list(listed)
    words = *numbers_like(settings, fields), *numbers_like(more, [0] * len(more))
    return Launch(number, words, description, outputs, **options)


def window_axes(op: Window, space: Shape, window: Shape) -> dict[str, dict[str, int]]:
    """The settings `down` and `across` of a 2-D window, each an `Axis` of loops/step.pxd."""
    positions = op.positions(space, window)
    return {
        name: {
            "size": space[axis],
            "positions": positions[axis],
            "window": window[axis],
            "stride": op.strides[axis],
            "dilation": op.dilations[axis],
            "before": op.pads[axis][0],
            "after": op.pads[axis][1],
        }
        for axis, name in enumerate(("down", "across"))
    }


class EpilogueMap(NamedTuple):
    """A map that follows a layer. Its first input is the result so far, and `others` are the rest."""

    op: Map
    others: tuple[Value, ...]


class Layer(Frozen, eq=False):
    """What a lowering works from.

    `outputs` are the operator's own. A lowering removes from the front of `epilogue` the stages that
    its kernel does too, and gives their result instead. What it leaves becomes steps of their own.
    """

    inputs: tuple[Value, ...]
    outputs: Sequence[TensorType]
    epilogue: list[EpilogueMap]
    machine: Machine


Lowering = Callable[[SomeOp, Layer], Replacement]
_FAMILIES = {
    "attention": "Attention Rotary",
    "blockwise": "BlockGather BlockMatMul",
    "convolution": "Conv MatMul",
    "creation": "Listed Range Uniform",
    "depthwise": "Conv",
    "elementwise": "FlipSign Map",
    "float64": "MatMul Reduce Softmax TopK",
    "fourier": "RealFft",
    "grid_sample": "GridSample",
    "indexing": "Gather Scatter",
    "movement": "Concat Pad Slice Transpose",
    "narrow_weights": "Gather MatMul",
    "normalization": "Normalize Softmax",
    "overlap": "OverlapAdd",
    "pool": "Pool",
    "quantized_averages": "Pool Reduce",
    "quantized_depthwise": "Conv",
    "quantized_products": "Conv DynamicConv DynamicMatMul MatMul",
    "quantized_winograd": "Conv",
    "reduction": "ArgReduce CumSum Reduce",
    "resize": "Resize",
    "selection": "AdjustableSuppression NonMaxSuppression TopK TrueIndices",
    "winograd": "Conv",
}
"""What each module of `operators` lowers, so that a load imports only those that its model needs."""
_LOWERINGS: defaultdict[type[Op], list[tuple[int, Lowering[Any]]]] = defaultdict(list)
_TAKES_EPILOGUE: set[type[Op]] = set()


def lowers(
    op_type: type[SomeOp], *, priority: int = 0, takes_epilogue: bool = False
) -> Callable[[Lowering[SomeOp]], Lowering[SomeOp]]:
    """Registers a lowering. They are tried from the highest priority down, until one gives a result.

    The last must take every node, converting types if it has to. No output is statically empty.
    """

    def register(lowering: Lowering[SomeOp]) -> Lowering[SomeOp]:
        assert op_type.__name__ in _FAMILIES[lowering.__module__.rpartition(".")[2]].split()
        _LOWERINGS[op_type].append((priority, lowering))
        if takes_epilogue:
            _TAKES_EPILOGUE.add(op_type)
        return lowering

    return register


@cache
def _import_families(op_name: str, kinds: frozenset[str] = frozenset()) -> None:
    """An operator that has a general family needs a special one only for inputs of that kind."""
    families = [family for family, names in _FAMILIES.items() if op_name in names.split()]
    unneeded = tuple({"quantized", "float64"} - kinds)
    for family in [family for family in families if not family.startswith(unneeded)] or families:
        import_module(f"armrt.cpu.operators.{family}")


@memoized
def _lowerings(op_type: type[Op], kinds: frozenset[str]) -> list[Lowering[Any]]:
    """The highest priority first. Ties go by the name of the module, as the order of imports varies."""
    _import_families(op_type.__name__, kinds)
    ranked = sorted(_LOWERINGS.get(op_type, ()), key=lambda entry: (-entry[0], entry[1].__module__))
    return [lowering for _, lowering in ranked]


def has_lowering(op: Op) -> bool:
    _import_families(type(op).__name__)
    return type(op) in _LOWERINGS or isinstance(op, ConvTranspose)


def takes_epilogue(op: Op) -> bool:
    anchor = type(anchor_of(op))
    _import_families(anchor.__name__)
    return anchor in _TAKES_EPILOGUE


def as_float32(x: Value) -> Value:
    return convert(x, FLOAT32)


def _unfused(op: Op, inputs: Sequence[Value]) -> tuple[Op, tuple[Value, ...], list[EpilogueMap]]:
    stages: list[EpilogueMap] = []
    while isinstance(op, Fused):
        stages.insert(0, EpilogueMap(op.epilogue, tuple(inputs[op.anchor_inputs :])))
        inputs, op = inputs[: op.anchor_inputs], op.anchor
    return op, tuple(inputs), stages


def lowered(node: Node, machine: Machine) -> Sequence[Value]:
    """The outputs of `node`, rebuilt by the first lowering that takes it."""
    op, inputs, stages = _unfused(node.op, node.inputs)
    outputs = op.output_types(inputs) if stages else [x.type for x in node.outputs]
    kinds = frozenset(["quantized" if x.quant else dtype_name(x.dtype) for x in inputs])
    for lowering in _lowerings(type(op), kinds):
        layer = Layer(inputs, outputs, list(stages), machine)
        if (result := lowering(op, layer)) is not None:
            results = [result] if isinstance(result, Value) else result
            for stage in layer.epilogue:
                results = [stage.op(*results, *stage.others)]
            return results
    raise UnsupportedError(f"the CPU has no kernel for {op.name} of {', '.join(str(x.type) for x in inputs)}")
