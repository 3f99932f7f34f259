"""All that a model shares with its clones: what it takes and gives, its variants, and the means to compile more."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from armrt._support.locks import new_lock

if TYPE_CHECKING:
    from armrt.ir.tensor import Array, Shape, Spec
    from armrt.runtime.variant import Variant

    Specs = tuple[tuple[Spec, ...], tuple[Spec, ...]]

CARRY_KEY = "_carry"
"""Where the metadata keeps what `carry=` was told."""
_MOST_VARIANTS = 32


class Description:
    def __init__(
        self,
        read_specs: Callable[[], Specs],
        states: Sequence[Array],
        shapes: Sequence[Shape] | None,
        metadata: Mapping[str, Any],
        read_labels: Callable[[], tuple[str, ...] | None],
        shares_state: bool = False,
    ) -> None:
        self.metadata, self.read_labels = metadata, read_labels
        self.read_specs = read_specs
        """Gives the inputs and outputs. It is put off because a program that only calls its model needs neither."""
        self.states = states
        """What each state holds after a load or a reset."""
        self.shapes = shapes
        """The shapes of the inputs and then the states, if the file or the options give them all."""
        self.shares_state = shares_state
        """Whether a GPU may update the state in place."""

    def with_changes(self, **fields: Any) -> Description:
        return Description(**vars(self) | fields)


class Blueprint:
    def __init__(
        self,
        description: Description,
        variants: Sequence[Variant],
        memory_limit: int | None,
        make_compiler: Callable[[], Any],
        is_complete: bool = False,
    ) -> None:
        self.description, self.memory_limit = description, memory_limit
        self.variants = tuple(variants)
        """The newest first. It is replaced whole, so it can be read without the lock."""
        self.is_complete = is_complete
        """Whether one native program takes every input, short of unequal sizes that the file names alike."""
        self.candidates: tuple[Variant, ...] = ()
        """At most one variant, which will replace the complete one once its inputs have proved valid."""
        self.on_growth: Callable[[Blueprint], object] | None = None
        """It is called, under the lock, when a variant has been added."""
        self.lock = new_lock()
        self._make_compiler, self._compiler = make_compiler, None

    @property
    def compiler(self) -> Any:
        """An `armrt.compiler.driver.Compiler`, for whoever holds the lock."""
        if self._compiler is None:
            self._compiler = self._make_compiler()
        return self._compiler

    @property
    def weight_bytes(self) -> int:
        return sum({id(x): x.nbytes for variant in self.variants for x in variant.weights}.values())

    def compile(self, shapes: Sequence[Shape], arrays: Sequence[Array] | None) -> Variant | None:
        """Adds a variant that takes these inputs. Without `arrays`, it gives None if their contents are needed."""
        with self.lock:
            variant: Variant | None = self.compiler.compile_for(shapes, arrays)
            if variant is not None and self.is_complete:
                self.candidates = (variant,)
            elif variant is not None:
                self.variants = (variant, *self.variants)[:_MOST_VARIANTS]
                if self.on_growth:
                    self.on_growth(self)
        return variant

    def confirm(self, variant: Variant, *, stores: bool) -> None:
        """Notes that a variant has taken its inputs."""
        if self.candidates and variant is self.candidates[0]:
            with self.lock:
                self.variants, self.candidates = (variant,), ()
                if stores and self.on_growth:
                    self.on_growth(self)
