"""LiteRT's `Interpreter`, over armrt: `import armrt.compat.tflite as tflite`.

As in LiteRT, a bad file or argument raises `ValueError`, and a model that cannot run `RuntimeError`.
"""

from __future__ import annotations

import enum
import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from armrt.compat._tflite.delegate import Delegate, load_delegate
from armrt.compat._tflite.model_file import ModelFile
from armrt.compat._tflite.subgraph import SubgraphRunner
from armrt.errors import Error
from armrt.ir.tensor import Array
from armrt.runtime.source import Source

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

__all__ = ["Interpreter", "OpResolverType", "load_delegate"]

Details = dict[str, Any]


class OpResolverType(enum.Enum):
    """`BUILTIN_REF` chooses the reference back end. The others are all alike."""

    AUTO = 0
    BUILTIN = 1
    BUILTIN_REF = 2
    BUILTIN_WITHOUT_DEFAULT_DELEGATES = 3


class SignatureRunner:
    """Runs one signature on inputs by name, resizing and allocating as they need."""

    def __init__(self, subgraph: SubgraphRunner, signature: Mapping[str, Any]) -> None:
        self._subgraph = subgraph
        self._inputs, self._outputs = signature["inputs"], signature["outputs"]

    def __call__(self, /, **inputs: Any) -> dict[str, Array]:
        if inputs.keys() != self._inputs.keys():
            raise ValueError(f"the signature's inputs are {list(self._inputs)}, but got {list(inputs)}")
        for name, value in inputs.items():
            self._subgraph.resize(self._inputs[name], np.shape(value))
        self._subgraph.allocate()
        for name, value in inputs.items():
            self._subgraph.write(self._inputs[name], value)
        self._subgraph.invoke()
        return {name: self._subgraph.read(index).copy() for name, index in self._outputs.items()}

    def get_input_details(self) -> dict[str, Details]:
        return {name: self._subgraph.details(index) for name, index in self._inputs.items()}

    def get_output_details(self) -> dict[str, Details]:
        return {name: self._subgraph.details(index) for name, index in self._outputs.items()}


class Interpreter:
    """A TFLite model, whose tensors go by the file's own indices. Further `experimental_` options have no effect."""

    def __init__(
        self,
        model_path: str | os.PathLike[str] | None = None,
        model_content: bytes | None = None,
        experimental_delegates: Sequence[Delegate] | None = None,
        num_threads: int | None = None,
        experimental_op_resolver_type: OpResolverType = OpResolverType.AUTO,
        experimental_preserve_all_tensors: bool = False,
        **experimental: object,
    ) -> None:
        if unknown := [name for name in experimental if not name.startswith("experimental_")]:
            raise TypeError(f"Interpreter() has no argument {unknown[0]!r}")
        if bool(model_path) == bool(model_content):
            raise ValueError("give one of model_path and model_content")
        options = _load_options(experimental_delegates or (), num_threads, experimental_op_resolver_type)
        try:
            file = ModelFile(Source(model_path or model_content or b""), options)
        except Error as error:
            raise ValueError(str(error)) from error
        self._signatures = file.signatures
        keeps_all = experimental_preserve_all_tensors
        self._subgraphs = [SubgraphRunner(file, number, keeps_all) for number in range(len(file.subgraphs))]
        self._main = self._subgraphs[0]

    def allocate_tensors(self) -> None:
        """Compiles the model for its inputs' current shapes."""
        self._main.allocate()

    def get_input_details(self) -> list[Details]:
        return [self._main.details(index) for index in self._main.inputs]

    def get_output_details(self) -> list[Details]:
        return [self._main.details(index) for index in self._main.outputs]

    def num_subgraphs(self) -> int:
        return len(self._subgraphs)

    def get_tensor_details(self, subgraph_index: int = 0) -> list[Details]:
        return self._runner(subgraph_index).all_details()

    def resize_tensor_input(self, input_index: int, tensor_size: ArrayLike, strict: bool = False) -> None:
        """Takes effect at the next `allocate_tensors()`. If `strict`, only dynamic dimensions may change."""
        sizes = np.array(tensor_size, np.int32)
        if sizes.ndim != 1:
            raise ValueError(f"a shape is a list of sizes, not {tensor_size!r}")
        self._main.resize(input_index, tuple(sizes.tolist()), strict)

    def set_tensor(self, tensor_index: int, value: ArrayLike) -> None:
        """Copies `value` into an input."""
        self._main.write(tensor_index, value)

    def invoke(self) -> None:
        self._main.invoke()

    def get_tensor(self, tensor_index: int, subgraph_index: int = 0) -> Array:
        """A copy of any tensor, as the last `invoke()` left it."""
        return self._runner(subgraph_index).read(tensor_index).copy()

    def tensor(self, tensor_index: int) -> Callable[[], Array]:
        """A function that gives a view of the tensor. Keep the function: a view must not outlive the next invoke."""
        return partial(self._main.view, tensor_index)

    def reset_all_variables(self) -> None:
        """Returns all state, resource variables included, to what it was at load."""
        for runner in self._subgraphs:
            runner.reset()

    def get_signature_list(self) -> dict[str, dict[str, list[str]]]:
        return {key: {"inputs": [*x["inputs"]], "outputs": [*x["outputs"]]} for key, x in self._signatures.items()}

    def _get_full_signature_list(self) -> dict[str, dict[str, dict[str, int]]]:
        """As `get_signature_list`, with each tensor's index. Libraries call it, so it keeps LiteRT's name."""
        return {
            key: {"inputs": dict(x["inputs"]), "outputs": dict(x["outputs"])} for key, x in self._signatures.items()
        }

    def get_signature_runner(self, signature_key: str | None = None) -> SignatureRunner:
        """The key may be left out if the model has just one signature."""
        keys = list(self._signatures)
        key = keys[0] if signature_key is None and len(keys) == 1 else signature_key
        if key is None or key not in keys:
            raise ValueError(f"signature_key must be one of {keys}, not {signature_key!r}")
        return SignatureRunner(self._subgraphs[self._signatures[key]["subgraph"]], self._signatures[key])

    def _runner(self, index: int) -> SubgraphRunner:
        if not 0 <= index < len(self._subgraphs):
            raise ValueError(f"there is no subgraph {index}; the model has {len(self._subgraphs)}")
        return self._subgraphs[index]


def _load_options(delegates: Sequence[Delegate], threads: int | None, resolver: OpResolverType) -> Mapping[str, Any]:
    if not isinstance(resolver, OpResolverType):
        raise ValueError(f"experimental_op_resolver_type must be an OpResolverType, not {resolver!r}")
    if threads is not None and not (isinstance(threads, int) and threads >= 1):
        raise ValueError(f"num_threads must be a whole number of 1 or more, not {threads!r}")
    if not all(isinstance(delegate, Delegate) for delegate in delegates):
        raise ValueError("a delegate must come from this module's load_delegate()")
    # What a delegate does not take is left to the interpreter's own kernels, as in LiteRT.
    own = "reference" if resolver is OpResolverType.BUILTIN_REF else "cpu"
    return {
        "backends": [*(name for delegate in delegates for name in delegate.backends), own],
        "threads": next((delegate.threads for delegate in delegates if delegate.threads), threads),
        "precision": "fp16" if any(delegate.allows_fp16 for delegate in delegates) else "fp32",
    }
