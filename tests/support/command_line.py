"""Calls the `armrt` command in this process, and writes the small models that its tests share."""

import contextlib
import io
import json
import zipfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from armrt.cli import main
from support.tflite_writer import Operator, Subgraph, Tensor, const, feed, write


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


def armrt(*words, encoding="utf-8"):
    out, err = io.TextIOWrapper(io.BytesIO(), encoding), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            status = main([str(word) for word in words])
        except SystemExit as stop:
            status = stop.code
    out.seek(0)
    return Outcome(status, out.read(), err.getvalue())


def text_of(*words):
    outcome = armrt(*words)
    assert (outcome.status, outcome.err) == (0, "")
    return outcome.out


def data_of(*words):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(text_of(*words, "--json"), parse_constant=refuse)


def refusal(*words, status=2):
    """The one line with which a command fails."""
    outcome = armrt(*words)
    assert (outcome.status, outcome.out) == (status, "")
    (line,) = outcome.err.splitlines()
    assert line.startswith("armrt: error: ")
    return line


def saved(name, data):
    Path(name).write_bytes(data)
    return name


def copier(shape, dtype="float32", *quant, name="x"):
    """A model whose output shows what it was fed. A size of -1 is dynamic."""
    x = feed(np.zeros(np.abs(shape), dtype), *quant, shape=shape, name=name)
    return saved("copier.tflite", write(Operator("MAXIMUM", [x, x], [Tensor(dtype, shape, *quant, name="y")])))


def color_classifier(labels=b"red\ngreen\nblue\n"):
    """Scores an 8x8 image by the mean of each channel, from 0 to 1."""
    image = feed(np.zeros((1, 8, 8, 3), "uint8"), 1 / 255, name="image")
    scores = Tensor("uint8", (1, 3), 1 / 255, name="scores")
    file = io.BytesIO(write(Operator("MEAN", [image, [1, 2]], [scores], keep_dims=False)))
    if labels:
        with zipfile.ZipFile(file, "a") as archive:
            archive.writestr("labels.txt", labels)
    return saved("colors.tflite", file.getvalue())


def detector():
    """Finds class 1 in the lower left quarter, and class 0 faintly, in the form of TFLite's SSD outputs."""
    image = feed(np.zeros((1, 8, 8, 3), "uint8"), 1 / 255)
    answers = [[[[0.5, 0, 1, 0.5], [0, 0, 1, 1]]], [[1.0, 0]], [[0.9, 0.3]], [2.0]]
    operators = [Operator("ABS", [const(answer)], [Tensor()]) for answer in answers]
    outputs = [operator.outputs[0] for operator in operators]
    return saved("detector", write(Subgraph(*operators, inputs=[image], outputs=outputs)))
