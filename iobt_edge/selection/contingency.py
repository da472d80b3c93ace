"""Binned features, and the mutual information in their contingency tables."""

from functools import cached_property

import numpy as np

from iobt_edge.kernels import Counts, Indices, Readings, Reals, contingency
from iobt_edge.kernels.binning import BINS, by_column, quantile_edges
from iobt_edge.kernels.contingency import TERMS, FrameSets
from iobt_edge.kernels.simd import LANES
from iobt_edge.numeric import evenly

EMPTY = -1  # the class of a free memory slot
EDGE_SAMPLE = 512  # frames from which bin edges are estimated
PIECES = 8  # stretches of labels that a permutation shifts separately


def edges_of(values: Readings, slots: Indices) -> Readings:
    """Quantile bin edges, by column and edge, from an even sample of `slots`."""
    slots = evenly(slots, EDGE_SAMPLE)
    sample = np.empty((values.shape[1], len(slots)), np.float32)
    by_column(np.ascontiguousarray(values), slots, sample)
    sample.sort(axis=1)
    return quantile_edges(sample)


def bin_sets(values: Readings, slots: Indices, edges: Readings) -> FrameSets:
    """By word, column and bin, the set of places in `slots` whose reading is in it."""
    sets = np.empty((-(-len(slots) // LANES), len(edges), BINS), np.uint64)
    tile = np.empty((len(edges), LANES), np.float32)
    contingency.fill_bin_sets(np.ascontiguousarray(values), slots, edges, tile, _flat(sets))
    return sets


class ContingencyTables:
    """Counts frames by class and bin. A missing reading is left out of every table.

    With `corrected`, the Miller-Madow estimate of the small-sample bias is subtracted.
    """

    def __init__(self, sets: FrameSets, classes: Indices, corrected: bool = True) -> None:
        """`sets` are from `bin_sets`. `classes` is by frame, and EMPTY for one to leave out."""
        self._sets, self._width, self._corrected = _flat(sets), sets.shape[1], corrected
        self._classes, self._class_count = classes, int(classes.max()) + 1
        frames = (classes != EMPTY).nonzero()[0]
        self._class_sets = self._sets_of(frames, classes[frames][None])[0]
        self._method = TERMS, corrected, contingency.new_scratch(self._class_count, len(sets))

    def only(self, columns: Indices) -> "ContingencyTables":
        sets = self._sets.reshape(len(self._sets), self._width, BINS).take(columns, axis=1)
        return ContingencyTables(sets, self._classes, self._corrected)

    def singles(self) -> Counts:
        """The frames by class, column and bin."""
        return self._counted[0]

    def entropies(self) -> tuple[Reals, float]:
        """The entropy of each column's bins, and that of the classes."""
        class_sizes = np.bincount(self._classes[self._classes != EMPTY])
        return _entropy(self.singles().sum(axis=0, dtype=np.int64)), float(_entropy(class_sizes))

    def relevance(self) -> Reals:
        """I(f;C) of each column."""
        return np.asarray(self._counted[1][0])

    def shifted_relevances(self, trials: int, rng: np.random.Generator) -> Reals:
        """Relevance by trial and column, under a block permutation test.

        Slow signals and long runs of labels look related by accident, which a test that assumes
        independent samples misses. Shifting whole stretches of labels in time keeps their
        autocorrelation. Each stretch gets its own shift, or periodic labels could line up again.
        The frames must be in time order, and none may be EMPTY.
        """
        frames = np.arange(len(self._classes))
        shifts = rng.integers(len(frames), size=(trials, PIECES))
        bounds = np.arange(PIECES + 1) * len(frames) // PIECES
        places = shifts.repeat(bounds[1:] - bounds[:-1], axis=1) + frames
        shifted = np.concatenate([self._classes] * 2).take(places)
        return self._count(self._sets_of(frames, shifted))[1]

    def dependences(self) -> Reals:
        """Two matrices over the columns: I(f;g), and I(f;g) - I(f;g|C). Their diagonals are 0."""
        features = np.arange(self._width)
        lower = self._dependences(features, features)
        return lower + lower.swapaxes(1, 2)

    def dependences_of(self, feature: int) -> Reals:
        """The same two figures, for one column with each."""
        return self._dependences(np.array([feature]), np.array([self._width]))[:, 0]

    @cached_property
    def _counted(self) -> tuple[Counts, Reals]:
        return self._count(self._class_sets[None])

    def _count(self, labellings: FrameSets) -> tuple[Counts, Reals]:
        """The tables of the first labelling, and relevance by labelling and column."""
        singles = np.empty((self._class_count, self._width * BINS), np.uint16)
        found = np.zeros((len(labellings), self._width))
        contingency.fill_relevances(self._sets, labellings, *self._method, singles, found)
        return singles.reshape(self._class_count, self._width, BINS), found

    def _dependences(self, features: Indices, ends: Indices) -> Reals:
        found = np.zeros((2, len(features), self._width))
        contingency.fill_dependences(
            self._sets, self._class_sets, features, ends, *self._method, found
        )
        return found

    def _sets_of(self, frames: Indices, classes: Indices) -> FrameSets:
        """By labelling and class, the set of these frames. `classes` is by labelling and place."""
        sets = np.zeros((len(classes), self._class_count, len(self._sets)), np.uint64)
        contingency.fill_class_sets(frames, classes, sets)
        return sets


def _flat(sets: FrameSets) -> FrameSets:
    return sets.reshape(len(sets), sets.shape[1] * BINS)


def _entropy(counts: Indices) -> Reals:
    shares = counts / np.maximum(counts.sum(axis=-1, keepdims=True), 1)
    return np.asarray(-(shares * np.log(np.where(counts, shares, 1))).sum(axis=-1))
