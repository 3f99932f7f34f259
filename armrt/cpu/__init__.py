"""The CPU back end: a graph becomes one native program over one planned arena.

`operators` chooses the kernel for each primitive, `schedule` orders the steps, and `storage` plans the arena.
This package may import `backend`, `passes`, `memory` and what lies below them.
"""

from __future__ import annotations

from armrt._support.records import replace
from armrt.backend import Options
from armrt.cpu.executable import CpuExecutable, build
from armrt.cpu.lowering import has_lowering
from armrt.cpu.machine import Machine
from armrt.cpu.views import RENAMINGS
from armrt.ir.graph import Graph, Node
from armrt.ir.primitives import If, Resize, While
from armrt.ir.primitives.effects import Check, ReadSizes
from armrt.ir.primitives.window import Window
from armrt.ir.tensor import FLOAT64
from armrt.passes.denormals import needs_denormals


class Cpu:
    def __init__(self, machine: Machine, memory_limit: int | None) -> None:
        self._machine, self._memory_limit = machine, memory_limit

    def refuses(self, node: Node) -> str | None:
        blends = isinstance(node.op, Window) or (isinstance(node.op, Resize) and node.op.kind == "linear")
        if blends and node.outputs[0].dtype == FLOAT64:
            return f"it has no float64 kernel for {node.op.name}"
        if has_lowering(node.op) or isinstance(node.op, (*RENAMINGS, Check, ReadSizes)):
            return None
        if isinstance(node.op, If | While):
            inner = (self.refuses(x) for graph in node.op.graphs for x in graph.nodes())
            return next(filter(None, inner), None)
        return f"it has no kernel for {node.op.name}"

    def compile(self, graph: Graph) -> CpuExecutable:
        machine = replace(self._machine, keeps_denormals=needs_denormals(graph))
        return build(graph, machine, self._memory_limit)


def create(options: Options) -> Cpu:
    return Cpu(Machine.detect(options), options.memory_limit)
