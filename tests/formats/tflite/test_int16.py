"""The int16 operators for which LiteRT is no oracle, against the exact results."""

import numpy as np
import pytest

from support import formulas
from support.building import on_each_backend
from support.tflite_cases import load
from support.tflite_writer import Operator, Tensor, feed, write

SCALE = np.float32(4 / 32767)
PLACES = {
    "asymmetric": ({}, lambda i, inputs, outputs: i * inputs / outputs),
    "half pixel": ({"half_pixel_centers": True}, lambda i, inputs, outputs: (i + 0.5) * inputs / outputs - 0.5),
    "corners": ({"align_corners": True}, lambda i, inputs, outputs: i * (inputs - 1) / (outputs - 1)),
}


def assert_nearest(name, stored, exact, backend, *others, **options):
    """Each result is the nearest quantized value, but for float32's error at a tie."""
    scale = SCALE if others else np.float32(np.abs(exact).max() / 32767)
    operator = Operator(name, [feed(stored, SCALE, 0), *others], [Tensor("int16", (), scale, 0)], **options)
    np.testing.assert_allclose(load(write(operator), backend)(stored), exact / float(scale), rtol=0, atol=0.51)


@on_each_backend
@pytest.mark.parametrize(("name", "formula"), [("LOG", np.log), ("RSQRT", lambda x: x**-0.5)])
def test_a_steep_function_of_every_positive_value(name, formula, backend):
    stored = np.arange(1, 32768).astype(np.int16)
    assert_nearest(name, stored, formula(stored.astype(float) * float(SCALE)), backend)


@on_each_backend
@pytest.mark.parametrize(("options", "place"), PLACES.values(), ids=PLACES)
@pytest.mark.parametrize("size", [(37, 50), (3, 4)])
def test_bilinear_resize(size, options, place, backend):
    stored = np.random.default_rng(0).integers(-32768, 32768, (2, 5, 7, 3)).astype(np.int16)
    exact = formulas.resize(stored.astype(float) * float(SCALE), size, place)
    assert_nearest("RESIZE_BILINEAR", stored, exact, backend, np.int32(size), **options)
