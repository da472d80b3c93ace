"""Holding readings, and learning how long each source is usually silent."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from iobt_edge.kernels import (
    Indices,
    Mask,
    Readings,
    Reals,
    inlined_kernel,
    inner_kernel,
    lean_kernel,
)
from iobt_edge.kernels.framing import with_owner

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
HELD_SENSOR = np.dtype(
    [
        ("awaited_until", np.float64),  # the frame, if it was present before a restart
        ("too_old_at", np.float64),  # the time from which its saved values may not be held
        ("is_recent", np.bool_),  # it has not been silent for too long
    ],
    align=True,
)

MAX_INTERVALS = 4.0  # usual intervals of silence after which a source has gone
WINDOW = 16  # readings
BURST = 4  # readings that may be one report, sent in parts or repeated
JITTER = 0.25  # of an interval, within which a report is on time
REGULAR = 16  # the score from which a channel is regular. A report that is on time adds 1
REPEAT_SCORE = 4  # for one that also repeats its value, as a report on change never would
FIRST_WAIT = 60  # frames to wait for a sensor whose interval is not known
MIN_WAIT = 0.5  # seconds: a network may stall this long, however fast the sensor is


@inlined_kernel
def _is_recent(
    past: Any, now: float, heard: bool, limit: float, expected: float, period: float, unit: float
) -> bool:
    """Whether a source has not been silent for too long. Its times are in `unit` seconds.

    The usual interval is the longest of the last 16 to 32, which suits jittery sources. At first it
    is at least the `expected` one. A longer silence is an outage and teaches nothing, unless two
    come in a row. A `limit` replaces the learned wait, unless it is 0.
    """
    silence, young = now - past["last"], past["readings"] <= BURST
    usual = max(past["longest"], past["longest_before"], expected * young)
    if limit:
        wait = limit
    elif usual > 0:
        wait = max(MAX_INTERVALS * usual, MIN_WAIT / unit)
    else:
        wait = max(FIRST_WAIT, MIN_WAIT / period) * (period / unit)
    if not heard:
        return bool(silence <= wait)
    if silence > wait and not young:
        slowed = min(silence, past["outage"]) * (past["since_outage"] <= BURST)
        past["longest"] = max(past["longest"], slowed)
        past["outage"], past["since_outage"] = silence, 0
    elif silence > past["longest"]:
        past["longest"] = silence
    past["last"] = now
    past["readings"] += 1
    past["since_outage"] += 1
    if past["readings"] % WINDOW == 0:
        past["longest_before"], past["longest"] = past["longest"], 0
    return True


@inner_kernel
def _has_stopped(past: Any, now: float, value: float) -> bool:
    """Whether a channel that used to report regularly no longer does. `now` is in frames."""
    silence, interval = now - past["last"], past["interval"]
    overdue = silence > MAX_INTERVALS * interval
    if np.isnan(value):
        return bool(overdue and past["score"] >= REGULAR)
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
    return False


@lean_kernel
def hold_last(
    times: Reals,
    listened: Reals,
    readings: Readings,
    renewed: Mask,
    lost: Mask,
    voided: Mask,
    retained: Readings,
    period: float,
    channels: Indices,
    owners: Indices,
    is_state: Mask,
    max_silence: Reals,
    intervals: Reals,
    separate_channels: Mask,
    held_sensors: NDArray[Any],
    sensor_silences: NDArray[Any],
    held: Readings,
    channel_silences: NDArray[Any],
    regularities: NDArray[Any],
    values: Readings,
    fresh: Mask,
    reported: Mask,
    alive: Mask,
) -> None:
    """Write the last four arrays for the `channels`. See `FrameBlock` and `HoldLast`.

    A sensor's silence is in frames of listening, a channel's in seconds.
    """
    for frame, time in enumerate(times):
        arrived, is_fresh, row = readings[frame], fresh[frame], values[frame]
        reported[frame] = False
        for channel in channels:
            column, number = with_owner(channel, owners)
            is_fresh[column] = not np.isnan(arrived[column]) and not lost[number]
            if is_fresh[column]:
                reported[frame, number] = True

        for place, sensor in enumerate(held_sensors):
            number = np.uint64(place)
            # From a periodic sensor, a message without readings counts for nothing.
            heard = reported[frame, number] or (renewed[number] and max_silence[number] > 0)
            silence, now = sensor_silences[number], listened[frame]
            limit, expected = max_silence[number] / period, intervals[number] / period
            sensor["is_recent"] = _is_recent(silence, now, heard, limit, expected, period, period)
            if lost[number]:
                sensor["is_recent"], silence["last"] = False, np.nan
            if heard or lost[number]:
                sensor["awaited_until"] = -np.inf
            # One that reports on change is alive only if it has a value, which is found below.
            periodic = sensor["is_recent"] and not max_silence[number]
            alive[frame, number] = periodic or now <= sensor["awaited_until"]

        for channel in channels:
            column, number = with_owner(channel, owners)
            sensor, silence = held_sensors[number], channel_silences[column]
            reading = arrived[column]
            heard, limit = is_fresh[column], np.inf if max_silence[number] else 0.0
            current = _is_recent(silence, time, heard, limit, intervals[number], period, 1.0)
            current &= sensor["is_recent"]
            if separate_channels[number] and not is_state[column]:
                current &= not _has_stopped(regularities[column], listened[frame], reading)
            if (limit or lost[number]) and (voided[column] or not current):
                current, silence["last"] = False, np.nan
            if time > sensor["too_old_at"]:
                held[column] = np.nan
            if not np.isnan(reading):
                held[column] = reading
            elif current and not np.isnan(retained[column]) and retained[column] != held[column]:
                held[column], is_fresh[column] = retained[column], True
            row[column] = held[column] if current else np.nan
            if not np.isnan(row[column]):
                alive[frame, number] = True
        for sensor in held_sensors:
            sensor["too_old_at"] = np.inf


@lean_kernel
def note_first_and_last(
    listened: Reals, period: float, fresh: Mask, channels: Indices, times: Reals
) -> None:
    """Update `times`, which has when each column was first and last fresh, or NaN."""
    for column in channels:
        first, last = 0, len(listened) - 1
        while last >= 0 and not fresh[last, column]:
            last -= 1
        if last >= 0:
            while np.isnan(times[column, 0]):
                times[column, 0] = listened[first] * period if fresh[first, column] else np.nan
                first += 1
            times[column, 1] = listened[last] * period
