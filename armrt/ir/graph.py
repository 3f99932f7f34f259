"""The graph: values, the nodes that compute them, and the operators that nodes apply.

A value points back to its node and a node to its inputs, so a graph is just its inputs and outputs.
What no output needs is not part of it, and an operator on constants folds as it is applied.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from operator import attrgetter
from typing import TYPE_CHECKING, ClassVar, NoReturn, Protocol

import numpy as np

from armrt._support.collector import memoized
from armrt._support.records import Frozen
from armrt.errors import Error, InputError
from armrt.ir.constant import Constant
from armrt.ir.sizes import ASSUMPTIONS, Assumptions, Numbers, Size, at_least, is_dynamic, roots_in, substituted
from armrt.ir.tensor import Array, Quant, Spec, TensorType, check_type
from armrt.ir.walks import nodes_between as nodes_between

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike

_SNAKE_CASE = {code: f"_{chr(code).lower()}" for code in range(ord("A"), ord("Z") + 1)}
_type_of, _constant_of = attrgetter("type"), attrgetter("constant")
_MULTIPLY_ADDS_PER_ELEMENT = 64  # roughly what NumPy does in the time that it takes to fold one element


class NotYetKnown(Error):  # noqa: N818 - mostly a signal to the compiler
    """A layer asked for the shape or the contents of `value`, which are not known yet."""

    def __init__(self, value: Value) -> None:
        super().__init__(f"{value!r} is not known until the model runs; ops.shape() gives its sizes as a value")
        self.value = value


class OperandError(InputError):
    """An operator refused its operands. `problem` says why, without naming the operator or the layer."""

    problem: str


class Builder(Assumptions, Protocol):
    """What `armrt.ir.scope.Scope` does for operators and values."""

    def add(self, node: Node) -> tuple[Value, ...]: ...

    def contents(self, x: Value) -> Array: ...


def _builder() -> Builder | None:
    return ASSUMPTIONS.get()  # type: ignore[return-value]


class Value:
    """A tensor in a graph: an input, a constant, or a result of `node`."""

    __slots__ = ("constant", "dtype", "node", "quant", "rank", "shape", "type")
    declared: Spec | None = None

    def __init__(self, tensor: TensorType, node: Node | None = None, constant: Constant | None = None) -> None:
        self.type = tensor
        self.shape, self.dtype, self.quant = tensor
        self.rank = len(self.shape)
        self.node = node
        self.constant = constant

    @property
    def is_deferred(self) -> bool:
        return self.declared is not None

    @property
    def op(self) -> Op | None:
        """The operator that computes this value."""
        return self.node.op if self.node else None

    def array(self) -> Array:
        """The stored elements. If a layer asks this of a run-time value, other contents compile another variant."""
        if self.constant is not None:
            return self.constant.array()
        if builder := _builder():
            return builder.contents(self)
        raise NotYetKnown(self)

    def spec(self, name: str) -> Spec:
        if self.declared is None:
            return Spec(name, tuple([None if is_dynamic(x) else x for x in self.shape]), self.dtype, self.quant)
        return Spec(name, self.declared.shape, self.declared.dtype, self.declared.quant)

    def __repr__(self) -> str:
        return f"<{'constant' if self.constant else 'value'} {self.declared or self.type}>"


class DeferredValue(Value):
    """A value with no type yet, only what its file or its builder `declared`."""

    def __init__(self, declared: Spec, node: Node | None = None) -> None:
        self.declared, self.node, self.constant = declared, node, None

    def __getattr__(self, name: str) -> NoReturn:
        raise NotYetKnown(self) if name in Value.__slots__ else AttributeError(name)


def new_value(tensor: TensorType | Spec) -> Value:
    return Value(tensor) if isinstance(tensor, TensorType) else DeferredValue(tensor)


def constant(data: ArrayLike, dtype: DTypeLike | None = None, quant: Quant | None = None) -> Value:
    """A value with known contents. A large array is held rather than copied."""
    array = np.asarray(data, dtype)
    return Value(check_type(TensorType(array.shape, array.dtype, quant)), constant=Constant.of(array))


class Node:
    """One application of an operator. `layers` names the layers of the source that it came from."""

    __slots__ = ("inputs", "layers", "op", "outputs")

    def __init__(
        self,
        op: Op,
        inputs: Iterable[Value],
        outputs: Iterable[TensorType | Spec],
        layers: tuple[str, ...] = (),
    ) -> None:
        self.op = op
        self.inputs = tuple(inputs)
        self.outputs = tuple([Value(x, self) if isinstance(x, TensorType) else DeferredValue(x, self) for x in outputs])
        self.layers = layers

    def evaluate(self, arrays: Sequence[Array]) -> list[Array]:
        """Computes the stored outputs from the stored inputs, in NumPy."""
        types = [value.type for value in self.inputs]
        return self.op.compute(arrays, types, [value.type for value in self.outputs])

    def __repr__(self) -> str:
        return f"<{self.op!r}: {list(self.inputs)} -> {list(self.outputs)}>"


class Op(Frozen):
    """An operator. Each subclass becomes a frozen dataclass, and defines `infer` and `evaluate`.

    Its meaning on quantized and 16-bit float operands is always: decode, compute, encode.
    """

    name: ClassVar[str]
    on_stored: ClassVar[bool] = False
    """Whether `evaluate` takes and returns stored elements, with no decoding around it."""
    folds: ClassVar[bool] = True
    """Whether to evaluate it at load when every input is constant."""

    def __init_subclass__(cls, eq: bool = True) -> None:
        super().__init_subclass__(eq)
        cls.name = vars(cls).get("name") or cls.__name__.translate(_SNAKE_CASE).lstrip("_")

    @property
    def is_dynamic(self) -> bool:
        """Whether a field holds a dynamic size."""
        return is_dynamic(self._identity)

    @property
    def roots(self) -> frozenset[Size]:
        """The roots that must have values before it runs."""
        inner = (graph.roots for graph in self.graphs)
        return roots_in(self._identity).union(*inner).difference(self.new_roots)

    @property
    def new_roots(self) -> tuple[Size, ...]:
        """The roots that get their values when it runs."""
        return ()

    @property
    def has_effects(self) -> bool:
        """Whether it checks or defines sizes, so that it must run, and before the nodes that were made after it."""
        return bool(self.new_roots) or any(graph.effects for graph in self.graphs)

    def with_numbers(self, numbers: Numbers) -> Op:
        """The same operator with `numbers` in place of roots. Its graphs stay as they are."""
        if not self.is_dynamic:
            return self
        return type(self)(*substituted(self._identity, numbers))

    @property
    def graphs(self) -> list[Graph]:
        """The graphs that it runs."""
        return [field for field in self._identity if isinstance(field, Graph)]

    def infer(self, inputs: Sequence[TensorType]) -> Sequence[TensorType]:
        """The types of the outputs. Raises `InputError` for whatever a kernel could not survive."""
        raise NotImplementedError

    def evaluate(self, inputs: Sequence[Array]) -> Sequence[Array]:
        """The definition of the operator, written for clarity."""
        raise NotImplementedError

    def multiply_adds(self, inputs: Sequence[TensorType], outputs: Sequence[TensorType]) -> int:
        return 0

    def effort(self, inputs: Sequence[TensorType], outputs: Sequence[TensorType]) -> int:
        """Roughly what `evaluate` costs, in elements written."""
        products = self.multiply_adds(inputs, outputs)
        return sum([tensor.size for tensor in outputs]) + products // _MULTIPLY_ADDS_PER_ELEMENT

    def compute(
        self, arrays: Sequence[Array], inputs: Sequence[TensorType], outputs: Sequence[TensorType]
    ) -> list[Array]:
        """`evaluate`, from stored elements to stored elements."""
        if self.on_stored:
            return [np.asarray(result) for result in self.evaluate(arrays)]
        with np.errstate(all="ignore"):
            results = self.evaluate([t.decode(x) for t, x in zip(inputs, arrays, strict=True)])
            return [t.encode(np.asarray(x)) for t, x in zip(outputs, results, strict=True)]

    def output_types(self, inputs: Sequence[Value]) -> Sequence[TensorType]:
        """The types that `apply` would give, without adding a node."""
        return _checked_outputs(self, tuple(map(_type_of, inputs)))

    def infer_as_part(self, inputs: Sequence[TensorType]) -> Sequence[TensorType]:
        """`infer`, from that of an operator which contains this one. What it requires becomes the other's."""
        outputs, conditions = (_remembered if self.folds else _inferred)(self, tuple(inputs))
        return self.infer(inputs) if conditions else outputs

    def apply(self, *inputs: Value) -> tuple[Value, ...]:
        """Adds a node, or folds it if its inputs are constants."""
        types, sources = tuple(map(_type_of, inputs)), tuple(map(_constant_of, inputs))
        outputs = _checked_outputs(self, types)
        if None in sources or not self.folds or self.is_dynamic:
            node, builder = Node(self, inputs, outputs), _builder()
            return builder.add(node) if builder else node.outputs
        results, work = [], self.effort(types, outputs)
        for index, tensor in enumerate(outputs):
            folded = Constant.derived(_folded, (self, types, outputs, index), sources, tensor.nbytes, work)
            results.append(Value(tensor, None, folded))
        return tuple(results)

    def __call__(self, *inputs: Value) -> Value:
        """`apply`, for an operator with one output."""
        (output,) = self.apply(*inputs)
        return output


class _Inference:
    """The context of `infer`. It assumes nothing, so a pass that applies an operator again gets the same types."""

    is_asking = False

    def __init__(self) -> None:
        self.least: dict[Hashable, int] = {}
        self.shown: dict[str, Size] = {}
        self.conditions: list[tuple[Size, str]] = []

    def value_of(self, size: Size) -> int:
        raise NotImplementedError

    def require(self, condition: Size, problem: str) -> None:
        self.conditions.append((condition, problem))


def _inferred(op: Op, inputs: tuple[TensorType, ...]) -> tuple[Sequence[TensorType], _Inference | None]:
    """The types of the outputs, and the conditions on dynamic sizes, if there are any."""
    builder, token = _builder(), ASSUMPTIONS.set(inference := _Inference())
    try:
        return tuple(map(check_type, op.infer(inputs))), inference if inference.conditions else None
    except InputError as error:
        refusal = OperandError(f"{op.name} of {', '.join(map(str, inputs))}: {error}")
        refusal.problem = str(error)
        if builder:
            builder.shown.update(inference.shown)
        raise refusal from None
    finally:
        ASSUMPTIONS.reset(token)


# Networks repeat themselves. Operators that fold are plain data, so remembering them keeps no graph alive.
_remembered = memoized(_inferred)


def _checked_outputs(op: Op, inputs: tuple[TensorType, ...]) -> Sequence[TensorType]:
    outputs, inference = (_remembered if op.folds else _inferred)(op, inputs)
    if inference and (builder := _builder()):
        builder.shown.update(inference.shown)
        for condition, problem in inference.conditions:
            # New roots have no values yet, and the run checks its own sizes.
            if condition.roots.isdisjoint(op.new_roots) and at_least(condition, 1) is not True:
                builder.require(condition, f"{op.name} of {', '.join(map(str, inputs))}: {problem}")
    return outputs


def _folded(op: Op, inputs: Sequence[TensorType], outputs: Sequence[TensorType], index: int, *arrays: Array) -> Array:
    return op.compute(arrays, inputs, outputs)[index]


def folded_from(x: Value) -> tuple[Op | None, list[Value]]:
    """The operator and the inputs of a constant that was folded lazily. Any other value gives None."""
    if x.constant is None or x.constant.function is not _folded:
        return None, []
    op, types, *_ = x.constant.arguments
    return op, [Value(tensor, None, source) for tensor, source in zip(types, x.constant.sources, strict=True)]


class State:
    """A tensor that lasts between runs: `value` is `initial` at first, then the last `update`."""

    def __init__(self, value: Value, initial: Value, update: Value) -> None:
        self.value, self.initial, self.update = value, initial, update


class Graph:
    """The inputs, outputs and state of a network. Its nodes are found by walking back from the outputs."""

    def __init__(self) -> None:
        self.inputs: list[Value] = []
        self.outputs: list[Value] = []
        self.input_names: list[str] = []
        self.output_names: list[str] = []
        self.states: list[State] = []
        self.effects: list[Node] = []
        """The nodes that check or define sizes, in order."""

    @property
    def is_dynamic(self) -> bool:
        return bool(self.effects) or any(is_dynamic(x.shape) for x in self.inputs)

    @property
    def roots(self) -> frozenset[Size]:
        """The roots that the graph uses and does not define itself."""
        nodes = self.nodes()
        shapes = tuple([x.shape for x in (*self.inputs, *(x for node in nodes for x in node.outputs))])
        defined = (root for node in self.effects for root in node.op.new_roots)
        return roots_in(shapes).union(*(node.op.roots for node in nodes)).difference(defined)

    def nodes(self) -> list[Node]:
        """The effects, and the nodes that they, the outputs and the state updates need, each after its sources."""
        return nodes_between(self.inputs, [*self.outputs, *(state.update for state in self.states)], self.effects)


def graph_of(inputs: Iterable[Value], outputs: Iterable[Value], effects: Iterable[Node] = ()) -> Graph:
    """The graph between values that already exist. Its inputs and outputs are named by position."""
    graph = Graph()
    graph.inputs, graph.outputs, graph.effects = list(inputs), list(outputs), list(effects)
    graph.input_names = [f"input_{index}" for index in range(len(graph.inputs))]
    graph.output_names = [f"output_{index}" for index in range(len(graph.outputs))]
    return graph


def label(values: Iterable[Value], layers: tuple[str, ...]) -> None:
    """Credits `layers` with the nodes behind `values` that no layer has been credited with."""
    pending = list(values)
    while pending and layers:
        node = pending.pop().node
        if node is not None and not node.layers:
            node.layers = layers
            pending += node.inputs
