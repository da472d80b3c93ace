"""Features across a bundle of one sensor's channels. `spans` are as in `waves`."""

import math

from iobt_edge.kernels import Indices, Readings, Reals, inner_kernel, lean_kernel


@inner_kernel
def _align(clock: Reals, times: Reals, values: Readings, out: Reals) -> None:
    """A channel's value at each time of `clock`: its latest, or else its first, or else 0.

    Samples that share a time pair up in order.
    """
    sample = 0
    for moment in range(len(clock)):
        now = clock[moment]
        if moment and sample + 1 < len(times) and times[sample + 1] <= now:
            sample += 1
        while sample + 1 < len(times) and times[sample] < now and times[sample + 1] <= now:
            sample += 1
        out[moment] = values[sample] if len(values) else 0.0


@inner_kernel
def _centre(series: Reals, count: int) -> float:
    """Subtract the mean and return it. Summing from the first value leaves a constant exactly 0."""
    first, total = series[0], 0.0
    for moment in range(count):
        total += series[moment] - first
    mean = first + total / count
    for moment in range(count):
        series[moment] -= mean
    return float(mean)


@inner_kernel
def _mean_product(one: Reals, other: Reals, count: int) -> float:
    total = 0.0
    for moment in range(count):
        total += one[moment] * other[moment]
    return total / count


@lean_kernel
def relate(
    times: tuple[Reals, ...],
    values: tuple[Readings, ...],
    spans: Indices,
    aligned: Reals,
    magnitudes: Reals,
    covariances: Reals,
) -> None:
    """The mean and standard deviation of the bundle's magnitude, and its channels' covariances.

    `spans` is by channel, and all are read at the first one's times. `aligned` is room for a window
    of each channel and of the magnitude.
    """
    channels = len(spans)
    magnitude = aligned[channels]
    for row in range(spans.shape[1]):
        clock = times[0][spans[0, row, 0] : spans[0, row, 1]]
        count = len(clock)
        if not count:
            continue
        for channel in range(channels):
            start, stop = spans[channel, row, 0], spans[channel, row, 1]
            _align(clock, times[channel][start:stop], values[channel][start:stop], aligned[channel])
        for moment in range(count):
            squares = 0.0
            for channel in range(channels):
                squares += aligned[channel, moment] ** 2
            magnitude[moment] = math.sqrt(squares)
        magnitudes[row, 0] = _centre(magnitude, count)
        magnitudes[row, 1] = math.sqrt(_mean_product(magnitude, magnitude, count))
        for channel in range(channels):
            _centre(aligned[channel], count)
            for other in range(channel + 1):
                covariance = _mean_product(aligned[channel], aligned[other], count)
                covariances[row, channel, other] = covariances[row, other, channel] = covariance
