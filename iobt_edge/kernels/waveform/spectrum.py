"""Features of a channel's power spectrum. `spans` and `out` are as in `statistics.py`."""

import math

import numpy as np
from numpy.typing import NDArray

from iobt_edge.kernels import Indices, Readings, Reals, inner_kernel, lean_kernel
from iobt_edge.kernels.waveform.statistics import mean_of

BANDS = 8
SPECTRAL = (*(f"band{number + 1}" for number in range(BANDS)), "dominant", "centroid", "entropy")

STEP_TOLERANCE = 0.05  # consecutive time steps that differ by less than this fraction are equal
MIN_STEP = 1e-6  # seconds: samples closer than this got their timestamps together

Spectrum = NDArray[np.complex128]


@inner_kernel
def _rate(times: Reals, start: int, stop: int, window: float) -> float:
    """Estimate the sample rate in Hz.

    If peak_share time steps equal the step before, only those count, so pauses between blocks are
    ignored. Otherwise all count, which suits samples that were timestamped on arrival.
    """
    steady, total, previous = 0, 0.0, 0.0
    for sample in range(start + 1, stop):
        step = times[sample] - times[sample - 1]
        if step > MIN_STEP and abs(step - previous) < STEP_TOLERANCE * step:
            steady, total = steady + 1, total + step
        previous = step
    count, length = stop - start, times[stop - 1] - times[start]
    if 2 * steady > count:
        return steady / total
    return (count - 1) / length if length > count * MIN_STEP else count / max(window, MIN_STEP)


@inner_kernel
def _fft(points: Spectrum, size: int) -> None:
    """In-place radix-2 FFT of the first `size` points. `size` is a power of two.

    Numba cannot call NumPy's FFT, and one Python call per window costs more than a short FFT does.
    """
    reversed_index = 0
    for point in range(1, size):
        bit = size >> 1
        while reversed_index & bit:
            reversed_index, bit = reversed_index ^ bit, bit >> 1
        reversed_index |= bit
        if point < reversed_index:
            points[point], points[reversed_index] = points[reversed_index], points[point]
    half = 1
    while half < size:
        rotation = complex(math.cos(math.pi / half), -math.sin(math.pi / half))
        for first in range(0, size, 2 * half):
            twiddle = 1 + 0j
            for point in range(first, first + half):
                even, odd = points[point], points[point + half] * twiddle
                points[point], points[point + half] = even + odd, even - odd
                twiddle *= rotation
        half *= 2


@inner_kernel
def _taper(values: Readings, start: int, stop: int, points: Spectrum) -> int:
    """Copy a window to `points`, centred, Hann-tapered and zero-padded. Return the padded size."""
    mean, count, size = mean_of(values, start, stop), stop - start, 2
    while size < count:
        size *= 2
    phase = 1 + 0j
    rotation = complex(math.cos(math.pi / count), math.sin(math.pi / count))
    for point in range(size):
        points[point] = (values[start + point] - mean) * phase.imag**2 if point < count else 0.0
        phase *= rotation
    return size


@lean_kernel
def spectral_features(
    times: Reals, values: Readings, spans: Indices, window: float, points: Spectrum, out: Reals
) -> None:
    """Compute the `SPECTRAL` features, all 0 for a constant. `points` is scratch for two windows.

    The bands are equally wide in log frequency, from one cycle per window to the Nyquist frequency,
    so they suit any sample rate.
    """
    for row in range(len(spans)):
        start, stop = spans[row, 0], spans[row, 1]
        if start == stop:
            continue
        size = _taper(values, start, stop, points)
        _fft(points, size)
        lines, total = size // 2, 0.0
        for line in range(1, lines + 1):
            total += points[line].real ** 2 + points[line].imag ** 2
        for feature in range(out.shape[1]):
            out[row, feature] = 0.0
        if not total:
            continue
        band_ratio = ((stop - start) / 2) ** (1 / BANDS)
        band, edge = 0, band_ratio * size / (stop - start)
        dominant, peak_share, centroid, entropy = 0, 0.0, 0.0, 0.0
        for line in range(1, lines + 1):
            share = (points[line].real ** 2 + points[line].imag ** 2) / total
            while band < BANDS - 1 and line > edge * (1 + 1e-9):  # on an edge: the lower band
                band, edge = band + 1, edge * band_ratio
            out[row, band] += share
            centroid += share * line
            entropy -= share * math.log(share) if share else 0.0
            if share > peak_share:
                dominant, peak_share = line, share
        hertz = _rate(times, start, stop, window) / size
        out[row, BANDS], out[row, BANDS + 1] = dominant * hertz, centroid * hertz
        out[row, BANDS + 2] = entropy / math.log(max(lines, 2))
