"""A neural-network runtime for Arm boards.

>>> model = armrt.load("mobilenet.tflite")  # doctest: +SKIP
>>> scores = model(image)  # doctest: +SKIP
"""

from armrt import _importer  # noqa: F401
from armrt.errors import DeviceError, Error, InputError, ModelError, UnsupportedError

__version__ = "0.2.0"
__all__ = [
    "DeviceError",
    "DmaBuf",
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
    "quantize",
    "shared_array",
    "vision",
]

TYPE_CHECKING = False  # `typing` would take longer to import than all of this

if TYPE_CHECKING:
    from armrt import compat, memory, ops, profiling, vision
    from armrt.ir.builder import Graph
    from armrt.ir.tensor import Quant
    from armrt.loading import compile, load  # noqa: A004
    from armrt.model import Model
    from armrt.quantization import quantize
    from armrt.runtime.sharing import DmaBuf, shared_array
else:
    _MODULES = ("backend", "compat", "memory", "ops", "profiling", "vision")
    _HOMES = {
        "DmaBuf": "runtime.sharing",
        "Graph": "ir.builder",
        "Model": "model",
        "Quant": "ir.tensor",
        "compile": "loading",
        "load": "loading",
        "quantize": "quantization",
        "shared_array": "runtime.sharing",
    }

    def __getattr__(name: str) -> object:
        """Imports each part on first use, so that a program pays only for what it uses."""
        from importlib import import_module  # noqa: PLC0415

        if name in _MODULES or name in _HOMES:
            import_module("armrt._support.locks")  # which makes the imports below safe from a fork
        if name in _MODULES:
            return import_module(f"armrt.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'armrt' has no attribute {name!r}")
        found = globals()[name] = getattr(import_module(f"armrt.{_HOMES[name]}"), name)
        return found

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
