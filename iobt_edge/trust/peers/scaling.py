"""Which channels a model uses, and their z-scores."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from iobt_edge.features.registry import NONE, FeatureRegistry
from iobt_edge.kernels import Mask, Readings, Reals
from iobt_edge.trust.peers.reference import Sample

MIN_FRAMES = 16  # in which a channel must have a reading
TRIM = 0.01  # of a channel's readings at each end, that do not count towards its deviation
MAX_Z = 8  # at which past readings are clipped, so that one outlier cannot set a record
MIN_CHANGES = 32  # that show how a channel varies
RESOLUTION = 0.02  # deviations: a smaller error is no better
SHIFT = 4  # readings on each side of a shift, whose means are compared
MAX_STATES = 4  # a channel with no more values than this is a switch or a mode


class Scaling:
    def __init__(self, sample: Sample, registry: FeatureRegistry, limit: int, each: int) -> None:
        """Choose up to `limit` channels that vary, and up to `each` of a sensor, evenly."""
        values, self.sensors = sample.values, sample.sensors
        counts = np.count_nonzero(~np.isnan(values), axis=0)
        varies = np.fmin.reduce(values, initial=np.inf) < np.fmax.reduce(values, initial=-np.inf)
        raw = (registry.parents == NONE) & (registry.owners < self.sensors) & ~registry.dormant
        columns = np.flatnonzero(varies & (counts >= MIN_FRAMES) & raw & ~registry.is_state)
        columns = columns[np.argsort(registry.owners[columns], kind="stable")]
        _, firsts, sizes = np.unique(
            registry.owners[columns], return_index=True, return_counts=True
        )
        longest_known = np.sort(np.argsort(-counts[columns[firsts]], kind="stable")[:limit])
        firsts, sizes = firsts[longest_known], sizes[longest_known]
        while np.minimum(sizes, each).sum() > limit:
            each -= 1
        places = [
            first + place * size // min(size, each)
            for first, size in zip(firsts.tolist(), sizes.tolist(), strict=True)
            for place in range(min(size, each))
        ]
        self.columns = columns[places]
        self.owners = registry.owners[self.columns]

        past, counts = np.ascontiguousarray(values[:, self.columns].T), counts[self.columns]
        ordered, rows, trimmed = np.sort(past), np.arange(len(past)), (TRIM * counts).astype(int)
        low, high = ordered[rows, trimmed], ordered[rows, counts - 1 - trimmed]
        inner = np.where((low < high)[:, None], past.clip(low[:, None], high[:, None]), past)
        self.centres: Reals = np.asarray(np.nanmean(inner, axis=1, dtype=np.float64))
        self.deviations = np.nanstd(inner - self.centres[:, None], axis=1)
        self.past = self.z_scores(values).clip(-MAX_Z, MAX_Z)
        # Only a measurement can be quarantined by its peers: a switch has no size of error.
        self.measured: Mask = (np.sum(np.diff(ordered) > 0, axis=1) >= MAX_STATES) & (
            np.sum(abs(np.diff(past)) > 0, axis=1) >= MIN_CHANGES
        )

    def z_scores(self, values: Readings) -> Readings:
        scores = (values[:, self.columns] - self.centres) / self.deviations
        return np.ascontiguousarray(scores.clip(-1e6, 1e6), np.float32)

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


def moving_means(series: Readings | Reals, length: float) -> Reals:
    """Of each column. A missing value counts as 0."""
    length = max(min(int(length), len(series) // 2), 1)
    sums = np.cumsum(np.nan_to_num(series), axis=0, dtype=np.float64)
    return np.asarray((sums[length:] - sums[:-length]) / length)


def mean_of_known(values: Readings | Reals) -> tuple[Reals, Reals]:
    """By column, the mean of the values that are not NaN, or 0; and how many those are."""
    known = ~np.isnan(values)
    counts = known.sum(axis=0)
    return np.where(known, values, 0).sum(axis=0) / np.maximum(counts, 1), counts
