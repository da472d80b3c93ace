"""The site's unlabelled past: a sample of its whole life, and its latest rounds in full."""

from typing import NamedTuple

import numpy as np

from iobt_edge.features.registry import FeatureRegistry
from iobt_edge.journal import IMPORTED, MIN_SEQ
from iobt_edge.kernels import Indices, Mask, Readings
from iobt_edge.kernels.trust.neighbours import MAX_FRAMES
from iobt_edge.kernels.trust.reference import add_to_sample, choose_slots
from iobt_edge.numeric import gathered
from iobt_edge.settings import EngineSettings
from iobt_edge.trust.detector import Past, Renaming, Tables, Window
from iobt_edge.trust.peers.recent import RECENT, RecentRounds
from iobt_edge.trust.sparse_table import SparseTable

MAX_AGE_DAYS, MAX_AGE_ROUNDS = 90, 2**16  # a site's age counts as at most the longer of these
# An imported past counts as at most this many rounds, so that the site's own soon outweighs it.
MAX_IMPORTED_ROUNDS = 8192
DRAWN_AT_ONCE = 1024  # random numbers; a call for each window would cost more than all the rest


class Sample(NamedTuple):
    """Frames from the past, oldest first."""

    columns: Indices  # in order; any other has no reading
    values: Readings  # by place in `columns`, and frame
    spacing: float  # the rounds that each stands for
    sensors: int  # how many sensor numbers there are


class Reference:
    def __init__(self, settings: EngineSettings, registry: FeatureRegistry) -> None:
        self._registry, self._rng = registry, np.random.default_rng(settings.seed)
        self._max_age = max(int(MAX_AGE_DAYS * 86_400 / settings.period), MAX_AGE_ROUNDS)
        self._values = SparseTable(registry, MAX_FRAMES)
        self._rows = registry.cached(self._make_room)
        self._seqs = np.full(MAX_FRAMES, MIN_SEQ)  # by slot; this one if it is free
        self._rounds = np.zeros(1, np.int64)
        self._bits = np.empty(0, np.uint32)  # random, and not yet used
        self._recent = RecentRounds(registry)

    @property
    def rounds(self) -> int:
        return int(self._rounds.item())

    @property
    def age(self) -> int:
        return min(self.rounds, self._max_age)

    def take(self, window: Window, faulty: Mask) -> int:
        """Add a window's rounds, and say how many. The sample leaves out the `faulty` sensors."""
        if not (count := self._recent.add(window)):
            return 0
        self._rounds[0] += count
        new = self._recent.latest(count)
        if len(kept := self._choose_slots(new.seqs)):
            owners, rows = self._registry.owners, self._rows.value
            add_to_sample(new.values, kept, owners, faulty, rows, self._values.storage)
        return count

    def recent(self, count: int) -> Window:
        """A view of the latest rounds, good until the next `take`."""
        return self._recent.latest(min(count, self.rounds))

    def sample(self) -> Sample:
        """It lacks the latest sixteenth of the site's life, where a fault may not be found yet."""
        slots = self._slots_in_use()
        spacing = self.age / max(len(slots), 1)
        slots = slots[: max(len(slots) - int(max(self.age / 16, RECENT / 2) / spacing), 0)]
        columns = np.flatnonzero(self._values.rows)
        values = gathered(self._values.storage, self._values.rows[columns], slots)
        return Sample(columns, values, spacing, len(self._registry.sensors))

    def exclude(self, sensor: int, since: int) -> None:
        rows = self._values.rows[self._registry.columns_of(sensor)]
        self._values.storage[np.ix_(rows, self._seqs >= since)] = np.nan

    def inherit(self, renaming: Renaming) -> None:
        old, new = self._values[renaming.old_columns], self._values[renaming.new_columns]
        self._values[renaming.new_columns] = np.where(np.isnan(new), old, new)
        self._recent.inherit(renaming)

    def past(self) -> Past:
        return Past(self._values[:].take(self._slots_in_use(), axis=1).T, self.rounds)

    def import_past(self, past: Past) -> int:
        """Merge two samples, each in proportion to its rounds. Returns the rounds that were added.

        Those are a multiple of RECENT, so a shorter past adds nothing.
        """
        added = min(past.rounds, MAX_IMPORTED_ROUNDS) // RECENT * RECENT
        if not added or self.rounds >= MAX_IMPORTED_ROUNDS:
            return 0
        spacing, own = max((self.rounds + added) / MAX_FRAMES, 1), self._slots_in_use()
        oldest = int(self._seqs[own].min(initial=IMPORTED))
        self._free(np.delete(own, _evenly(len(own), int(self.rounds / spacing))))
        values = past.values[_evenly(len(past.values), int(added / spacing))]
        slots = np.flatnonzero(self._seqs == MIN_SEQ)[: len(values)]
        columns = np.flatnonzero(~np.isnan(values).all(axis=0))
        self._values.reserve(columns)
        self._values.storage[np.ix_(self._values.rows[columns], slots)] = values.T[columns]
        self._seqs[slots] = np.arange(oldest - len(slots), oldest)
        self._rounds += added
        return added

    def drop_imported_past(self) -> int:
        """Returns the rounds that it stood for, which are a multiple of RECENT too."""
        used = self._slots_in_use()
        self._free(imported := used[self._seqs[used] < IMPORTED])
        dropped = self.rounds * len(imported) // max(len(used), 1) // RECENT * RECENT
        self._rounds -= dropped
        return dropped

    def arrays(self) -> Tables:
        return {
            "features/reference": self._values,
            "features/latest": self._recent.last_row.array,
            "site/seqs": self._seqs,
            "site/rounds": self._rounds,
        }

    def _slots_in_use(self) -> Indices:
        """Oldest first."""
        return np.argsort(self._seqs, kind="stable")[np.count_nonzero(self._seqs == MIN_SEQ) :]

    def _free(self, slots: Indices) -> None:
        self._values.storage[:, slots], self._seqs[slots] = np.nan, MIN_SEQ

    def _choose_slots(self, seqs: Indices) -> Indices:
        """The frames to keep, each with its slot.

        Past the greatest age, old frames fade exponentially.
        """
        if len(self._bits) < len(seqs):
            self._bits = np.append(
                self._bits, self._rng.integers(2**32, size=DRAWN_AT_ONCE, dtype="u4")
            )
        kept = np.empty((len(seqs), 2), np.int64)
        count, used = choose_slots(seqs, MIN_SEQ, self.age, self._bits, self._seqs, kept)
        self._bits = self._bits[used:]
        return kept[:count]

    def _make_room(self) -> Indices:
        """For each channel that is being reported. Returns the row of each column."""
        self._values.reserve(np.flatnonzero(self._registry.active_channels()))
        return self._values.rows


def _evenly(size: int, most: int) -> Indices:
    """Up to so many evenly spaced places in a sequence of this size."""
    return np.linspace(0, size, min(size, most), endpoint=False).astype(np.int64)
