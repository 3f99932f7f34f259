"""Makes a model's input from a frame, and maps places in that input back to the frame."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, overload

import numpy as np
from numpy.typing import ArrayLike

from armrt._kernels import frame as kernel
from armrt.cpu.machine import chosen_target, kernels_of
from armrt.errors import InputError, require
from armrt.ir.tensor import FLOAT32, INT8, UINT8, Array, DType, Shape, Spec, TensorType, check_type
from armrt.model import Model
from armrt.runtime.arguments import check_output, checked_outputs
from armrt.vision.colors import color_matrix, level_map, per_channel
from armrt.vision.detection import Detection
from armrt.vision.frames import FrameFormat, Size, checked_size
from armrt.vision.views import Box, View

_FITS = ("stretch", "letterbox", "cover")


class _Habits(NamedTuple):
    """How a model's images were prepared in training, as far as that is known."""

    fit: str = "stretch"
    pad: int = 0
    std: int | None = None


def _habits(model: Model) -> _Habits:
    stated, spec = model.metadata.get("_ultralytics", {}), model.inputs[0]
    # YOLOv5's classifiers state no task, and have a normalization of their own.
    if not stated or ("task" not in stated and all(len(x.shape or ()) != 3 for x in model.outputs)):
        return _Habits()
    fit = "cover" if stated.get("task") == "classify" else "stretch" if stated["family"] == "rtdetr" else "letterbox"
    takes_levels = spec.quant is None and np.issubdtype(spec.dtype, np.integer)
    return _Habits(fit, 114, None if takes_levels else 255)


def image_sides(shape: Sequence[int | None] | None) -> tuple[int | None, int | None]:
    """The width and height of an image of this shape, in either layout."""
    if shape is None or len(shape) < 3:
        return None, None
    height, width = shape[-3:-1] if shape[-1] in (1, 3) else shape[-2:]
    return width, height


def stated_size(model: Model) -> Size | None:
    """The width and height of the model's image, if the file says them."""
    width, height = image_sides(model.inputs[0].shape if model.inputs else None)
    usual = model.metadata.get("_ultralytics", {}).get("input_size", (None, None))
    width, height = width or usual[0], height or usual[1]
    return (width, height) if width and height else None


class Preprocessor:
    """Turns frames of one format into the first input of `model`, in one native pass. Threads may share it.

    Args:
        model: Gives the input's shape, layout, type and quantization, and perhaps its normalization.
        format: "rgb", "bgr", "rgba", "bgra", "grey", "yuyv", "yuv420", "yvu420", "nv12" or "nv21", or picamera2's name.
        fit: "stretch" ignores the frame's proportions, "letterbox" pads it, and "cover" trims its sides.
        mean, std: The input is `(level - mean) / std`. Each is a number, or one for each channel in `order`.
        order: The order of the model's channels, "rgb" or "bgr".
        pad: The level of a letterbox's bars, from 0 to 255.
        input_size: The input's (width, height), where the model leaves them dynamic.
        frame_size: The picture's (width, height), for a flat buffer or an array with padded rows.
        stride: The bytes from one row of a flat buffer to the next.
        color_space: Of YUV frames: "sycc", "smpte170m" or "rec709".

    Without `mean` and `std`, a file from Ultralytics gets the scaling, the fit and the grey bars of its training.
    """

    def __init__(
        self,
        model: Model,
        format: str = "rgb",  # noqa: A002
        *,
        fit: str | None = None,
        mean: ArrayLike | None = None,
        std: ArrayLike | None = None,
        order: str = "rgb",
        pad: ArrayLike | None = None,
        input_size: Size | None = None,
        frame_size: Size | None = None,
        stride: int | None = None,
        color_space: str | None = None,
    ) -> None:
        require(isinstance(model, Model) and model.inputs, "the first argument must be a model with an input")
        usual = _habits(model) if mean is None and std is None else _Habits()
        fit, pad = usual.fit if fit is None else fit, usual.pad if pad is None else pad
        require(fit in _FITS, f"fit must be one of {', '.join(_FITS)}, not {fit!r}")
        spec, described = model.inputs[0], (model.metadata.get("inputs") or [{}])[0]
        assert spec.dtype is not None
        shape, self._is_planar = _image_shape(spec, stated_size(model) if input_size is None else input_size)
        self._type = check_type(TensorType(shape, spec.dtype))
        self._stored = spec.dtype if spec.dtype in (INT8, UINT8) else FLOAT32
        self._format, self._fit = FrameFormat.stated(format, frame_size, stride), fit
        height, width = shape[-2:] if self._is_planar else shape[-3:-1]
        self._size, channels = (width, height), shape[-3 if self._is_planar else -1]

        gain, offset = level_map(spec, described, mean, usual.std or std, channels)
        limits = (np.iinfo(spec.dtype).min, np.iinfo(spec.dtype).max) if spec.dtype.kind in "iu" else (-np.inf, np.inf)
        matrix = color_matrix(self._format, color_space, order, channels) * gain[:, None]
        extremes = np.sort(np.column_stack([offset, offset + 255 * gain])).clip(*limits)
        mixes = np.column_stack([matrix[:, :3] / kernel.LINE_SCALE, matrix[:, 3] + offset, extremes])
        self._mixes = mixes.astype(np.float32).tobytes()
        has_triples = channels == 3 and not self._is_planar and not self._format.is_yuv
        self._resizer = _plain_resizer(mixes, self._stored) if has_triples else None

        levels = per_channel(pad, channels, "pad")
        require(((levels >= 0) & (levels <= 255)).all(), f"pad must be from 0 to 255, not {pad!r}")
        bar = (levels * gain + offset).clip(*limits)
        bar = (bar if self._stored == FLOAT32 else np.rint(bar)).astype(self._stored)
        self._bar_row = bar.reshape(-1, 1, 1, 1) if self._is_planar else np.tile(bar, (1, 1, width, 1))

    def __call__(self, frame: Any, *, crop: Sequence[float] | None = None, out: Array | None = None) -> Array:
        """The input for `frame`, or for the part of it within `crop`, which is (left, top, right, bottom)."""
        planes = self._format.planes(frame)
        region, window = self._place(planes[0], crop)
        if out is None:
            tensor = np.empty(self._type.shape, self._type.dtype)
        else:
            (tensor,) = checked_outputs(out, 1, planes)
            check_output(0, tensor, self._type)
        if self._stored == tensor.dtype:
            self._fill(tensor, planes, region, window)
        else:
            numbers = np.empty(tensor.shape, FLOAT32)
            self._fill(numbers, planes, region, window)
            tensor[...] = self._type.encode(np.rint(numbers) if tensor.dtype.kind == "i" else numbers)
        return tensor

    @overload
    def to_frame(self, places: Detection, frame: Any, *, crop: Sequence[float] | None = None) -> Detection: ...
    @overload
    def to_frame(self, places: ArrayLike, frame: Any, *, crop: Sequence[float] | None = None) -> Array: ...
    def to_frame(self, places: Any, frame: Any, *, crop: Sequence[float] | None = None) -> Array | Detection:
        """Maps boxes, points or a whole detection from pixels of the input to pixels of `frame`.

        The last axis of an array alternates x and y, as (left, top, right, bottom) does. Places are clipped to what
        the model saw, except for the corners of a rotated box, which would lose its shape.
        """
        picture = self._format.planes(frame)[0]
        view = View(*self._place(picture, crop))
        if isinstance(places, Detection):
            return view.detection(places, picture.shape[1], picture.shape[0])
        try:
            array = np.asarray(places, np.float64)
        except (TypeError, ValueError):
            raise InputError(f"places must be numbers or a detection, not {places!r}") from None
        require(array.ndim and array.shape[-1] % 2 == 0, f"places must end in pairs of x and y, not {array.shape}")
        return view.clipped(array)

    def _place(self, picture: Array, crop: Sequence[float] | None) -> tuple[Box, Box]:
        """The region of the frame that is read, and the window of the input that it fills."""
        region, (width, height) = _checked_crop(crop, picture.shape[1], picture.shape[0]), self._size
        scales = width / region.size[0], height / region.size[1]
        if self._fit == "letterbox":
            across, down = (max(round(side * min(scales)), 1) for side in region.size)
            left, top = (width - across) // 2, (height - down) // 2
            return region, Box(left, top, left + across, top + down)
        if self._fit == "cover":
            x, y = (side * (1 - scale / max(scales)) / 2 for side, scale in zip(region.size, scales, strict=True))
            region = Box(region.left + x, region.top + y, region.right - x, region.bottom - y)
        return region, Box(0, 0, width, height)

    def _fill(self, tensor: Array, planes: list[Array], region: Box, window: Box) -> None:
        (width, height), (left, top, right, bottom) = self._size, map(int, window)
        grid = tensor.reshape((-1, height, width, 1) if self._is_planar else (1, height, width, -1))
        if bottom - top < height:
            grid[:, :top] = grid[:, bottom:] = self._bar_row
        if right - left < width:
            grid[:, :, :left], grid[:, :, right:] = self._bar_row[:, :, :left], self._bar_row[:, :, : width - right]
        kernels = kernels_of(chosen_target())
        filled = grid[:, top:bottom, left:right]
        if self._resizer:
            flip = 0x80 if tensor.dtype == INT8 else 0
            kernel.resize(planes[0], region, filled[0], kernels[self._resizer].address, flip)
            return
        sources = [
            (plane, kernels[f"frame_sample_{plane.shape[2]}"].address, _region_in(plane, planes[0], region))
            for plane in planes
        ]
        emitter = kernels[f"frame_emit_{grid.shape[3]}_{'f32' if tensor.dtype == FLOAT32 else 'bytes'}"]
        kernel.convert(sources, filled, emitter.address, self._mixes)


def _region_in(plane: Array, picture: Array, region: Box) -> list[float]:
    """A plane of chroma has half the picture's columns, and perhaps half its rows."""
    across, down = plane.shape[1] / picture.shape[1], plane.shape[0] / picture.shape[0]
    return [region.left * across, region.top * down, region.right * across, region.bottom * down]


def _plain_resizer(mixes: Array, dtype: DType) -> str | None:
    """The kernel that does without floats, if the mixes only put a pixel's levels in order as 8-bit values."""
    if dtype != FLOAT32 and (mixes[:, 3] == np.iinfo(dtype).min).all():
        for name, weights in (("in_order", np.eye(3)), ("reversed", np.eye(3)[::-1])):
            if np.array_equal(mixes[:, :3] * kernel.LINE_SCALE, weights):
                return f"frame_resize_{name}"
    return None


def _image_shape(spec: Spec, size: Size | None) -> tuple[Shape, bool]:
    """The input's shape for one image, and whether its channels come before its rows."""
    declared = spec.shape or ()
    is_single = len(declared) == 3 or (len(declared) == 4 and declared[0] in (1, None))
    if not is_single or not {declared[-1], declared[-3]} & {1, 3}:
        raise InputError(f"input {spec.name!r} has shape {spec.shape}, which is not one image of 1 or 3 channels")
    is_planar = declared[-1] not in (1, 3)
    width, height = image_sides(declared)
    require(size is not None or None not in (width, height), f"input {spec.name!r} has no set size; give input_size=")
    chosen = checked_size((width, height) if size is None else size, "input_size")
    require(width in (None, chosen[0]) and height in (None, chosen[1]), f"input {spec.name!r} has shape {spec.shape}")
    channels = declared[-3 if is_planar else -1] or 0
    image = (channels, *chosen[::-1]) if is_planar else (*chosen[::-1], channels)
    return (1,) * (len(declared) - 3) + image, is_planar


def _checked_crop(crop: Sequence[float] | None, width: int, height: int) -> Box:
    if crop is None:
        return Box(0, 0, width, height)
    try:
        box = Box(*map(float, crop))
    except (TypeError, ValueError):
        raise InputError(f"crop must be (left, top, right, bottom), not {crop!r}") from None
    if not (0 <= box.left <= box.right - 1 <= width - 1 and 0 <= box.top <= box.bottom - 1 <= height - 1):
        raise InputError(f"crop {tuple(box)} must span at least a pixel, and lie within the {width}x{height} frame")
    return box
