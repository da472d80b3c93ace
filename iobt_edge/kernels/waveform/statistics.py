"""Time-domain features of one channel, over windows of its samples.

Each row of `spans` is one window, as a start and an exclusive stop index. A kernel writes a row of
`out` for each window that is not empty. Sums use 64-bit floats, so fourth powers do not overflow.
"""

import math

from iobt_edge.kernels import Indices, Readings, Reals, inner_kernel, lean_kernel

BASIC = ("mean", "std")
STATISTICS = ("min", "max", "rms", "skew", "kurtosis", "step", "last")
OCTAVES = tuple(f"octave{number}" for number in range(1, 7))


@inner_kernel
def mean_of(values: Readings, start: int, stop: int) -> float:
    total = 0.0
    for sample in range(start, stop):
        total += values[sample]
    return total / (stop - start)


@lean_kernel
def mean_and_std(values: Readings, spans: Indices, out: Reals) -> None:
    """Compute the `BASIC` features, which every windowed channel has."""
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
    """Compute the `STATISTICS`. The skew and excess kurtosis of a constant are set to 0."""
    for row in range(len(spans)):
        start, stop = spans[row, 0], spans[row, 1]
        if start == stop:
            continue
        mean, count = mean_of(values, start, stop), stop - start
        second = third = fourth = total_step = 0.0
        low = high = last = 1.0 * values[start]
        for sample in range(start, stop):
            value = 1.0 * values[sample]
            square = (value - mean) ** 2
            second += square
            third += square * (value - mean)
            fourth += square * square
            total_step += abs(value - last)
            low, high, last = min(low, value), max(high, value), value
        variance = second / count
        out[row, 0], out[row, 1] = low, high
        out[row, 2] = math.sqrt(variance + mean * mean)
        out[row, 3] = third / (second * math.sqrt(variance)) if variance else 0.0
        out[row, 4] = fourth / (second * variance) - 3 if variance else 0.0
        out[row, 5] = total_step / max(count - 1, 1)
        out[row, 6] = last


@lean_kernel
def filter_octaves(values: Readings, spans: Indices, smooth: Reals, out: Reals) -> None:
    """The RMS of each output of an undecimated Haar filter bank, from the highest octave down.

    An octave whose filter is longer than the window is 0. `smooth` is scratch for one window.
    """
    for row in range(len(spans)):
        start, count = spans[row, 0], spans[row, 1] - spans[row, 0]
        if not count:
            continue
        for sample in range(count):
            smooth[sample] = values[start + sample]
        for octave in range(out.shape[1]):
            lag, squares = 1 << octave, 0.0
            count -= lag
            for sample in range(count):
                early, late = smooth[sample], smooth[sample + lag]
                squares += ((late - early) / 2) ** 2
                smooth[sample] = (late + early) / 2
            out[row, octave] = math.sqrt(squares / max(count, 1))
