"""Finds one fused multiply-add of floats that requantizes exactly as the documented integer formula does.

A sum that starts from the bits of a float between 2^23 and 2^24 is still a float, larger by that sum. Scaled and added
to a number near 1.5 * 2^23, it is rounded to a whole number, which lands in the low bits. That takes half the time of
a rounding multiply of integers.

The addend is a whole number, so what is left of `start * scale` offsets every result a little, and the scale has only
24 bits. But a channel has at most 255 thresholds, where its output steps up. The start is chosen for an offset that
moves none of them, and each is then checked. All the arithmetic here is exact in float64.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from armrt.ir.tensor import FLOAT32, INT32, Array

_ROUNDER = 1.5 * 2**23
_MOST_STEPS = 12
_CHANNELS_AT_ONCE = 64  # whose thresholds stay in cache


class FloatForm(NamedTuple):
    """For each channel, the int32 words of a `requantizing_block` and its addends, and whether they can be used."""

    starts: Array
    multipliers: Array
    addends: Array
    is_exact: Array


def _bits(numbers: Array) -> Array:
    return numbers.astype(FLOAT32).view(INT32)


def _allowed_offsets(scales: Array, rounded: Array, zero_point: int) -> tuple[Array, Array]:
    """The open interval of offsets with which the `rounded` scales have the same thresholds as the true ones."""
    halves, lowest, highest = np.arange(-127.5, 127) - zero_point, [], []
    for first in range(0, len(scales), _CHANNELS_AT_ONCE):
        part = slice(first, first + _CHANNELS_AT_ONCE)
        margins = halves / scales[part, None]
        np.ceil(margins, out=margins)
        margins *= rounded[part, None]
        margins -= halves
        lowest.append(margins.min(1))
        highest.append(margins.max(1))
    return -np.concatenate(lowest), rounded - np.concatenate(highest)


def _cancelling(error: Array, tolerance: Array, scales: Array, slack: Array) -> Array:
    """Whole numbers within the slack whose multiples of the scales cancel an error, but for a whole number.

    Euclid's algorithm gives ever longer moves that change the error ever less, and each is made as often as helps.
    """
    total, error = np.zeros_like(error), error - np.rint(error)
    move, change, last_move, last_change = total + 1, scales, total, total + 1
    for _ in range(_MOST_STEPS):
        inverse = 1 / np.where(change, change, np.inf)
        times = np.rint(error * inverse)
        times *= abs(total - times * move) <= slack
        total, error = total - times * move, error - times * change
        if ((abs(error) < tolerance) | (abs(move) > slack) | (change == 0)).all():
            break
        times = np.rint(last_change * inverse)
        move, change, last_move, last_change = last_move - times * move, last_change - times * change, move, change
    return total


def float_form(scales: Array, bias: Array, lowest: Array, highest: Array, zero_point: int) -> FloatForm:
    """For `floor((sum + bias) * scales + 1/2) + zero_point`, saturated, with sums from `lowest` to `highest`.

    The scales are multiples of 2^-31.
    """
    least, most = (np.floor((sums + bias) * scales + 0.5) + zero_point for sums in (lowest, highest))
    is_constant = np.clip(least, -128, 127) == np.clip(most, -128, 127)
    scales = np.where(is_constant, 1, scales)
    rounded = scales.astype(FLOAT32).astype(np.float64)
    above, below = _allowed_offsets(scales, rounded, zero_point)

    middle, slack = _ROUNDER - (lowest + highest) // 2, 2**22 - 2 - (highest - lowest) // 2
    error = (middle - bias) * rounded - (above + below) / 2
    starts = middle + _cancelling(error, (below - above) / 2, rounded, slack)
    excess = (starts - bias) * rounded
    whole = np.rint(excess)
    is_exact = (above < excess - whole) & (excess - whole < below) & (scales <= 1) & (np.maximum(-least, most) < 32767)

    addends = _ROUNDER + np.where(is_constant, np.clip(least, -128, 127), zero_point - whole)
    is_usable = (is_exact | is_constant) & (slack >= 0) & (addends != 0)  # an addend of 0 marks an integer block
    return FloatForm(_bits(starts), _bits(rounded * ~is_constant), _bits(addends), is_usable)
