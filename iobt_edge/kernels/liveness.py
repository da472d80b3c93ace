"""How long a silence may last, learned from the silences before it."""

import numpy as np

from iobt_edge.kernels import Indices, Mask, Readings, Reals, kernel, lean_kernel

PATIENCE = 4.0  # usual intervals of silence that still count as a gap
EASING = 1 / 32  # per reading: how fast the usual interval forgets a long one


@kernel
def track_silence(
    clock: Reals,
    fresh: Mask,
    allowed: Reals,
    last: Reals,
    usual: Reals,
    first_patience: float,
    least: float,
) -> Mask:
    """For each frame and source, whether the source was heard recently enough to count on.

    `last` is when each source was last heard and `usual` its longest recent interval, both NaN
    until known. Following the longest interval, not the mean, suits jittery and bursty sources.
    A silence that is `allowed` replaces what is learned, unless it is 0.
    """
    alive = np.empty(fresh.shape, np.bool_)
    for frame in range(len(clock)):
        for source in range(fresh.shape[1]):
            silence = clock[frame] - last[source]
            known = usual[source] > 0
            patience = max(PATIENCE * usual[source], least) if known else first_patience
            patience = allowed[source] or patience
            alive[frame, source] = fresh[frame, source] or silence <= patience
            if fresh[frame, source]:
                last[source] = clock[frame]
            if fresh[frame, source] and not np.isnan(silence):
                interval = patience if silence > patience else silence  # an outage is no habit
                eased = usual[source] + EASING * (interval - usual[source])
                usual[source] = eased if eased > interval else interval
    return alive


@kernel
def bridge_gaps(readings: Readings, alive: Mask, held: Readings) -> Readings:
    """Each column's latest reading in each frame where it is `alive`, and NaN elsewhere."""
    values = np.empty_like(readings)
    for frame in range(len(readings)):
        for column in range(len(held)):
            if not np.isnan(readings[frame, column]):
                held[column] = readings[frame, column]
            values[frame, column] = held[column] if alive[frame, column] else np.nan
    return values


@kernel
def any_by_sensor(mask: Mask, owners: Indices, sensors: int) -> Mask:
    """For each frame and sensor, whether `mask` is set in any of the sensor's columns."""
    result = np.zeros((len(mask), sensors), np.bool_)
    for frame in range(len(mask)):
        for column, sensor in enumerate(owners):
            result[frame, sensor] |= mask[frame, column]
    return result


@lean_kernel
def spread(values: Reals, columns: Indices, limit: float, readings: Readings) -> None:
    """Put the `values` that are within the limit into their `columns`."""
    for frame in range(len(values)):
        for place, column in enumerate(columns):
            if abs(values[frame, place]) <= limit:
                readings[frame, np.uint64(column)] = values[frame, place]
