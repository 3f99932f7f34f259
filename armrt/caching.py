"""Finds a model's programs in the disk cache: what names an entry, and how one is read.

An entry is blocks of bytes, then an index of plain data, then the index's size. Only the build of armrt that wrote
it ever reads it, so the layout may change freely.
"""

# ruff: noqa: PLC0415 - a warm start imports only what it uses

from __future__ import annotations

import marshal
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from armrt import errors
from armrt._kernels import engine
from armrt._support import log, topology
from armrt.runtime.blueprint import Blueprint, Description
from armrt.runtime.cache import LIMIT_VARIABLE, Cache, chosen_limit
from armrt.runtime.native import Native
from armrt.runtime.source import Source

if TYPE_CHECKING:
    from armrt.runtime.blueprint import Specs

SIZE_BYTES = 8

Labels = tuple[tuple[str, ...] | None, tuple[str, str] | None]
"""The class names, or else the kind and the message of the error that reading them gave."""


class Slot:
    """The place in the cache of one model, under one set of options, for this build and this machine."""

    def __init__(
        self, store: Cache, key: bytes, name: bytes, file: Source, limit: int | None, make_compiler: Callable[[], Any]
    ) -> None:
        self.cache, self.key, self.name, self.file = store, key, name, file
        self._memory_limit, self._make_compiler = limit, make_compiler

    def read(self) -> Blueprint | None:
        entry = self.cache.read(self.name, self.key)
        blueprint = None if entry is None else self.blueprint(entry)
        if blueprint:
            log.debug("found the program of %r in the cache", self.file.path or "memory")
            engine.prefer_cores(topology.current().preferred_cores)
        return blueprint

    def blueprint(self, entry: memoryview) -> Blueprint | None:
        """One that runs from the entry, or None if the model's other files have changed."""
        end = len(entry) - SIZE_BYTES
        index = marshal.loads(entry[end - int.from_bytes(entry[end:], "little") : end])
        if not all(map(self._has_companion, index["companions"], index["companions"].values())):
            return None
        whole = np.frombuffer(entry, np.uint8)
        blocks = [whole[start:end] for start, end in index["blocks"]]
        for location, block in index["copies"].items():
            (self.file if location is None else self.file.companions[location]).detach(blocks[block].data)
        specs, states, shapes, metadata, labels = index["description"]
        states = [np.ndarray(shape, dtype, blocks[block]) for shape, dtype, block in states]
        description = Description(partial(_specs, *specs), states, shapes, metadata, partial(read_labels, *labels))
        variants = [Native(code, [blocks[x] for x in weights], names) for code, weights, names in index["variants"]]
        return Blueprint(description, variants, self._memory_limit, self._make_compiler, not index["copies"])

    def _has_companion(self, location: str, expected: bytes) -> bool:
        from armrt.formats.external import companion

        try:
            return companion(self.file, location).digest(self.key) == expected
        except errors.ModelError:
            return False  # the loader will say what is wrong, and with which tensor


def read_labels(names: tuple[str, ...] | None, failure: tuple[str, str] | None) -> tuple[str, ...] | None:
    if failure:
        raise getattr(errors, failure[0], errors.Error)(failure[1])
    return names


def _specs(inputs: Any, outputs: Any) -> Specs:
    from armrt.ir.tensor import Quant, Spec

    def spec(fields: Any) -> Spec:
        name, shape, dtype, quant = fields
        return Spec(name, shape, dtype and np.dtype(dtype), quant and Quant(*quant))

    return tuple(map(spec, inputs)), tuple(map(spec, outputs))


def slot_for(file: Source, options: Mapping[str, Any], form: object, make_compiler: Callable[[], Any]) -> Slot | None:
    """None if the cache is off or out of reach, or if a back end other than the CPU's may have a part."""
    if options["cache_dir"] is False or chosen_limit() == 0:
        return None
    if options["backends"] not in (("cpu",), ("cpu", "reference")):
        return None
    store = Cache(options["cache_dir"])
    if (key := store.key() or _new_key(store, file)) is None:
        return None
    chosen = options["threads"] or topology.default_threads(), options["precision"], options["memory_limit"]
    facts = _build(key), file.digest(key), chosen, form, _machine(), np.__version__, sys.version
    name = engine.digest_of_bytes(ascii(facts).encode(), key)
    return Slot(store, key, name, file, options["memory_limit"], make_compiler)


def _new_key(store: Cache, file: Source) -> bytes | None:
    """No entry fits a new key, so the model has to be read in any case. That spares it a pass for its digest."""
    from armrt.runtime.writable_cache import WritableCache

    if key := WritableCache(store.directory).key():
        file.fetch(key)
    return key


def _machine() -> object:
    """What `armrt.cpu.machine.Machine` is made from, apart from the options."""
    variables = sorted([name for name in os.environb if name[:6] == b"ARMRT_" and name != LIMIT_VARIABLE.encode()])
    core = engine.runnable_targets(), topology.fastest_core().design, topology.cache_bytes()
    return core, [(name, os.environb[name]) for name in variables]


@cache
def _build(key: bytes) -> bytes:
    """An installed wheel lists the hash of each of its files. In a source tree, their sizes and times stand in."""
    package, version = os.path.dirname(__file__), sys.modules["armrt"].__version__
    try:
        return Source(f"{package}-{version}.dist-info/RECORD").digest(key)
    except errors.ModelError:  # it is missing or empty
        return ascii([sorted(_stamps(folder)) for folder in (package, os.path.dirname(engine.__file__))]).encode()


def _stamps(folder: str) -> Iterator[tuple[str, int, int]]:
    for item in list(os.scandir(folder)):
        if item.name.endswith((".py", ".so")):
            yield item.name, item.stat().st_size, item.stat().st_mtime_ns
        elif item.name.isidentifier() and item.name != "__pycache__" and item.is_dir():
            yield from _stamps(item.path)
