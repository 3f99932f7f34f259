import numpy as np
import pytest

from armrt.ir.primitives import Conv, RealFft
from support.engines import Tensor, graph_of
from support.tensors import random_tensor


@pytest.mark.parametrize("shape", [(2,), (3, 4), (2, 3, 8), (5, 16), (3, 64), (2, 512), (4096,)], ids=str)
def test_real_fft(engine, shape):
    engine.check(RealFft(), random_tensor(shape), tolerance=1e-6)


def fourier_filters(length, signs):
    """The cosines and the sines under a window that is not symmetric, each with its sign, or left out for 0."""
    angles = 2 * np.pi * np.outer(np.arange(length // 2 + 1), np.arange(length)) / length
    waves = [sign * wave(angles) for sign, wave in zip(signs, (np.cos, np.sin), strict=True) if sign]
    window = (np.hanning(length) + np.linspace(0.1, 0.3, length)).astype(np.float32)
    return np.concatenate(waves).astype(np.float32) * window


def uses_fft(engine, op, *operands):
    engine.check(op, *operands)
    return any(step.kernel.startswith("fft") for step in engine.compile(graph_of(op, *operands)[0]).placement)


@pytest.mark.parametrize("signs", [(1, -1), (1, 1), (-1, 1), (1, 0), (0, 1), (0, -1)], ids=str)
@pytest.mark.parametrize(("hop", "pads"), [(128, (0, 0)), (80, (128, 128)), (301, (3, 0))])
def test_a_convolution_with_a_fourier_basis_becomes_an_fft(cpu_engine, signs, hop, pads):
    filters = fourier_filters(256, signs)
    weights, bias = Tensor(filters[..., None], is_constant=True), random_tensor(filters.shape[:1]).array
    assert uses_fft(cpu_engine, Conv((hop,), (1,), (pads,)), random_tensor((2, 700, 1)), weights, bias)


@pytest.mark.parametrize("order", [1, -1])
def test_a_fourier_basis_along_either_axis_of_an_image(cpu_engine, order):
    weights = Tensor(fourier_filters(128, (1, -1)).reshape(130, *(128, 1)[::order], 1), is_constant=True)
    op = Conv((32, 1)[::order], (1, 1), ((0, 0), (0, 0)))
    assert uses_fft(cpu_engine, op, random_tensor((1, *(200, 1)[::order], 1)), weights)
    assert not uses_fft(cpu_engine, op, random_tensor((1, *(200, 2)[::order], 1)), weights)


@pytest.mark.parametrize("changed", [(7, 50), (100, 50), slice(65, None)], ids=str)
def test_a_basis_that_training_has_moved_stays_a_convolution(cpu_engine, changed):
    filters = fourier_filters(128, (1, -1))
    filters[changed] *= 1.0001
    weights = Tensor(filters[..., None], is_constant=True)
    assert not uses_fft(cpu_engine, Conv((64,), (1,), ((0, 0),)), random_tensor((1, 256, 1)), weights)
