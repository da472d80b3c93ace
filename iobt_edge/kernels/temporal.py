"""Running statistics of each channel's past, with weights that halve over given spans of time."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from iobt_edge.kernels import Indices, Readings, Reals, inlined_kernel, lean_kernel

MEAN, SPREAD, TREND, CHANGES, SINCE_CHANGE, LAG = range(6)
MAX_SPANS, MAX_LAG = 12, 19
MAX_SINCE_CHANGE = 12 * 3600.0  # seconds; also its value until a change has been seen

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


@inlined_kernel
def _take(past: Any, time: float, value: float, unseen: int, decays: Reals) -> None:
    """`unseen` counts changes since the last frame that this reading does not show."""
    readings, first = past.readings, np.isnan(past["time"])
    changes = unseen + (value != readings[0] and not first)
    for lag in range(MAX_LAG, 0, -1):
        readings[lag] = value if first else readings[lag - 1]
    if time < past["time"]:  # the clock was set back during a restart
        past["changed_at"] += time - past["time"]
    readings[0], past["time"] = value, time
    if changes or first:
        past["changed_at"] = time if changes else -np.inf
    weights, means, variances = past.weight, past.mean, past.variance
    for span, decay in enumerate(decays):
        weight = weights[span] = 1 + decay * weights[span]
        step = value - means[span]
        means[span] += step / weight
        variances[span] = (1 - 1 / weight) * (variances[span] + step**2 / weight)
        past.changes[span] = changes + decay * past.changes[span]


@inlined_kernel
def _statistic(past: Any, statistic: int, place: int) -> float:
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


@lean_kernel
def advance_pasts(
    pasts: NDArray[Any],
    times: Reals,
    values: Readings,
    unseen: Indices,
    spans: Reals,
    decays: Reals,
    features: Indices,
    out: Readings,
) -> None:
    """Add frames to each channel's past, and write the features of each frame to `out`.

    `values` and `unseen` are by frame and channel. A row of `features` has a channel, a statistic,
    and the place of its span or its lag in frames. `decays` is scratch, as long as `spans`.
    """
    elapsed = np.nan  # for which the decays were last worked out
    for frame, time in enumerate(times):
        for channel, past in enumerate(pasts):
            value = values[frame, channel]
            if np.isnan(value):
                continue
            gap = time - past["time"] if time > past["time"] else 0.0
            if gap != elapsed:
                elapsed = gap
                for span in range(len(spans)):
                    decays[span] = np.exp2(-gap / spans[span])
            _take(past, time, value, unseen[frame, channel], decays)
        for feature in range(len(features)):
            source, statistic = features[feature, 0], features[feature, 1]
            out[frame, feature] = _statistic(pasts[source], statistic, features[feature, 2])
            if np.isnan(values[frame, source]):
                out[frame, feature] = np.nan
