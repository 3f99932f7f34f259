"""The native pass, on every kernel target, against the same steps in plain NumPy."""

import mmap

import numpy as np
import pytest

import armrt
from armrt import InputError, Quant
from armrt._kernels.engine import runnable_targets
from armrt.cpu.machine import TARGET_VARIABLE
from armrt.vision import Preprocessor
from support.engines import guarded, poisoned

ROW_ERROR = 0.52  # in levels: the weights of two rows have eight bits


@pytest.fixture(params=runnable_targets())
def _target(request, monkeypatch):
    monkeypatch.setenv(TARGET_VARIABLE, request.param)


on_every_target = pytest.mark.usefixtures("_target")


def model_of(shape, dtype="float32", quant=None):
    graph = armrt.Graph()
    graph.output(graph.input("image", shape, dtype, quant))
    return armrt.compile(graph, backends="reference")


def levels(shape, format="rgb", **options):  # noqa: A002
    """A preprocessor that leaves levels from 0 to 255 as floats."""
    return Preprocessor(model_of(shape), format, mean=0, std=1, **options)


def noise(*shape):
    return guarded(np.random.default_rng(0).integers(0, 256, shape, np.uint8))


def resized(image, height, width):
    for axis, size in enumerate((height, width)):
        known = np.arange(image.shape[axis])
        centres = (np.arange(size) + 0.5) * len(known) / size - 0.5
        weights = np.array([np.interp(centres, known, row) for row in np.eye(len(known))])
        image = np.moveaxis(np.tensordot(weights, image, (0, axis)), 0, axis)
    return image


def assert_levels(got, want, error=ROW_ERROR):
    np.testing.assert_allclose(np.asarray(got, np.float64), want, rtol=0, atol=error)


@on_every_target
@pytest.mark.parametrize(
    ("name", "channels", "rgb"),
    [
        ("rgb", 3, [0, 1, 2]),
        ("bgr", 3, [2, 1, 0]),
        ("rgba", 4, [0, 1, 2]),
        ("bgra", 4, [2, 1, 0]),
        ("grey", 1, [0, 0, 0]),
        ("RGB888", 3, [2, 1, 0]),
        ("BGR888", 3, [0, 1, 2]),
        ("XRGB8888", 4, [2, 1, 0]),
        ("XBGR8888", 4, [0, 1, 2]),
    ],
)
def test_formats_shrink_and_grow(name, channels, rgb):
    prepare = levels((1, 11, 19, 3), name)
    for height, width in [(37, 53), (11, 19), (4, 5), (1, 1), (30, 1), (1, 2)]:
        frame = noise(height, width, channels)
        assert_levels(prepare(frame)[0], resized(frame[..., rgb], 11, 19))


@on_every_target
@pytest.mark.parametrize("dtype", ["float32", "uint8", "int8", "float16", "int16", "int32"])
@pytest.mark.parametrize("layout", ["hwc", "chw", "hw1"])
def test_every_width_is_written_exactly(dtype, layout):
    for width in (2, 4, 7, 8, 9, 16, 21):
        frame = noise(5, width, 3)
        shape = {"hwc": (1, 5, width, 3), "chw": (1, 3, 5, width), "hw1": (5, width, 1)}[layout]
        out, mean = poisoned(shape, np.dtype(dtype)), 128 * (dtype == "int8")
        assert Preprocessor(model_of(shape, dtype), mean=mean, std=1)(frame, out=out) is out
        want = {"hwc": frame, "chw": frame.transpose(2, 0, 1), "hw1": frame @ [0.299, 0.587, 0.114]}[layout]
        assert_levels(out, want.reshape(shape).astype(float) - mean, 0.501 * (layout == "hw1"))


@on_every_target
@pytest.mark.parametrize(("dtype", "shift"), [("uint8", 0), ("int8", -128)])
@pytest.mark.parametrize("name", ["rgb", "bgr", "rgba", "bgra", "grey"])
def test_levels_as_bytes(name, dtype, shift):
    frame = noise(23, 45, 1 if name == "grey" else len(name))
    rgb = frame[..., [name.index(color) if name != "grey" else 0 for color in "rgb"]]
    got = Preprocessor(model_of((19, 19, 3), dtype), name, fit="letterbox", pad=9)(frame)
    want = np.pad(resized(rgb, 10, 19), [(4, 5), (0, 0), (0, 0)], constant_values=9)
    assert_levels(got, want + shift, ROW_ERROR + 0.5)


@on_every_target
def test_normalization_is_per_channel_in_the_models_order():
    frame, mean, std = noise(6, 9, 3), [103.5, 116.3, 123.7], [57.4, -57.1, 58.4]
    got = Preprocessor(model_of((1, 6, 9, 3)), mean=mean, std=std, order="bgr")(frame)
    assert_levels(got[0], (frame[..., ::-1] - mean) / std, 1e-5)


@on_every_target
@pytest.mark.parametrize(("dtype", "zero_point"), [("int8", -10), ("uint8", 120), ("int16", 0)])
def test_quantization_rounds_and_saturates(dtype, zero_point):
    frame, scale, limits = noise(6, 9, 3), 0.0051 if dtype != "int16" else 2e-5, np.iinfo(dtype)
    got = Preprocessor(model_of((1, 6, 9, 3), dtype, Quant(scale, zero_point)), mean=127.5, std=127.5)(frame)
    assert (got.min(), got.max()) == (limits.min, limits.max)
    assert_levels(got[0], ((frame - 127.5) / 127.5 / scale + zero_point).clip(limits.min, limits.max))


@pytest.mark.parametrize(("dtype", "shift"), [("uint8", 0), ("int8", -128), ("int32", 0)])
def test_integer_inputs_take_the_pixels_by_default(dtype, shift):
    frame = noise(6, 9, 3)
    model = model_of((None, 6, 9, 3), dtype, None if dtype == "int32" else Quant(0.02, 3))
    np.testing.assert_array_equal(model(Preprocessor(model)(frame))[0], frame.astype(int) + shift)


@on_every_target
def test_views_of_a_frame():
    whole, prepare = noise(20, 30, 4), levels((1, 7, 10, 3))
    rgb = whole[..., :3]
    views = [rgb, whole[..., 1:], rgb[3:, 5:], rgb[::-1], rgb[:, ::-1], rgb[::2, ::2], rgb[..., ::-1], rgb[:, -1:]]
    for view in [*views, rgb.transpose(1, 0, 2), np.broadcast_to(rgb[-1], (9, 30, 3))]:
        assert_levels(prepare(view)[0], resized(view, 7, 10))


def test_flat_buffers_with_padded_rows():
    padded = noise(10, 64)
    want = resized(padded[:, :51].reshape(10, 17, 3), 5, 6)
    mapped = mmap.mmap(-1, 4096)
    mapped.write(padded.tobytes())
    for buffer in (mapped, memoryview(mapped), padded.tobytes(), guarded(padded.ravel()[:-13])):
        assert_levels(levels((1, 5, 6, 3), frame_size=(17, 10), stride=64)(buffer)[0], want)


def yuv_frame(name, y, u, v, stride):
    def padded(plane, size):
        return np.pad(plane, [(0, 0), (0, size - plane.shape[1])], constant_values=77).ravel()

    u, v = (v, u) if name in ("YVU420", "nv21") else (u, v)
    interleaved = [padded(np.dstack([u, v]).reshape(len(u), -1), stride)]
    chroma = interleaved if name in ("nv12", "nv21") else [padded(u, stride // 2), padded(v, stride // 2)]
    return guarded(np.concatenate([padded(y, stride), *chroma]).reshape(-1, stride))


@on_every_target
@pytest.mark.parametrize("name", ["YUV420", "YVU420", "nv12", "nv21"])
@pytest.mark.parametrize("stride", [22, 32])
@pytest.mark.parametrize(
    ("color_space", "black", "gain", "red_v", "green_u", "green_v", "blue_u"),
    [
        ("sycc", 0, 1, 1.402, 0.3441, 0.7141, 1.772),
        ("smpte170m", 16, 1.1644, 1.596, 0.3918, 0.813, 2.0172),
        ("rec709", 16, 1.1644, 1.7927, 0.2132, 0.5329, 2.1124),
    ],
)
def test_yuv(name, stride, color_space, black, gain, red_v, green_u, green_v, blue_u):
    planes = [noise(14, 22), *noise(2, 7, 11)]
    frame = yuv_frame(name, *planes, stride)
    y, u, v = (resized(plane, 8, 13) - zero for plane, zero in zip(planes, (black, 128, 128), strict=True))
    want = np.dstack([red_v * v, -green_u * u - green_v * v, blue_u * u]) + gain * y[..., None]
    options = {"frame_size": (22, 14), "stride": stride, "color_space": color_space}
    for given in (frame, frame.ravel()):
        assert_levels(levels((1, 8, 13, 3), name, **options)(given)[0], want.clip(0, 255), 3.3 * ROW_ERROR)
    assert_levels(levels((1, 8, 13, 1), name, **options)(frame)[0, ..., 0], (gain * y).clip(0, 255), 0.6)


@on_every_target
@pytest.mark.parametrize(("height", "width"), [(13, 22), (3, 2)])
def test_yuyv_as_a_usb_camera_gives_it(height, width):
    frame = noise(height, width, 2)
    planes = frame[..., 0], frame[:, 0::2, 1], frame[:, 1::2, 1]
    y, u, v = (resized(plane, 8, 13) - zero for plane, zero in zip(planes, (16, 128, 128), strict=True))
    want = np.dstack([1.596 * v, -0.3918 * u - 0.813 * v, 2.0172 * u]) + 1.1644 * y[..., None]
    prepare, padded = levels((1, 8, 13, 3), "YUYV", frame_size=(width, height)), np.pad(frame, [(0, 0), (0, 4), (0, 0)])
    for given in (frame, frame.ravel(), frame.reshape(1, -1), frame.reshape(height, -1), padded):
        assert_levels(prepare(given)[0], want.clip(0, 255), 3.3 * ROW_ERROR)


@on_every_target
def test_a_crop_is_a_slice():
    frame = noise(30, 40, 3)
    for size in (5, 31):
        assert_levels(levels((size, size, 3))(frame, crop=(7, 3, 25, 28)), resized(frame[3:28, 7:25], size, size))


@on_every_target
@pytest.mark.parametrize("planar", [False, True])
@pytest.mark.parametrize(("frame_shape", "window"), [((21, 39), np.s_[3:10]), ((39, 18), np.s_[:, 3:9])])
def test_letterbox(planar, frame_shape, window):
    frame, shape = noise(*frame_shape, 3), (3, 13, 13) if planar else (13, 13, 3)
    got = levels(shape, fit="letterbox", pad=(1, 2, 3))(frame, out=poisoned(shape, np.dtype("float32")))
    want = np.tile([1.0, 2, 3], (13, 13, 1))
    want[window] = resized(frame, *want[window].shape[:2])
    assert_levels(got.transpose(1, 2, 0) if planar else got, want)


def test_cover_takes_the_middle():
    frame = noise(20, 40, 3)
    assert_levels(levels((10, 10, 3), fit="cover")(frame), resized(frame[:, 10:30], 10, 10))


@pytest.mark.parametrize("fit", ["stretch", "letterbox", "cover"])
@pytest.mark.parametrize("crop", [None, (80, 20, 280, 140)])
def test_a_box_maps_back_to_where_it_was(fit, crop):
    frame, prepare = np.zeros((160, 320), np.uint8), levels((80, 80, 1), "grey", fit=fit)
    frame[40:100, 140:200] = 255
    rows, columns = np.nonzero(prepare(frame, crop=crop)[..., 0] > 127)
    box = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
    assert_levels(prepare.to_frame([box], frame, crop=crop), [[140, 40, 200, 100]], 1.3)


def test_places_in_the_bars_are_clipped_to_the_frame():
    prepare = levels((80, 80, 3), fit="letterbox")
    assert prepare.to_frame((0, 0, 80, 80), noise(20, 40, 3)).tolist() == [0, 0, 40, 20]


def test_a_dynamic_input_needs_a_size():
    assert levels((None, 3, None, None), input_size=(8, 6))(noise(4, 4, 3)).shape == (1, 3, 6, 8)
    with pytest.raises(InputError, match="input_size="):
        levels((None, 3, None, None))


@pytest.mark.parametrize(
    ("options", "frame", "message"),
    [
        ({}, noise(4, 4, 4), r"\[height, width, 3\]"),
        ({"format": "bgra"}, noise(4, 4, 3), r"\[height, width, 4\]"),
        ({}, noise(4, 4), "has shape"),
        ({}, np.zeros((0, 4, 3), np.uint8), "has shape"),
        ({}, np.zeros((4, 4, 3)), "must be uint8"),
        ({}, None, "not None, which is what OpenCV gives"),
        ({}, bytes(48), "needs frame_size="),
        ({"frame_size": (4, 4)}, bytes(47), "takes 48 bytes"),
        ({"frame_size": (4, 4)}, bytes(64), "takes 48 bytes"),
        ({"frame_size": (4, 4), "stride": 11}, bytes(48), "too short"),
        ({"frame_size": (4, 4), "stride": 16}, bytes(59), "takes 60 bytes"),
        ({"frame_size": (5, 4)}, noise(4, 4, 3), "do not hold"),
        ({"frame_size": (4, 0)}, noise(4, 4, 3), "frame_size must be"),
        ({"format": "yuv420"}, noise(4, 4), "3 / 2 rows"),
        ({"format": "yuyv"}, noise(6, 5, 2), "even width"),
        ({"format": "nv12"}, noise(6, 5), "even width"),
        ({"format": "yuv420", "frame_size": (4, 4)}, noise(6, 5), "must be even"),
        ({"format": "yuv420"}, noise(6, 8)[:, :4], "pass it whole"),
        ({"format": "mjpeg"}, noise(4, 4, 2), "format must be"),
        ({"fit": "squash"}, noise(4, 4, 3), "fit must be"),
        ({"pad": (1, 2)}, noise(4, 4, 3), "pad must be"),
        ({"pad": 256}, noise(4, 4, 3), "pad must be from 0 to 255"),
        ({"input_size": (5, 5)}, noise(4, 4, 3), "has shape"),
    ],
)
def test_a_frame_that_does_not_fit_is_refused(options, frame, message):
    with pytest.raises(InputError, match=message):
        levels((1, 4, 4, 3), **options)(frame)


@pytest.mark.parametrize("crop", [(-1, 0, 2, 2), (0, 0, 5, 2), (2, 0, 2, 2), (0, 0, np.nan, 2), (0, 0, 2), 3])
def test_a_bad_crop_is_refused(crop):
    with pytest.raises(InputError, match="crop"):
        levels((1, 4, 4, 3))(noise(4, 4, 3), crop=crop)


def test_what_cannot_be_told_from_the_model_is_refused():
    with pytest.raises(InputError, match="give mean= and std="):
        Preprocessor(model_of((1, 4, 4, 3)))
    for shape in [(1, 10), (2, 4, 4, 3), (1, 5, 5, 5)]:
        with pytest.raises(InputError, match="not one image"):
            levels(shape)


def test_out_may_not_be_the_frame():
    frame = noise(4, 4, 3)
    with pytest.raises(InputError, match="overlaps"):
        Preprocessor(model_of((4, 4, 3), "uint8"))(frame, out=frame)
