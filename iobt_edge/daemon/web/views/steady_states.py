"""Finds stretches of history in which no channel changes, and measures how unlike two of them are.

Each channel is measured in its *tolerance*: the change that is more than its noise, and more than a
small part of its range.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from iobt_edge.history.series import MEAN, Series
from iobt_edge.kernels import Indices, Mask, Readings, Reals

NOISE_TOLERANCE = 6.0  # median steps between neighbouring points, which is about as many sigma
RANGE_TOLERANCE = 0.1  # of the channel's range
MIN_STEADY_SHARE = (
    0.25  # of the points. Channels that change so often as to leave fewer are ignored
)
MAX_DIFFERENCE = 6.0  # tolerances that one channel can add to a distance


@dataclass(frozen=True, slots=True)
class SteadyStates:
    features: Sequence[str]
    tolerances: Readings  # by feature; NaN for one that is ignored
    points: Sequence[slice]  # of the series, by state
    readings: Readings  # by state and feature


def steady_states(series: Series, features: Sequence[str]) -> SteadyStates:
    """A state leaves out the point at each end, which may hold the beginning of a change."""
    means = series.only(features).values[:, MEAN]
    units = tolerances(means)
    triples = np.stack([means[:-2], means[1:-1], means[2:]]) / units
    changes = np.ptp(triples, axis=0) > 1
    is_whole = np.isclose(
        series.starts[2:] - series.ends[:-2], np.diff(series.starts)[1:], atol=1e-3
    )
    usable = is_whole & ~np.isnan(triples.sum(axis=0)).all(axis=1)
    kept = _calm_channels(changes[usable])
    units[~kept] = np.nan
    steady = usable & ~changes[:, kept].any(axis=1) & kept.any()
    edges = np.flatnonzero(np.diff(steady, prepend=False, append=False)) + 1
    points = [_without_drift(means, units, *run) for run in edges.reshape(-1, 2).tolist()]
    return SteadyStates(features, units, points, means[[_middle(each) for each in points]])


def tolerances(means: Readings) -> Readings:
    """By channel, from its values in order of time. NaN for one that never changes."""
    units = np.full(means.shape[1], np.nan, np.float32)
    for channel, values in enumerate(means.T):
        if len(known := values[~np.isnan(values)]) > 1 and (full_range := np.ptp(known)):
            usual_range = np.ptp(np.quantile(known, [0.01, 0.99])) or full_range
            noise = np.median(abs(np.diff(known)))
            units[channel] = max(NOISE_TOLERANCE * noise, RANGE_TOLERANCE * usual_range)
    return units


def distances(readings: Readings, other: Readings, units: Readings) -> Reals:
    """By row of `readings`, to `other`. What is within tolerance counts as nothing."""
    excess = np.nan_to_num(abs(readings - other) / units - 1).clip(0, MAX_DIFFERENCE)
    return np.asarray(np.linalg.norm(excess, axis=-1), float)


def _calm_channels(changes: Mask) -> Mask:
    """A noisy channel that seldom reports seems to change state with each reading."""
    calmest_first: Indices = changes.sum(axis=0).argsort(kind="stable")
    steady_points = (~np.logical_or.accumulate(changes[:, calmest_first], axis=1)).sum(axis=0)
    kept = np.zeros(changes.shape[1], np.bool_)
    kept[calmest_first] = steady_points >= MIN_STEADY_SHARE * len(changes)
    return kept


def _without_drift(means: Readings, units: Readings, first: int, stop: int) -> slice:
    """The points of a run that stay within tolerance of its middle one."""
    middle = _middle(slice(first, stop))
    far = first + np.flatnonzero(distances(means[first:stop], means[middle], units))
    return slice(far[far < middle].max(initial=first - 1) + 1, far[far > middle].min(initial=stop))


def _middle(points: slice) -> int:
    return int(points.start + points.stop) // 2
