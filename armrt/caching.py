"""Keeps a model's programs in the disk cache: what names an entry, and what goes into one."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import Any

import numpy as np

from armrt._kernels import engine
from armrt._support import log, topology
from armrt.errors import ModelError
from armrt.runtime import entry
from armrt.runtime.blueprint import Blueprint
from armrt.runtime.cache import LIMIT_VARIABLE, Cache, chosen_limit
from armrt.runtime.native import Native
from armrt.runtime.source import Source

_MOST_VARIANTS = 4  # each new one has the whole entry written again


class Slot:
    """The place in the cache of one model, under one set of options, for this build and this machine."""

    def __init__(
        self, store: Cache, key: bytes, name: bytes, file: Source, limit: int | None, make_compiler: Callable[[], Any]
    ) -> None:
        self._store, self._key, self._name, self._file = store, key, name, file
        self._memory_limit, self._make_compiler = limit, make_compiler

    def read(self) -> Blueprint | None:
        data = self._store.read(self._name, self._key)
        blueprint = None if data is None else self._blueprint(data)
        if blueprint:
            log.debug("found the program of %r in the cache", self._file.path or "memory")
            engine.prefer_cores(topology.current().preferred_cores)
        return blueprint

    def write(self, blueprint: Blueprint) -> Blueprint | None:
        """Stores a blueprint, now and as it grows. Gives one that runs from the entry, if there is an entry yet."""
        blueprint.on_growth = self._write
        data = self._write(blueprint)
        return None if data is None else self._blueprint(data)

    def _write(self, blueprint: Blueprint) -> memoryview | None:
        """A model that may have to compile again has its files copied in, and so never depends on them."""
        natives = [variant for variant in blueprint.variants if isinstance(variant, Native)]
        if not 0 < len(natives) == len(blueprint.variants) <= _MOST_VARIANTS:
            return None
        writer, files = entry.Writer(), {None: self._file} | self._file.companions
        index = {
            "description": writer.description(blueprint.description),
            "variants": list(map(writer.native, natives)),
            "companions": {location: x.digest(self._key) for location, x in self._file.companions.items()},
            "copies": {} if blueprint.is_complete else {name: writer.block(x.data) for name, x in files.items()},
        }
        if (parts := writer.finish(index)) is None:
            log.debug("the model cannot be cached, since its description is not plain data")
            return None
        return self._store.write(self._name, self._key, parts)

    def _blueprint(self, data: memoryview) -> Blueprint | None:
        reader = entry.Reader(data)
        index = reader.index
        if not all(self._has_companion(*pair) for pair in index["companions"].items()):
            return None
        for location, block in index["copies"].items():
            (self._file if location is None else self._file.companions[location]).detach(reader.block(block).data)
        description, variants = reader.description(index["description"]), list(map(reader.native, index["variants"]))
        blueprint = Blueprint(description, variants, self._memory_limit, self._make_compiler, not index["copies"])
        blueprint.on_growth = self._write
        return blueprint

    def _has_companion(self, location: str, expected: bytes) -> bool:
        from armrt.formats.external import companion  # noqa: PLC0415 - few models have external data

        try:
            return companion(self._file, location).digest(self._key) == expected
        except ModelError:
            return False  # the loader will say what is wrong, and with which tensor


def slot_for(file: Source, options: Mapping[str, Any], form: object, make_compiler: Callable[[], Any]) -> Slot | None:
    """None if the cache is off or out of reach, or if a back end other than the CPU's may have a part."""
    if options["cache_dir"] is False or chosen_limit() == 0:
        return None
    if options["backends"] not in (("cpu",), ("cpu", "reference")):
        return None
    store = Cache(options["cache_dir"])
    if (key := store.key()) is None:
        return None
    chosen = options["threads"] or topology.default_threads(), options["precision"], options["memory_limit"]
    facts = file.digest(key), chosen, form, _machine(), np.__version__, sys.version
    name = engine.digest_of_bytes(ascii(facts).encode() + _build(), key)
    return Slot(store, key, name, file, options["memory_limit"], make_compiler)


def without_compiler(blueprint: Blueprint, make_compiler: Callable[[], Any]) -> Blueprint:
    """A complete blueprint as the cache would give it back, with nothing that refers to the model's file."""
    description = blueprint.description._replace(read_labels=entry.reader_of(entry.labels_of(blueprint.description)))
    natives = [Native(x.code, x.weights, x.step_names) for x in blueprint.variants if isinstance(x, Native)]
    return Blueprint(description, natives, blueprint.memory_limit, make_compiler, is_complete=True)


def _machine() -> object:
    """What `armrt.cpu.machine.Machine` is made from, apart from the options."""
    variables = sorted(name for name in os.environ if name.startswith("ARMRT_") and name != LIMIT_VARIABLE)
    core = engine.runnable_targets(), topology.design(), topology.cache_bytes()
    return core, [(name, os.environ[name]) for name in variables]


@cache
def _build() -> bytes:
    """An installed wheel lists the hash of each of its files. In a source tree, their sizes and times stand in."""
    package, version = os.path.dirname(__file__), sys.modules["armrt"].__version__
    if os.path.isfile(path := f"{package}-{version}.dist-info/RECORD"):
        with open(path, "rb", buffering=0) as record:
            return record.read()
    return ascii([sorted(_stamps(folder)) for folder in (package, os.path.dirname(engine.__file__))]).encode()


def _stamps(folder: str) -> Iterator[tuple[str, int, int]]:
    for item in list(os.scandir(folder)):
        if item.name.endswith((".py", ".so")):
            yield item.name, item.stat().st_size, item.stat().st_mtime_ns
        elif item.name.isidentifier() and item.name != "__pycache__" and item.is_dir():
            yield from _stamps(item.path)
