"""Running statistics of each channel's past, with weights that halve over given spans of time."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from iobt_edge.durations import DAY, HOUR
from iobt_edge.kernels import Indices, Readings, Reals, inlined_kernel, inner_kernel, lean_kernel

MEAN, SPREAD, TREND, CHANGES, SINCE_CHANGE, LAG = range(6)
MAX_SPANS, MAX_LAG = 12, 19
MAX_SINCE_CHANGE = 12 * 3600.0  # seconds; also its value until a change has been seen
FIRST_WEEKDAY = 3  # 1 January 1970 was a Thursday, and Monday is 0

PAST = np.dtype(  # of one channel
    [
        ("time", np.float64),  # of its last reading; NaN if there has been none
        ("changed_at", np.float64),
        ("readings", np.float32, MAX_LAG + 1),  # the latest first
        ("weight", np.float64, MAX_SPANS),
        ("mean", np.float64, MAX_SPANS),
        ("variance", np.float64, MAX_SPANS),
        ("changes", np.float64, MAX_SPANS),
    ],
    align=True,
)
BY_SPAN = ("weight", "mean", "variance", "changes")  # the fields with an entry for each span
LANES = 4  # spans that one vector holds


def new_decays(spans: Reals) -> Reals:
    """Scratch for `advance_pasts`. It is padded, since whole vectors take half as long."""
    return np.zeros(-(-len(spans) // LANES) * LANES)


@inlined_kernel
def _take(past: Any, time: float, value: float, unseen: int, decays: Reals) -> None:
    """`unseen` counts changes since the last frame that this reading does not show."""
    readings, first = past.readings, np.isnan(past["time"])
    changes = unseen + (value != readings[0] and not first)
    if first:
        readings[:] = value
    for lag in range(MAX_LAG, 0, -1):
        readings[lag] = readings[lag - 1]
    if time < past["time"]:  # the clock was set back during a restart
        past["changed_at"] += time - past["time"]
    readings[0], past["time"] = value, time
    if changes or first:
        past["changed_at"] = time if changes else -np.inf
    weights, means, variances, counts = past.weight, past.mean, past.variance, past.changes
    for span in range(len(decays)):
        decay = decays[span]
        weight = weights[span] = 1 + decay * weights[span]
        share, step = 1 / weight, value - means[span]
        means[span] += share * step
        variances[span] = (1 - share) * (variances[span] + share * step**2)
        counts[span] = changes + decay * counts[span]


@inlined_kernel
def _statistic(past: Any, statistic: int, place: Any) -> float:
    if statistic == MEAN:
        return float(past.mean[place])
    if statistic == SPREAD:
        return float(np.sqrt(past.variance[place]))
    if statistic == TREND:
        return float(past.readings[0] - past.mean[place])
    if statistic == CHANGES:
        return float(past.changes[place])
    if statistic == SINCE_CHANGE:
        return float(min(past["time"] - past["changed_at"], MAX_SINCE_CHANGE))
    return float(past.readings[place])


@inner_kernel
def _unseen_changes(past: Any, pulses: Any, value: float) -> int:
    """The changes within a frame that comparing it with the one before does not show.

    None count if the last reading is not the frame's, since that one has failed its checks.
    """
    if not pulses["count"] or pulses["last"] != value:
        return 0
    if np.isnan(past["time"]):
        return int(pulses["count"])
    before = past.readings[0]
    return int(pulses["count"] + (pulses["first"] != before) - (value != before))


@lean_kernel
def advance_pasts(
    channels: Indices,
    features: Indices,
    spans: Reals,
    decays: Reals,
    pasts: NDArray[Any],
    times: Reals,
    pulses: NDArray[Any],
    values: Readings,
) -> None:
    """Add frames to the past of each of the columns `channels`, and write the frames' features.

    A row of `features` has a column, the place of its channel, a statistic, and the place of its
    span or its lag in frames. `pulses` are of the first frame, by column, if it has any. `decays`
    is from `new_decays`.
    """
    elapsed = np.nan  # for which the decays were last worked out
    for frame, time in enumerate(times):
        row, any_missing = values[frame], False
        for place, column in enumerate(channels):
            past, value = pasts[place], row[np.uint64(column)]
            if np.isnan(value):
                any_missing = True
                continue
            gap = time - past["time"] if time > past["time"] else 0.0
            if gap != elapsed:
                elapsed = gap
                for span in range(len(spans)):
                    decays[span] = np.exp2(-gap / spans[span])
            has_pulses = not frame and column < len(pulses)
            unseen = _unseen_changes(past, pulses[column], value) if has_pulses else 0
            _take(past, time, value, unseen, decays)
        for feature in range(len(features)):
            past, which = pasts[np.uint64(features[feature, 1])], np.uint64(features[feature, 3])
            row[np.uint64(features[feature, 0])] = _statistic(past, features[feature, 2], which)
        for feature in range(len(features) if any_missing else 0):
            if np.isnan(row[channels[features[feature, 1]]]):
                row[features[feature, 0]] = np.nan


@lean_kernel
def write_clock(local: Reals, channels: Indices, columns: Indices, values: Readings) -> None:
    """Write the hour and the weekday of each local time, in frames that have any reading."""
    for frame, time in enumerate(local):
        known = np.nan
        for channel in channels:
            if channel < values.shape[1] and not np.isnan(values[frame, channel]):
                known = time
                break
        days = np.floor(known / DAY)
        values[frame, columns[0]] = (known - days * DAY) / HOUR
        values[frame, columns[1]] = days + FIRST_WEEKDAY - 7 * np.floor((days + FIRST_WEEKDAY) / 7)
