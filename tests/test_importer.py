"""The short way to import gives what Python's own would, and leaves to Python all that it is unsure of."""

import importlib.util
import os
import py_compile
from importlib.machinery import EXTENSION_SUFFIXES, PathFinder
from pathlib import Path

import pytest

from armrt._importer import _Finder

BY_TIME = py_compile.PycInvalidationMode.TIMESTAMP


def compiled(source, mode=BY_TIME):
    source.parent.mkdir(exist_ok=True)
    source.write_text("def answer(): return 42\n")
    return Path(py_compile.compile(source, dfile="elsewhere.py", invalidation_mode=mode))


@pytest.mark.parametrize("file", ["sample.py", "sample/__init__.py"])
def test_a_module_is_as_python_makes_it(tmp_path, file):
    compiled(source := tmp_path / file)
    specs = (
        _Finder().find_spec("armrt.sample", [str(tmp_path)]),
        importlib.util.spec_from_file_location("armrt.sample", source),
    )
    ours, pythons = map(importlib.util.module_from_spec, specs)
    for module in ours, pythons:
        module.__loader__.exec_module(module)
    for name in "__name__", "__package__", "__file__", "__cached__", "__path__":
        assert getattr(ours, name, None) == getattr(pythons, name, None)
    assert (ours.answer(), ours.answer.__code__.co_filename) == (42, str(source))
    assert ours.__loader__.get_code("armrt.sample") == pythons.__loader__.get_code("armrt.sample")


def longer(source, bytecode):
    times = source.stat()
    source.write_text("def answer(): return 420\n")
    os.utime(source, (times.st_atime, times.st_mtime))


CHANGES = {
    "edited later": lambda source, bytecode: os.utime(source, (0, source.stat().st_mtime + 2)),
    "edited at once": longer,
    "no source": lambda source, bytecode: source.unlink(),
    "no bytecode": lambda source, bytecode: bytecode.unlink(),
    "empty bytecode": lambda source, bytecode: bytecode.write_bytes(b""),
    "another Python's": lambda source, bytecode: bytecode.write_bytes(b"\0" + bytecode.read_bytes()[1:]),
    "longer than one read": lambda source, bytecode: bytecode.write_bytes(bytecode.read_bytes() + bytes(1 << 16)),
    "checked by hash": lambda source, bytecode: compiled(source, py_compile.PycInvalidationMode.CHECKED_HASH),
}


@pytest.mark.parametrize("change", CHANGES)
def test_bytecode_that_may_be_stale_is_left_to_python(tmp_path, change):
    CHANGES[change](source := tmp_path / "sample.py", compiled(source))
    assert _Finder().find_spec("armrt.sample", [str(tmp_path)]) is None


def test_a_package_hides_a_module_that_an_older_version_left(tmp_path):
    compiled(tmp_path / "sample.py")
    compiled(package := tmp_path / "sample/__init__.py")
    assert _Finder().find_spec("armrt.sample", [str(tmp_path)]).origin == str(package)


def test_other_packages_are_left_to_python(tmp_path):
    compiled(tmp_path / "sample.py")
    assert _Finder().find_spec("armrt_plugin.sample", [str(tmp_path)]) is None


def test_an_extension_module_is_found_as_python_finds_it(tmp_path):
    (tmp_path / f"sample{EXTENSION_SUFFIXES[1]}").touch()
    ours, pythons = (finder.find_spec("armrt.sample", [str(tmp_path)]) for finder in (_Finder(), PathFinder))
    assert ours is not None
    assert ours == pythons
