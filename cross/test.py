"""Runs pytest against a wheel on an emulated Arm core. Arguments not listed here go to pytest.

With none, it runs a sample of the kernel tests, and published models if there is a corpus.
ARMRT_TEST_EXAMPLES sets how many cases each Hypothesis test tries (here, 5 by default).
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
from pathlib import Path

from board import CORES, install, write_launcher
from tools import PROJECT, locked

QUICK_SELECTION = [
    "-qx",
    "--durations=3",
    "--sample=12",
    PROJECT / "tests/cpu/test_targets.py",
    PROJECT / "tests/kernels",
    PROJECT / "tests/ir/test_sizes.py",
    PROJECT / "tests/cpu/test_weight_sums.py",
    PROJECT / "tests/ops/test_dynamic_shapes.py",
    PROJECT / "tests/formats/saved/test_promise.py",
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("wheel", type=Path, help="an abi3 wheel from cross/build.py")
    parser.add_argument("--cpu", required=True, choices=CORES)
    parser.add_argument("--run", action="store_true", help="give the other arguments to Python, not to pytest")
    options, arguments = parser.parse_known_args()
    core = CORES[options.cpu]
    name, architecture = options.wheel.name, core.architecture.wheel
    if not (options.wheel.is_file() and "-abi3-" in name and name.endswith(f"_{architecture}.whl")):
        parser.error(f"{options.cpu} needs the wheel that this makes: python cross/build.py {architecture}")

    folder = PROJECT / "build" / f"emulated-{architecture}"
    site = folder / "site-packages"  # under another name, Hypothesis would search all its code for constants
    with locked(folder):
        install(options.wheel, site)
    python = folder / f"python-{options.cpu}"
    write_launcher(core, python, site)
    if not options.run:
        arguments = ["-m", "pytest", "-p", "no:cacheprovider", *(arguments or QUICK_SELECTION)]
    settings = {"ARMRT_TEST_EXAMPLES": "5", **os.environ, "ARMRT_EXPECTED_TARGET": core.best_target}
    sys.exit(subprocess.run([python, *arguments], env=settings).returncode)


if __name__ == "__main__":
    main()
