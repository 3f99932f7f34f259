"""`armrt quantize`"""

from __future__ import annotations

import argparse
import warnings
from collections.abc import Iterator
from pathlib import Path

from armrt.cli import arrays, audio, inputs
from armrt.cli.options import add_model_arguments, load_model, load_options
from armrt.cli.report import Report
from armrt.errors import require
from armrt.ir.tensor import Array
from armrt.profiling.text import byte_count

SUMMARY = "Quantize a float model, and check it on samples."
EXAMPLES = """
armrt quantize mobilenet.tflite photos -o small.armrt
armrt quantize resnet.onnx photos -o small.armrt --mean 123.7,116.3,103.5 --std 58.4,57.1,57.4
armrt quantize encoder.onnx sentences.npz -o small.armrt --tolerance 0.05
armrt quantize decoder.onnx -o small.armrt --weights int4
"""

_IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff", ".gif", ".ppm", ".pgm", ".avif")
_SUFFIXES = (*_IMAGE_SUFFIXES, *audio.SUFFIXES, *arrays.SUFFIXES)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser, options=("threads", "shapes", "outputs", "signature", "cache_dir", "memory_limit"))
    meaning = "about 100 typical images, sounds or arrays, or folders of them (default: quantize only the weights)"
    parser.add_argument("inputs", type=Path, nargs="*", default=[], metavar="SAMPLE", help=meaning)
    inputs.add_preprocessing(parser)
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FILE", help="the .armrt file to write")
    parser.add_argument("--weights", choices=["int8", "int4"], default="int8", help="int4 is for transformers")
    parser.add_argument("--tolerance", type=float, help="the most error, as a share of each output's spread")


def execute(arguments: argparse.Namespace) -> Report:
    from armrt.quantization import quantizer, report  # noqa: PLC0415 - other commands never need it

    target = arguments.output
    require(target.suffix == ".armrt", f"cannot write {target}: its name must end in .armrt")
    require(target.parent.is_dir(), f"cannot write {target}: there is no folder {target.parent}")
    replaces_model = target.exists() and arguments.model.exists() and target.samefile(arguments.model)
    require(not replaces_model, f"cannot write {target}: it is the float model, which would be lost")
    arguments.inputs = [file for path in arguments.inputs for file in _files(path)]
    samples = _samples(arguments) if arguments.inputs else None
    options = load_options(arguments)
    model = quantizer.quantize_without_report(arguments.model, samples, arguments.weights, arguments.tolerance, options)
    model.save(target)
    data, nbytes = model.metadata[report.METADATA_KEY], target.stat().st_size
    lines = [*report.lines_of(data), f"Wrote {target} ({byte_count(nbytes)})"]
    return Report({**data, "target": str(target), "bytes": nbytes}, lines)


def _files(path: Path) -> list[Path]:
    """A file, or the samples in a folder and below it. Hidden files and those of other kinds are passed over."""
    with inputs.about(path):
        path.stat()
        if not path.is_dir():
            return [path]
        visible = (x for x in path.rglob("*") if not any(part.startswith(".") for part in x.relative_to(path).parts))
        found = sorted(x for x in visible if x.suffix.lower() in _SUFFIXES and x.is_file())
        require(found, "it holds no images, sounds, .npy or .npz files")
    return found


def _samples(arguments: argparse.Namespace) -> Iterator[dict[str, Array]]:
    """One damaged photo among hundreds is only worth a warning."""
    unread, count = [], 0
    for feed in inputs.feeds(load_model(arguments), arguments):
        unread += feed.errors
        if not feed.errors:
            count += 1
            with inputs.about(*feed.files):
                runs = feed.runs()
            yield from runs
    if len(unread) >= count:
        raise unread[0]
    for error in unread:
        warnings.warn(f"left out {error}", stacklevel=1)
