"""Features of a channel's power spectrum. `spans` and `out` are as in `waves`."""

import math

import numpy as np
from numpy.typing import NDArray

from iobt_edge.kernels import Indices, Readings, Reals, inner_kernel, lean_kernel
from iobt_edge.kernels.waveform.statistics import mean_of

BANDS = 8
SPECTRAL = (*(f"band{number + 1}" for number in range(BANDS)), "dominant", "centroid", "entropy")

STEADY = 0.05  # two steps that differ by less than this share of one are the same step
INSTANT = 1e-6  # seconds: samples closer than this were stamped together

Spectrum = NDArray[np.complex128]


@inner_kernel
def _rate(times: Reals, start: int, stop: int, window: float) -> float:
    """Samples a second: by the steady steps if most are, so that pauses between blocks do not
    count, and otherwise by all, which suits samples that were stamped as they arrived."""
    steady, total, previous = 0, 0.0, 0.0
    for sample in range(start + 1, stop):
        step = times[sample] - times[sample - 1]
        if step > INSTANT and abs(step - previous) < STEADY * step:
            steady, total = steady + 1, total + step
        previous = step
    count, length = stop - start, times[stop - 1] - times[start]
    if 2 * steady > count:
        return steady / total
    return (count - 1) / length if length > count * INSTANT else count / max(window, INSTANT)


@inner_kernel
def _transform(points: Spectrum, size: int) -> None:
    """The Fourier transform of the first `size` points, a power of two, in place.

    Numba cannot call NumPy's, and a call from Python for each window costs more than a short one.
    """
    mirror = 0
    for point in range(1, size):
        bit = size >> 1
        while mirror & bit:
            mirror, bit = mirror ^ bit, bit >> 1
        mirror |= bit
        if point < mirror:
            points[point], points[mirror] = points[mirror], points[point]
    half = 1
    while half < size:
        turn = complex(math.cos(math.pi / half), -math.sin(math.pi / half))
        for first in range(0, size, 2 * half):
            twiddle = 1 + 0j
            for point in range(first, first + half):
                even, odd = points[point], points[point + half] * twiddle
                points[point], points[point + half] = even + odd, even - odd
                twiddle *= turn
        half *= 2


@inner_kernel
def _taper(values: Readings, start: int, stop: int, points: Spectrum) -> int:
    """Put a window in `points` without its mean, under a Hann taper, and padded to a power of two,
    which is returned."""
    mean, count, size = mean_of(values, start, stop), stop - start, 2
    while size < count:
        size *= 2
    phase = 1 + 0j
    turn = complex(math.cos(math.pi / count), math.sin(math.pi / count))
    for point in range(size):
        points[point] = (values[start + point] - mean) * phase.imag**2 if point < count else 0.0
        phase *= turn
    return size


@lean_kernel
def analyse(
    times: Reals, values: Readings, spans: Indices, window: float, points: Spectrum, out: Reals
) -> None:
    """The `SPECTRAL` features, all 0 for a constant. `points` is room for twice a window.

    Bands are of equal width in log frequency, from one cycle a window up to half the rate, so that
    they suit any rate.
    """
    for row in range(len(spans)):
        start, stop = spans[row, 0], spans[row, 1]
        if start == stop:
            continue
        size = _taper(values, start, stop, points)
        _transform(points, size)
        lines, total = size // 2, 0.0
        for line in range(1, lines + 1):
            total += points[line].real ** 2 + points[line].imag ** 2
        for feature in range(out.shape[1]):
            out[row, feature] = 0.0
        if not total:
            continue
        widening = ((stop - start) / 2) ** (1 / BANDS)
        band, edge = 0, widening * size / (stop - start)
        dominant, most, centroid, entropy = 0, 0.0, 0.0, 0.0
        for line in range(1, lines + 1):
            share = (points[line].real ** 2 + points[line].imag ** 2) / total
            while band < BANDS - 1 and line > edge * (1 + 1e-9):  # on an edge: the lower band
                band, edge = band + 1, edge * widening
            out[row, band] += share
            centroid += share * line
            entropy -= share * math.log(share) if share else 0.0
            if share > most:
                dominant, most = line, share
        hertz = _rate(times, start, stop, window) / size
        out[row, BANDS], out[row, BANDS + 1] = dominant * hertz, centroid * hertz
        out[row, BANDS + 2] = entropy / math.log(max(lines, 2))
