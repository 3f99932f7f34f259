"""What a graph may rely on while its layers are being built, and the effects that make that true.

A layer's questions about a dynamic size are of three kinds. One that validates becomes a `Check`. One about the
integers in a tensor becomes a `ReadSizes`. One whose answer changes the graph's form, such as a rank, is answered
from example inputs and becomes a guard: inputs that answer otherwise need a graph of their own.
"""

from __future__ import annotations

import math
import re
from collections import ChainMap
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from armrt._support.limits import MOST_ELEMENTS
from armrt.errors import InputError, UnsupportedError
from armrt.ir import sizes
from armrt.ir.graph import Node, NotYetKnown, Value, nodes_between
from armrt.ir.primitives import Reinterpret, convert
from armrt.ir.primitives.control import Evaluation
from armrt.ir.primitives.creation import Listed
from armrt.ir.primitives.effects import Check, ReadSizes
from armrt.ir.shape_arithmetic import Elements, is_shape_arithmetic, worked_out
from armrt.ir.sizes import ASSUMPTIONS, Size, Undecided
from armrt.ir.tensor import BOOL, INT64, Array

TYPICAL_COUNT = 64
_MOST_READ = 1 << 12  # elements
_SHOWN_SIZE = re.compile("<[^<>]*>")


class Scope:
    """Belongs to a whole graph, or to one of its branches or loops. Its `example` holds what is known of one call."""

    is_asking = True

    def __init__(
        self, parent: Scope | None = None, example: Evaluation | None = None, *, can_read: bool = True
    ) -> None:
        self.effects: list[Node] = []
        self.nodes: set[Node] = set()
        """The nodes that were made in this scope."""
        self.least: ChainMap[Hashable, int] = parent.least.new_child() if parent else ChainMap()
        self.shown: dict[str, Size] = parent.shown if parent else {}
        self.layer: str = parent.layer if parent else ""
        self.roots: set[Size] = set()
        """The roots that get their values in this scope."""
        self.can_read: bool = parent.can_read if parent else can_read
        self._read: ChainMap[Value, Elements] = parent._read.new_child() if parent else ChainMap()
        self._outermost: Scope = parent._outermost if parent else self
        self._example, self._evaluated = example, 0

    @contextmanager
    def entered(self) -> Iterator[Scope]:
        token, start = ASSUMPTIONS.set(self), sizes.next_serial()
        try:
            yield self
        except InputError:
            # The message may become that of a check outside, where the roots that were made in here have no values.
            for text in [text for text, size in self.shown.items() if any(x.serial > start for x in size.roots)]:
                del self.shown[text]
            raise
        finally:
            ASSUMPTIONS.reset(token)

    def add(self, node: Node) -> tuple[Value, ...]:
        """Adds a node that did not fold, and returns its results. Shape arithmetic becomes a list of sizes instead."""
        inputs = node.inputs
        if inputs and all(x.constant or isinstance(x.op, Listed) for x in inputs) and is_shape_arithmetic(node):
            return Listed(tuple(worked_out(node, list(map(self.sizes_of, inputs)))), node.outputs[0].type).apply()
        self.nodes.add(node)
        if node.op.has_effects:
            self.add_effect(node)
        return node.outputs

    def add_effect(self, node: Node) -> None:
        self.effects.append(node)
        self.roots.update(node.op.new_roots)
        node.layers = node.layers or (self.layer,) * bool(self.layer)

    def require(self, condition: Size, problem: str) -> None:
        if sizes.at_least(condition, 1) is True:
            return
        shown: list[Size] = []

        def as_field(match: re.Match[str]) -> str:
            if match[0] not in self.shown:
                return match[0]
            shown.append(self.shown[match[0]])
            return "{}"

        message = (f"layer {self.layer!r}: {problem}" if self.layer else problem).replace("{", "{{").replace("}", "}}")
        message = _SHOWN_SIZE.sub(as_field, message)
        self._add_check(Check(condition, message, tuple(shown)))  # type: ignore[arg-type]

    def repeat_check(self, check: Any) -> None:
        """Takes over a check from another graph."""
        if check.message is None:
            if not check.condition:
                raise UnsupportedError("the model was built for other sizes or contents of its inputs")
        elif sizes.at_least(check.condition, 1) is not True:
            if not sizes.is_dynamic(check.condition):
                raise InputError(check.message.format(*check.shown))
            self._add_check(check)

    def _add_check(self, check: Check) -> None:
        self.add_effect(Node(check, (), ()))
        for key, least in sizes.implied_by(check.condition):
            self.least[key] = max(self.least.get(key, least), least)

    def value_of(self, size: Size) -> int:
        """The value that `size` has in the example call. A guard sends calls with other values to another variant.

        A size that is read inside a branch or a loop raises `Undecided`, because that guard might never run.
        """
        outermost = self._outermost
        if outermost._example is None or not size.roots <= outermost.roots:
            raise Undecided(size)
        with sizes.unassuming():
            number: int = outermost._evaluate(size)
            outermost._add_check(Check(sizes.equal(size, number), None))
        return number

    def _evaluate(self, size: Size) -> int:
        """Runs as much of the graph as it must, in NumPy. An example that fails a check raises its error."""
        example = self._example
        assert example is not None
        for effect in self.effects[self._evaluated :]:
            is_check = isinstance(effect.op, Check) and effect.op.roots <= example.numbers.keys()
            if not is_check and size.roots <= example.numbers.keys():
                break
            if not is_check and not example.arrays:
                raise Undecided(size)
            example.run(nodes_between(example.arrays, [], [effect]))
            self._evaluated += 1
        return int(sizes.substituted(size, example.numbers))

    def sizes_of(self, x: Value, least: int | None = None) -> Elements:
        """The elements of a tensor of integers or bools. `least` is a lower bound on them, if one is known."""
        if x.constant:
            return [int(element) for element in x.array().ravel().tolist()]
        if isinstance(x.op, Listed):
            return x.op.elements
        if x not in self._read:
            if least is None and x.node is not None and is_shape_arithmetic(x.node):
                self._read[x] = worked_out(x.node, list(map(self.sizes_of, x.node.inputs)))
            else:
                self._read[x] = self._new_roots(x, least)
        return self._read[x]

    def _new_roots(self, x: Value, least: int | None) -> Elements:
        if not self.can_read:
            raise NotYetKnown(x)
        if (count := math.prod(map(int, x.shape))) > _MOST_READ:
            raise UnsupportedError(
                f"a shape depends on {count:,} elements of a tensor, over the limit of {_MOST_READ:,}"
            )
        low, high = (0, 1) if x.dtype == BOOL else (int(np.iinfo(x.dtype).min), int(np.iinfo(x.dtype).max))
        if least is not None:
            low, high = least, min(high, MOST_ELEMENTS)
        roots = tuple([sizes.new_root("", low, high, min(TYPICAL_COUNT, high)) for _ in range(count)])
        if roots:
            ReadSizes(roots).apply(convert(x, INT64))
        return roots

    def contents(self, x: Value) -> Array:
        """The stored elements of `x` in the example, with a guard on each."""
        whole = x if x.dtype.kind in "ib" and not x.quant else Reinterpret(np.dtype(f"i{x.dtype.itemsize}"))(x)
        elements = [int(size) for size in self.sizes_of(whole)]
        return np.array(elements, whole.dtype).view(x.dtype).reshape(tuple(map(int, x.shape)))


def current() -> Scope:
    """The scope that is being built. A graph that is built by hand has none, and gets one that can read nothing."""
    scope: Any = ASSUMPTIONS.get()
    return scope or Scope(can_read=False)


def sizes_of(x: Value, least: int | None = None) -> Sequence[int]:
    return current().sizes_of(x, least)
