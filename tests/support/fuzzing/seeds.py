"""A pytest plug-in that keeps each small model that the tests run, with its inputs, for the fuzzer to mutate.

So whatever has a test is fuzzed, and from inputs that get past the model's own checks.
"""

import contextlib
import hashlib
import os
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
import pytest

import armrt
from armrt.compiler import saving
from armrt.runtime.arguments import checked_inputs

FOLDER_VARIABLE = "ARMRT_SEEDS"
_LARGEST_BYTES = 16_000  # of a file, and of its inputs


class Seed(NamedTuple):
    """A model file and inputs for it. A finding is kept in the same form."""

    data: bytes
    inputs: list

    def write(self, path):
        with open(path, "wb") as file:
            np.savez(file, np.frombuffer(self.data, np.uint8), *self.inputs)

    @staticmethod
    def read(path):
        with np.load(path) as arrays:
            data, *inputs = arrays.values()
        return Seed(data.tobytes(), inputs)


def _files_of(model, source, scratch):
    """The file that a model came from, and its .armrt forms: as loaded, and as optimized."""
    if source is not None:
        yield source
    with contextlib.suppress(armrt.Error):
        yield saving.to_bytes(model._compiler.network)[0]
        model.save(scratch)
        yield scratch.read_bytes()


def _name_of(data, model):
    """Seeds that have the same kinds of layer share the part before the dash."""
    kinds = {getattr(node.op, "layer", type(node.op).__name__) for node in model._compiler.network.graph.nodes()}
    return "-".join(hashlib.sha1(x).hexdigest()[:12] for x in (str(sorted(kinds)).encode(), data))


@pytest.fixture(autouse=True)
def _keep_seeds(tmp_path_factory):
    runs, sources, run, load, create = {}, {}, armrt.Model._call, armrt.load, armrt.Model.__init__

    def creating(model, blueprint):
        create(model, blueprint)
        model._program = None  # so that the first call goes through `_call`

    def loading(source, **options):
        model = load(source, **options)
        if isinstance(source, bytes | str | Path):
            sources[model] = source if isinstance(source, bytes) else Path(source).read_bytes()
        return model

    def recording(model, given, out):
        outputs = run(model, given, out)
        runs.setdefault(model, checked_inputs(model.inputs, given))
        return outputs

    with (
        mock.patch.multiple(armrt.Model, __init__=creating, _call=recording),
        mock.patch.object(armrt, "load", loading),
    ):
        yield
    for model, inputs in runs.items():
        is_small = max(model.memory.weight_bytes, sum(x.nbytes for x in inputs)) <= _LARGEST_BYTES
        if is_small and not model._compiler.network.custom_ops and model._compiler.options.backends == ("cpu",):
            for data in _files_of(model, sources.get(model), tmp_path_factory.getbasetemp() / "seed.armrt"):
                if len(data) <= _LARGEST_BYTES:
                    Seed(data, inputs).write(Path(os.environ[FOLDER_VARIABLE], _name_of(data, model)))
