"""What the scripts in this folder share: the architectures, the cache, and running other programs."""

from __future__ import annotations

import fcntl
import os
import shutil
import subprocess
import sys
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

PROJECT = Path(__file__).resolve().parents[1]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "armrt-cross"


class Architecture(NamedTuple):
    """One architecture, by each tool's name for it."""

    wheel: str
    gnu: str
    debian: str
    qemu: str
    zig_baseline: str


ARCHITECTURES = {
    architecture.wheel: architecture
    for architecture in (
        Architecture("aarch64", "aarch64-linux-gnu", "arm64", "qemu-aarch64", "generic"),
        Architecture("armv7l", "arm-linux-gnueabihf", "armhf", "qemu-arm", "generic+v7a+vfp3d16+thumb2-neon-d32"),
        Architecture("x86_64", "x86_64-linux-gnu", "amd64", "qemu-x86_64", "x86_64"),
    )
}


def build_folder(architecture: str, compiler: str = "zig", version: str | None = None) -> Path:
    """Kept between builds. It holds the objects, which have the symbols that the wheel lacks."""
    return PROJECT / "build" / f"{architecture}-{compiler}-{version or 'abi3'}"


def require_program(name: str, package: str) -> str:
    """The path of a program that Debian's `package` provides."""
    return shutil.which(name) or sys.exit(f"{name} is missing. Install it with: sudo apt-get install {package}")


def run(*command: str | Path, env: Mapping[str, str] | None = None) -> str:
    """Runs a command and returns its output, which is shown only if it fails."""
    done = subprocess.run(
        command, env={**os.environ, **(env or {})}, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    if done.returncode:
        sys.exit(f"{done.stdout}\nThis command failed: {' '.join(map(str, command))}")
    return done.stdout


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Makes the folder, and keeps other runs of these scripts from changing it meanwhile."""
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / ".lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def cached(name: str, fill: Callable[[Path], None], version: str = "") -> Path:
    """A folder of the cache, which `fill` has completed once for each `version`."""
    folder = CACHE / name
    stamp = folder / f".complete-{zlib.crc32(version.encode()):08x}"
    with locked(folder):
        if not stamp.exists():
            print(f"Preparing {folder}", file=sys.stderr)
            fill(folder)
            stamp.touch()
    return folder


def toolchain() -> Path:
    """The programs of the `cross` dependency group, in a virtual environment of their own."""
    pyproject = PROJECT / "pyproject.toml"

    def install(folder: Path) -> None:
        if not (folder / "bin/pip").exists():
            run(sys.executable, "-m", "venv", folder)
        run(folder / "bin/pip", "install", "pip>=25.1")  # the first with --group
        run(folder / "bin/pip", "install", "--group", f"{pyproject}:cross")

    return cached(f"tools-{sys.implementation.cache_tag}", install, pyproject.read_text()) / "bin"
