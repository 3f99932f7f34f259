"""`load` and `compile`: from a file or a graph, and the user's options, to a model."""

# ruff: noqa: PLC0415 - a warm start imports no part of the compiler

from __future__ import annotations

import copyreg
import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from numbers import Integral
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from armrt import caching
from armrt._kernels.engine import trim_heap
from armrt._support import log
from armrt._support.limits import exhaustion_as_errors
from armrt.errors import require
from armrt.model import Model
from armrt.runtime.blueprint import Blueprint
from armrt.runtime.source import PathOrBytes, Source

if TYPE_CHECKING:
    from armrt.compiler.loading import Loader, Shapes
    from armrt.formats.network import CustomOps
    from armrt.ir.graph import Graph

_MOST_THREADS = 256


def load(
    source: PathOrBytes | Source,
    *,
    backends: str | Sequence[str] = ("cpu",),
    threads: int | None = None,
    precision: str = "fp32",
    shapes: Shapes | None = None,
    outputs: str | Sequence[str] | None = None,
    float_io: bool = False,
    strict: bool = False,
    device: object = None,
    tune: str = "off",
    cache_dir: str | os.PathLike[str] | Literal[False] | None = None,
    memory_limit: int | None = None,
    signature: str | None = None,
    custom_ops: CustomOps | None = None,
    carry: Mapping[str, str] | bool | None = None,
) -> Model:
    """Loads a model from a path or from bytes. The format is told from the content.

    Args:
        source: The model.
        backends: Back ends in order of preference. What none takes runs in NumPy, with a warning.
        threads: How many CPU threads to use. By default, one for each big core on offer.
        precision: "fp16" allows half-precision arithmetic.
        shapes: Input shapes to compile for now, by name or in order. They override fixed ones.
            Naming an ONNX input that has a default makes it an input that each call feeds.
        outputs: The names of any tensors to return in place of the model's own outputs.
        float_io: Gives a quantized model float32 inputs and outputs.
        strict: Raises `UnsupportedError` rather than run anything in NumPy.
        device: The OpenCL device, as an index, part of a name, or a pyopencl device. By default, the first GPU.
        tune: "quick" times work-group sizes on the GPU, and "full" tile variants too. The results are kept.
        cache_dir: Where compiled programs are kept for the next load, or False. By default, ~/.cache/armrt.
        memory_limit: The most bytes for weights, arena, state and outputs. By default, the machine's memory.
        signature: Which of a TFLite file's signatures to run.
        custom_ops: Python functions on arrays, by the name of the operator that each stands in for.
        carry: Outputs that feed inputs on the next call, as {output: input}. They become the model's state.
            True pairs a decoder's `present.*` with its `past_key_values.*`.
    """
    options = _options(backends, threads, precision, strict, device, tune, cache_dir, memory_limit)
    functions = {} if custom_ops is None else custom_ops
    well_formed = isinstance(functions, dict | Mapping) and all(map(callable, functions.values()))
    require(well_formed, f"custom_ops must be a dict of functions by name, not {custom_ops!r}")
    form, functions = _form(shapes, outputs, float_io) | {"carry": _copied(carry)}, dict(functions)
    with exhaustion_as_errors():
        file = source if isinstance(source, Source) else Source(source)
        loader = partial(_loader, file, signature, functions, options, form)
        slot = None if functions else caching.slot_for(file, options, (signature, form), lambda: loader().compiler)
        blueprint = (slot and slot.read()) or _compiled(file, loader, slot)
        if slot:
            blueprint.on_growth = partial(_store, slot)
        if isinstance(keys := blueprint.description.metadata.get("signatures"), list) and len(keys) > 1:
            from armrt.runtime.pooling import pool_weights

            pool_weights(blueprint)
        return Model(blueprint)


def _loader(
    file: Source, signature: str | None, custom_ops: CustomOps, options: Mapping[str, Any], form: Mapping[str, Any]
) -> Loader:
    from armrt._support.collector import collector_paused

    with collector_paused():
        from armrt.compiler.loading import Loader, read

        return Loader(read(file, signature, custom_ops, form["shapes"]), options, **form)


def _compiled(file: Source, loader: Callable[[], Loader], slot: caching.Slot | None) -> Blueprint:
    """Where it can, a model lets go of its compiler and of its file's content, and makes them again on demand."""
    from armrt._support import snapshot
    from armrt._support.collector import collector_paused, free_young_garbage

    with collector_paused():
        from armrt import storing

        blueprint = loader().blueprint(is_from_file=True)
        snapshot.drop_pages()
        if blueprint.is_complete:
            blueprint = storing.without_compiler(blueprint, lambda: loader().compiler)
            free_young_garbage()  # now, so that writing the entry reuses its memory
        if slot and (entry := storing.store(slot, blueprint)) and (stored := slot.blueprint(entry)):
            blueprint = stored
        elif not blueprint.is_complete:
            for part in (file, *file.companions.values()):
                part.detach()
            return blueprint
        file.release()
        free_young_garbage()
    trim_heap()
    return blueprint


def _store(slot: caching.Slot, blueprint: Blueprint) -> None:
    from armrt import storing

    storing.store(slot, blueprint)


def compile(  # noqa: A001
    graph: Graph,
    *,
    backends: str | Sequence[str] = ("cpu",),
    threads: int | None = None,
    precision: str = "fp32",
    shapes: Shapes | None = None,
    outputs: str | Sequence[str] | None = None,
    float_io: bool = False,
    strict: bool = False,
    device: object = None,
    tune: str = "off",
    cache_dir: str | os.PathLike[str] | Literal[False] | None = None,
    memory_limit: int | None = None,
) -> Model:
    """Compiles a graph that was built by hand. The options are those of `load`."""
    from armrt.compiler.loading import Loader
    from armrt.formats.built import network_of

    network = network_of(graph)
    options = _options(backends, threads, precision, strict, device, tune, cache_dir, memory_limit)
    with exhaustion_as_errors():
        return Model(Loader(network, options, **_form(shapes, outputs, float_io)).blueprint(is_from_file=False))


def _names(names: str | Sequence[str], option: str) -> tuple[str, ...]:
    listed = (names,) if isinstance(names, str) else names
    well_formed = (
        isinstance(listed, list | tuple | Sequence) and listed and all(isinstance(name, str) for name in listed)
    )
    require(well_formed, f"{option} must be a name or a list of names, not {names!r}")
    return tuple(dict.fromkeys(listed))


def _options(
    backends: str | Sequence[str],
    threads: int | None,
    precision: str,
    strict: bool,
    device: object,
    tune: str,
    cache_dir: str | os.PathLike[str] | Literal[False] | None,
    memory_limit: int | None,
) -> dict[str, Any]:
    """The fields of `armrt.backend.Options`, which a warm start does not import.

    Built-in types are tried first, since the first check against an abstract one is slow.
    """
    counted = threads is None or (isinstance(threads, int | Integral) and 1 <= threads <= _MOST_THREADS)
    require(counted, f"threads must be None or a whole number from 1 to {_MOST_THREADS}, not {threads!r}")
    require(precision in ("fp32", "fp16"), f"precision must be 'fp32' or 'fp16', not {precision!r}")
    require(tune in ("off", "quick", "full"), f"tune must be 'off', 'quick' or 'full', not {tune!r}")
    is_place = cache_dir is None or cache_dir is False or isinstance(cache_dir, str | os.PathLike)
    require(is_place, f"cache_dir must be a path or False, not {cache_dir!r}")
    is_size = memory_limit is None or (isinstance(memory_limit, Integral) and memory_limit > 0)
    require(is_size, f"memory_limit must be None or a whole number of bytes, not {memory_limit!r}")
    folder = cache_dir if cache_dir is None or cache_dir is False else _absolute(cache_dir)
    chosen = _names(backends, "backends")
    if device is not None and set(chosen) <= {"cpu", "reference"}:
        log.warn("device= has no effect, and the model runs on the CPU; name the gpu in backends= to use it")
    return {
        "backends": chosen,
        "threads": threads and int(threads),
        "precision": precision,
        "strict": bool(strict),
        "device": device,
        "tune": tune,
        "cache_dir": folder,
        "memory_limit": memory_limit and int(memory_limit),
    }


def _absolute(path: str | os.PathLike[str]) -> str:
    return os.path.abspath(os.path.expanduser(os.fsdecode(path)))


def _form(shapes: Shapes | None, outputs: str | Sequence[str] | None, float_io: bool) -> dict[str, Any]:
    """The options that change a model's inputs and outputs, as keywords of `Loader`."""
    names = None if outputs is None else _names(outputs, "outputs")
    return {"shapes": _copied(shapes), "outputs": names, "float_io": bool(float_io)}


def _copied(option: Any) -> Any:
    """It is used again if the model is compiled later, by when the user may have changed the original."""
    if option is None:
        return None
    if isinstance(option, Mapping):
        return {key: _copied(item) for key, item in option.items()}
    if isinstance(option, np.ndarray):
        return option.tolist()
    if isinstance(option, list | tuple):
        return (list if isinstance(option, list) else tuple)(map(_copied, option))
    return option


def _pickled(model: Model) -> tuple[Any, ...]:
    """A model pickles by content, and compiles anew on arrival, where the processor may be another."""
    from armrt.compiler import saving

    options = model._compiler.options
    is_portable = isinstance(options.device, Integral | str | None)
    require(is_portable, "a pyopencl device cannot be pickled; give device= as an index or a name")
    data, functions = saving.to_bytes(model._compiler.network)
    return partial(load, data, custom_ops=functions, **vars(options)), (), model._copy_of_state()


copyreg.pickle(Model, _pickled)
