"""A load imports only what its model needs, so the tables that lead to the rest must be complete."""

import ast
import importlib
import pkgutil
import subprocess
import sys
from pathlib import Path

import pytest

from armrt import layers
from armrt.cpu import lowering, operators
from armrt.ir import primitives

FORMATS = ("onnx", "tflite")


def modules_of(package):
    return [importlib.import_module(f"{package.__name__}.{x.name}") for x in pkgutil.iter_modules(package.__path__)]


def test_layers_offers_what_type_checkers_are_told():
    stub = ast.parse(Path(layers.__file__).with_suffix(".pyi").read_text())
    imports = [x for x in stub.body if isinstance(x, ast.ImportFrom)]
    declared = {name.name: getattr(importlib.import_module(x.module), name.name) for x in imports for name in x.names}
    assert {name: getattr(layers, name) for names in layers.NAMES.values() for name in names.split()} == declared


def test_every_primitive_can_be_reached():
    assert all(getattr(primitives, name) is not None for name in primitives.__all__)
    with pytest.raises(AttributeError, match="no attribute 'Nothing'"):
        _ = primitives.Nothing


def test_every_lowering_is_listed():
    modules_of(operators)
    found = {(f.__module__, op.__name__) for op, listed in lowering._LOWERINGS.items() for _, f in listed}
    families = lowering._FAMILIES.items()
    assert found == {(f"{operators.__name__}.{family}", op) for family, names in families for op in names.split()}


@pytest.mark.parametrize("kind", FORMATS)
def test_every_converter_is_listed_once(kind):
    program = f"""
import importlib, pkgutil
from armrt.formats.{kind} import converters
table = converters.CONVERTERS
class Once(dict):
    def update(self, *items, **named):
        new = dict(*items, **named)
        assert self.keys().isdisjoint(new), new
        super().update(new)
table._items = Once(table._items)
table.update = table._items.update
listed = set(table)
for module in pkgutil.iter_modules(converters.__path__):
    importlib.import_module(f"{{converters.__name__}}.{{module.name}}")
assert listed and set(table) == listed
"""
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr == ""
