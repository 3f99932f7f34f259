from dataclasses import replace as replace
from typing import Any
from typing import NamedTuple as NamedTuple

from typing_extensions import dataclass_transform

class Comparable:
    _identity: tuple[Any, ...]

@dataclass_transform(frozen_default=True)
class Frozen(Comparable):
    def __init_subclass__(cls, eq: bool = True) -> None: ...
