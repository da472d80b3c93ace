"""Which features from time are related to the labels by more than chance.

There are hundreds of them, and many change slowly. So when labels come in a few long runs, some
separate the classes by accident, and no selection method can tell those from real ones.
"""

import numpy as np

from iobt_edge.kernels import Indices, Mask, Readings, Reals
from iobt_edge.planning.dataset import Dataset
from iobt_edge.planning.information import binned, strata
from iobt_edge.selection.contingency import ContingencyTables
from iobt_edge.selection.slow_features import enough_evidence

FRAMES = 2048  # that are tested, sampled as the daemon's memory samples them
PERMUTATIONS = 128
FALSE_ALARMS = 0.02  # the share of permutations in which any feature at all passes


def credible(data: Dataset, seed: int) -> Indices:
    """The columns to choose from: every feature that is not from time, and those that pass.

    A feature must pass a permutation test. That test cuts up the longest runs, so it is too
    lenient when there are only a few. It must therefore also pass the daemon's own test.
    """
    passed = ~data.is_from_time
    if len(columns := np.flatnonzero(~passed)):
        sample = data[data.remembered(FRAMES, seed).examples().frames.seqs].only(columns)
        classes = strata(sample)
        relevance, by_chance = _relevances(sample.values, classes, seed)
        everything = np.arange(len(classes)), np.arange(len(columns))
        enough = enough_evidence(sample.values, *everything, classes, relevance)
        passed[columns] = enough & _beats_chance(relevance, by_chance)
    return np.flatnonzero(passed)


def _relevances(values: Readings, classes: Indices, seed: int) -> tuple[Reals, Reals]:
    """By column; and by permutation and column, with the labels shifted in time.

    Shifting keeps the labels' autocorrelation, which shuffling would destroy.
    """
    tables, rng = ContingencyTables(binned(values), classes), np.random.default_rng(seed)
    by_chance = tables.shifted_relevances(PERMUTATIONS, rng)
    return tables.relevance().clip(0), by_chance.clip(0)


def _beats_chance(relevance: Reals, by_chance: Reals) -> Mask:
    """A max-T test (Westfall and Young, 1993), on square roots because they are less skewed."""
    roots = np.sqrt(by_chance)
    mean, deviation = roots.mean(axis=0), roots.std(axis=0).clip(1e-9)
    threshold = np.quantile(((roots - mean) / deviation).max(axis=1), 1 - FALSE_ALARMS)
    return np.asarray(np.sqrt(relevance) > mean + threshold * deviation)
