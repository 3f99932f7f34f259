"""A whole process that imports armrt, loads a model and calls it once, beside one that only imports NumPy.

Measure an installed wheel: an editable install checks its build at every import.
"""

import subprocess
import sys

import pytest

from support.corpus import corpus_file

PROGRAMS = {
    "import numpy": "import numpy",
    "import armrt": "import armrt",
    "first call": (
        "import sys, armrt, numpy; model = armrt.load(sys.argv[1]); (image,) = model.inputs;"
        "model(numpy.zeros(image.shape, image.dtype))"
    ),
}


@pytest.mark.parametrize("program", PROGRAMS)
def test_startup(benchmark, program, tmp_path):
    command = [sys.executable, "-c", PROGRAMS[program], corpus_file("models/mobilenet_v2_int8.tflite").resolve()]
    benchmark.group = "start-up"
    benchmark.pedantic(subprocess.run, [command], {"check": True, "cwd": tmp_path}, rounds=15, warmup_rounds=1)
