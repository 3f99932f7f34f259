"""An emulated board: Debian's Python for the architecture under qemu, unpacked into the cache without root."""

from __future__ import annotations

import shlex
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import debian
from tools import ARCHITECTURES, Architecture, cached, require_program, run, toolchain


class Core(NamedTuple):
    architecture: Architecture
    qemu_model: str
    best_target: str


CORES = {
    "cortex-a7": Core(ARCHITECTURES["armv7l"], "cortex-a7", "neon32"),
    "cortex-a53": Core(ARCHITECTURES["aarch64"], "cortex-a53", "neon"),
    "cortex-a72": Core(ARCHITECTURES["aarch64"], "cortex-a72", "neon"),
    "cortex-a76": Core(ARCHITECTURES["aarch64"], "cortex-a76", "neon_dot"),
    # Pointer authentication is off only because it is slow to emulate.
    "i8mm": Core(ARCHITECTURES["aarch64"], "max,sve=off,sme=off,pauth=off", "neon_i8mm"),
}

# NumPy and Pillow are Debian's, as on a board: PyPI has neither for 32-bit Arm.
_DEBIAN_PACKAGES = ["python3", "python3-numpy", "python3-pil"]
_PYPI_PACKAGES = ["flatbuffers", "pytest", "hypothesis"]


def pip_install(architecture: Architecture, root: Path, site: Path, *arguments: str) -> None:
    """Installs wheels for the board whose files are in `root`."""
    version = (root / "usr/bin/python3").resolve().name.removeprefix("python")
    platforms = [f"--platform=manylinux_2_{glibc}_{architecture.wheel}" for glibc in range(17, 37)]
    pip = [str(toolchain() / "pip"), "install", "--only-binary=:all:", f"--python-version={version}", *platforms]
    run(*pip, "--upgrade", "--target", site, *arguments)


def root_folder(architecture: Architecture) -> Path:
    """The board's files, which are fetched the first time."""

    def fill(home: Path) -> None:
        debian.unpack(architecture, _DEBIAN_PACKAGES, home)
        pip_install(architecture, home / "root", home / "site-packages", *_PYPI_PACKAGES)

    return cached(f"board-{architecture.wheel}", fill, str(_DEBIAN_PACKAGES + _PYPI_PACKAGES)) / "root"


def install(wheel: Path, site: Path) -> None:
    """Leaves unchanged files alone, so that their byte code, which is slow to make under qemu, stays good."""
    with zipfile.ZipFile(wheel) as archive:
        contents = {site / name: archive.read(name) for name in archive.namelist() if not name.endswith("/")}
    for path in site.rglob("*"):
        if path.is_file() and path.suffix != ".pyc" and contents.get(path) != path.read_bytes():
            path.unlink()
    for path, content in contents.items():
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)


def python_command(core: Core, packages: Sequence[Path], *qemu_options: str) -> list[str]:
    """The command that runs the board's Python, with the folders `packages` importable."""
    architecture = core.architecture
    qemu = require_program(architecture.qemu, "qemu-user")
    root = root_folder(architecture)
    libraries = root / "usr/lib" / architecture.gnu
    settings = {
        "PYTHONHOME": root / "usr",
        "PYTHONPATH": ":".join(map(str, [*packages, root.parent / "site-packages"])),
        "PYTHONSAFEPATH": 1,  # or the source folder armrt/ would hide the wheel
        "PYTHONNOUSERSITE": 1,
        "LD_LIBRARY_PATH": f"{libraries}:{libraries}/blas:{libraries}/lapack",
    }
    command = [qemu, "-cpu", core.qemu_model, "-L", str(root), *qemu_options]
    command += ["-U", "PYTHONDONTWRITEBYTECODE"]  # compiling everything again would take most of each run
    for name, value in settings.items():
        command += ["-E", f"{name}={value}"]
    return [*command, str((root / "usr/bin/python3").resolve())]


def write_launcher(core: Core, path: Path, packages: Path) -> None:
    """Writes a script that runs the board's Python, with `packages` importable.

    The emulated Python can only start the host's programs. It takes the script for `sys.executable`,
    and so can start itself as well.
    """
    command = python_command(core, [packages], "-0", str(path))
    path.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
    path.chmod(0o755)
