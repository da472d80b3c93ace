"""Holding readings, and learning how long each source is usually silent."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from iobt_edge.kernels import Indices, Mask, Readings, Reals, lean_kernel

SILENCE = np.dtype(  # of one periodic sensor or channel
    [
        ("last", np.float64),  # when it was last heard, or NaN
        ("readings", np.int64),
        ("longest", np.float64),  # interval, among the readings of the present window
        ("longest_before", np.float64),  # in the window before
        ("outage", np.float64),  # its latest silence that was too long
        ("since_outage", np.int64),  # readings
    ]
)
REGULARITY = np.dtype(  # of one channel that may report regularly or on change
    [("last", np.float64), ("value", np.float64), ("interval", np.float64), ("score", np.int64)]
)

MAX_INTERVALS = 4.0  # usual intervals of silence after which a source has gone
WINDOW = 16  # readings
BURST = 4  # readings that may be one report, sent in parts or repeated
JITTER = 0.25  # of an interval, within which a report is on time
REGULAR = 16  # the score from which a channel is regular. A report that is on time adds 1
REPEAT_SCORE = 4  # for one that also repeats its value, as a report on change never would


@lean_kernel
def track_silence(
    clock: Reals,
    heard: Mask,
    limits: Reals,
    expected: Reals,
    silences: NDArray[Any],
    first_wait: float,
    min_wait: float,
    recent: Mask,
) -> None:
    """Set `recent` by frame and source, wherever the source has not been silent for too long.

    The usual interval is the longest of the last 16 to 32, which suits jittery sources. At first it
    is at least the `expected` one. A longer silence is an outage and teaches nothing, unless two
    come in a row. A source's entry in `limits` replaces the learned wait, unless it is 0.
    """
    for frame in range(len(clock)):
        for source, past in enumerate(silences):
            silence, young = clock[frame] - past["last"], past["readings"] <= BURST
            usual = max(past["longest"], past["longest_before"], expected[source] * young)
            learned = max(MAX_INTERVALS * usual, min_wait) if usual > 0 else first_wait
            wait = limits[source] or learned
            recent[frame, source] = heard[frame, source] or silence <= wait
            if not heard[frame, source]:
                continue
            if silence > wait and not young:
                slowed = min(silence, past["outage"]) * (past["since_outage"] <= BURST)
                past["longest"] = max(past["longest"], slowed)
                past["outage"], past["since_outage"] = silence, 0
            elif silence > past["longest"]:
                past["longest"] = silence
            past["last"] = clock[frame]
            past["readings"] += 1
            past["since_outage"] += 1
            if past["readings"] % WINDOW == 0:
                past["longest_before"], past["longest"] = past["longest"], 0


@lean_kernel
def track_regularity(
    now: float, readings: Readings, columns: Indices, channels: NDArray[Any], stopped: Mask
) -> None:
    """Set `stopped` for each of `columns` that used to report regularly. `now` is in frames."""
    for column in columns:
        past, value = channels[column], readings[column]
        silence, interval = now - past["last"], past["interval"]
        overdue = silence > MAX_INTERVALS * interval
        stopped[column] = overdue and past["score"] >= REGULAR and np.isnan(value)
        if np.isnan(value):
            continue
        if interval > 0 and abs(silence - interval) <= JITTER * interval + 1:
            # A switch that flips is a report on change, however steady its pace.
            flipped = min(value, past["value"]) == 0 and max(value, past["value"]) == 1
            gain = REPEAT_SCORE if value == past["value"] else int(not flipped)
            past["score"] = min(past["score"] + gain, 2 * REGULAR)
        elif overdue or past["score"] < REPEAT_SCORE:
            past["interval"], past["score"] = silence if silence > 0 else 0, 0
        else:  # a message was lost, or we were cut off
            past["score"] -= REPEAT_SCORE
        past["last"], past["value"] = now, value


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
