"""`armrt run`"""

from __future__ import annotations

import argparse
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from armrt import Model, vision
from armrt._support import atomic
from armrt.cli import arrays, inputs
from armrt.cli.options import add_model_arguments, load_model, positive
from armrt.cli.report import Report, Status, dimensions, table
from armrt.errors import InputError, require
from armrt.ir.tensor import Array, Spec, TensorType, dtype_name
from armrt.vision.frames import LONGEST_SIDE
from armrt.vision.heads import HEADS, AmbiguousHeadError
from armrt.vision.labels import class_names
from armrt.vision.preprocessor import image_sides
from armrt.vision.results import NotADetectorError

SUMMARY = "Run a model on images, sound or arrays, and show its top labels, detections or outputs."
EXAMPLES = """
armrt run mobilenet.tflite parrot.jpg
armrt run detector.tflite street.jpg --threshold 0.4 --save-image found.jpg
armrt run yolo11n-pose.onnx people.jpg --threshold 0.25 --save-image poses.jpg
armrt run resnet.onnx *.jpg --labels imagenet.txt --mean 123.7,116.3,103.5 --std 58.4,57.1,57.4
armrt run yamnet.tflite speech.wav --top 3
armrt run encoder.onnx inputs.npz --save-arrays outputs.npz
"""

_MOST_VALUES_SHOWN = 8
Result = dict[str, Any]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    inputs.add_arguments(parser, required=True)
    group = parser.add_argument_group("results")
    group.add_argument("--labels", type=Path, metavar="FILE", help="a class on each line (default: the model's own)")
    group.add_argument("--top", type=positive, default=5, metavar="N", help="how many labels to show (default: 5)")
    group.add_argument("--threshold", type=float, default=0.5, help="the least score of a detection (default: 0.5)")
    group.add_argument("--head", choices=HEADS, metavar="KIND", help=f"of a YOLO that is ambiguous: {', '.join(HEADS)}")
    group.add_argument("--iou", type=float, help="the overlap above which a YOLO's box is dropped (default: its own)")
    group.add_argument("--save-arrays", type=Path, metavar="FILE", help="write the outputs to a .npz or .npy file")
    group.add_argument("--save-image", type=Path, metavar="FILE", help="write the image with the results drawn on it")


def execute(arguments: argparse.Namespace) -> Report:
    if arguments.save_arrays:
        require(arguments.save_arrays.suffix in arrays.SUFFIXES, "--save-arrays takes a name ending in .npz or .npy")
    model = load_model(arguments)
    results, kept = [], []
    errors: list[str] = []
    for feed in inputs.feeds(model, arguments):
        runs = _runs(model, feed)
        errors += map(str, feed.errors)
        if runs:
            last = feed
        for index, outputs in enumerate(runs):
            result: Result = {"files": list(map(str, feed.files)), "run": index, "runs": len(runs)}
            ordered = list(outputs.values())
            meaning = _meaning(model, ordered, feed, arguments)
            results.append(result | _as_data(meaning) | {"outputs": list(map(_summary, model.outputs, ordered))})
        kept += runs if arguments.save_arrays else []
    if results and arguments.save_image:
        require(len(results) == 1 and last.photo, "--save-image needs exactly one image as the input")
        _save_image(arguments.save_image, last, meaning)
    if results and arguments.save_arrays:
        atomic.write(arguments.save_arrays, arrays.encoded(kept, arguments.save_arrays.suffix))
    lines = [line for result in results for line in _lines(result)]
    return Report({"results": results, "errors": errors}, lines, Status.MISTAKE if errors else Status.DONE, errors)


def _runs(model: Model, feed: inputs.Feed) -> list[dict[str, Array]]:
    """The outputs of each run. If the files are at fault there are none, and `feed.errors` says why."""
    if not feed.errors:
        model.reset()
        try:
            with inputs.about(*feed.files):
                return [model.run(given) for given in feed.runs()]
        except InputError as error:
            feed.errors.append(error)
    return []


def _meaning(model: Model, outputs: Sequence[Array], feed: inputs.Feed, arguments: argparse.Namespace) -> Result:
    """The detections or the top labels, if the outputs are either."""
    found = _detections(model, outputs, feed, arguments)
    if found is not None:
        return {"detections": found}
    scores = outputs[0]
    if scores.size > 1 and scores.size in scores.shape:
        labels = arguments.labels or (() if arguments.outputs else _own_labels(model, scores.size))
        if labels or len(outputs) == 1:
            return {"labels": vision.top_labels(model, scores, arguments.top, labels=labels)}
    require(not arguments.labels, "--labels is of no use: the outputs are neither scores nor detections")
    return {}


def _detections(
    model: Model, outputs: Sequence[Array], feed: inputs.Feed, arguments: argparse.Namespace
) -> list[vision.Detection] | None:
    width, height = image_sides(feed.arrays[model.inputs[0].name][0].shape)
    options = {name: vars(arguments)[name] for name in ("threshold", "labels", "head", "iou")}
    size = (width, height) if width and height and max(width, height) <= LONGEST_SIDE else None
    try:
        found = vision.detections(model, outputs, input_size=size, **options)
    except NotADetectorError:
        return None
    except AmbiguousHeadError as error:
        if arguments.labels or arguments.save_image:
            raise
        warnings.warn(str(error), stacklevel=1)  # the raw outputs are still of use
        return None
    if feed.photo is None:
        return found
    pixels, preprocessor = feed.photo
    return [preprocessor.to_frame(detection, pixels) for detection in found]


def _own_labels(model: Model, classes: int) -> Sequence[str]:
    """Labels inside a model that do not fit its classes are no error, since the user cannot fix them."""
    own = model.labels or ()
    try:
        class_names(own, classes)
    except InputError as error:
        warnings.warn(f"numbers are shown in place of the model's own labels: {error}", stacklevel=1)
        return ()
    return own


def _as_data(result: Result) -> Result:
    """For JSON. A mask is given by its area, since its pixels would take megabytes."""

    def record(found: vision.Label | vision.Detection) -> Result:
        extras = dict(getattr(found, "__dict__", {}))
        if "mask" in extras:
            extras["mask_area"] = np.count_nonzero(extras.pop("mask"))
        return found._asdict() | extras

    return result | {key: list(map(record, result[key])) for key in ("labels", "detections") if key in result}


def _summary(spec: Spec, output: Array) -> dict[str, Any]:
    """An output's type, and the floats that it stands for: all if they are few, or else their range."""
    numbers = TensorType(output.shape, output.dtype, spec.quant).decode(output)
    summary = {"name": spec.name, "dtype": dtype_name(output.dtype), "shape": output.shape}
    if numbers.size <= _MOST_VALUES_SHOWN:
        return summary | {"values": numbers.ravel()}
    with np.errstate(all="ignore"):
        return summary | {"min": numbers.min(), "mean": numbers.mean(dtype=np.float64), "max": numbers.max()}


def _save_image(path: Path, feed: inputs.Feed, meaning: Result) -> None:
    from armrt.cli.drawing import annotated  # noqa: PLC0415 - only images need Pillow

    assert feed.photo is not None
    require(meaning, "--save-image draws labels or detections, and there are none")
    pixels, _ = feed.photo
    whole = (0, 0, pixels.shape[1] - 1, pixels.shape[0] - 1)
    captions = [vision.Detection(x.name, x.score, x.class_id, whole) for x in meaning.get("labels", ())[:1]]
    found = meaning.get("detections", captions)
    atomic.write(path, annotated(pixels, found, path.suffix))


def _lines(result: Result) -> list[str]:
    title = ", ".join(result["files"]) + (f", run {result['run'] + 1} of {result['runs']}" * (result["runs"] > 1))
    if "detections" in result:
        rows = [(f"{x['score']:.3f}", x["name"], _corners(x["box"])) for x in result["detections"]]
        return [title, *(table(rows, texts=3, indent=2) or ["  nothing found"])]
    if "labels" in result:
        return [title, *table([(f"{x['score']:.3f}", x["name"]) for x in result["labels"]], texts=2, indent=2)]
    outputs = [(x["name"], x["dtype"], dimensions(x["shape"]), _numbers(x)) for x in result["outputs"]]
    return [title, *table(outputs, texts=4, indent=2)]


def _corners(box: Sequence[float]) -> str:
    return "({:.0f}, {:.0f}) to ({:.0f}, {:.0f})".format(*box)


def _numbers(summary: Mapping[str, Any]) -> str:
    if "values" in summary:
        return " ".join(f"{x:.4g}" if isinstance(x, float) else str(x) for x in summary["values"].tolist())
    return ", ".join(f"{key} {float(summary[key]):.4g}" for key in ("min", "mean", "max"))
