"""Which channels a model uses, and their z-scores."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from iobt_edge.features.registry import NONE, FeatureRegistry
from iobt_edge.kernels import Indices, Mask, Readings, Reals
from iobt_edge.kernels.trust.errors import z_scores
from iobt_edge.kernels.trust.past import standardise, worst_moving_means
from iobt_edge.trust.peers.reference import Sample

MIN_FRAMES = 16  # in which a channel must have a reading
MIN_CHANGES = 32  # that show how a channel varies
SHIFT = 4  # readings on each side of a shift, whose means are compared
MAX_STATES = 4  # a channel with no more values than this is a switch or a mode


@dataclass(frozen=True, slots=True)
class Scaling:
    """Its arrays are by channel, and the channels are in the order of their sensors."""

    columns: Indices
    owners: Indices
    centres: Reals
    deviations: Reals
    measured: Mask  # only a measurement can be quarantined: a switch has no size of error
    sensors: int  # how many sensor numbers there were
    starts: Indices  # by sensor, its first channel; and then the number of channels

    def z_scores(self, values: Readings) -> Readings:
        """By frame and channel, from values by frame and column."""
        scores = np.empty((len(values), len(self.columns)), np.float32)
        values = np.ascontiguousarray(values, np.float32)
        z_scores(values, self.columns, self.centres, self.deviations, scores)
        return scores

    def abruptness(self, values: Readings) -> Reals:
        """By channel, its largest sudden shift, or its mean step of late if that is more."""
        scores = self.z_scores(values)
        latest = np.maximum.accumulate(~np.isnan(scores) * np.arange(len(scores))[:, None])
        scores = np.take_along_axis(scores, latest, axis=0)
        means = sliding_window_view(scores, SHIFT, axis=0).mean(axis=2)
        shifts = np.fmax.reduce(abs(means[SHIFT:] - means[:-SHIFT]), initial=0)
        return np.maximum(shifts, mean_of_known(abs(np.diff(scores[-4 * SHIFT :], axis=0)))[0])

    def worst_by_sensor(self, by_channel: Reals | Mask) -> Reals:
        np.fmax.at(worst := np.zeros(self.sensors), self.owners, by_channel)
        return worst


def scale(
    sample: Sample, registry: FeatureRegistry, limit: int, each: int
) -> tuple[Scaling, Readings]:
    """Scale up to `limit` channels that vary, and up to `each` of a sensor.

    Also returns the sample's z-scores, by channel and frame.
    """
    counts = sample.values.shape[1] - np.isnan(sample.values).sum(axis=1, dtype=np.uint16)
    rows = _choose(sample, counts := counts.astype(np.int64), registry, limit, each)
    past, columns = sample.values[rows], sample.columns[rows]
    centres, deviations = np.empty((2, len(rows)))
    changes, distinct = np.empty((2, len(rows)), np.int64)
    standardise(past, np.sort(past), counts[rows], centres, deviations, changes, distinct)
    measured, owners = (distinct > MAX_STATES) & (changes >= MIN_CHANGES), registry.owners[columns]
    starts = np.searchsorted(owners, np.arange(sample.sensors + 1))
    return Scaling(columns, owners, centres, deviations, measured, sample.sensors, starts), past


def _choose(
    sample: Sample, counts: Indices, registry: FeatureRegistry, limit: int, each: int
) -> Indices:
    """Rows of the sample, taken evenly from each sensor. `counts` are of their readings."""
    lowest = np.fmin.reduce(sample.values, axis=1, initial=np.inf)
    varies = (sample.values > lowest[:, None]).any(axis=1)
    raw = (registry.parents == NONE) & (registry.owners < sample.sensors) & ~registry.dormant
    numeric, owners = (raw & ~registry.is_state)[sample.columns], registry.owners[sample.columns]
    rows = np.flatnonzero(varies & (counts >= MIN_FRAMES) & numeric)
    rows = rows[np.argsort(owners[rows], kind="stable")]
    _, firsts, sizes = np.unique(owners[rows], return_index=True, return_counts=True)
    longest_known = np.sort(np.argsort(-counts[rows[firsts]], kind="stable")[:limit])
    firsts, sizes = firsts[longest_known], sizes[longest_known]
    each = min(each, int(sizes.max(initial=0)))
    while np.minimum(sizes, each).sum() > limit:
        each -= 1
    places = [
        first + place * size // min(size, each)
        for first, size in zip(firsts.tolist(), sizes.tolist(), strict=True)
        for place in range(min(size, each))
    ]
    return rows[places]


def window_length(length: float, frames: int) -> int:
    """Of a moving mean over so many frames, which should have at least two separate windows."""
    return max(min(int(length), frames // 2), 1)


def worst_means(series: Readings, length: float) -> Reals:
    """Each row's greatest moving mean of absolute values. A missing value counts as 0."""
    worst, length = np.empty(len(series)), window_length(length, series.shape[1])
    worst_moving_means(np.ascontiguousarray(series), length, worst)
    return worst


def mean_of_known(values: Readings | Reals) -> tuple[Reals, Reals]:
    """By column, the mean of the values that are not NaN, or 0; and how many those are."""
    known = ~np.isnan(values)
    counts = known.sum(axis=0)
    return np.where(known, values, 0).sum(axis=0) / np.maximum(counts, 1), counts
