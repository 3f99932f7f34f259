"""Writes one OpenCL kernel.

Compiling is slow on a Mali, so sizes, strides and scales are arguments and only structure is in the
text: layers of one kind then share a kernel. Nothing from a model file is ever written into it.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from armrt.gpu.views import Storage

Grid = tuple[int, int, int]
_SCALARS: dict[str, Any] = {"int": np.int32, "long": np.int64, "float": np.float32}


class Offset(NamedTuple):
    """An argument that only the memory plan settles: where `elements` into `storage` is in its buffer."""

    storage: Storage
    itemsize: int
    elements: int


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
    """The work group, if the text depends on it."""
    label: str
    """What reports call it."""


class Team(NamedTuple):
    """`size` threads share each long sum, and `abreast` such teams make a work group."""

    size: int = 1
    abreast: int = 1


ALONE = Team()


def vector(scalar: str, lanes: int) -> str:
    return scalar if lanes == 1 else f"{scalar}{lanes}"


def lane(value: str, index: int, lanes: int) -> str:
    return value if lanes == 1 else f"{value}.s{index:x}"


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

    def __init__(self, kind: str, team: Team = ALONE) -> None:
        self.kind = kind
        self.team = team
        self.member = "0" if team.size == 1 else "member"
        self.restricts = True
        self._parameters: dict[str, tuple[str, Argument]] = {}
        self._helpers: dict[str, None] = {}
        self._lines: list[str] = []
        self._depth = 1
        self._names = 0
        self._grid: Grid = (1, 1, 1)

    def parameter(self, declaration: str, name: str, argument: Argument) -> str:
        """Adds a parameter, unless there is one of this name already."""
        self._parameters.setdefault(name, (declaration, argument))
        return name

    def scalar(self, name: str, value: float, ctype: str = "int") -> str:
        return self.parameter(ctype, name, _SCALARS[ctype](value))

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
    def loop(self, name: str, stop: str | int, start: str = "0", step: int = 1) -> Iterator[str]:
        index = self._fresh(name)
        with self.block(f"for (int {index} = {start}; {index} < {stop}; {index} += {step})"):
            yield index

    @contextmanager
    def loops(self, name: str, counts: Sequence[int]) -> Iterator[list[str]]:
        """Nested loops whose counts are in the text, so that the driver can unroll them."""
        if not counts:
            yield []
        elif counts[0] == 1:
            with self.loops(name, counts[1:]) as inner:
                yield ["0", *inner]
        else:
            with self.loop(name, counts[0]) as index, self.loops(name, counts[1:]) as inner:
                yield [index, *inner]

    def unravel(self, name: str, index: str, sizes: Sequence[int]) -> list[str]:
        """The coordinates of a row-major index. It divides only for axes that need it."""
        coordinates = ["0"] * len(sizes)
        long_axes = [axis for axis, size in enumerate(sizes) if size != 1]
        for axis in reversed(long_axes[1:]):
            size = self.scalar(f"{name}_size{axis}", sizes[axis])
            coordinates[axis] = self.let("int", name, f"{index} % {size}")
            index = self.let("int", name, f"{index} / {size}")
        if long_axes:
            coordinates[long_axes[0]] = index
        return coordinates

    def threads(self, shape: Sequence[int], tile: Sequence[int] = ()) -> list[str]:
        """Starts a thread, or a team, for each `tile` of the last axes of `shape`. Gives the tile's corner.

        Neighbouring threads take neighbouring tiles of the last axis. The range is rounded up to whole
        work groups. Spare threads leave at once, or if they have barriers to meet, at `dismiss_spares`.
        """
        tile = [1] * (len(shape) - len(tile)) + list(tile)
        counts = [1, 1, *map(blocks, shape, tile)]
        direct = 2 if self.team.size == 1 else 1
        outer = counts[:-direct]
        self._grid = (counts[-1], counts[-2] if direct == 2 else self.team.size, int(np.prod(outer)))
        ids = [self.let("int", "id", f"get_global_id({axis})") for axis in range(3)]
        if self.team.size == 1:
            beyond = (f"{ids[axis]} >= {self.scalar(f'range{axis}', self._grid[axis])}" for axis in range(3))
            self.line(f"if ({' || '.join(beyond)}) return;")
        else:
            self.line(f"int member = {ids[1]};")
            self.line(f"{ids[0]} = min({ids[0]}, {self.scalar('range0', self._grid[0])} - 1);")
        indices = [*self.unravel("outer", ids[2], outer), *reversed(ids[:direct])][2:]
        return [
            i if size == 1 else self.let("int", "at", f"{i} * {size}") for i, size in zip(indices, tile, strict=True)
        ]

    def share(self, ctype: str, value: str, combine: Callable[[str, str], str]) -> None:
        """Leaves in each member's `value` the combination of the whole team's. It costs one barrier."""
        size, abreast = self.team
        if size > 1:
            shared = self._fresh("shared")
            self.line(f"local {ctype} {shared}[{size}][{abreast}];")
            self.line(f"{shared}[member][get_local_id(0)] = {value};")
            self.line("barrier(CLK_LOCAL_MEM_FENCE);")
            self.line(f"{value} = {shared}[0][get_local_id(0)];")
            with self.loop("other", size, "1") as other:
                theirs = self.let(ctype, "theirs", f"{shared}[{other}][get_local_id(0)]")
                self.line(f"{value} = {combine(value, theirs)};")

    def dismiss_spares(self, keep_members: bool = False) -> None:
        """After the last `share`, ends the teams beyond the range, and all but one member of the others."""
        if self.team.size > 1:
            self.line(f"if (get_global_id(0) >= range0{'' if keep_members else ' || member'}) return;")

    def finish(self, *details: str) -> Kernel:
        group = None if self.team.size == 1 else (self.team.abreast, self.team.size, 1)
        attribute = f"__attribute__((reqd_work_group_size{group})) " if group else ""
        parameters = ",\n".join(f"    {declaration} {name}" for name, (declaration, _) in self._parameters.items())
        parameters = parameters if self.restricts else parameters.replace("*restrict", "*")
        text = "\n".join([f"(\n{parameters})", "{", *self._lines, "}"])
        digest = hashlib.sha256("".join([attribute, text, *self._helpers]).encode()).hexdigest()
        name = f"{self.kind}_{digest[:16]}"
        arguments = tuple(argument for _, argument in self._parameters.values())
        label = " ".join([self.kind, *details, *([f"team of {self.team.size}"] if group else [])])
        source = f"kernel {attribute}void {name}{text}"
        return Kernel(name, source, tuple(self._helpers), arguments, self._grid, group, label)

    def _fresh(self, name: str) -> str:
        self._names += 1
        return f"{name}{self._names}"


def program_source(kernels: Sequence[Kernel]) -> str:
    """One program that holds each distinct kernel once."""
    helpers = dict.fromkeys(helper for kernel in kernels for helper in kernel.helpers)
    return "\n\n".join([*helpers, *sorted({kernel.source for kernel in kernels})]) + "\n"
