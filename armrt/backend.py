"""What a back end is.

`__all__` is all that a plug-in needs, and all that it may use. Unlike the rest of the public API, it holds
only for one `PROTOCOL_VERSION`: a new version may break plug-ins.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, Protocol, runtime_checkable

from armrt._support.records import Frozen, NamedTuple
from armrt.ir import primitives as core
from armrt.ir.graph import Graph, Node, Value
from armrt.ir.primitives.elementwise import anchor_of
from armrt.ir.sizes import Numbers, is_dynamic, roots_in, substituted
from armrt.ir.tensor import Array, TensorType
from armrt.runtime.reports import Memory

__all__ = [
    "PROTOCOL_VERSION",
    "Backend",
    "Executable",
    "Graph",
    "Memory",
    "Node",
    "Options",
    "Step",
    "TensorType",
    "Value",
    "core",
]

PROTOCOL_VERSION = 1


class Options(Frozen):
    """The options of `armrt.load` that decide how a graph is compiled."""

    backends: tuple[str, ...] = ("cpu",)
    threads: int | None = None
    precision: str = "fp32"
    strict: bool = False
    device: object = None
    tune: str = "off"
    cache_dir: str | Literal[False] | None = None
    memory_limit: int | None = None


class Step(NamedTuple):
    """One unit of an executable's work, as reports show it."""

    layers: tuple[str, ...]
    op: str
    kernel: str
    inputs: tuple[TensorType, ...]
    outputs: tuple[TensorType, ...]
    multiply_adds: int

    @staticmethod
    def of(node: Node, kernel: str) -> Step:
        inputs, outputs = tuple([x.type for x in node.inputs]), tuple([x.type for x in node.outputs])
        return Step(
            node.layers, anchor_of(node.op).name, kernel, inputs, outputs, node.op.multiply_adds(inputs, outputs)
        )

    def with_numbers(self, numbers: Numbers | None) -> Step:
        """With these values for the roots of its dynamic sizes, or else with typical ones."""
        sizes = self.inputs, self.outputs, self.multiply_adds
        if not is_dynamic(sizes):
            return self
        known = {root: root.typical for root in roots_in(sizes)} if numbers is None else numbers
        return Step(self.layers, self.op, self.kernel, *substituted(sizes, known))


class PlannedBlock(NamedTuple):
    """A stretch of an arena, and the first and last steps that use it."""

    first: int
    last: int
    offset: int
    size: int


class Executable(Protocol):
    """A compiled graph. One thread runs it at a time.

    It has no state: a model's state arrives as further inputs and leaves as further outputs. The one
    that `compile` returns is only ever cloned, so working memory is best taken on the first run.
    """

    @property
    def steps(self) -> Sequence[Step]: ...

    @property
    def memory(self) -> Memory: ...

    def run(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        """Fills `outputs`. All arrays are dense, aligned, of the right types, and apart."""

    def time_steps(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> Sequence[float]:
        """`run`, returning the seconds that each step took."""

    def clone(self) -> Executable:
        """Another executable over the same weights, which can run at the same time."""


def planned_blocks(executable: Executable) -> Sequence[PlannedBlock]:
    """The memory plan, for a profile to draw. An executable may offer it as `blocks`."""
    return getattr(executable, "blocks", ())


def copy_reasons(executable: Executable) -> Sequence[tuple[int, str]]:
    """The steps whose arrays the last run had to copy, and why. An executable may offer them as `copy_reasons`."""
    return getattr(executable, "copy_reasons", ())


class Backend(Protocol):
    """Compiles graphs for one model. It lives as long as the model, so it can keep packed weights."""

    def refuses(self, node: Node) -> str | None:
        """Why it cannot run `node`, or None if it can."""

    def compile(self, graph: Graph) -> Executable:
        """Compiles a graph of nodes that it accepted, and may change it.

        Each output is the result of a node, and no value is an output twice.
        """


@runtime_checkable
class Accelerator(Backend, Protocol):
    """A back end whose tensors have to be copied in and out, which matters when it has only part of a model."""

    def crossing_cost(self, nbytes: int) -> int:
        """What it costs to go there and back with so many bytes, in multiply-adds of the CPU."""

    def compile_island(self, graph: Graph) -> Executable:
        """`compile`, with the copies as the first and the last step."""
