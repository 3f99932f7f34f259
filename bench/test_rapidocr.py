"""A published application, unmodified, on onnxruntime and on armrt: it must read the same text.

It asks for the desktop build of OpenCV, and so is installed apart from the project's own groups:

    pip install --no-deps rapidocr-onnxruntime pyclipper shapely six pyyaml
"""

import json
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest

from support.corpus import corpus_file

PROGRAM = """
import json, sys, timeit
if sys.argv[1] == "armrt":
    import armrt.compat
    armrt.compat.install()
from rapidocr_onnxruntime import RapidOCR

read = RapidOCR()
lines, _ = read(sys.argv[2])
seconds = min(timeit.repeat(lambda: read(sys.argv[2]), number=1, repeat=3))
print(json.dumps([lines, seconds, type(read.text_det.infer.session).__module__], default=float))
"""


def reading_on(runtime, folder):
    command = [sys.executable, "-c", PROGRAM, runtime, corpus_file("inputs/text.png").resolve()]
    lines, seconds, module = json.loads(subprocess.check_output(command, cwd=folder))
    assert module.startswith(runtime)
    return *zip(*lines, strict=True), seconds


@pytest.mark.skipif(not find_spec("rapidocr_onnxruntime"), reason="see the top of this file")
def test_rapidocr(tmp_path, capsys):
    their_boxes, their_text, their_scores, their_seconds = reading_on("onnxruntime", tmp_path)
    boxes, text, scores, seconds = reading_on("armrt", tmp_path)
    assert text == their_text
    np.testing.assert_allclose(boxes, their_boxes, atol=1)
    np.testing.assert_allclose(scores, their_scores, atol=1e-3)
    with capsys.disabled():
        print(f"\nrapidocr read {text} in {seconds:.3f} s, and on onnxruntime in {their_seconds:.3f} s")
