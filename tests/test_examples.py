"""Runs each short example as its docstring says to."""

import contextlib
import csv
import io
import json
import runpy
import shutil
import subprocess
import sys
import wave
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import cv2
import numpy as np
import pytest

import armrt
from support.corpus import corpus_file

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run(monkeypatch, capsys):
    def lines_of(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(EXAMPLES / name, run_name="__main__")
        return capsys.readouterr().out.splitlines()

    return lines_of


def test_build_network(run):
    assert [line.split()[2] for line in run("build_network.py")] == ["0%", "0%", "25%", "25%", "24%", "0%"]


def test_custom_operator(run):
    lines = run("custom_operator.py")
    assert lines[0] == "peak, without the spike: 3.0"
    assert [line.split()[-1] for line in lines[1:]] == ["cpu", "reference", "cpu"]


@pytest.fixture
def portrait():
    """A wide frame, with a person in its right half."""
    frame = np.zeros((360, 640, 3), np.uint8)
    frame[:, 320:] = cv2.resize(cv2.imread(str(corpus_file("inputs/grace_hopper.jpg"))), (320, 360))
    return frame


def assert_person_on_the_right(line, number):
    assert line.startswith(f"frame {number}: person")
    np.testing.assert_allclose(json.loads(line.partition(" at ")[2]), [320, 0, 640, 360], atol=40)


def test_detection_in_a_video(run, portrait, tmp_path):
    video = cv2.VideoWriter(str(tmp_path / "clip.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 30, (640, 360))
    for frame in (0 * portrait, portrait):
        video.write(frame)
    video.release()
    lines = run("detect_camera.py", corpus_file("models/ssd_mobilenet_v1_uint8.tflite"), tmp_path / "clip.avi")
    assert_person_on_the_right(lines[0], 1)


def test_detection_from_a_mock_camera(run, portrait, monkeypatch, capsys):
    padded = np.pad(portrait, [(0, 0), (0, 32), (0, 0)])
    picamera2 = mock.MagicMock()
    picamera2.MappedArray.side_effect = [contextlib.nullcontext(SimpleNamespace(array=padded[:, :640])), EOFError]
    monkeypatch.setitem(sys.modules, "picamera2", picamera2)
    with pytest.raises(EOFError):
        run("detect_camera.py", corpus_file("models/ssd_mobilenet_v1_uint8.tflite"))
    assert_person_on_the_right(capsys.readouterr().out.splitlines()[0], 0)


def test_the_wake_word_is_heard_once_each_time():
    wakings = runpy.run_path(EXAMPLES / "wake_word.py")["wakings"]
    path = corpus_file("models/wakeword_int8.tflite")
    quant, stored = armrt.load(path).inputs[0].quant, np.load(corpus_file("inputs/wakeword_okay_nabu.npz"))["x"]
    clip = (stored.reshape(-1, 40).astype(np.float32) - quant.zero_point) * quant.scale
    times = wakings(armrt.load(path, float_io=True), np.tile(clip, (2, 1)))
    assert [seconds // (len(clip) / 100) for seconds in times] == [0, 1]


def test_other_speech_is_no_wake_word(run, monkeypatch):
    with wave.open(str(corpus_file("inputs/speech.wav"))) as clip:
        audio = io.BytesIO(clip.readframes(clip.getnframes()))
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=audio))
    assert run("wake_word.py", corpus_file("models/wakeword_int8.tflite")) == []
    assert not audio.read()


def test_a_folder_on_dask(tmp_path):
    for name in ("burger.jpg", "parrot.jpg"):
        shutil.copy(corpus_file(f"inputs/{name}"), tmp_path)
    (tmp_path / "torn.JPG").write_bytes(b"")
    model = corpus_file("models/mobilenet_v2_int8.tflite").resolve()
    printed = subprocess.check_output(
        [sys.executable, EXAMPLES / "score_folder.py", model, "."], cwd=tmp_path, text=True
    )
    rows = {name: label[:10] for name, label, _ in csv.reader(printed.splitlines())}
    assert rows == {"burger.jpg": "cheeseburg", "parrot.jpg": "macaw", "torn.JPG": "unreadable"}
