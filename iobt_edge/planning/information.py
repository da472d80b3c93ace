"""Binning a whole dataset, and the mutual information between its features and labels."""

from functools import lru_cache

import numpy as np

from iobt_edge.kernels import Codes, Indices, Readings
from iobt_edge.kernels.information import (
    BINS,
    N_LOG_N,
    count_singles,
    dependences,
    encode,
    quantile_edges,
    relevances,
)
from iobt_edge.planning.dataset import Dataset
from iobt_edge.selection.contingency import entropies
from iobt_edge.selection.criteria import Information, Pairs

SIGNIFICANCE = 2.33  # standard deviations: a G-test at about 1%
CACHED_PAIRS = 2**23  # pairs of features whose information is kept


def binned(values: Readings) -> Codes:
    """Each column in eight quantile bins or, if it has no more values than that, one for each."""
    ordered = np.sort(np.ascontiguousarray(values.T), axis=1)
    edges = quantile_edges(ordered)
    for column in np.flatnonzero((np.diff(ordered, axis=1) > 0).sum(axis=1) < BINS):
        steps = ordered[column, :-1][np.diff(ordered[column]) > 0]
        edges[:, column] = np.append(steps, [np.inf] * (BINS - 1 - len(steps)))
    codes = np.empty(values.shape, np.uint8)
    encode(values, np.arange(len(values)), edges, codes)
    return codes


def strata(data: Dataset) -> Indices:
    """Each frame's class, or the bin of its number."""
    classes = data.targets if data.classes else binned(data.targets.reshape(-1, 1))[:, 0]
    return classes.astype(np.int64)


def information(data: Dataset, corrected: bool) -> Information:
    """`corrected` subtracts the Miller-Madow estimate of the small-sample bias."""
    codes, classes, features = binned(data.values), strata(data), len(data.features)
    singles = np.zeros((classes.max() + 1, features, BINS + 1), np.uint16)
    count_singles(codes, classes, np.arange(len(data)), +1, singles)
    columns = np.ascontiguousarray(codes.T)

    @lru_cache(CACHED_PAIRS // features + 1)
    def pairs(feature: int) -> Pairs:
        return Pairs(*dependences(columns, classes, feature, len(singles), N_LOG_N, corrected))

    plain, less_bias = (relevances(singles, N_LOG_N, correct) for correct in (False, True))
    # Under chance, relevance has the bias for its mean, and the bias over n for its variance.
    relevant = less_bias > SIGNIFICANCE * np.sqrt((plain - less_bias).clip(0) / len(data))
    relevance = less_bias if corrected else plain
    return Information(relevance, relevant, *entropies(singles), pairs, np.arange(features))
