"""Binning a whole dataset, and the mutual information between its features and labels."""

from functools import lru_cache

import numpy as np

from iobt_edge.kernels import Indices, Readings
from iobt_edge.kernels.binning import BINS, quantile_edges
from iobt_edge.kernels.contingency import FrameSets
from iobt_edge.planning.dataset import Dataset
from iobt_edge.selection.contingency import ContingencyTables, bin_sets
from iobt_edge.selection.criteria import Information, Pairs

SIGNIFICANCE = 2.33  # standard deviations: a G-test at about 1%
CACHED_PAIRS = 2**23  # pairs of features whose information is kept


def exact_edges(values: Readings) -> Readings:
    """Each column's eight quantile bins or, if it has no more values than that, one for each."""
    ordered = np.sort(np.ascontiguousarray(values.T), axis=1)
    edges = quantile_edges(ordered)
    for column in np.flatnonzero((np.diff(ordered, axis=1) > 0).sum(axis=1) < BINS):
        steps = ordered[column, :-1][np.diff(ordered[column]) > 0]
        edges[column] = np.append(steps, [np.inf] * (BINS - 1 - len(steps)))
    return edges


def binned(values: Readings) -> FrameSets:
    """The frames in each bin of each column."""
    return bin_sets(values, np.arange(len(values)), exact_edges(values))


def strata(data: Dataset) -> Indices:
    """Each frame's class, or the bin of its number."""
    if data.classes:
        return data.targets.astype(np.int64)
    return np.asarray(exact_edges(data.targets.reshape(-1, 1))[0].searchsorted(data.targets))


def information(data: Dataset, corrected: bool) -> Information:
    """`corrected` subtracts the Miller-Madow estimate of the small-sample bias."""
    sets, classes, features = binned(data.values), strata(data), len(data.features)
    tables = ContingencyTables(sets, classes, corrected)

    @lru_cache(CACHED_PAIRS // features + 1)
    def pairs(feature: int) -> Pairs:
        return Pairs(*tables.dependences_of(feature))

    plain, less_bias = (
        ContingencyTables(sets, classes, each).relevance() for each in (False, True)
    )
    # Under chance, relevance has the bias for its mean, and the bias over n for its variance.
    relevant = less_bias > SIGNIFICANCE * np.sqrt((plain - less_bias).clip(0) / len(data))
    relevance = less_bias if corrected else plain
    return Information(relevance, relevant, *tables.entropies(), pairs, np.arange(features))
