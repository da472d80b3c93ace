"""Confidence and intervals, calibrated on the ensemble's out-of-fold votes."""

from typing import NamedTuple, Self

import numpy as np

from iobt_edge.ensemble.validation import MIN_RUNS
from iobt_edge.kernels import Indices, Mask, Readings, Reals
from iobt_edge.kernels.confidence import (
    find_ranges,
    write_class_confidences,
    write_margins,
    write_number_confidences,
)
from iobt_edge.kernels.vote import Votes
from iobt_edge.memory.reservoir import Memory

SHARE_EDGES = np.array([0.45, 0.6, 0.75, 0.9, 0.98])  # of the bins of the winner's share
PRIOR_FRAMES = 4  # pseudo-counts in each bin, which pull its accuracy towards a prior
CERTAIN_ERROR, CERTAIN_FRAMES = 0.002, 256
COVERAGE = 0.9  # of a number's interval
CONSTANT_SPAN = 0.2  # of its value, for a feature that has not been seen to vary
MIN_ERRORS = 9  # with fewer, even the largest is not the 90% point


class TaughtRanges(NamedTuple):
    """Each class's range in the features in use, by which a frame's *familiarity* is measured.

    That is 1 within the predicted class's ranges, and 0.5 if every feature is half its span beyond.
    """

    columns: Indices
    ranges: Readings  # the minimum and maximum, by class and place in `columns`
    scales: Reals

    @classmethod
    def of(cls, memory: Memory, columns: Indices) -> Self:
        # The extra, empty range is for classes that are learned later.
        ranges = np.empty((2, len(memory.class_sizes()) + 1, len(columns)), np.float32)
        ranges[0], ranges[1] = np.inf, -np.inf
        find_ranges(memory.values, memory.targets, memory.classification, columns, ranges)
        spans = ranges[1].max(axis=0) - ranges[0].min(axis=0).astype(np.float64)
        spans = np.where(spans > 0, spans, CONSTANT_SPAN * abs(ranges[1].max(axis=0)))
        return cls(columns, ranges, 2 / spans.clip(min=1e-30))


class ClassConfidence:
    """Histogram binning, made monotone: from the winner's share of the vote to its accuracy."""

    def __init__(self, taught: TaughtRanges, shares: Reals, right: Mask, weights: Reals) -> None:
        """`weights` make up for classes being remembered in other proportions than they come."""
        weights = weights / (weights.mean() if len(weights) else 1)
        bins, size = np.searchsorted(SHARE_EDGES, shares), len(SHARE_EDGES) + 1
        middles = (np.append(0.25, SHARE_EDGES) + np.append(SHARE_EDGES, 1.02)) / 2
        counts = np.bincount(bins, weights, size) + PRIOR_FRAMES
        means = (np.bincount(bins, shares * weights, size) + PRIOR_FRAMES * middles) / counts
        # The prior scales each share's chance of error so that it fits the errors of all the bins.
        scale = (weights @ ~right + 1) / (weights @ (1 - shares) + 1)
        prior = (1 - scale * (1 - middles.clip(max=0.99))).clip(min=0)
        rates = (np.bincount(bins, right * weights, size) + PRIOR_FRAMES * prior) / counts
        self._arguments = *taught, means, np.maximum.accumulate(rates)
        # The least share with which the winner was hardly ever wrong.
        frames, wrong = (
            np.bincount(bins, each, size)[::-1].cumsum()[::-1] for each in (None, ~right)
        )
        certain = (wrong <= CERTAIN_ERROR * frames) & (frames >= CERTAIN_FRAMES)
        self.certain_share = float(np.append(0, SHARE_EDGES)[certain].min(initial=np.inf))

    def write_confidences(self, values: Readings, factor: float, votes: Votes) -> None:
        """Of the votes on these frames, times `factor`."""
        write_class_confidences(*self._arguments, values, factor, votes)


class NumberConfidence:
    """Normalised split conformal prediction: from the spread of the vote to an interval."""

    def __init__(
        self, taught: TaughtRanges, spreads: Reals, errors: Reals, targets: Readings, runs: int
    ) -> None:
        """`runs` counts the stretches of one value."""
        self._variance = float(targets.var(dtype=np.float64)) or np.inf
        self._experience = len(errors) / (len(errors) + MIN_ERRORS)
        if len(errors) < MIN_ERRORS or runs < MIN_RUNS:  # so go by the size of the labels
            base, multiple = float(np.ptp(targets) + np.abs(targets).max()) or 1.0, 1.0
        else:
            base = float(np.median(spreads) + np.median(errors)) or 1e-30
            level = min(COVERAGE * (1 + 1 / min(len(errors), runs)), 1)
            multiple = float(np.quantile(errors / (spreads + base), level))
        self.usual_margin = multiple * base * 1.5
        low, high = map(float, np.quantile(targets, [0.25, 0.75]))
        self._arguments = *taught, base, multiple, low, high

    def write_margins(self, values: Readings, factor: float, votes: Votes) -> None:
        """Of the votes on these frames. A `factor` below 1 widens them."""
        write_margins(*self._arguments, values, factor, votes)

    def write_confidences(self, votes: Votes) -> None:
        write_number_confidences(self._variance, self._experience, votes)
