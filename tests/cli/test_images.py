"""Photos as people have them give the same input as a clean one."""

import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from support.command_line import copier, refusal, saved, text_of

GREY = np.arange(0, 240, 10, dtype=np.uint8).reshape(4, 6)
COLOR = np.dstack([GREY, GREY[::-1], 255 - GREY])


def fed(path, *flags, model=None):
    text_of("run", model or copier((1, 4, 6, 3), "uint8", 1.0), path, "--save-arrays", "fed.npy", *flags)
    return np.load("fed.npy")[0]


@pytest.mark.parametrize(("mode", "name"), [("RGB", "a.PNG"), ("RGBA", "a.png"), ("P", "a.gif"), ("CMYK", "a.tiff")])
def test_color_modes(mode, name):
    Image.fromarray(COLOR).convert(mode, palette=Image.Palette.ADAPTIVE).save(name)
    np.testing.assert_array_equal(fed(name), COLOR)


@pytest.mark.parametrize("name", ["a.png", "a.tiff", "a.pgm"])
@pytest.mark.parametrize("levels", [GREY, GREY.astype(np.uint16) * 257], ids=["8-bit", "16-bit"])
def test_grey_modes(levels, name):
    Image.fromarray(levels).save(name)
    np.testing.assert_array_equal(fed(name), np.dstack([GREY] * 3))


def test_exif_rotation_is_undone():
    exif = Image.Exif()
    exif[0x0112] = 6  # to be turned a quarter clockwise
    Image.fromarray(np.rot90(COLOR)).save("a.png", exif=exif)
    np.testing.assert_array_equal(fed("a.png"), COLOR)


def test_what_is_transparent_shows_white():
    Image.fromarray(np.dstack([COLOR, np.where(GREY < 100, 0, 255).astype(np.uint8)])).save("a.png")
    np.testing.assert_array_equal(fed("a.png"), np.where(GREY[..., None] < 100, 255, COLOR))


def test_a_float_model_is_normalized_by_flags_and_a_dynamic_size_is_the_photos():
    Image.fromarray(COLOR).save("a.png")
    model = copier((1, 3, -1, -1))
    assert "give --mean and --std:" in refusal("run", model, "a.png")
    got = fed("a.png", "--mean", "10,20,30", "--std", "2", model=model)
    np.testing.assert_allclose(got.transpose(1, 2, 0), (COLOR - [10.0, 20, 30]) / 2, atol=1e-3)
    assert fed("a.png", "--std", 255, "--shapes", "1x3x2x5", model=model).shape == (3, 2, 5)


def test_what_is_no_photo_is_refused_by_name():
    model = copier((1, 4, 6, 3), "uint8", 1.0)
    Image.fromarray(np.tile(COLOR, (30, 30, 1))).save("a.jpg")
    assert "cut.jpg: the image cannot" in refusal("run", model, saved("cut.jpg", Path("a.jpg").read_bytes()[:2000]))
    assert "page.jpg: it is not an image" in refusal("run", model, saved("page.jpg", b"<html>"))
    assert "none.jpg: it is empty" in refusal("run", model, saved("none.jpg", b""))
    assert "not one image" in refusal("run", copier((1, 4)), "a.jpg")


def test_without_pillow_the_install_command_is_given(monkeypatch):
    monkeypatch.setitem(sys.modules, "PIL", None)
    monkeypatch.delitem(sys.modules, "armrt.cli.images", raising=False)
    assert "pip install pillow" in refusal("run", copier((1, 4, 6, 3)), saved("a.jpg", b"any"), status=1)
