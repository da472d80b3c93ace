"""Features across a bundle of one sensor's channels. `spans` is as in `statistics.py`."""

import math

from iobt_edge.kernels import Indices, Readings, Reals, inner_kernel, lean_kernel


@inner_kernel
def _align(clock: Reals, times: Reals, values: Readings, out: Reals) -> None:
    """Resample a channel at the times in `clock` by holding its latest value.

    Its first value fills earlier times, and an empty channel gives 0. Equal times pair up in order.
    """
    sample = 0
    for point in range(len(clock)):
        now = clock[point]
        if point and sample + 1 < len(times) and times[sample + 1] <= now:
            sample += 1
        while sample + 1 < len(times) and times[sample] < now and times[sample + 1] <= now:
            sample += 1
        out[point] = values[sample] if len(values) else 0.0


@inner_kernel
def _centre(series: Reals, count: int) -> float:
    """Subtract the mean and return it. Summing relative to the first keeps a constant exact."""
    first, total = series[0], 0.0
    for point in range(count):
        total += series[point] - first
    mean = first + total / count
    for point in range(count):
        series[point] -= mean
    return float(mean)


@inner_kernel
def _mean_product(one: Reals, other: Reals, count: int) -> float:
    total = 0.0
    for point in range(count):
        total += one[point] * other[point]
    return total / count


@lean_kernel
def cross_features(
    times: tuple[Reals, ...],
    values: tuple[Readings, ...],
    spans: Indices,
    aligned: Reals,
    magnitudes: Reals,
    covariances: Reals,
) -> None:
    """Compute the mean and standard deviation of the Euclidean norm, and the covariance matrix.

    `spans` is indexed by channel first. All channels are resampled at the first channel's times.
    `aligned` is scratch for one window of each channel and one of the norm.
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
        for point in range(count):
            squares = 0.0
            for channel in range(channels):
                squares += aligned[channel, point] ** 2
            magnitude[point] = math.sqrt(squares)
        magnitudes[row, 0] = _centre(magnitude, count)
        magnitudes[row, 1] = math.sqrt(_mean_product(magnitude, magnitude, count))
        for channel in range(channels):
            _centre(aligned[channel], count)
            for other in range(channel + 1):
                covariance = _mean_product(aligned[channel], aligned[other], count)
                covariances[row, channel, other] = covariances[row, other, channel] = covariance
