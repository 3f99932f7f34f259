"""Writes one OpenCL kernel.

Compiling is slow on a Mali, so sizes, strides and scales are arguments and only structure is in the
text: layers of one kind then share a kernel. Nothing from a model file is ever written into it.
"""

from __future__ import annotations

import hashlib
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from armrt.gpu.views import Storage

Grid = tuple[int, int, int]
_SCALARS: dict[str, Any] = {"int": np.int32, "long": np.int64, "float": np.float32}
LARGEST_TEAM_GROUP = 64


class Offset(NamedTuple):
    """An argument that only the memory plan decides: where `nbytes` into `storage` is in its buffer."""

    storage: Storage
    nbytes: int

    def past(self, start: int) -> np.uint32:
        """Its value, if the storage is `start` bytes into its buffer."""
        return np.uint32((start + self.nbytes) % 2**32)


Argument = Storage | Offset | np.generic


class Kernel(NamedTuple):
    """A kernel's text, with the arguments and the range of one use of it."""

    name: str
    """Unique to the text."""
    source: str
    helpers: tuple[str, ...]
    """What must come before it in a program."""
    arguments: tuple[Argument, ...]
    grid: Grid
    group: Grid | None
    """The work group, if it is made of teams."""
    label: str
    """What reports call it."""
    multiply_adds: int
    """Those in one iteration of its inner loop."""


class Team(NamedTuple):
    """`size` threads share each long sum, and `abreast` such teams make a work group.

    The size is a power of two. Neither number is in a kernel's text.
    """

    size: int
    abreast: int


def vector(scalar: str, lanes: int) -> str:
    return scalar if lanes == 1 else f"{scalar}{lanes}"


def lane(value: str, index: int, lanes: int) -> str:
    return value if lanes == 1 else f"{value}.s{index:x}"


def lanes_of(value: str, first: int, count: int) -> str:
    return f"{value}.s{''.join(f'{index:x}' for index in range(first, first + count))}"


def join(scalar: str, parts: Sequence[str]) -> str:
    """A vector of these parts, each cast to `scalar`."""
    return f"({vector(scalar, len(parts))})({', '.join(f'({scalar})({part})' for part in parts)})"


def cast(value: str, scalar: str, lanes: int) -> str:
    """Converts to or from half by lanes, since some drivers have the type but not its built-in functions."""
    return join(scalar, [lane(value, index, lanes) for index in range(lanes)])


def blocks(size: int, block: int) -> int:
    return -(-size // block)


class Code:
    """A kernel in the making. Methods that take a name make it unique, and return what to refer to it by."""

    def __init__(self, kind: str, team: Team | None = None) -> None:
        self.kind = kind
        self.team = team
        self.member = "(slot & (members - 1))" if team else "0"
        self.first_term = "first_term" if team else "0"
        """Where this thread's share of a long sum starts. In a spare team, it is past the end of any."""
        self.multiply_adds = 0
        self.restricts = True
        self._parameters: dict[str, tuple[str, Argument]] = {}
        self._helpers: dict[str, None] = {}
        self._lines: list[str] = []
        self._depth = 1
        self._names = 0
        self._grid: Grid = (1, 1, 1)
        self._is_spare = ""
        self.members = self.scalar("members", team.size) if team else "1"

    def parameter(self, declaration: str, name: str, argument: Argument) -> str:
        """Adds a parameter, unless there is one of this name already."""
        self._parameters.setdefault(name, (declaration, argument))
        return name

    def scalar(self, name: str, value: float, ctype: str = "int") -> str:
        return self.parameter(ctype, name, _SCALARS[ctype](value))

    def distance(self, name: str, nbytes: int) -> str:
        """A number of bytes. Offsets are summed modulo 2**32, so it may be negative."""
        return self.parameter("uint", name, np.uint32(nbytes % 2**32))

    def needs(self, helper: str) -> None:
        self._helpers[helper] = None

    def line(self, text: str) -> None:
        self._lines.append("    " * self._depth + text)

    def let(self, ctype: str, name: str, value: str) -> str:
        name = self._fresh(name)
        self.line(f"{ctype} {name} = {value};")
        return name

    @contextmanager
    def block(self, header: str) -> Iterator[None]:
        self.line(f"{header} {{")
        self._depth += 1
        yield
        self._depth -= 1
        self.line("}")

    @contextmanager
    def loop(self, name: str, stop: str | int, start: str = "0", step: str = "1") -> Iterator[str]:
        index = self._fresh(name)
        with self.block(f"for (int {index} = {start}; {index} < {stop}; {index} += {step})"):
            yield index

    @contextmanager
    def loops(self, name: str, counts: Sequence[int]) -> Iterator[list[str]]:
        """Nested loops. Their counts are arguments, since a Mali runs out of registers when they are unrolled."""
        if not counts:
            yield []
        elif counts[0] == 1:
            with self.loops(name, counts[1:]) as inner:
                yield ["0", *inner]
        else:
            count = self.scalar(f"{name}_count{len(counts)}", counts[0])
            with self.loop(name, count) as index, self.loops(name, counts[1:]) as inner:
                yield [index, *inner]

    def share_of(self, name: str, terms: int) -> str:
        """How many of the `terms` of a sum are this thread's. A loop up to that is one that a driver can unroll."""
        if not self.team:
            return self.scalar(name, terms)
        rounded_up, bits = self.scalar(name, terms + self.team.size - 1), self.team.size.bit_length() - 1
        return self.let("int", name, f"({rounded_up} - first_term) >> {self.scalar('member_bits', bits)}")

    def unravel(self, name: str, index: str, sizes: Sequence[int]) -> list[str]:
        """The coordinates of a row-major index. Dividing is slow, and a batch of one skips it."""
        coordinates = []
        for axis in reversed(range(1, len(sizes))):
            size = self.scalar(f"{name}_size{axis}", sizes[axis])
            inner, index = self.let("int", name, index), self.let("int", name, "0")
            self.line(f"if ({inner} >= {size}) {inner} -= ({index} = (uint){inner} / (uint){size}) * {size};")
            coordinates.append(inner)
        return [index, *reversed(coordinates)][: len(sizes)]

    def threads(self, shape: Sequence[int], tile: Sequence[int] = ()) -> list[str]:
        """Starts a thread, or a team, for each `tile` of the last axes of `shape`. Gives the tile's corner.

        Neighbouring threads take neighbouring tiles of the last axis. The range is rounded up to whole
        work groups. Spare threads leave at once, or if they have barriers to meet, at `dismiss_spares`.
        """
        tile = [1] * (len(shape) - len(tile)) + list(tile)
        counts = list(map(blocks, shape, tile))
        direct = 1 if self.team else 2
        outer, (second, first) = counts[:-direct], [1, 1, *counts][-2:]
        self._grid = (first, self.team.size if self.team else second, math.prod(outer))
        ids = [self.let("int", "id", f"get_global_id({axis})") for axis in range(3)]
        if not self.team:
            beyond = (f"{ids[axis]} >= {self.scalar(f'range{axis}', self._grid[axis])}" for axis in range(3))
            self.line(f"if ({' || '.join(beyond)}) return;")
        indices = [*self.unravel("outer", ids[2], outer), *reversed(ids[: min(direct, len(shape))])]
        corner = [self.let("int", "at", f"{index} * {size}") for index, size in zip(indices, tile, strict=True)]
        if self.team:
            self._is_spare = f"{corner[-1]} >= {self.scalar('extent', shape[-1])}"
            self.line(f"int slot = (int)get_local_id(0) * members + {ids[1]};")
            self.line(f"int first_term = {self._is_spare} ? INT_MAX : {ids[1]};")
        return corner

    def publish(self, ctype: str, values: Sequence[str]) -> str:
        """Shows each member's `values` to its team, at the cost of one barrier. Gives what `combined` reads."""
        shared = self._fresh("shared")
        self.line(f"local {ctype} {shared}[{len(values)}][{LARGEST_TEAM_GROUP}];")
        for index, value in enumerate(values):
            self.line(f"{shared}[{index}][slot] = {value};")
        self.line("barrier(CLK_LOCAL_MEM_FENCE);")
        return shared

    def combined(self, ctype: str, shared: str, index: str, combine: Callable[[str, str], str]) -> str:
        """One of the values that were published, combined over the team in the order of its members."""
        first = self.let("int", "first", "slot & -members")
        total = self.let(ctype, "whole", f"{shared}[{index}][{first}]")
        with self.loop("other", self.members, "1") as other:
            theirs = self.let(ctype, "theirs", f"{shared}[{index}][{first} + {other}]")
            self.line(f"{total} = {combine(total, theirs)};")
        return total

    def dismiss_spares(self, keep_members: bool = False) -> None:
        """After the last `publish`, ends the teams beyond the range, and all but one member of the others."""
        if self.team:
            self.line(f"if ({self._is_spare}{'' if keep_members else f' || {self.member}'}) return;")

    def finish(self, *details: str) -> Kernel:
        group = (self.team.abreast, self.team.size, 1) if self.team else None
        parameters = ",\n".join(f"    {declaration} {name}" for name, (declaration, _) in self._parameters.items())
        parameters = parameters if self.restricts else parameters.replace("*restrict", "*")
        text = "\n".join([f"(\n{parameters})", "{", *self._lines, "}"])
        digest = hashlib.sha256("".join([text, *self._helpers]).encode()).hexdigest()
        name = f"{self.kind}_{digest[:16]}"
        arguments = tuple(argument for _, argument in self._parameters.values())
        label = " ".join([self.kind, *details, *([f"team of {self.team.size}"] if self.team else [])])
        source = f"kernel void {name}{text}"
        return Kernel(name, source, tuple(self._helpers), arguments, self._grid, group, label, self.multiply_adds)

    def _fresh(self, name: str) -> str:
        self._names += 1
        return f"{name}{self._names}"


def program_source(kernels: Sequence[Kernel]) -> str:
    """One program that holds each distinct kernel once."""
    helpers = dict.fromkeys(helper for kernel in kernels for helper in kernel.helpers)
    return "\n\n".join([*helpers, *sorted({kernel.source for kernel in kernels})]) + "\n"
