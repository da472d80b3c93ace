"""A cheap test of which channels deserve features from their past, from their readings alone."""

import numpy as np

from iobt_edge.kernels import Indices, Readings, Reals
from iobt_edge.numeric import Moments, evenly, moments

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
    pairs = evenly(pairs, most)
    rows, groups = slots[pairs], groups[pairs]
    steps = values[slots[pairs + 1]]
    steps -= values[rows]
    np.abs(steps, out=steps)
    places = [np.flatnonzero(groups == group) for group in np.unique(groups)]
    if not places:
        return np.zeros((2, values.shape[1]))
    of_levels = _variance_test([moments(values, rows[each]) for each in places])
    scores = np.array([of_levels, _variance_test([moments(steps, each) for each in places])])
    return np.where(scores > SIGNIFICANT, scores, 0)


def _variance_test(by_group: list[Moments]) -> Reals:
    """By column, a one-way analysis of variance, as a standardised chi-squared statistic."""
    sizes, means, variances = np.array(by_group).swapaxes(0, 1)
    means[sizes == 0] = variances[sizes == 0] = 0
    count, freedom = sizes.sum(axis=0).clip(1), (sizes > 0).sum(axis=0) - 1
    between = (sizes * (means - (sizes * means).sum(axis=0) / count) ** 2).sum(axis=0)
    statistic = count * between / (between + (sizes * variances).sum(axis=0)).clip(1e-300)
    return np.asarray((statistic - freedom) / np.sqrt(2 * freedom.clip(1)))
