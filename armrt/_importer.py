"""Imports armrt's own modules by a short way, since Python's search for each would be a tenth of a start.

It takes extension modules, and those whose bytecode lies in the usual place and is current. Python finds all others.
"""

import _imp
import marshal
import os
import sys
from collections.abc import Sequence
from importlib._bootstrap_external import MAGIC_NUMBER  # `importlib.util`, without its imports
from importlib.machinery import EXTENSION_SUFFIXES, ExtensionFileLoader, ModuleSpec, SourceFileLoader
from types import CodeType, ModuleType

_SUFFIX = str(__spec__ and __spec__.cached).rpartition("_importer")[2]  # such as ".cpython-311.pyc"
_HEADER, _HEADER_BYTES = MAGIC_NUMBER + bytes(4), 16
_MOST_BYTES = 1 << 16


class _Loader(SourceFileLoader):
    bytecode = b""

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        """Python would set these only after failing to find each, which is slow."""
        module = ModuleType(spec.name)
        vars(module).update(__file__=self.path, __cached__=spec.cached)
        return module

    def get_code(self, fullname: str) -> CodeType | None:
        bytecode, self.bytecode = self.bytecode, b""
        if not bytecode:
            return super().get_code(fullname)
        code: CodeType = marshal.loads(bytecode)
        # The package may have moved since it was compiled.
        _imp._fix_co_filename(code, self.path)  # type: ignore[attr-defined]
        return code


def _current_bytecode(source: str, cached: str) -> bytes:
    """Empty unless its header has the time and the size of the source, as PEP 552 lays them out."""
    status = os.stat(source)
    file = os.open(cached, os.O_RDONLY)
    try:
        data = os.read(file, _MOST_BYTES)
    finally:
        os.close(file)
    stamp = (int(status.st_mtime) & 0xFFFFFFFF | status.st_size << 32).to_bytes(8, "little")
    return data[_HEADER_BYTES:] if data.startswith(_HEADER + stamp) and len(data) < _MOST_BYTES else b""


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if not (path and name.startswith("armrt.")):
            return None
        stem = name.rpartition(".")[2]
        is_package = os.access(f"{path[0]}/{stem}/__init__.py", os.F_OK)
        folder, module = (f"{path[0]}/{stem}", "__init__") if is_package else (path[0], stem)
        loader, cached = _Loader(name, f"{folder}/{module}.py"), f"{folder}/__pycache__/{module}{_SUFFIX}"
        try:
            loader.bytecode = _current_bytecode(loader.path, cached)
        except OSError as error:
            if error.errno is None:  # a signal's handler raised it
                raise
        if loader.bytecode:
            spec = ModuleSpec(name, loader, origin=loader.path)
            spec.has_location, spec.cached = True, cached
            spec.submodule_search_locations = [folder] if is_package else None
            return spec
        for suffix in () if is_package else EXTENSION_SUFFIXES:
            if os.access(file := f"{path[0]}/{stem}{suffix}", os.R_OK):
                spec = ModuleSpec(name, ExtensionFileLoader(name, file), origin=file)
                spec.has_location = True
                return spec
        return None


sys.meta_path.insert(0, _Finder())
