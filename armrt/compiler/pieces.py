"""Runs a graph that is not one native program, as back ends other than the CPU take only static shapes.

The graph is cut wherever a root gets its value. Each piece is compiled for the sizes that it meets, and those that
were used last are kept, within a bound on their memory.
"""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Collection, Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from armrt._kernels.engine import Arena
from armrt._support.budget import budget
from armrt._support.limits import check_memory, most_memory
from armrt._support.locks import new_lock
from armrt._support.records import NamedTuple
from armrt.backend import Executable, Memory, PlannedBlock, Step
from armrt.compiler.pipeline import stacked_blocks
from armrt.compiler.placement import Placed, Placer
from armrt.ir.calls import copy_of, specialized
from armrt.ir.constant import Constant
from armrt.ir.graph import Graph, Node, Value, graph_of
from armrt.ir.primitives.effects import Check, ReadSizes
from armrt.ir.sizes import Numbers, Size, bind, substituted
from armrt.ir.tensor import INT64, Array, Shape, TensorType
from armrt.passes.outputs import with_own_outputs
from armrt.runtime.arguments import check_output
from armrt.runtime.reports import Placement
from armrt.runtime.variant import Details

_MOST_KEPT = 64
_IDLE_BYTES = 64 << 20  # of working memory and constants, for sizes other than the last call's


class _Piece(NamedTuple):
    graph: Graph
    roots: tuple[Size, ...]
    """Those that it needs."""
    control: Node | None = None
    """The branch or loop that it consists of, if that checks or changes sizes. Such a piece is compiled once."""


class _Compiled(NamedTuple):
    placed: Placed
    own_bytes: int
    """Those of the constants that follow from its sizes, such as a mask. Other sizes share the rest."""


def _constants(graph: Graph) -> dict[Constant, int]:
    return {x.constant: x.type.nbytes for node in graph.nodes() for x in node.inputs if x.constant}


def _cut(graph: Graph) -> Iterator[_Piece | Node]:
    """The pieces in order, and between them the checks and the reads of sizes."""
    nodes = graph.nodes()
    readers: dict[Value, list[Node | None]] = {x: [None] for x in graph.outputs}
    sized: set[Value] = set()  # constant once the sizes are known, and so made again by each piece that needs them
    for node in nodes:
        for x in node.inputs:
            readers.setdefault(x, []).append(node)
        if node.op.folds and all(x.constant or x in sized for x in node.inputs):
            sized.update(node.outputs)

    def piece(run: dict[Node, None], wanted: Sequence[Value], control: Node | None = None) -> Iterator[_Piece]:
        made = dict.fromkeys(x for node in run for x in node.outputs)
        inputs = dict.fromkeys(x for node in run for x in node.inputs if not (x in made or x in sized or x.constant))
        outputs = [x for x in made if control or any(reader not in run for reader in readers.get(x, ()))]
        if outputs := [*outputs, *(x for x in wanted if x in sized)]:
            part = graph_of(inputs, outputs, [control] if control else [])
            yield _Piece(part, tuple(sorted(part.roots, key=lambda root: root.serial)), control)

    run: dict[Node, None] = {}
    for node in nodes:
        if isinstance(node.op, Check):
            yield node
        elif node.op.has_effects:
            is_read = isinstance(node.op, ReadSizes)
            yield from piece(run, node.inputs if is_read else ())
            yield from [node] if is_read else piece({node: None}, (), node)
            run = {}
        elif sized.isdisjoint(node.outputs):
            run[node] = None
    yield from piece(run, graph.outputs)


class Pieces:
    """A variant. Clones share it, and so the compiled pieces."""

    weights = ()

    def __init__(self, graph: Graph, placer: Placer, kept: Sequence[TensorType], details: Details) -> None:
        self.graph, self.details, self.placer = graph, details, placer
        self.items = list(_cut(graph)) if graph.is_dynamic else [_Piece(graph, ())]
        self.last_index = max(index for index, item in enumerate(self.items) if isinstance(item, _Piece))
        self._compiled: OrderedDict[Hashable, _Compiled] = OrderedDict()
        self._lock = new_lock()
        if not graph.is_dynamic:
            self._compiled[0, ()] = _Compiled(placer.compile(graph, kept), 0)

    def start(self, arena: Arena) -> PiecesRunner:
        return PiecesRunner(self)

    def compiled(self, index: int, piece: _Piece, sizes: tuple[int, ...]) -> Placed:
        with self._lock, budget():
            if (index, sizes) not in self._compiled:
                self._compiled[index, sizes] = self._compile(piece, sizes)
            return self._compiled[index, sizes].placed

    def keep(self, in_use: Collection[Hashable], room: int) -> dict[Hashable, int]:
        """Keeps the idle pieces that were used last and whose own constants fit in `room`. Gives those bytes."""
        kept: dict[Hashable, int] = {}
        with self._lock:
            for key in filter(self._compiled.__contains__, in_use):
                self._compiled.move_to_end(key)
            for key in [key for key in reversed(self._compiled) if key not in in_use]:
                nbytes = self._compiled[key].own_bytes
                if nbytes <= room and len(kept) < _MOST_KEPT + len(self.items):
                    kept[key], room = nbytes, room - nbytes
                else:
                    del self._compiled[key]
        return kept

    def _compile(self, piece: _Piece, sizes: tuple[int, ...]) -> _Compiled:
        if piece.control is None:
            graph = with_own_outputs(specialized(piece.graph, dict(zip(piece.roots, sizes, strict=True))))
            shared = _constants(piece.graph)
            own_bytes = sum(nbytes for constant, nbytes in _constants(graph).items() if constant not in shared)
            return _Compiled(self.placer.compile(graph, [x.type for x in graph.outputs]), own_bytes)
        graph, numbers = copy_of(piece.graph), Value(TensorType((len(piece.roots),), INT64))
        read = Node(ReadSizes(piece.roots), [numbers], [], piece.control.layers)
        graph = graph_of([numbers, *graph.inputs], graph.outputs, [read, *graph.effects])
        return _Compiled(self.placer.compile_control(graph), 0)


class PiecesRunner:
    program = None

    def __init__(self, pieces: Pieces) -> None:
        self._pieces = pieces
        self._limit = pieces.placer.options.memory_limit
        self._started: dict[Hashable, Placed] = {}
        self.last: dict[Hashable, Placed] = {}
        """The pieces of the last call."""
        self.shapes: Sequence[Shape] | None = None
        if not pieces.graph.is_dynamic:
            self.prepare([x.shape for x in pieces.graph.inputs])

    def _numbers_of(self, shapes: Sequence[Shape]) -> Numbers | None:
        numbers: Numbers = {}
        for value, shape in zip(self._pieces.graph.inputs, shapes, strict=True):
            bind(numbers, value.shape, shape)
            if substituted(value.shape, numbers) != shape:
                return None
        return numbers

    def prepare(self, shapes: Sequence[Shape]) -> list[Shape | None] | None:
        if (numbers := self._numbers_of(shapes)) is None:
            return None
        used: dict[Hashable, Placed] = {}
        for index, item in enumerate(self._pieces.items):
            if isinstance(item, _Piece) and item.control is None:
                self._start(index, item, numbers, used)
            elif not isinstance(item, Node) or not isinstance(item.op, Check):
                break
            elif not item.op.holds(numbers):
                return None
        self.last, self.shapes = used, shapes
        found = (substituted(x.shape, numbers) for x in self._pieces.graph.outputs)
        return [None if any(isinstance(size, Size) for size in shape) else shape for shape in found]

    def run(
        self, inputs: Sequence[Array], outputs: Sequence[Any] | None = None, seconds: list[float] | None = None
    ) -> list[Array] | None:
        graph, shapes = self._pieces.graph, [x.shape for x in inputs]
        if (numbers := self._numbers_of(shapes)) is None:
            return None
        arrays = dict(zip(graph.inputs, inputs, strict=True))
        used: dict[Hashable, Placed] = {}
        given = {x: (index, array) for index, (x, array) in enumerate(zip(graph.outputs, outputs or (), strict=False))}
        for index, item in enumerate(self._pieces.items):
            if isinstance(item, _Piece):
                executable = self._start(index, item, numbers, used).executable
                sources = [arrays[x] for x in item.graph.inputs]
                results = self._run_piece(item, executable, sources, given, numbers, seconds)
                arrays.update(zip(item.graph.outputs, results, strict=True))
            elif not isinstance(item.op, Check):
                numbers.update(zip(item.op.new_roots, arrays[item.inputs[0]].ravel().tolist(), strict=True))
            elif not item.op.holds(numbers):
                return None
        self.last, self.shapes = used, shapes
        return [arrays[x] for x in graph.outputs]

    def _run_piece(
        self,
        piece: _Piece,
        executable: Any,
        sources: Sequence[Array],
        given: dict[Value, tuple[int, Any]],
        numbers: Numbers,
        seconds: list[float] | None,
    ) -> list[Array]:
        results = None
        if piece.control is not None:
            results = executable.call([np.array([numbers[root] for root in piece.roots], INT64), *sources], seconds)
            for value, array in zip(piece.graph.outputs, results, strict=True):
                bind(numbers, value.shape, array.shape)
        targets = [_output(substituted(x.type, numbers), *given.get(x, (0, None))) for x in piece.graph.outputs]
        if results is not None:
            for target, result in zip(targets, results, strict=True):
                target[...] = result
        elif seconds is None:
            executable.run(sources, targets)
        else:
            seconds += executable.time_steps(sources, targets)
        return targets

    def _start(self, index: int, piece: _Piece, numbers: Numbers, used: dict[Hashable, Placed]) -> Placed:
        """Adds the piece to those that a call has `used`."""
        key = index, () if piece.control else tuple([numbers[root] for root in piece.roots])
        if key not in self._started:
            shared = self._pieces.compiled(index, piece, key[1])
            self._started[key] = shared._replace(executable=shared.executable.clone())
        used[key] = self._started[key]
        if not used.keys() <= self.last.keys():
            output_bytes = sum(substituted(x.type, numbers).nbytes for x in piece.graph.outputs if not piece.control)
            self._release(used, output_bytes, is_last=index == self._pieces.last_index)
        return used[key]

    def _release(self, used: dict[Hashable, Placed], output_bytes: int, is_last: bool) -> None:
        """Lets go of the memory of earlier sizes. Working memory is taken at a first run, so this comes in time.

        Before the last piece, one that seems idle may be the next of this call, so only `memory_limit` counts.
        """
        memories = [placed.executable.memory for placed in used.values()]
        needed = output_bytes + sum(memory.arena_bytes + memory.weight_bytes for memory in memories)
        check_memory(needed, self._limit)
        room = most_memory(self._limit) - needed
        room = min(room, _IDLE_BYTES) if is_last else room
        idle = self._pieces.keep(used, room)
        room -= sum(idle.values())
        started = dict(used)
        for key in filter(self._started.__contains__, idle):
            if (room := room - self._started[key].executable.memory.arena_bytes) >= 0:
                started[key] = self._started[key]
        self._started = started
        if not self.last.keys() <= started.keys():
            self.last, self.shapes = {}, None

    @property
    def _executables(self) -> list[Executable]:
        return [placed.executable for placed in self.last.values()]

    @property
    def placement(self) -> list[Placement]:
        return [record for placed in self.last.values() for record in placed.after_a_run()]

    @property
    def steps(self) -> list[Step]:
        return [step for executable in self._executables for step in executable.steps]

    @property
    def blocks(self) -> list[PlannedBlock]:
        return stacked_blocks(self._executables)

    @property
    def memory(self) -> Memory:
        parts = [executable.memory for executable in self._executables]
        return Memory(*(sum(getattr(part, name) for part in parts) for name in Memory.__dataclass_fields__))


def _output(tensor: TensorType, index: int, given: Any) -> Array:
    """`given` is None, an array of the caller's, or a function that makes one of a shape."""
    if given is None:
        return np.empty(tensor.shape, tensor.dtype)
    array: Array = given if isinstance(given, np.ndarray) else given(tensor.shape)
    check_output(index, array, tensor)
    return array
