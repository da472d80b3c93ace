"""Holding readings, and learning how long each source is usually silent."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from iobt_edge.kernels import Indices, Mask, Readings, Reals, lean_kernel

# Of one sensor or channel: when it was last heard, and its longest recent interval. NaN if unknown.
SILENCE = np.dtype([("last", np.float64), ("usual", np.float64)])

MAX_INTERVALS = 4.0  # usual intervals of silence after which a source has gone
DECAY = 1 / 32  # per reading: how fast the usual interval forgets a long one


@lean_kernel
def track_silence(
    clock: Reals,
    heard: Mask,
    limits: Reals,
    silences: NDArray[Any],
    first_wait: float,
    min_wait: float,
    recent: Mask,
) -> None:
    """Set `recent` by frame and source, wherever the source has not been silent for too long.

    The wait follows the longest recent interval, not the mean, which suits jittery and bursty
    sources. A source's entry in `limits` replaces the learned wait, unless it is 0.
    """
    for frame in range(len(clock)):
        for source, past in enumerate(silences):
            silence, usual = clock[frame] - past["last"], past["usual"]
            learned = max(MAX_INTERVALS * usual, min_wait) if usual > 0 else first_wait
            wait = limits[source] or learned
            recent[frame, source] = heard[frame, source] or silence <= wait
            if heard[frame, source]:
                past["last"] = clock[frame]
            if heard[frame, source] and not np.isnan(silence):
                interval = wait if silence > wait else silence  # an outage is not an interval
                decayed = usual + DECAY * (interval - usual)
                past["usual"] = decayed if decayed > interval else interval


@lean_kernel
def hold_last(readings: Readings, current: Mask, held: Readings, values: Readings) -> None:
    """Write each column's latest reading into the frames where it is `current`, and else NaN."""
    for frame in range(len(readings)):
        for column in range(len(held)):
            if not np.isnan(readings[frame, column]):
                held[column] = readings[frame, column]
            values[frame, column] = held[column] if current[frame, column] else np.nan


@lean_kernel
def note_first_and_last(clock: Reals, fresh: Mask, times: Reals) -> None:
    """Update `times`, which has when each column was first and last fresh, or NaN."""
    for column in range(len(times)):
        first, last = 0, len(clock) - 1
        while last >= 0 and not fresh[last, column]:
            last -= 1
        if last >= 0:
            while np.isnan(times[column, 0]):
                times[column, 0] = clock[first] if fresh[first, column] else np.nan
                first += 1
            times[column, 1] = clock[last]


@lean_kernel
def any_by_sensor(mask: Mask, owners: Indices, result: Mask) -> None:
    """Set `result` for each frame and sensor where `mask` is set in any of its columns."""
    for frame in range(len(mask)):
        for column, sensor in enumerate(owners):
            if mask[frame, column]:
                result[frame, np.uint64(sensor)] = True


@lean_kernel
def scatter(values: Reals, columns: Indices, limit: float, readings: Readings) -> None:
    """Put the `values` that are within the limit into their `columns`, skipping any that is -1."""
    for frame in range(len(values)):
        for place, column in enumerate(columns):
            if column >= 0 and abs(values[frame, place]) <= limit:
                readings[frame, np.uint64(column)] = values[frame, place]
