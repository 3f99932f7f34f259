"""`quantize`: from a float model, and perhaps samples, to a quantized one."""

from __future__ import annotations

import math
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from numbers import Real
from pathlib import Path
from typing import Any

from armrt._support.limits import exhaustion_as_errors
from armrt.errors import Error, InputError, require
from armrt.ir.graph import Graph
from armrt.ir.primitives import DynamicMatMul
from armrt.ir.primitives.blockwise import Blockwise
from armrt.loading import load
from armrt.model import Model
from armrt.quantization.building import without_samples
from armrt.quantization.calibration import Calibration
from armrt.quantization.layout import Layout
from armrt.quantization.products import PRODUCTS, Precision
from armrt.quantization.progress import Progress
from armrt.quantization.report import METADATA_KEY, describe, lines_of, weight_bytes
from armrt.quantization.samples import Peekable, Sample, checked_samples
from armrt.quantization.search import Search
from armrt.quantization.structure import Structure
from armrt.quantization.subject import Subject
from armrt.runtime.source import PathOrBytes

DEFAULT_TOLERANCE = 0.15


def quantize(
    source: PathOrBytes,
    samples: Iterable[Any] | None = None,
    *,
    weights: str = "int8",
    tolerance: float | None = None,
    **load_options: Any,
) -> Model:
    """Quantizes a float model. The result has the same inputs and outputs, and is saved like any model.

    Progress and a report go to standard error. The report is also kept as `metadata["quantization"]`.

    Args:
        source: The model, as `load` takes it.
        samples: About 100 typical inputs, each an array, a tuple or a dict. They are read once, so a generator
            will do. Without them only the weights are quantized, and the error is not measured.
        weights: "int8", or "int4" for matrix products with a scale for each block of 32 weights.
        tolerance: The most error that is allowed on samples that are held aside, as a share of each output's
            standard deviation. By default, 0.15. The most harmful layers keep more precision until it is met.
        load_options: As for `load`.
    """
    model = quantize_without_report(source, samples, weights, tolerance, load_options)
    print(*lines_of(model.metadata[METADATA_KEY]), sep="\n", file=sys.stderr)
    return model


@exhaustion_as_errors()
def quantize_without_report(
    source: PathOrBytes, samples: Iterable[Any] | None, weights: str, tolerance: float | None, options: dict[str, Any]
) -> Model:
    require(weights in ("int8", "int4"), f"weights must be 'int8' or 'int4', not {weights!r}")
    if tolerance is not None:
        is_positive = isinstance(tolerance, Real) and 0 < tolerance < math.inf
        require(is_positive, f"tolerance must be a number above 0, not {tolerance!r}")
        require(samples is not None, "a tolerance needs samples, on which to measure the error")
    model = load(source, **options)
    checked = Peekable(() if samples is None else checked_samples(samples, model.inputs))
    subject = Subject(model, checked.first)
    del model  # and its packed weights
    precision = Precision.INT4 if weights == "int4" else Precision.DYNAMIC if samples is None else Precision.INT8
    structure = _checked(Structure(subject.graph, precision), precision)
    with closing(Progress()) as progress:
        if samples is None:
            graph = without_samples(structure, progress)
            report = {"samples": 0, "error": None, **describe(Layout(structure, structure.fastest))}
        else:
            graph, report = _with_samples(subject, structure, checked, float(tolerance or DEFAULT_TOLERANCE), progress)
    sizes = {"weight_bytes_before": weight_bytes(subject.graph), "weight_bytes_after": weight_bytes(graph)}
    return subject.model(graph, {METADATA_KEY: {"weights": weights, **report, **sizes}})


def _with_samples(
    subject: Subject, structure: Structure, samples: Iterable[Sample], tolerance: float, progress: Progress
) -> tuple[Graph, dict[str, Any]]:
    """The quantized graph, and entries for the report."""
    with _folder() as folder:
        calibration = Calibration(subject, Layout(structure, structure.fastest), folder, progress)
        calibration.run(samples)
        trial = Search(subject, structure, calibration, progress).run(tolerance)
    counts = {"samples": calibration.count, "held_aside": len(calibration.held_aside)}
    errors = {"tolerance": tolerance, "error": trial.error, "errors": trial.errors}
    return trial.graph, counts | errors | describe(trial.layout)


def _checked(structure: Structure, precision: Precision) -> Structure:
    structures = structure.with_nested()
    for node in (node for each in structures for node in each.nodes):
        is_product = isinstance(node.op, PRODUCTS)
        if isinstance(node.op, Blockwise | DynamicMatMul) or (is_product and any(x.quant for x in node.inputs)):
            raise InputError("the model is already quantized; load it as it is, or start from its float form")
    if not structure.fastest:
        raise InputError("the model has nothing to quantize: no convolution or matrix product with constant weights")
    has_blocks = precision is not Precision.INT4 or any(precision in x.fastest.values() for x in structures)
    require(has_blocks, "weights='int4' is for matrix products, and the model has none with weights; use 'int8'")
    return structure


@contextmanager
def _folder() -> Iterator[Path]:
    try:
        folder = tempfile.TemporaryDirectory(prefix="armrt-")
    except OSError as error:
        raise Error(f"cannot make a folder for the samples: {error.strerror}; set TMPDIR") from error
    with folder as name:
        yield Path(name)
