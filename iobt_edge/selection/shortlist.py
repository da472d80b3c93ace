"""From memory to the features that are worth choosing among."""

import numpy as np

from iobt_edge.kernels import Indices, Mask, Reals
from iobt_edge.kernels.information import BINS
from iobt_edge.memory.reservoir import Memory
from iobt_edge.numeric import pad_columns
from iobt_edge.selection.census import Census
from iobt_edge.selection.contingency import entropies
from iobt_edge.selection.subsets import Candidates

SIGNIFICANCE = 3.0  # deviations above chance at which relevance is believed
STRONG = 0.25  # of the best merit: a feature this good need only beat the mean of chance
PARTIAL = 0.4  # of the best merit, for a feature that most remembered frames lack
ENOUGH_FRAMES = 32  # of a class, for a feature to be judged on it at full weight
CROWDING = 0.9  # a feature's claim to a seat, for each better feature of its sensor
GUEST_SEATS = 4  # go round the other features, since some tell something only as a pair
MIN_RELEVANCE = 1e-6  # what a feature that varies is given, so that it can be a last resort


class Shortlister:
    def __init__(self, memory: Memory, rng: np.random.Generator) -> None:
        self._memory, self._rng = memory, rng
        self._census: Census | None = None
        self._next_guest = 0
        self.relevance: Reals = np.empty(0)  # by column, as of the latest shortlist
        self.weighed: Indices = np.empty(0, np.int64)  # the columns seen enough in every class

    def candidates(self, usable: Mask, owners: Indices, keep: Indices) -> Candidates:
        """A shortlist of the usable columns, with those in `keep` on it. Memory is not empty."""
        if self._census is None or not self._census.follow():
            self._census = Census(self._memory, self._rng)
        census, tables = self._census, self._census.tables
        width = tables.edges.shape[1]
        usable, owners = (
            pad_columns(usable, width, False)[:width],
            pad_columns(owners, width, 0)[:width],
        )
        presence = tables.presence()
        # A late sensor that has seen few frames of a class can say little about that class.
        needed = np.minimum(presence.max(axis=1, keepdims=True), ENOUGH_FRAMES)
        coverage = np.minimum(presence / needed.clip(1), 1).sum(axis=0) / max((needed > 0).sum(), 1)
        self.weighed = np.flatnonzero((2 * presence >= needed).all(axis=0))
        relevance = self.relevance = tables.relevance()
        merit = np.maximum(relevance - census.chance, MIN_RELEVANCE)
        favour = usable * coverage**2
        shortlist = self._shortlist(merit * favour, owners, keep, len(tables.seats))
        tables.seat(shortlist)

        seated = np.flatnonzero((tables.seats[:, None] == shortlist).any(axis=1))
        columns = tables.seats[seated]
        shared, redundancy = tables.dependences()[:, seated[:, None], seated]
        relevance, merit = relevance[columns], merit[columns]
        bar = (census.chance + SIGNIFICANCE * census.deviation)[columns]
        # Given another feature there are BINS times the cells for chance to fill.
        paired = relevance[:, None] - redundancy > BINS * np.maximum.outer(bar, bar)
        np.fill_diagonal(paired, False)
        # A class that was taught in one run cannot show significance, however plain its sign.
        useful = (relevance > bar) | paired.any(axis=1) | (merit > STRONG * merit.max(initial=0))
        # A member learns only from frames that hold all its features, so a partial one costs.
        held = presence.sum(axis=0)
        useful &= (2 * held[columns] >= held.max()) | (merit >= PARTIAL * merit.max(initial=0))
        return Candidates(
            columns,
            owners[columns],
            merit,
            np.ascontiguousarray(redundancy),
            favour[columns],
            useful,
            shared,
            *entropies(tables.singles[:, columns]),
        )

    def _shortlist(self, merit: Reals, owners: Indices, keep: Indices, seats: int) -> Indices:
        order = np.lexsort((-merit, owners))
        rank = np.arange(len(order)) - np.searchsorted(owners[order], owners[order])
        claim = np.empty(len(merit))
        claim[order] = merit[order] * CROWDING ** np.minimum(rank, seats)
        claim[keep] *= 2
        order = np.argsort(-claim, kind="stable")[: np.count_nonzero(claim)]
        if len(order) <= seats:
            return order
        others = np.sort(order[seats - GUEST_SEATS :])
        guests = np.roll(others, -np.searchsorted(others, self._next_guest))[:GUEST_SEATS]
        self._next_guest = guests[-1] + 1
        return np.concatenate([order[: seats - GUEST_SEATS], guests])
