"""Finds one fused multiply-add of floats that requantizes exactly as the documented integer formula does.

A sum that starts from the bits of a float between 2^23 and 2^24 is still a float, larger by that sum. Scaled and added
to a number near 1.5 * 2^23, it is rounded to a whole number, which lands in the low bits. That takes half the time of
a rounding multiply of integers.

The addend is a whole number, so what is left of `start * scale` offsets every result a little, and the scale has only
24 bits. But a channel has at most 255 thresholds, where its output steps up. The start is chosen for an offset that
moves none of them, and each is then checked. All the arithmetic here is exact in float64.
"""

from libc.math cimport INFINITY, fabs, floor, rint


cdef enum:
    MOST_STEPS = 12
    TOGETHER = 16  # channels, which the compiler puts in the lanes of vectors

cdef double ROUNDER = 1.5 * 2**23, DOUBLE_ROUNDER = 1.5 * 2.0**52


cdef struct Channels:
    double scale[TOGETHER]
    double rounded[TOGETHER]  # the scale as a float32
    double above[TOGETHER]  # the open interval of offsets with which both have the same thresholds
    double below[TOGETHER]


cdef struct Form:
    float start, multiplier, addend  # which is 0 if there is no such form


cdef void allow_offsets(Channels *channels, int zero_point) noexcept nogil:
    cdef double inverse[TOGETHER]
    cdef double least[TOGETHER]
    cdef double most[TOGETHER]
    cdef double half, threshold, margin, rounder = DOUBLE_ROUNDER
    cdef int step, i
    for i in range(TOGETHER):
        inverse[i], least[i], most[i] = 1 / channels.scale[i], INFINITY, -INFINITY
    for step in range(-127, 128):
        half = step - zero_point - 0.5
        for i in range(TOGETHER):
            threshold = half * inverse[i] + rounder - rounder
            threshold += 1.0 if threshold * channels.scale[i] < half else 0.0
            margin = threshold * channels.rounded[i] - half
            least[i], most[i] = min(margin, least[i]), max(margin, most[i])
    for i in range(TOGETHER):
        channels.above[i], channels.below[i] = -least[i], channels.rounded[i] - most[i]


cdef double cancelling(double error, double tolerance, double scale, double slack) noexcept nogil:
    """A whole number within the slack whose multiple of the scale cancels an error, but for a whole number.

    Euclid's algorithm gives ever longer moves that change the error ever less, and each is made as often as helps.
    """
    cdef double total = 0, move = 1, change = scale, last_move = 0, last_change = 1, times
    error -= rint(error)
    for _ in range(MOST_STEPS):
        if fabs(error) < tolerance or fabs(move) > slack or change == 0:
            break
        times = rint(error / change)
        if fabs(total - times * move) <= slack:
            total, error = total - times * move, error - times * change
        times = rint(last_change / change)
        move, change, last_move, last_change = last_move - times * move, last_change - times * change, move, change
    return total


cdef inline double saturated(double x) noexcept nogil:
    return min(max(x, -128.0), 127.0)


cdef Form form_of(const Channels *channels, int i, const double *given, int zero_point) noexcept nogil:
    cdef double scale = given[0], bias = given[1], lowest = given[2], highest = given[3]
    cdef double rounded = channels.rounded[i], above = channels.above[i], below = channels.below[i]
    cdef double least = floor((lowest + bias) * scale + 0.5) + zero_point
    cdef double most = floor((highest + bias) * scale + 0.5) + zero_point
    cdef double start = ROUNDER - floor((lowest + highest) / 2), slack = 2**22 - 2 - floor((highest - lowest) / 2)
    if slack >= 0 and saturated(least) == saturated(most):
        return Form(<float>start, 0, <float>(ROUNDER + saturated(least)))
    if slack < 0 or scale > 1 or max(-least, most) >= 32767:
        return Form(0, 0, 0)
    start += cancelling((start - bias) * rounded - (above + below) / 2, (below - above) / 2, rounded, slack)
    cdef double excess = (start - bias) * rounded, whole = rint(excess)
    if not above < excess - whole < below:
        return Form(0, 0, 0)
    return Form(<float>start, <float>rounded, <float>(ROUNDER + zero_point - whole))


def float_forms(bytes packed_channels, int zero_point):
    """For `floor((sum + bias) * scale + 1/2) + zero_point`, saturated, with a scale that is a multiple of 2^-31.

    A channel is four float64: its scale, its bias, and its lowest and highest sum. It gets three float32: a start, a
    multiplier, and an addend that is 0 if the channel has no exact form.
    """
    cdef const double *given = <const double *><const char *>packed_channels
    cdef Py_ssize_t index, count = len(packed_channels) // (4 * sizeof(double))
    cdef Channels channels
    cdef int i
    result = bytearray(count * sizeof(Form))
    cdef Form *forms = <Form *><char *>result
    for index in range(count):
        if index % TOGETHER == 0:
            for i in range(TOGETHER):
                channels.scale[i] = given[4 * min(index + i, count - 1)]
                channels.rounded[i] = <float>channels.scale[i]
            allow_offsets(&channels, zero_point)
        forms[index] = form_of(&channels, index % TOGETHER, given + 4 * index, zero_point)
    return result


include "weight_sums.pxi"
