"""What a model is fed: the files on the command line, or made-up arrays where there are none."""

from __future__ import annotations

import argparse
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from armrt import Model
from armrt.cli import arrays, audio
from armrt.cli.options import load_options, positive
from armrt.cli.report import dimensions
from armrt.errors import InputError, require
from armrt.ir.tensor import Array, Spec, TensorType, check_size
from armrt.vision import Preprocessor
from armrt.vision.frames import checked_size
from armrt.vision.preprocessor import image_sides, stated_size


def _numbers(text: str) -> list[float]:
    try:
        return [float(number) for number in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not like 127.5 or 123.7,116.3,103.5") from None


def add_arguments(parser: argparse.ArgumentParser, *, required: bool) -> None:
    meaning = "images, sounds, .npy or .npz files, in the order of the model's inputs"
    meaning += "" if required else " (default: random numbers)"
    parser.add_argument("inputs", type=Path, nargs="+" if required else "*", default=[], metavar="INPUT", help=meaning)
    add_preprocessing(parser)


def add_preprocessing(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("images and sound")
    group.add_argument("--mean", type=_numbers, help="a pixel of 0 to 255 becomes (pixel - mean) / std")
    group.add_argument("--std", type=_numbers, help="each is one number or R,G,B (default: the model's own)")
    group.add_argument("--order", choices=["rgb", "bgr"], default="rgb", help="of the model's channels (default: rgb)")
    fits = ["stretch", "letterbox", "cover"]
    group.add_argument("--fit", choices=fits, help="how an image is resized (default: the model's own, or stretch)")
    group.add_argument("--pad", type=_numbers, help="the level of a letterbox's bars (default: the model's own, or 0)")
    group.add_argument("--sample-rate", type=positive, metavar="HZ", help="what the model takes (default: its own)")


class _FlagError(InputError):
    """The fault is in the flags or the model, so every other file would fail alike."""


@dataclass
class Feed:
    """Files that together supply every input. A long sound or a stack of arrays makes several runs."""

    files: list[Path] = field(default_factory=list)
    arrays: dict[str, list[Array]] = field(default_factory=dict)
    photo: tuple[Array, Preprocessor] | None = None
    errors: list[InputError] = field(default_factory=list)
    """Why any of the files could not be read."""

    def runs(self) -> list[dict[str, Array]]:
        """The inputs of each run. An input with one array keeps it for all."""
        counts = {len(arrays) for arrays in self.arrays.values()}
        require(len(counts - {1}) <= 1, f"the inputs make different numbers of runs: {sorted(counts)}")
        return [{name: x[run % len(x)] for name, x in self.arrays.items()} for run in range(max(counts))]


@contextmanager
def about(*paths: Path) -> Iterator[None]:
    """Adds the names of these files to an error that the block raises."""
    try:
        yield
    except (InputError, OSError) as error:
        kind = type(error) if isinstance(error, _FlagError) else InputError
        raise kind(f"{', '.join(map(str, paths))}: {getattr(error, 'strerror', error)}") from None


def feeds(model: Model, arguments: argparse.Namespace) -> Iterator[Feed]:
    """Deals the files out to the model's inputs, and starts again whenever all have one.

    A file that cannot be read still takes its place, so that those after it feed the inputs they were meant for.
    """
    specs, feed = _specs(model, arguments), Feed()
    require(specs, "the model has no inputs")
    for path in arguments.inputs:
        feed.files.append(path)
        waiting = [spec for spec in specs if spec.name not in feed.arrays]
        try:
            with about(path):
                _read(path, waiting, feed, model, arguments)
        except _FlagError:
            raise
        except InputError as error:
            feed.errors.append(error)
            feed.arrays |= {spec.name: [] for spec in (waiting if path.suffix.lower() == ".npz" else waiting[:1])}
        if len(feed.arrays) == len(specs):
            yield feed
            feed = Feed()
    if feed.files:
        lacking = ", ".join(repr(spec.name) for spec in specs if spec.name not in feed.arrays)
        shortage = InputError(f"the model takes {len(specs)} inputs, and no file is left for {lacking}")
        feed.errors = feed.errors or [shortage]
        yield feed


def sample(model: Model, arguments: argparse.Namespace) -> list[Array]:
    """One array for each input: the first that the files give, or else made up."""
    if not vars(arguments).get("inputs"):
        return [made_up(spec) for spec in _specs(model, arguments)]
    given = list(feeds(model, arguments))
    for error in (error for feed in given for error in feed.errors):
        raise error
    require(len(given) == 1, f"give one set of inputs, not {len(given)}")
    first = given[0].runs()[0]
    return [first[spec.name] for spec in model.inputs]


def made_up(spec: Spec) -> Array:
    """The same random numbers each time. Plain integers are all 1, since they may be indices or sizes."""
    assert spec.dtype is not None
    if spec.shape is None or None in spec.shape[1:]:
        raise InputError(f"input {spec.name!r} is {dimensions(spec.shape)}; give its shape with --shapes")
    shape, random = tuple(1 if extent is None else extent for extent in spec.shape), np.random.default_rng(0)
    check_size(shape)
    if spec.quant is not None or spec.dtype == np.uint8:
        limits = np.iinfo(spec.dtype)
        return np.asarray(random.integers(limits.min, limits.max, shape, spec.dtype, endpoint=True))
    tensor = TensorType(shape, spec.dtype)
    return tensor.encode(np.asarray(random.random(shape, np.float32))) if tensor.is_real else np.ones(shape, spec.dtype)


def _specs(model: Model, arguments: argparse.Namespace) -> list[Spec]:
    """The model's inputs, with what it leaves dynamic set by `--shapes`."""
    shapes = load_options(arguments).get("shapes", {})
    if not isinstance(shapes, Mapping):
        shapes = {spec.name: shape for spec, shape in zip(model.inputs, shapes, strict=True)}
    return [spec._with_shape(shapes.get(spec.name, spec.shape)) for spec in model.inputs]


def _read(path: Path, waiting: Sequence[Spec], feed: Feed, model: Model, arguments: argparse.Namespace) -> None:
    require(not path.is_dir(), "it is a folder; name the files in it")
    require(path.stat().st_size, "it is empty")
    spec, suffix = waiting[0], path.suffix.lower()
    position = [x.name for x in model.inputs].index(spec.name)
    if suffix in arrays.SUFFIXES:
        feed.arrays |= arrays.read_arrays(path, waiting)
    elif suffix in audio.SUFFIXES:
        described = dict(enumerate(model.metadata.get("inputs", ()))).get(position, {})
        feed.arrays[spec.name] = _windows(audio.read_sound(path), spec, described, arguments.sample_rate)
    else:
        from armrt.cli.images import read_photo  # noqa: PLC0415 - only images need Pillow

        pixels = read_photo(path)
        require(position == 0, f"an image can only be the first input, and this would be {spec.name!r}")
        options = {name: vars(arguments)[name] for name in ("fit", "pad", "mean", "std", "order")}
        size = checked_size(_input_size(model, spec, pixels), "the image's size")
        try:
            preprocessor = Preprocessor(model, input_size=size, **options)
        except InputError as error:
            raise _FlagError(error) from None
        feed.arrays[spec.name], feed.photo = [preprocessor(pixels)], (pixels, preprocessor)


def _input_size(model: Model, spec: Spec, pixels: Array) -> tuple[int, int]:
    """Where neither `--shapes` nor the file gives a size, the photo keeps its own."""
    (width, height), usual = image_sides(spec.shape), stated_size(model) or pixels.shape[1::-1]
    return width or usual[0], height or usual[1]


def _windows(sound: audio.Sound, spec: Spec, described: Mapping[str, Any], rate: int | None) -> list[Array]:
    """An input for each stretch of the sound, or one for all of it where the length is dynamic."""
    assert spec.dtype is not None
    rate, channels = rate or described.get("sample_rate"), described.get("channels", 1)
    shape = [-1 if extent is None else extent for extent in spec.shape or ()]
    if len(shape) > 1 and shape[0] == -1:
        shape[0] = 1
    length, *others = [extent for extent in shape if extent != 1] or [0]
    is_waveform = length and (others == [channels] or (not others and (length == -1 or length % channels == 0)))
    require(is_waveform, f"input {spec.name!r} is {dimensions(spec.shape)}, which is not a stretch of sound")
    tensor = TensorType((), spec.dtype, spec.quant)
    require(tensor.is_real, f"input {spec.name!r} takes plain integers, so the scale of its sound is not known")
    if not rate:
        raise _FlagError(f"the model does not say its sample rate; give --sample-rate (this has {sound.rate} Hz)")
    sound = sound.converted(rate, channels)
    frames = len(sound.samples) if length == -1 else math.prod(shape) // channels
    return [tensor.encode(window.reshape(shape)) for window in sound.windows(frames)]
