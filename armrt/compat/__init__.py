"""LiteRT's and onnxruntime's Python interfaces, over armrt. See docs/migrating.md.

This package may import `loading` and what lies below it.
"""

from __future__ import annotations

import sys
import warnings
from functools import cache
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import TYPE_CHECKING

__all__ = ["install", "onnxruntime", "tflite"]

if TYPE_CHECKING:
    from armrt.compat import onnxruntime, tflite
else:

    def __getattr__(name: str) -> ModuleType:
        """Imports a stand-in on first use, so that a program pays for only the one that it needs."""
        if name not in ("onnxruntime", "tflite"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return import_module(f"{__name__}.{name}")


@cache
def _package(name: str) -> ModuleType:
    from importlib.util import module_from_spec  # noqa: PLC0415 - only `install` pays for it

    return module_from_spec(ModuleSpec(name, None, is_package=True))


_STAND_INS = {
    "ai_edge_litert": None,
    "ai_edge_litert.interpreter": "tflite",
    "tflite_runtime": None,
    "tflite_runtime.interpreter": "tflite",
    "onnxruntime": "onnxruntime",
    "onnxruntime.capi": None,
    "onnxruntime.capi.onnxruntime_pybind11_state": "onnxruntime",  # where the original keeps its exceptions
}
"""The module here that each name gives, or None for an empty package."""


def install() -> None:
    """Makes later imports of `tflite_runtime`, `ai_edge_litert` and `onnxruntime` give armrt's versions.

    It holds for this process alone, and changes nothing on disk.
    """
    for name, stand_in in _STAND_INS.items():
        module = import_module(f"{__name__}.{stand_in}") if stand_in else _package(name)
        package, _, member = name.rpartition(".")
        if package:
            setattr(sys.modules[package], member, module)
        elif sys.modules.get(name, module) not in (module, None):
            warnings.warn(f"{name} was imported before install(), and what imported it still uses it", stacklevel=2)
        sys.modules[name] = module
    # The original's tools, such as onnxruntime.quantization, are Python over its public names.
    original = PathFinder.find_spec("onnxruntime")
    sys.modules["onnxruntime"].__path__ = list((original and original.submodule_search_locations) or ())
