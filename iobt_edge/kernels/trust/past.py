"""Statistics of the site's past, for fitting the detector. Arrays are by channel and frame."""

from typing import Any

import numpy as np

from iobt_edge.kernels import Indices, Mask, Readings, Reals, inner_kernel, lean_kernel

TRIM = 0.01  # of a channel's readings at each end, that do not count towards its deviation
MAX_PAST_Z = 8.0  # at which past readings are clipped, so that one outlier cannot set a record


@inner_kernel
def _count_changes(series: Readings) -> int:
    changes = 0
    for frame in range(len(series) - 1):
        changes += abs(series[frame + 1] - series[frame]) > 0
    return changes


@inner_kernel
def _winsorised_moments(ordered: Readings, count: int) -> tuple[float, float]:
    """The mean and deviation of the first `count` values, after clipping the ends."""
    trimmed = int(TRIM * count)
    low, high = ordered[trimmed], ordered[count - 1 - trimmed]
    if low == high:
        low, high = ordered[0], ordered[count - 1]
    total = squares = 0.0
    for place in range(count):
        total += min(max(ordered[place], low), high)
    for place in range(count):
        difference = min(max(ordered[place], low), high) - total / count
        squares += difference * difference
    return total / count, np.sqrt(squares / count)


@inner_kernel
def z_score(value: Any, centre: float, deviation: float, limit: float) -> float:
    """NaN stays NaN."""
    score: float = (value - centre) / deviation
    return limit if score > limit else -limit if score < -limit else score


@lean_kernel
def standardise(
    past: Readings,
    ordered: Readings,
    counts: Indices,
    centres: Reals,
    deviations: Reals,
    changes: Indices,
    distinct: Indices,
) -> None:
    """Turn `past` into z-scores. `ordered` is a sorted copy, with `counts` values that are not NaN.

    Also write how often each channel `changes`, and how many `distinct` values it takes.
    """
    for channel in range(len(past)):
        series = past[channel]
        centre, deviation = _winsorised_moments(ordered[channel], counts[channel])
        centres[channel], deviations[channel] = centre, deviation
        changes[channel] = _count_changes(series)
        distinct[channel] = _count_changes(ordered[channel]) + 1
        for frame in range(len(series)):
            series[frame] = z_score(series[frame], centre, deviation, MAX_PAST_Z)


@inner_kernel
def _size(value: Any) -> float:
    return 0.0 if np.isnan(value) else np.float64(abs(value))


@lean_kernel
def worst_moving_means(series: Readings, length: int, worst: Reals) -> None:
    """Each channel's greatest mean absolute value over `length` frames, after its first frame.

    A missing value counts as 0.
    """
    for channel in range(len(series)):
        values, total, greatest = series[channel], 0.0, 0.0
        for frame in range(length):
            total += _size(values[frame])
        for frame in range(len(values) - length):
            total += _size(values[np.uint64(frame + length)]) - _size(values[frame])
            greatest = max(greatest, total)
        worst[channel] = greatest / length


@lean_kernel
def longest_rests(past: Readings, residuals: Readings, away: float, records: Indices) -> None:
    """By channel, the most frames that a value has lasted before it changed, and the most frames
    of one value in which the residual was beyond `away`."""
    for channel in range(len(past)):
        lasted = missed = longest = most_missed = 0
        for frame in range(past.shape[1] - 1):
            lasted, missed = lasted + 1, missed + (abs(residuals[channel, frame]) > away)
            if past[channel, frame + 1] != past[channel, frame]:
                longest, most_missed = max(longest, lasted), max(most_missed, missed)
                lasted = missed = 0
        records[channel, 0], records[channel, 1] = longest, most_missed


@inner_kernel
def _eliminate(source: Reals, pivot: int, target: Reals) -> None:
    """Subtract the multiple of one row that leaves another with 0 at the pivot."""
    factor = target[pivot] / source[pivot]
    for column in range(len(source)):
        target[column] -= factor * source[column]


@lean_kernel
def regress(precision: Reals, starts: Indices, peers: Mask) -> None:
    """Turn a precision matrix P into one whose product with z-scores gives each channel's residual
    from a regression on the `peers`. A peer's regression leaves out its own sensor.

    A block b of channels has the residuals P_bb⁻¹ (P z)_b given all others, and eliminating it
    leaves those others' precision. So the channels that are not peers go first, as one block. Then
    each sensor is a block, whose channels run from its entry in `starts` to the next. The method
    is Gauss-Jordan elimination.
    """
    for pivot in range(len(peers)):
        if not peers[pivot]:
            for row in range(len(peers)):
                if row != pivot:
                    _eliminate(precision[pivot], pivot, precision[row])
    for sensor in range(len(starts) - 1):
        for pivot in range(starts[sensor], starts[sensor + 1]):
            for row in range(starts[sensor], starts[sensor + 1]):
                if row != pivot and peers[pivot] and peers[row]:
                    _eliminate(precision[pivot], pivot, precision[row])
    for row in range(len(peers)):
        scale = 1 / precision[row, row]
        for column in range(len(peers)):
            precision[row, column] *= scale
