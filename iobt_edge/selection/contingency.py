"""Counts that follow memory, and the relevance and redundancy that they give."""

import numpy as np

from iobt_edge.kernels import Counts, Indices, Mask, Readings, Reals
from iobt_edge.kernels.information import (
    BINS,
    EMPTY,
    MISSING,
    N_LOG_N,
    by_column,
    count_pairs,
    count_singles,
    encode,
    quantile_edges,
    relevances,
    seated_dependences,
    shifted_relevances,
)

SEATS = 48  # features with pair tables, so that cost is linear in the number of features
EDGE_SAMPLE = 512  # frames that place the bin edges
CHANCE_SAMPLE = 1024  # frames that show what relevance chance alone gives
CHANCE_TRIALS = 16
CHANCE_PIECES = 8
_PAIR_SEATS = np.array(np.tril_indices(SEATS, -1))


def edges_of(values: Readings, slots: Indices) -> Readings:
    slots = np.ascontiguousarray(slots[:: 1 + len(slots) // (EDGE_SAMPLE + 1)])
    by_column(values, slots, sample := np.empty((values.shape[1], len(slots)), np.float32))
    sample.sort(axis=1)
    return quantile_edges(sample)


def entropies(singles: Counts) -> tuple[Reals, float]:
    """Of each column's bins, and of the classes."""

    def entropy(counts: Indices) -> Reals:
        totals = counts.sum(axis=-1)
        return np.asarray((N_LOG_N[totals] - N_LOG_N[counts].sum(axis=-1)) / totals.clip(1))

    by_bin = singles.sum(axis=0, dtype=np.int64)[:, :BINS]
    return entropy(by_bin), float(entropy(singles[:, :1].sum(axis=(1, 2), dtype=np.int64)))


class Tables:
    """Class counts for every column, and pair counts for the columns that have a seat.

    Bin edges are fixed for the life of the tables: moving one would void the counts.
    """

    def __init__(self, edges: Readings, slots: int, classes: int) -> None:
        columns = edges.shape[1]
        self.edges = edges
        self.seats = np.full(min(SEATS, columns), EMPTY)
        self.singles = np.zeros((classes, columns, BINS + 1), np.uint16)
        self._pair_seats = _PAIR_SEATS[:, : len(self.seats) * (len(self.seats) - 1) // 2]
        self.pairs = np.zeros((self._pair_seats.shape[1], classes, BINS + 1, BINS + 1), np.uint16)
        self._codes = np.empty((slots, columns), np.uint8)
        self._classes = np.full(slots, EMPTY)

    def update(self, slots: Indices, values: Readings, classes: Indices) -> None:
        """Take out the frames that were in `slots`, and count those that are there now."""
        self._count(slots, -1)
        encode(values, slots, self.edges, self._codes)
        self._classes[slots] = classes
        self._count(slots, +1)

    def seat(self, columns: Indices) -> None:
        """Give seats to `columns`. Only the pairs of those that had none are counted afresh."""
        matches = self.seats[:, None] == columns
        newcomers = columns[~matches.any(axis=0)]
        if len(newcomers):
            taken = np.zeros(len(self.seats), np.bool_)
            taken[np.flatnonzero(~matches.any(axis=1))[: len(newcomers)]] = True
            self.seats[taken] = newcomers
            self.pairs[taken[self._pair_seats].any(axis=0)] = 0
            self._count_pairs(np.flatnonzero(self._classes != EMPTY), taken, +1)

    def relevance(self, corrected: bool = True) -> Reals:
        return relevances(self.singles, N_LOG_N, corrected)

    def dependences(self, corrected: bool = True) -> Reals:
        """For each two seats, I(f;g), and then that less I(f;g|C)."""
        return seated_dependences(self.pairs, len(self.seats), N_LOG_N, corrected)

    def presence(self) -> Indices:
        """By class and column, the frames that hold a reading."""
        frames = np.bincount(self._classes[self._classes != EMPTY], minlength=len(self.singles))
        return frames[:, None] - self.singles[:, :, MISSING]

    def chance(self, slots: Indices, rng: np.random.Generator) -> tuple[Reals, Reals]:
        """The mean and deviation of each column's relevance when labels are moved in time.

        Slow signals and long runs of labels look related by accident, which a test for
        independent samples cannot see. Moving whole stretches of labels keeps both as slow as
        they are. Each stretch moves on its own, lest labels that cycle fall into step again.
        `slots` are in time order.
        """
        slots = slots[:: 1 + len(slots) // (CHANCE_SAMPLE + 1)]
        shifts = rng.integers(len(slots), size=(CHANCE_TRIALS, CHANCE_PIECES))
        slots, scratch = np.ascontiguousarray(slots), np.empty_like(self.singles)
        trials = shifted_relevances(self._codes, self._classes, slots, shifts, scratch, N_LOG_N)
        return trials.mean(axis=0), trials.std(axis=0)

    def _count(self, slots: Indices, step: int) -> None:
        slots = slots[self._classes[slots] != EMPTY]
        count_singles(self._codes, self._classes, slots, step, self.singles)
        self._count_pairs(slots, self.seats != EMPTY, step)

    def _count_pairs(self, slots: Indices, seats: Mask, step: int) -> None:
        if len(slots) and seats.any():
            seated = self._codes.take(slots, axis=0).take(self.seats, axis=1)
            flat = self.pairs.reshape(len(self.pairs), len(self.singles) * (BINS + 1) ** 2)
            count_pairs(seated, self._classes[slots], seats, step, flat)
