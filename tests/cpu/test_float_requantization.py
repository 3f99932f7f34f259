import numpy as np
import pytest

from armrt._kernels.requantizing import float_forms


def forms_of(scales, bias, reach, zero_point):
    channels = np.stack(np.broadcast_arrays(scales, bias, -reach, reach), -1, dtype=np.float64)
    return np.frombuffer(float_forms(channels.tobytes(), zero_point), np.int32).reshape(-1, 3)


@pytest.mark.parametrize("zero_point", [-128, 5])
def test_it_is_nearly_always_found_and_then_exact_for_every_sum(zero_point):
    rng, reach = np.random.default_rng(0), 30_000
    multipliers = np.rint(np.exp(rng.uniform(np.log(1e-4), 0, 100)) * 2**31).astype(np.int64)
    bias, sums = rng.integers(-2000, 2000, 100), np.arange(-reach, reach + 1)
    multipliers[:4] = 0, 1, 2**30, 2**31  # which give a constant, ties, and no rounding at all
    forms = forms_of(multipliers / 2**31, bias, reach, zero_point)
    found = np.flatnonzero(forms[:, 2])
    assert len(found) > 95
    for channel in found:
        start, scale, addend = forms[channel]
        floats = (start + sums).astype(np.int32).view(np.float32).astype(np.float64)
        fused = np.rint(floats * float(scale.view(np.float32)) + (float(addend.view(np.float32)) - 1.5 * 2**23))
        wanted = ((sums + bias[channel]) * multipliers[channel] + 2**30 >> 31) + zero_point
        np.testing.assert_array_equal(fused.clip(-128, 127), wanted.clip(-128, 127))


@pytest.mark.parametrize(("scale", "reach"), [(0.5 + 2.0**-20, 2**16), (2.0**-10 + 2.0**-30, 2**22), (1.25, 100)])
def test_results_past_16_bits_sums_past_23_and_scales_past_1_are_left_to_integers(scale, reach):
    assert not forms_of(scale, 0, reach, 0)[0, 2]
