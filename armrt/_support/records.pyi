from dataclasses import replace as replace
from typing import NamedTuple as NamedTuple

from typing_extensions import dataclass_transform

@dataclass_transform(frozen_default=True)
class Frozen:
    def __init_subclass__(cls, eq: bool = True) -> None: ...
