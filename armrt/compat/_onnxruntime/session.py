"""`InferenceSession`, over a `Model`."""

from __future__ import annotations

import os
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from armrt import errors
from armrt._support.locks import cached_property
from armrt._support.records import Frozen
from armrt.compat._onnxruntime.binding import IOBinding
from armrt.compat._onnxruntime.exceptions import Fail, InvalidArgument, InvalidProtobuf, NoSuchFile, translated
from armrt.compat._onnxruntime.options import RunOptions, SessionOptions
from armrt.compat._onnxruntime.values import OrtValue, type_name
from armrt.ir.tensor import Array, Spec, dtype_name
from armrt.loading import load
from armrt.model import Model
from armrt.runtime.source import Source

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future

    from armrt.compat._onnxruntime.profiler import Profiler

PROVIDER = "CPUExecutionProvider"
_Providers = Sequence[str | tuple[str, Mapping[str, Any]]]
_Names = Sequence[str] | None
_Feed = Mapping[str, Any]


class NodeArg(Frozen):
    name: str
    type: str
    shape: list[int | str | None]


class ModelMetadata(Frozen):
    producer_name: str
    graph_name: str
    graph_description: str
    domain: str
    description: str
    version: int
    custom_metadata_map: dict[str, str]


class InferenceSession:
    """An ONNX model on the CPU. Threads that share a session take turns.

    Libraries read `_providers`, `_provider_options`, `_model_path` and `_model_bytes`, so those keep their names.
    """

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: SessionOptions | None = None,
        providers: _Providers | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **kwargs: Any,
    ) -> None:
        if not isinstance(path_or_bytes, str | bytes | os.PathLike):
            raise TypeError(f"a model is given as a path or as bytes, not as {type(path_or_bytes).__name__}")
        self._model_bytes = path_or_bytes if isinstance(path_or_bytes, bytes) else None
        self._model_path = None if isinstance(path_or_bytes, bytes) else os.fspath(path_or_bytes)
        if self._model_path is not None and not os.path.exists(self._model_path):
            raise NoSuchFile(f"there is no file at {self._model_path}")
        _warn_of_missing(providers)
        self._providers = [PROVIDER]
        self._provider_options: dict[str, dict[str, str]] = {PROVIDER: {}}
        self._sess_options = options = sess_options or SessionOptions()
        self._profiler = _profiler(options.profile_file_prefix) if options.enable_profiling else None
        self._profiling_start_ns = self._profiler.start_ns if self._profiler else 0
        start = time.perf_counter()
        try:
            self._load = partial(load, Source(path_or_bytes), threads=max(options.intra_op_num_threads, 0) or None)
            self._model = self._load()
        except errors.Error as error:
            raise translated(error) from error
        if "opset" not in self._model.metadata:
            raise InvalidProtobuf("this is not an ONNX model; armrt.load() takes it")
        self._dimensions = dict(options._dimensions)
        self._input_names = dict.fromkeys(spec.name for spec in self._model.inputs).keys()
        self._output_places = {spec.name: place for place, spec in enumerate(self._model.outputs)}
        self._defaults: Mapping[str, Any] = self._model.metadata.get("defaults", {})
        self._overridden_models: dict[frozenset[str], Model] = {}
        if self._profiler:
            self._profiler.note("session_initialization", start)

    def run(self, output_names: _Names, input_feed: _Feed, run_options: RunOptions | None = None) -> list[Array]:
        """The named outputs in that order, or all of them if none is named. An input that is None is not fed."""
        start = time.perf_counter()
        self._check_complete(input_feed)
        try:
            places = [self._output_places[name] for name in output_names or ()]
        except KeyError as unknown:
            raise InvalidArgument(f"the model has no output {unknown}; it has {list(self._output_places)}") from None
        _check_not_terminated(run_options)
        try:
            model = self._model if len(input_feed) == len(self._input_names) else self._model_for(input_feed)
            inputs = [_as_taken(spec, input_feed[spec.name]) for spec in model.inputs]
            if self._dimensions:
                self._check_dimensions(model.inputs, inputs)
            result = model(*inputs)
        except errors.Error as error:
            raise translated(error) from error
        if profiler := self._profiler:
            profiler.note_run(start, model, inputs)
        _check_not_terminated(run_options)
        outputs = list(result) if isinstance(result, tuple) else [result]
        return [outputs[place] for place in places] or outputs

    def run_with_ort_values(
        self, output_names: _Names, input_dict_ort_values: _Feed, run_options: RunOptions | None = None
    ) -> list[OrtValue]:
        return [OrtValue(array) for array in self.run(output_names, input_dict_ort_values, run_options)]

    def run_async(
        self,
        output_names: _Names,
        input_feed: _Feed,
        callback: Callable[[list[Array], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Runs on the session's own thread. `callback` gets the outputs, `user_data`, and an error's text or ""."""

        def report(run: Future[list[Array]]) -> None:
            error = run.exception()
            callback([] if error else run.result(), user_data, str(error or ""))

        self._check_complete(input_feed)
        self._worker.submit(self.run, output_names, dict(input_feed), run_options).add_done_callback(report)

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        """As in onnxruntime, whatever stops the run raises `RuntimeError`."""
        if iobinding._session is not self:
            raise ValueError("the binding belongs to another session")
        if not iobinding._targets:
            raise RuntimeError("no output is bound; call bind_output() first")
        try:
            arrays = self.run(list(iobinding._targets), iobinding._inputs, run_options)
        except (Fail, InvalidArgument, InvalidProtobuf, ValueError) as error:
            raise RuntimeError(str(error)) from error
        iobinding._store(arrays)

    def get_inputs(self) -> list[NodeArg]:
        return [self._described(spec) for spec in self._model.inputs]

    def get_outputs(self) -> list[NodeArg]:
        return [self._described(spec) for spec in self._model.outputs]

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs that have a default. The first run that feeds a set of them loads the model again."""
        return [NodeArg(name, type_name(x["dtype"]), list(x["shape"])) for name, x in self._defaults.items()]

    def get_modelmeta(self) -> ModelMetadata:
        metadata = self._model.metadata
        keys = ("producer_name", "graph_name", "graph_description", "domain", "description", "version")
        return ModelMetadata(**{key: metadata[key] for key in keys}, custom_metadata_map=dict(metadata["custom"]))

    def get_providers(self) -> list[str]:
        return self._providers

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return self._provider_options

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def set_providers(
        self, providers: _Providers | None = None, provider_options: Sequence[Mapping[str, Any]] | None = None
    ) -> None:
        _warn_of_missing(providers)

    def disable_fallback(self) -> None:
        """There is one provider, so a session never falls back to another."""

    def enable_fallback(self) -> None:
        """There is one provider, so a session never falls back to another."""

    def end_profiling(self) -> str:
        """Writes the profile and gives its path, or "" if the session is not being profiled."""
        profiler, self._profiler = self._profiler, None
        return profiler.finish(PROVIDER) if profiler else ""

    def get_profiling_start_time_ns(self) -> int:
        return self._profiling_start_ns

    @cached_property
    def _worker(self) -> Executor:
        from concurrent.futures import ThreadPoolExecutor  # noqa: PLC0415 - it imports logging, which is slow

        return ThreadPoolExecutor(1, "armrt session")

    def _check_complete(self, feed: _Feed) -> None:
        if not self._input_names <= feed.keys():
            raise ValueError(f"the model's inputs are {list(self._input_names)}, but got {list(feed)}")

    def _model_for(self, feed: _Feed) -> Model:
        """The model in which just the defaults that `feed` overrides are inputs. The others stay constants."""
        further = frozenset(name for name in feed if name not in self._input_names and feed[name] is not None)
        if not further <= self._defaults.keys():
            raise InvalidArgument(f"the model's inputs are {list(self._input_names)}, but got {list(feed)}")
        if further and further not in self._overridden_models:
            shapes = {name: self._defaults[name]["shape"] for name in sorted(further)}
            self._overridden_models[further] = self._load(shapes=shapes)
        return self._overridden_models[further] if further else self._model

    def _check_dimensions(self, specs: Sequence[Spec], inputs: Sequence[Any]) -> None:
        for spec, given in zip(specs, inputs, strict=True):
            for name, size in zip(self._dimension_names(spec), np.shape(given), strict=False):
                if name is not None and self._dimensions.get(name, size) != size:
                    problem = f"input {spec.name!r} has {size} for the dimension {name!r}"
                    raise InvalidArgument(f"{problem}, which the session's options fix at {self._dimensions[name]}")

    def _dimension_names(self, spec: Spec) -> Sequence[str | None]:
        return self._model.metadata["dimension_names"].get(spec.name) or ()

    def _described(self, spec: Spec) -> NodeArg:
        names = {axis: self._dimensions.get(x, x) for axis, x in enumerate(self._dimension_names(spec)) if x}
        shape = [names.get(axis) if size is None else size for axis, size in enumerate(spec.shape or ())]
        return NodeArg(spec.name, type_name("undefined" if spec.dtype is None else dtype_name(spec.dtype)), shape)


def _profiler(prefix: str) -> Profiler:
    from armrt.compat._onnxruntime.profiler import Profiler  # noqa: PLC0415 - few sessions need it

    return Profiler(prefix)


def _warn_of_missing(providers: _Providers | None) -> None:
    for provider in providers or ():
        if (name := provider if isinstance(provider, str) else provider[0]) != PROVIDER:
            warnings.warn(f"the provider {name!r} is not available; the model runs on the CPU", stacklevel=3)


def _check_not_terminated(options: RunOptions | None) -> None:
    if options is not None and options.terminate:
        raise Fail("the run was stopped, because the terminate flag of its options is set")


def _as_taken(spec: Spec, given: Any) -> Any:
    """onnxruntime does not check the rank of a scalar input, and applications pass one as `[16000]`."""
    if given is None:
        raise Fail(f"input {spec.name!r} is None, and has no default")
    if isinstance(given, OrtValue):
        given = given.numpy()
    while spec.shape == () and isinstance(given, list) and len(given) == 1:
        (given,) = given
    return given.reshape(()) if spec.shape == () and isinstance(given, np.ndarray) and given.size == 1 else given
