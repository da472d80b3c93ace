"""Features of one channel over windows of its samples.

A row of `spans` is a window's first sample and the one after its last. Each kernel writes a row of
`out` for each window that is not empty. Sums are in 64 bits, which hold a reading's fourth power.
"""

import math

from iobt_edge.kernels import Indices, Readings, Reals, inner_kernel, lean_kernel

WATCHED = ("mean", "std")
STATISTICS = ("min", "max", "rms", "skew", "kurtosis", "step", "last")
OCTAVES = tuple(f"octave{number}" for number in range(1, 7))


@inner_kernel
def mean_of(values: Readings, start: int, stop: int) -> float:
    total = 0.0
    for sample in range(start, stop):
        total += values[sample]
    return total / (stop - start)


@lean_kernel
def watch(values: Readings, spans: Indices, out: Reals) -> None:
    """The `WATCHED` features."""
    for row in range(len(spans)):
        start, stop = spans[row, 0], spans[row, 1]
        if start == stop:
            continue
        mean, squares = mean_of(values, start, stop), 0.0
        for sample in range(start, stop):
            squares += (values[sample] - mean) ** 2
        out[row, 0], out[row, 1] = mean, math.sqrt(squares / (stop - start))


@lean_kernel
def describe(values: Readings, spans: Indices, out: Reals) -> None:
    """The `STATISTICS`. A constant has no skew and no excess kurtosis."""
    for row in range(len(spans)):
        start, stop = spans[row, 0], spans[row, 1]
        if start == stop:
            continue
        mean, count = mean_of(values, start, stop), stop - start
        second = third = fourth = travel = 0.0
        low = high = last = 1.0 * values[start]
        for sample in range(start, stop):
            value = 1.0 * values[sample]
            square = (value - mean) ** 2
            second += square
            third += square * (value - mean)
            fourth += square * square
            travel += abs(value - last)
            low, high, last = min(low, value), max(high, value), value
        variance = second / count
        out[row, 0], out[row, 1] = low, high
        out[row, 2] = math.sqrt(variance + mean * mean)
        out[row, 3] = third / (second * math.sqrt(variance)) if variance else 0.0
        out[row, 4] = fourth / (second * variance) - 3 if variance else 0.0
        out[row, 5] = travel / max(count - 1, 1)
        out[row, 6] = last


@lean_kernel
def filter_octaves(values: Readings, spans: Indices, smooth: Reals, out: Reals) -> None:
    """The RMS of each output of an undecimated Haar filter bank, from the highest octave down.

    An octave whose filter is longer than the window is 0. `smooth` is room for a window.
    """
    for row in range(len(spans)):
        start, count = spans[row, 0], spans[row, 1] - spans[row, 0]
        if not count:
            continue
        for sample in range(count):
            smooth[sample] = values[start + sample]
        for octave in range(out.shape[1]):
            reach, squares = 1 << octave, 0.0
            count -= reach
            for sample in range(count):
                early, late = smooth[sample], smooth[sample + reach]
                squares += ((late - early) / 2) ** 2
                smooth[sample] = (late + early) / 2
            out[row, octave] = math.sqrt(squares / max(count, 1))
