from collections.abc import Callable, Hashable
from typing import Any

from armrt.ir.tensor import Array

SMALL_BYTES: int

class Constant:
    function: Callable[..., Array]
    arguments: tuple[Any, ...]
    sources: tuple[Constant, ...]
    def __init__(
        self,
        function: Callable[..., Array],
        arguments: tuple[Any, ...] = (),
        sources: tuple[Constant, ...] = (),
        stored: int = 0,
    ) -> None: ...
    def array(self) -> Array: ...
    @staticmethod
    def of(array: Array) -> Constant: ...
    @staticmethod
    def derived(
        function: Callable[..., Array],
        arguments: tuple[Hashable, ...],
        sources: tuple[Constant, ...],
        nbytes: int,
        work: int,
    ) -> Constant: ...

def foreign_owner(array: Array) -> object: ...
