"""Narrowing all features down to a shortlist, and testing which of those are relevant."""

import numpy as np

from iobt_edge.kernels import Indices, Mask, Reals
from iobt_edge.kernels.binning import BINS
from iobt_edge.memory.reservoir import Memory
from iobt_edge.numeric import pad_columns
from iobt_edge.selection.relevance import ColumnRelevance
from iobt_edge.selection.slow_features import enough_evidence
from iobt_edge.selection.subsets import Candidates

SHORTLIST_SIZE = 64  # features with pair tables, so that cost is linear in the number of features
VACANT = -1
# A feature's excess is its relevance above the mean of chance.
SIGNIFICANCE = 3.0  # standard deviations above chance at which relevance is significant
STRONG = 0.25  # share of the best excess at which a feature is useful without being significant
PARTIAL = 0.4  # share of the best excess that a feature needs if most frames lack it
ENOUGH_FRAMES = 32  # readings in a class, for a feature to be judged on it at full weight
CROWDING = 0.9  # multiplies a feature's priority for each better feature of the same sensor
ROTATING_SLOTS = 4  # cycle through the other features, since some are informative only in pairs
TIME_WEIGHT = 0.6  # of a feature from time, so that a reading that is nearly as good is preferred
MIN_EXCESS = 1e-6  # nats; every feature gets this much, so that it can be a last resort


class Shortlister:
    """Measures the columns of a memory, and offers the best as candidates."""

    def __init__(self, memory: Memory, rng: np.random.Generator) -> None:
        self._memory, self._columns = memory, ColumnRelevance(memory, rng)
        self._places: Indices = np.empty(0, np.int64)  # the column in each place of the shortlist
        self._next_rotating = [0, 0]  # among the readings, and among the features from time
        self.complete: Mask = np.empty(0, np.bool_)  # by column: usable, and seen in every class
        self.believable: Mask = np.empty(0, np.bool_)  # significant, and not as a mere clock
        self.relevance: Reals = np.empty(0)  # by column, as of the latest shortlist
        self._excess: Reals = np.empty(0)
        self.judged: Indices = np.empty(0, np.int64)  # columns with enough readings in each class

    def candidates(
        self, usable: Mask, owners: Indices, keep: Indices, from_time: Mask
    ) -> Candidates:
        """A shortlist of the usable columns, preferring those in `keep`. Memory is not empty."""
        measured, slots = self._columns, self._memory.slots()
        all_tables = measured.update(slots)
        if measured.has_new_bins:
            self._places = np.full(min(SHORTLIST_SIZE, len(measured.relevance)), VACANT)
        presence, relevance, width = measured.presence, measured.relevance, len(measured.relevance)
        usable = pad_columns(usable, width, False)[:width]
        owners = pad_columns(owners, width, 0)[:width]
        # A late sensor that has seen few frames of a class can say little about that class.
        needed = np.minimum(presence.max(axis=1, keepdims=True), ENOUGH_FRAMES)
        coverage = np.minimum(presence / needed.clip(1), 1).sum(axis=0) / max((needed > 0).sum(), 1)
        self.judged = np.flatnonzero((2 * presence >= needed).all(axis=0))
        self._excess = excess = np.maximum(relevance - measured.chance_mean, MIN_EXCESS)
        from_time = pad_columns(from_time, width, False)[:width]
        threshold = measured.chance_mean + SIGNIFICANCE * measured.chance_deviation
        self.complete = usable & (coverage == 1)
        self.believable = relevance > threshold
        if len(slow := (self.believable & from_time).nonzero()[0]):
            labelled = self._memory.values, slots, slow, measured.classes[slots]
            self.believable[slow] = enough_evidence(*labelled, excess[slow])
        self.relevance = relevance * (self.believable | ~from_time)
        weights = usable * coverage**2 * np.where(from_time, TIME_WEIGHT * self.believable, 1)
        # Features from time get half of the shortlist, and whatever the readings leave over.
        raw, timed = excess * weights * ~from_time, excess * weights * from_time
        size = len(self._places)
        room = max(size - int(np.count_nonzero(raw)), size // 2)
        of_time = self._shortlist(timed, owners, keep, room, group=1)
        of_readings = self._shortlist(raw, owners, keep, size - len(of_time), group=0)
        columns = self._in_place(np.concatenate([of_readings, of_time]))

        tables = all_tables.only(columns)
        shared, redundancy = tables.dependences()
        relevance, excess = relevance[columns], excess[columns]
        threshold = threshold[columns]
        # A pair's table has BINS times as many cells, so chance gives it that much more.
        paired = relevance[:, None] - redundancy > BINS * np.maximum.outer(threshold, threshold)
        np.fill_diagonal(paired, False)
        # A class labelled in a single run is never significant, however clear its signal.
        best = excess.max(initial=0)
        useful = (relevance > threshold) | paired.any(axis=1) | (excess > STRONG * best)
        # A member learns only from frames that hold all its features, so gaps cost it frames.
        held = presence.sum(axis=0)
        useful &= (2 * held[columns] >= held.max()) | (excess >= PARTIAL * best)
        return Candidates(
            columns,
            owners[columns],
            excess,
            redundancy,
            weights[columns],
            useful,
            shared,
            *tables.entropies(),
        )

    def best_of(self, allowed: Mask, owners: Indices, most: int) -> Indices:
        """The allowed columns, in order; if too many, the `most` relevant, spread over sensors."""
        if len(columns := allowed.nonzero()[0]) <= most:
            return columns
        priorities = _priorities(self._excess[columns], owners[columns])
        return np.sort(columns[(-priorities).argsort(kind="stable")[:most]])

    def _in_place(self, columns: Indices) -> Indices:
        """The shortlist with each column where it was, so that a tie is broken as it was before."""
        matches = self._places[:, None] == columns
        listed, newcomers = matches.any(axis=1), columns[~matches.any(axis=0)]
        taken = (~listed).nonzero()[0][: len(newcomers)]
        self._places[taken], listed[taken] = newcomers, True
        return np.asarray(self._places[listed])

    def _shortlist(
        self, excess: Reals, owners: Indices, keep: Indices, size: int, group: int
    ) -> Indices:
        """The best columns, spread over sensors, and a few others in rotation."""
        columns, priority = excess.nonzero()[0], np.zeros(len(excess))
        priority[columns] = _priorities(excess[columns], owners[columns])
        priority[keep] *= 2
        order = columns[(-priority[columns]).argsort(kind="stable")]
        if len(order) <= size:
            return order
        others = np.sort(order[size - ROTATING_SLOTS :])
        first = others.searchsorted(self._next_rotating[group])
        rotating = others.take(first + np.arange(ROTATING_SLOTS), mode="wrap")
        self._next_rotating[group] = rotating[-1] + 1
        return np.concatenate([order[: size - ROTATING_SLOTS], rotating])


def _priorities(scores: Reals, sensors: Indices) -> Reals:
    """Each feature's score, lowered for each better feature of its sensor."""
    order = np.lexsort((-scores, sensors))
    sensors, ranks = sensors[order], np.empty_like(order)
    ranks[order] = np.arange(len(order)) - sensors.searchsorted(sensors)
    return np.asarray(scores * (CROWDING ** np.arange(SHORTLIST_SIZE + 1)).take(ranks, mode="clip"))
