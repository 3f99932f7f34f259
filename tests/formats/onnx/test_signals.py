"""Fourier transforms, against NumPy and onnxruntime."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from armrt import InputError
from support.models import normal
from support.onnx_writer import check, load, model_for, model_of


def parts_of(numbers):
    return np.stack([numbers.real, numbers.imag] if np.iscomplexobj(numbers) else [numbers], -1).astype(np.float32)


@pytest.mark.parametrize("length", [1, 2, 5, 8, 14])
@pytest.mark.parametrize(
    ("function", "attributes", "is_complex"),
    [
        (np.fft.fft, "", False),
        (np.fft.fft, "", True),
        (np.fft.rfft, ", onesided=1", False),
        (np.fft.ifft, ", inverse=1", False),
        (np.fft.ifft, ", inverse=1", True),
        (np.fft.irfft, ", inverse=1, onesided=1", True),
    ],
)
def test_transforms_crop_or_pad_to_their_length(function, attributes, is_complex, length):
    numbers = normal(2, 6, 3) + (1j * normal(2, 6, 3, seed=1) if is_complex else 0)
    x = parts_of(numbers)
    model = load(model_for(f"y = DFT<axis=1{attributes}>(x, n)", {"x": x}, n=np.int64(length)), "cpu")
    assert_allclose(model(x), parts_of(function(numbers, length, axis=1)), atol=1e-5)


@pytest.mark.parametrize("window", ["HannWindow", "HammingWindow<periodic=0>", "BlackmanWindow"])
@pytest.mark.parametrize(("length", "step", "last_axis"), [(16, 4, ()), (20, 8, (1,)), (7, 9, (1,))])
def test_spectrograms_of_signals_of_any_length(window, length, step, last_axis):
    model = model_of(
        f"""(float[b, n{", 1" * len(last_axis)}] x) => (float[b, f, k, 2] y)
        {{ w = {window}(size) y = STFT(x, step, w) }}""",
        size=np.int64(length),
        step=np.int64(step),
    )
    loaded = check(model, *({"x": normal(2, samples, *last_axis)} for samples in (length, 50, 67)))
    with pytest.raises(InputError, match="5 samples hold no frames"):
        loaded(normal(2, 5, *last_axis))
