"""What the compiler makes of a network, and what runs it.

Nearly every model has one variant. It has more only if its form depends on its inputs, as when a rank does.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from armrt._kernels.engine import Arena, Program
    from armrt.ir.tensor import Array, Shape
    from armrt.runtime.reports import Memory, Placement


class Runner(Protocol):
    """A variant with working memory, for one thread at a time. State follows the inputs, and the outputs.

    Its reports describe the shapes that it last ran or was prepared for.
    """

    @property
    def program(self) -> Program | None:
        """The native program, if that is all of it."""

    def run(
        self, inputs: Sequence[Array], outputs: Sequence[Any] | None = None, seconds: list[float] | None = None
    ) -> list[Array] | None:
        """The outputs, or None if these inputs need another variant.

        `outputs` may hold arrays to fill, and None for others. The time of each step is appended to `seconds`.
        """

    def prepare(self, shapes: Sequence[Shape]) -> list[Shape | None] | None:
        """Checks and plans all that follows from these shapes, and gives those of the outputs that do."""

    @property
    def shapes(self) -> Sequence[Shape] | None:
        """The shapes of the inputs. If they are dynamic, it is None until the first `run` or `prepare`."""

    @property
    def placement(self) -> Sequence[Placement]: ...

    @property
    def memory(self) -> Memory: ...

    @property
    def blocks(self) -> Sequence[tuple[int, int, int, int]]:
        """The first step, last step, offset and size of each buffer in its arenas."""

    @property
    def steps(self) -> Sequence[Any]:
        """`armrt.backend.Step`s. Only a variant that has `details` knows them."""


class Details(Protocol):
    """What the compiler knows of a variant beyond what runs it."""

    @property
    def phases(self) -> Mapping[str, float]:
        """The seconds that each phase of compiling took."""

    @property
    def has_guards(self) -> bool:
        """Whether some inputs that are valid may need another variant."""

    @property
    def outputs(self) -> Sequence[Any]:
        """The types of the outputs, whose sizes may be dynamic."""


class Variant(Protocol):
    @property
    def details(self) -> Details | None: ...

    @property
    def weights(self) -> Sequence[Array]:
        """The packed weights, which other variants may share."""

    def start(self, arena: Arena) -> Runner: ...
