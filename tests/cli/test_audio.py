"""Sound files of any ordinary coding, rate and channel count."""

import struct
import sys

import numpy as np
import pytest

from support.command_line import copier, data_of, refusal, saved, text_of
from support.corpus import corpus_file


def tone(rate, hertz=440):
    """A tenth of a second."""
    return 0.5 * np.sin(2 * np.pi * hertz * np.arange(rate // 10) / rate)


def wav(samples, rate, width=2, coding=1, extensible=False):
    channels = samples.size // len(samples)
    if coding == 3:
        data = samples.astype(f"<f{width}").tobytes()
    else:
        stored = np.rint(samples.ravel() * 2 ** (8 * width - 1)).astype("<i8") + (128 if width == 1 else 0)
        data = stored.view(np.uint8).reshape(-1, 8)[:, :width].tobytes()
    frame = channels * width
    form = struct.pack("<HHIIHH", 0xFFFE if extensible else coding, channels, rate, rate * frame, frame, 8 * width)
    form += struct.pack("<HHIH14x", 22, 8 * width, 0, coding) if extensible else b""
    chunks = {b"fmt ": form, b"LIST": b"odd", b"data": data}
    body = b"".join(name + struct.pack("<I", len(x)) + x + bytes(len(x) % 2) for name, x in chunks.items())
    return b"RIFF" + struct.pack("<I", len(body) + 4) + b"WAVE" + body


def fed(data, model=None, name="a.wav"):
    text_of("run", model or copier((1, -1)), saved(name, data), "--sample-rate", 16000, "--save-arrays", "fed.npy")
    return np.load("fed.npy")


@pytest.mark.parametrize("extensible", [False, True])
@pytest.mark.parametrize(("width", "coding"), [(1, 1), (2, 1), (3, 1), (4, 1), (4, 3), (8, 3)])
def test_codings(width, coding, extensible):
    got = fed(wav(tone(16000), 16000, width, coding, extensible))
    np.testing.assert_allclose(got, [tone(16000)], atol=max(256.0**-width, 1e-7) * 1.01)


@pytest.mark.parametrize("rate", [8000, 44100, 48000])
def test_the_rate_and_channels_are_converted(rate):
    too_high = tone(rate, 12000) / 4 if rate > 24000 else 0
    stereo = np.column_stack([tone(rate) * 1.5 + too_high, tone(rate) * 0.5])
    np.testing.assert_allclose(fed(wav(stereo, rate)), [tone(16000)], atol=1e-3)


def test_a_long_sound_runs_in_windows_and_is_quantized():
    got = fed(wav(tone(16000), 16000), copier((1, 1000), "int16", 2.0**-15))
    assert got.shape == (2, 1, 1000)
    np.testing.assert_allclose(got.ravel(), np.pad(tone(16000), (0, 400)) * 2**15, atol=0.51)


def test_yamnet_hears_speech_at_its_own_rate():
    results = data_of("run", corpus_file("models/yamnet.tflite"), corpus_file("inputs/speech.wav"))["results"]
    assert results[0]["labels"][0]["name"] == "Speech"


@pytest.mark.parametrize(
    ("data", "shape", "cause"),
    [
        (wav(tone(8000), 8000), (1, 100), "give --sample-rate (this has 8000 Hz)"),
        (wav(tone(8000), 8000), (1, 49, 10), "not a stretch of sound"),
        (wav(tone(8000), 8000, 1, coding=7), (1, 100), "save it as PCM"),
        (wav(tone(8000), 8000)[:30], (1, 100), "cut short"),
        (wav(np.zeros(601_000), 1000), (1, 100), "limit of 10 minutes"),
        (b"ID3 and more", (1, 100), "not a WAV file"),
    ],
    ids=range(6),
)
def test_refusals_name_the_cause(data, shape, cause):
    assert cause in refusal("run", copier(shape), saved("a.wav", data))


def recording(stored, bits, *, kind=b"RIFF", whole=None, length=None, before=b"", after=b""):
    form = b"fmt " + struct.pack("<IHHIIHH", 16, 1, 1, 16000, 16000 * stored.itemsize, stored.itemsize, bits)
    sound = b"data" + struct.pack("<I", stored.nbytes if length is None else length) + stored.tobytes()
    body = b"WAVE" + before + form + sound + after
    return kind + struct.pack("<I", len(body) if whole is None else whole) + body


def rf64(stored, whole, length, after=b""):
    lengths = b"ds64" + struct.pack("<IQQQI", 28, whole, length, len(stored), 0)
    return recording(stored, 16, kind=b"RF64", whole=2**32 - 1, length=2**32 - 1, before=lengths, after=after)


SHORTS = np.rint(tone(16000) * 2**15).astype("<i2")
WIDE, NOTE = SHORTS.astype("<i4") << 8, b"LIST\4\0\0\0INFO"
RECORDINGS = {
    "S24_LE with its sign extended": recording(WIDE, 24),
    "S24_LE with zeros on top": recording(WIDE & 0xFFFFFF, 24),
    "24 bits in the upper three bytes": recording(WIDE << 8, 24),
    "stopped": recording(SHORTS, 16, whole=36, length=0),
    "stopped, with no lengths at all": recording(SHORTS, 16, whole=0, length=0),
    "piped": recording(SHORTS, 16, whole=2**31 + 36, length=2**31),
    "RF64": rf64(SHORTS, 84 + SHORTS.nbytes, SHORTS.nbytes, NOTE),
    "RF64, stopped": rf64(SHORTS, 0, 0),
}


@pytest.mark.parametrize("name", RECORDINGS)
def test_recordings_as_recorders_leave_them(name):
    np.testing.assert_array_equal(fed(RECORDINGS[name]), [SHORTS / 2**15])


def test_notes_after_an_empty_recording_are_not_sound():
    assert "no sound" in refusal("run", copier((1, -1)), saved("a.wav", recording(SHORTS[:0], 16, after=NOTE)))


@pytest.mark.parametrize(("suffix", "error"), [("flac", 1e-4), ("ogg", 0.05), ("mp3", 0.05)])
def test_compressed_sound(suffix, error):
    pytest.importorskip("soundfile").write(f"tone.{suffix}", np.column_stack([tone(48000)] * 2), 48000)
    with open(f"tone.{suffix}", "rb") as file:
        got = fed(file.read(), name=f"a.{suffix.upper()}")
    assert got.shape == (1, 1600)
    assert np.sqrt(np.mean((got - tone(16000)) ** 2)) < error
    assert "bad.flac: the sound cannot be read" in refusal("run", copier((1, -1)), saved("bad.flac", b"fLaC"))


def test_compressed_sound_names_the_package_that_it_needs(monkeypatch):
    monkeypatch.setitem(sys.modules, "soundfile", None)
    assert "pip install soundfile" in refusal("run", copier((1, -1)), saved("a.mp3", b"ID3"), status=1)
