"""A neural-network runtime for Arm boards.

>>> model = armrt.load("mobilenet.tflite")  # doctest: +SKIP
>>> scores = model(image)  # doctest: +SKIP
"""

from importlib import import_module
from typing import TYPE_CHECKING

from armrt import memory
from armrt.errors import DeviceError, Error, InputError, ModelError, UnsupportedError
from armrt.graph import Graph
from armrt.loading import compile, load  # noqa: A004
from armrt.model import Model
from armrt.tensor import Quant

__version__ = "0.1.0"
__all__ = [
    "DeviceError",
    "Error",
    "Graph",
    "InputError",
    "Model",
    "ModelError",
    "Quant",
    "UnsupportedError",
    "compat",
    "compile",
    "load",
    "memory",
    "ops",
    "profiling",
    "vision",
]

if TYPE_CHECKING:
    from armrt import compat, ops, profiling, vision
else:

    def __getattr__(name: str) -> object:
        """Imports the larger modules on first use, which spares a program that only loads models."""
        if name in ("compat", "ops", "profiling", "vision"):
            return import_module(f"armrt.{name}")
        raise AttributeError(f"module 'armrt' has no attribute {name!r}")
