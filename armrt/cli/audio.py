"""From a sound file to the windows of samples that a model takes."""

from __future__ import annotations

import struct
from pathlib import Path
from typing import NamedTuple

import numpy as np

from armrt.errors import InputError, UnsupportedError, require
from armrt.ir.tensor import Array

SUFFIXES = (".wav", ".flac", ".mp3", ".ogg", ".oga", ".opus")

_INTEGER, _FLOAT, _EXTENSIBLE = 1, 3, 0xFFFE
_WIDTHS = {_INTEGER: (1, 2, 3, 4), _FLOAT: (4, 8)}
_BAD_FILE = 7  # libsndfile's SFE_BAD_FILE
_RATES = range(1_000, 384_001)
_RATES_IN_WORDS = f"{_RATES[0]} to {_RATES[-1]}"
_LONGEST_SECONDS = 600


class Sound(NamedTuple):
    samples: Array
    """Frames by channels, from -1 to 1."""
    rate: int

    def converted(self, rate: int, channels: int) -> Sound:
        """Mixes down to mono or copies out from it, and resamples without aliasing."""
        require(rate in _RATES, f"a sample rate of {rate} Hz is outside {_RATES_IN_WORDS}")
        samples = self.samples
        frames, own_channels = samples.shape
        if own_channels != channels:
            require(1 in (own_channels, channels), f"it has {own_channels} channels, and the model takes {channels}")
            samples = samples.mean(axis=1, keepdims=True).repeat(channels, axis=1)
        if rate != self.rate:
            length = max(round(frames * rate / self.rate), 1)
            samples = np.fft.irfft(np.fft.rfft(samples, axis=0), length, axis=0) * (length / frames)
        return Sound(samples, rate)

    def windows(self, frames: int) -> Array:
        """Consecutive windows of frames by channels. Silence fills out the last."""
        padded = np.pad(self.samples, [(0, -len(self.samples) % frames), (0, 0)])
        return padded.reshape(-1, frames, padded.shape[1])


def read_sound(path: Path) -> Sound:
    return _read_wav(path) if path.suffix.lower() == ".wav" else _read_compressed(path)


def _check_length(frames: int, rate: int) -> None:
    require(frames, "it holds no sound")
    require(frames <= _LONGEST_SECONDS * rate, f"it is longer than the limit of {_LONGEST_SECONDS // 60} minutes")


def _read_compressed(path: Path) -> Sound:
    try:
        import soundfile  # type: ignore[import-untyped,import-not-found,unused-ignore]  # noqa: PLC0415 - an extra
    except ImportError:
        raise UnsupportedError(f"{path.suffix} files need soundfile; install it with: pip install soundfile") from None

    try:
        with path.open("rb") as stream, soundfile.SoundFile(stream) as file:
            require(file.samplerate in _RATES, f"its rate of {file.samplerate} Hz is outside {_RATES_IN_WORDS}")
            _check_length(file.frames, file.samplerate)
            sound = Sound(file.read(dtype="float32", always_2d=True), file.samplerate)
    except soundfile.LibsndfileError as error:
        # For a short MP3, the library says that the file does not exist.
        reason = "it is damaged or cut short" if error.code == _BAD_FILE else error.error_string
        raise InputError(f"the sound cannot be read: {reason}") from None
    _check_length(len(sound.samples), sound.rate)
    return sound


def _read_wav(path: Path) -> Sound:
    """Reads integer and float samples, as recorders on a board leave them.

    No library does. The `wave` module refuses floats and RF64. libsndfile misreads what `arecord -f S24_LE`
    writes, and finds no sound in a file whose recorder was stopped before it filled in the length.
    """
    data = np.memmap(path, np.uint8, "r")
    require(bytes(data[:4]) in (b"RIFF", b"RF64", b"BW64") and bytes(data[8:12]) == b"WAVE", "it is not a WAV file")
    chunks = _chunks(data)
    require(len(chunks.get(b"fmt ", ())) >= 16 and b"data" in chunks, "it is cut short or damaged")
    stated, channels, rate, _, frame_bytes, bits = struct.unpack_from("<HHIIHH", chunks[b"fmt "].data)
    coding = int.from_bytes(chunks[b"fmt "][24:26].data, "little") if stated == _EXTENSIBLE else stated
    require(channels and rate in _RATES, f"its header is damaged: it gives {channels} channels at {rate} Hz")
    width = frame_bytes // channels
    if width not in _WIDTHS.get(coding, ()):
        raise InputError(f"its sound is compressed (WAV format {coding}); save it as PCM")
    frames = len(chunks[b"data"]) // (channels * width)
    _check_length(frames, rate)
    stored = chunks[b"data"][: frames * channels * width].reshape(-1, width)
    if (stated, bits, width) == (_INTEGER, 24, 4) and not _is_padded_below(stored):
        stored = stored[:, :3]
    samples = stored.view(f"<f{width}") if coding == _FLOAT else _from_integers(stored)
    return Sound(np.array(samples, np.float32).reshape(frames, channels), rate)


def _chunks(data: Array) -> dict[bytes, Array]:
    """The chunks up to and including the sound."""
    chunks: dict[bytes, Array] = {}
    position = 12
    while position + 8 <= len(data) and b"data" not in chunks:
        name, length = struct.unpack_from("<4sI", data.data, position)
        if name == b"data":
            length = _sound_length(data, length, chunks.get(b"ds64"))
        chunks[name] = data[position + 8 : position + 8 + length]
        position += 8 + length + length % 2
    return chunks


def _sound_length(data: Array, length: int, long_lengths: Array | None) -> int:
    """A recorder that was stopped or wrote to a pipe leaves 0 or too much as the length, which means all the rest."""
    (whole,) = struct.unpack_from("<I", data.data, 4)
    if long_lengths is not None and len(long_lengths) >= 16:
        whole, length = struct.unpack_from("<QQ", long_lengths.data)
    is_finished = whole + 8 == len(data)
    return min(length, len(data)) if length or is_finished else len(data)


def _is_padded_below(stored: Array) -> bool:
    """Whether 24-bit samples fill the upper three of their four bytes, as WAV asks. ALSA fills the lower three."""
    lowest, _, third, highest = stored.T
    is_sign_or_zero = (highest == 0) | ((highest == 255) & (third >= 128))
    return not lowest.any() and not is_sign_or_zero.all()


def _from_integers(stored: Array) -> Array:
    """Samples of one byte are unsigned, and wider ones are signed."""
    if stored.shape[1] == 1:
        return stored.astype(np.float32) / 128 - 1
    widened = np.pad(stored, [(0, 0), (4 - stored.shape[1], 0)])
    return widened.view("<i4").astype(np.float32) / 2**31
