"""A cheap test of which channels deserve features from their past, from their readings alone."""

import numpy as np

from iobt_edge.kernels import Indices, Readings, Reals

MAX_CELLS, MIN_PAIRS, MAX_PAIRS = 2**18, 128, 512  # bound the work, which is done between frames
NUMBER_GROUPS = 4  # quantiles into which numbers are put
SIGNIFICANT = 8.0  # deviations above chance; of 1,000 channels of noise, about one gets there


def evidence(values: Readings, targets: Readings, slots: Indices, classification: bool) -> Reals:
    """By kind and column, deviations above chance, or 0 if that is not significant.

    The kinds are that a channel's level goes with the label, and that its spread does. `slots` are
    the labelled rows, oldest first. Spread is measured by the steps between successive rows of one
    class, so that a drifting level does not hide it.
    """
    slots = slots[~np.isnan(targets[slots])]
    groups = targets[slots]
    if not classification and len(slots):
        edges = np.quantile(groups, np.arange(1, NUMBER_GROUPS) / NUMBER_GROUPS)
        groups = edges.searchsorted(groups).astype(np.float32)
    pairs = np.flatnonzero(groups[1:] == groups[:-1])
    most = min(max(MAX_CELLS // max(values.shape[1], 1), MIN_PAIRS), MAX_PAIRS)
    pairs = pairs[:: 1 + len(pairs) // (most + 1)]
    levels = values[slots[pairs]].astype(np.float64)
    steps = abs(values[slots[pairs + 1]] - levels)
    scores = np.array([_variance_test(each, groups[pairs]) for each in (levels, steps)])
    return np.where(scores > SIGNIFICANT, scores, 0)


def _variance_test(values: Reals, groups: Readings) -> Reals:
    """By column, a one-way analysis of variance, as a standardised chi-squared statistic."""
    known = ~np.isnan(values)
    count = known.sum(axis=0).clip(1)
    centred = np.where(known, values - np.nansum(values, axis=0) / count, 0)
    between, freedom = np.zeros(len(count)), np.full(len(count), -1)
    for group in np.unique(groups):
        size = known[rows := groups == group].sum(axis=0)
        between += centred[rows].sum(axis=0) ** 2 / size.clip(1)
        freedom += size > 0
    statistic = count * between / (centred**2).sum(axis=0).clip(1e-300)
    return np.asarray((statistic - freedom) / np.sqrt(2 * freedom.clip(1)))
