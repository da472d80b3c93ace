"""How long a silence may last, learned from the silences before it."""

import numpy as np

from iobt_edge.kernels import Indices, Mask, Readings, Reals, lean_kernel

PATIENCE = 4.0  # usual intervals of silence that still count as a gap
EASING = 1 / 32  # per reading: how fast the usual interval forgets a long one


@lean_kernel
def track_silence(
    clock: Reals,
    fresh: Mask,
    allowed: Reals,
    last: Reals,
    usual: Reals,
    first_patience: float,
    least: float,
    alive: Mask,
) -> None:
    """Mark each source as `alive` in the frames where it was heard recently enough to count on.

    `last` is when each source was last heard and `usual` its longest recent interval, both NaN
    until known. Following the longest interval, not the mean, suits jittery and bursty sources.
    A silence that is `allowed` replaces what is learned, unless it is 0.
    """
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


@lean_kernel
def bridge_gaps(readings: Readings, alive: Mask, held: Readings, values: Readings) -> None:
    """Each column's latest reading in each frame where it is `alive`, and NaN elsewhere."""
    for frame in range(len(readings)):
        for column in range(len(held)):
            if not np.isnan(readings[frame, column]):
                held[column] = readings[frame, column]
            values[frame, column] = held[column] if alive[frame, column] else np.nan


@lean_kernel
def any_by_sensor(mask: Mask, owners: Indices, result: Mask) -> None:
    """Set `result` for each frame and sensor where `mask` is set in any of its columns."""
    for frame in range(len(mask)):
        for column, sensor in enumerate(owners):
            if mask[frame, column]:
                result[frame, np.uint64(sensor)] = True


@lean_kernel
def spread(values: Reals, columns: Indices, limit: float, readings: Readings) -> None:
    """Put the `values` that are within the limit into their `columns`."""
    for frame in range(len(values)):
        for place, column in enumerate(columns):
            if abs(values[frame, place]) <= limit:
                readings[frame, np.uint64(column)] = values[frame, place]
