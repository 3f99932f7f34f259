"""From a graph to a list of launches."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple, get_args

import numpy as np

from armrt.gpu import kernels, loops, movement
from armrt.gpu.builder import Builder, Task, along
from armrt.gpu.expressions import divides_integers, unknown_primitive
from armrt.gpu.operands import STORED
from armrt.gpu.results import Result, Stage
from armrt.gpu.traits import Traits
from armrt.gpu.views import Storage, View
from armrt.ir.graph import Graph, Node, Op, Value
from armrt.ir.primitives import (
    Composite,
    Concat,
    Conv,
    ConvTranspose,
    Fused,
    Map,
    MatMul,
    Pool,
    Reinterpret,
    Resize,
    Scatter,
    While,
    convert,
    elementwise,
)
from armrt.ir.primitives.elementwise import reads_as_real
from armrt.ir.primitives.expression import Expr, call, operand
from armrt.ir.tensor import BFLOAT16, FLOAT16, FLOAT32, Shape, TensorType, dtype_name
from armrt.passes.denormals import has_denormal_constant
from armrt.passes.epilogues import fuse_epilogues
from armrt.passes.order import schedule
from armrt.passes.rewrite import Rule, Uses, rewrite, rule

_MOST_FUSED_INPUTS = 10  # keeps a kernel's arguments within the 1024 bytes that every device takes


class Lowered(NamedTuple):
    tasks: Sequence[Task]
    ports: Sequence[Storage]
    """The inputs, the outputs and, if any kernel reads indices, the builder's `fault`."""
    index_limits: Sequence[Shape]


def refusal(node: Node, traits: Traits) -> str | None:
    """Why `node` cannot be lowered, if it cannot."""
    nodes = list(islice(loops.expanded(node), loops.MOST_NODES + 1))
    if len(nodes) > loops.MOST_NODES:
        return f"the loop would unroll to more than {loops.MOST_NODES} steps"
    return next(filter(None, (_kernel_refusal(inner, traits) for inner in nodes)), None)


def _kernel_refusal(node: Node, traits: Traits) -> str | None:
    op, tensors = node.op, [value.type for value in (*node.inputs, *node.outputs)]
    if isinstance(op, While):
        return "the loop is long, or its length depends on data"
    if type(op) not in (*movement.OPS, *kernels.ANCHORS, *kernels.PLAIN) and not isinstance(op, Composite):
        return f"there is no OpenCL kernel for {op.name}"
    if dtype := next((dtype_name(tensor.dtype) for tensor in tensors if tensor.dtype not in STORED), None):
        return f"the OpenCL kernels have no {dtype}"
    if isinstance(op, Map) and (primitive := unknown_primitive(op.expr)):
        return f"the OpenCL kernels have no {primitive}"
    largest = max(max(tensor.nbytes, FLOAT32.itemsize * tensor.size * tensor.is_real) for tensor in tensors)
    if largest > traits.largest_buffer:
        return f"a tensor may take {largest} bytes, and the device's largest buffer is {traits.largest_buffer}"
    if not traits.keeps_denormals and has_denormal_constant(node):
        return "it has a denormal constant, which the device would take for 0"
    if not traits.has_long and not all(map(reads_as_real, tensors)):
        return "the device has no 64-bit integers"
    if not isinstance(op, (*movement.OPS, Map)) and any(x.quant and x.quant.axis is not None for x in node.outputs):
        return "its result has a scale for each index"
    return kernels.refusal(node)


def lower(graph: Graph, traits: Traits, half_storage: bool) -> Lowered:
    """Changes `graph` on the way."""
    graph = loops.without_loops(graph)
    rewrite(graph, [*_EXPANSIONS, _spell_out_scales, _scatter_in_float32])
    fuse_epilogues(graph, _can_fuse)
    builder, nodes = Builder(traits, half_storage, _lower_node), schedule(graph)
    builder.homes.update({value: View.dense(value.type) for value in graph.outputs})
    inputs = [builder.view(value) for value in graph.inputs]
    uses = Counter([*graph.outputs, *(value for node in nodes for value in node.inputs)])
    for node in reversed(nodes):
        _find_homes(builder, node, uses)
    for node in nodes:
        builder.view(node.outputs[0])
    ports = [*inputs, *(builder.homes[value] for value in graph.outputs), *[builder.fault] * bool(builder.index_limits)]
    return Lowered(builder.tasks, [view.storage for view in ports], builder.index_limits)


def _expand(op: Composite, node: Node, uses: Uses) -> Value:
    return op.expanded(*node.inputs)


_EXPANSIONS = [Rule(op_type, _expand) for op_type in get_args(Composite)]


@rule(Map)
def _spell_out_scales(op: Map, node: Node, uses: Uses) -> Value | None:
    """A store knows only one scale, so a map that has one for each index quantizes by arithmetic."""
    if op.quant is None or op.quant.axis is None:
        return None
    limits = np.iinfo(op.dtype)

    def quantize(*terms: Expr) -> Expr:
        stored = call("round", op.expr / terms[-2]) + terms[-1]
        return call("select", stored > limits.min, call("min", stored, limits.max), limits.min)

    stored = elementwise(quantize, *node.inputs, *along(op.quant, node.outputs[0].rank), dtype=op.dtype)
    return Reinterpret(op.dtype, op.quant)(stored)


@rule(Scatter)
def _scatter_in_float32(op: Scatter, node: Node, uses: Uses) -> Value | None:
    """The kernel combines in place, which in a narrower type would round after every update."""
    x, indices, updates = node.inputs
    if op.kind not in ("add", "mul") or not x.type.is_real or x.dtype == FLOAT32:
        return None
    return convert(op(convert(x, FLOAT32), indices, convert(updates, FLOAT32)), x.dtype, x.quant)


def _anchor(op: Op) -> Op:
    return _anchor(op.anchor) if isinstance(op, Fused) else op


def _can_fuse(op: Fused, inputs: Sequence[Value]) -> bool:
    # Only a store rounds to 16-bit floats, so nothing can follow an epilogue that gives them.
    ends_in_half = isinstance(op.anchor, Fused) and op.anchor.epilogue.dtype in (FLOAT16, BFLOAT16)
    fits = len(inputs) <= _MOST_FUSED_INPUTS and not divides_integers(op.epilogue.expr)
    return type(_anchor(op)) in kernels.ANCHORS and not ends_in_half and fits


def _stored_type(builder: Builder, value: Value) -> TensorType:
    """Feature maps may be stored as halves. Sums, norms and other maps keep their range."""
    producers = [x.op for x in value.node.inputs] if value.node and isinstance(value.op, Concat) else [value.op]
    is_feature_map = all(
        op and isinstance(_anchor(op), Conv | ConvTranspose | MatMul | Pool | Resize) for op in producers
    )
    halved = builder.half_storage and value.dtype == FLOAT32 and is_feature_map
    return TensorType(value.shape, FLOAT16) if halved else value.type


def _target(builder: Builder, value: Value) -> View:
    if value not in builder.homes:
        builder.homes[value] = View.dense(_stored_type(builder, value))
    return builder.homes[value]


def _find_homes(builder: Builder, node: Node, uses: Uses) -> None:
    """Passes the home of a result back through data movement, so that the kernel before writes it there."""
    output = node.outputs[0]
    if isinstance(node.op, Scatter) and isinstance(node.inputs[0].op, Scatter) and uses[node.inputs[0]] == 1:
        builder.homes[node.inputs[0]] = _target(builder, output)  # a scan's outputs, updated in place
    elif isinstance(node.op, Concat) or (isinstance(node.op, movement.OPS) and output in builder.homes):
        for value, home in zip(node.inputs, movement.input_homes(node, _target(builder, output)), strict=False):
            if home and value.node:
                builder.homes.setdefault(value, home)


def _lower_node(builder: Builder, node: Node) -> None:
    op, output = node.op, node.outputs[0]
    if isinstance(op, movement.OPS):
        view = movement.lower(builder, node)
        builder.views[output] = builder.homes.get(output, view)
        builder.copy(view, builder.views[output])
        return
    targets = [_target(builder, value) for value in node.outputs]
    if output.type.size and type(op) in kernels.PLAIN:
        kernels.PLAIN[type(op)](builder, op, node.inputs, targets)
    elif output.type.size:
        anchor, inputs, result = _unfuse(builder, op, node.inputs, targets[0])
        kernels.ANCHORS[type(anchor)](builder, anchor, inputs, result)
    builder.views.update(zip(node.outputs, targets, strict=True))


def _unfuse(builder: Builder, op: Op, inputs: Sequence[Value], target: View) -> tuple[Op, Sequence[Value], Result]:
    """The anchor, its inputs, and what is to become of its numbers."""
    if isinstance(op, Fused):
        anchor, anchor_inputs, result = _unfuse(builder, op.anchor, inputs[: op.anchor_inputs], target)
        epilogue, operands = op.epilogue, inputs[op.anchor_inputs :]
    elif isinstance(op, Map):
        anchor, anchor_inputs, result = op, (), Result((target,), ())
        epilogue, operands = op, inputs
    else:
        (tensor,) = op.infer([value.type for value in inputs])
        return op, inputs, Result((target,), (Stage(operand(0, reads_as_real(tensor)), 0, tensor),))
    views = (builder.numbers(value).broadcast(target.shape) for value in operands)
    stage = Stage(epilogue.expr, len(operands), TensorType((), epilogue.dtype, epilogue.quant))
    return anchor, anchor_inputs, Result((*result.views, *views), (*result.stages, stage))
