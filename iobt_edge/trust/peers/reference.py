"""The site's unlabelled past: a sample of its whole life, and its latest rounds in full.

A *round* is a frame by which most sensors have reported again. The detector counts time in rounds,
so that it behaves alike whether sensors report in every frame or every few minutes.
"""

from typing import NamedTuple

import numpy as np

from iobt_edge.features.registry import FeatureRegistry
from iobt_edge.journal import IMPORTED, MIN_SEQ
from iobt_edge.kernels import Indices, Mask, Readings
from iobt_edge.kernels.trust.neighbours import MAX_FRAMES
from iobt_edge.settings import EngineSettings
from iobt_edge.trust.detector import Arrays, Past, Renaming, Window

RECENT = 128  # rounds
MAX_AGE_DAYS, MAX_AGE_ROUNDS = 90, 2**16  # a site's age counts as at most the longer of these
# An imported past counts as at most this many rounds, so that the site's own soon outweighs it.
MAX_IMPORTED_ROUNDS = 8192


class Sample(NamedTuple):
    """Frames from the past, oldest first."""

    values: Readings  # by frame and column
    spacing: float  # the rounds that each stands for
    sensors: int  # how many sensor numbers there are


class Reference:
    def __init__(self, settings: EngineSettings, registry: FeatureRegistry) -> None:
        self._registry, self._rng = registry, np.random.default_rng(settings.seed)
        self._max_age = max(int(MAX_AGE_DAYS * 86_400 / settings.period), MAX_AGE_ROUNDS)
        self._values = registry.by_column(np.full(MAX_FRAMES, np.nan, np.float32))
        self._seqs = np.full(MAX_FRAMES, MIN_SEQ)  # by slot; this one if it is free
        self._rounds = np.zeros(1, np.int64)
        self._pending = registry.by_sensor(False)  # it has reported since the last round
        self._latest = registry.by_column(np.float32(np.nan))
        self._is_new = True  # nothing has been taken since the start
        self._recent = registry.by_column(np.full(RECENT, np.nan, np.float32))  # these are rings
        self._recent_reported = registry.by_sensor(np.zeros(RECENT, np.bool_))
        self._recent_frames = np.zeros(RECENT, [("seq", int), ("time", float), ("labelled", bool)])

    @property
    def rounds(self) -> int:
        return int(self._rounds[0])

    @property
    def age(self) -> int:
        return min(self.rounds, self._max_age)

    def take(self, window: Window, faulty: Mask) -> int:
        """Add a window's rounds, and say how many. The sample leaves out the `faulty` sensors."""
        rounds, reported = self._find_rounds(window)
        if not len(rounds):
            return 0
        places = (self.rounds + np.arange(len(rounds))) % RECENT
        values, seqs = window.values[rounds].T, window.seqs[rounds]
        if self._is_new:  # so that a jump while we were stopped is seen as one
            self._recent.array[:], self._is_new = self._latest.array[:, None], False
            self._recent_frames[:] = window.seqs[0], window.times[0], False
        self._latest.array[:] = values[:, -1]
        self._recent.array[:, places], self._recent_reported.array[:, places] = values, reported.T
        frames = self._recent_frames
        frames["seq"][places], frames["time"][places] = seqs, window.times[rounds]
        frames["labelled"][places] = window.labelled[rounds]
        self._rounds += len(rounds)

        # Reservoir sampling. Past the greatest age, old frames fade exponentially.
        slots = np.flatnonzero(self._seqs == MIN_SEQ)[: len(rounds)]
        drawn = self._rng.integers(max(self.age, MAX_FRAMES), size=len(rounds) - len(slots))
        slots = np.concatenate([slots, drawn])
        if len(kept := np.flatnonzero(slots < MAX_FRAMES)):
            values[faulty[self._registry.owners]] = np.nan
            self._values.array[:, slots[kept]], self._seqs[slots[kept]] = (
                values[:, kept],
                seqs[kept],
            )
        return len(rounds)

    def recent(self, count: int) -> Window:
        count = min(count, self.rounds)
        places = np.arange(self.rounds - count, self.rounds) % RECENT
        frames, reported = self._recent_frames[places], self._recent_reported.array[:, places].T
        values = self._recent.array[:, places].T
        return Window(frames["seq"], frames["time"], values, reported, frames["labelled"])

    def sample(self) -> Sample:
        """It lacks the latest sixteenth of the site's life, where a fault may not be found yet."""
        slots = self._slots_in_use()
        spacing = self.age / max(len(slots), 1)
        slots = slots[: max(len(slots) - int(max(self.age / 16, RECENT / 2) / spacing), 0)]
        return Sample(
            self._values.array.take(slots, axis=1).T, spacing, len(self._registry.sensors)
        )

    def exclude(self, sensor: int, since: int) -> None:
        self._values.array[np.ix_(self._registry.columns_of(sensor), self._seqs >= since)] = np.nan

    def inherit(self, renaming: Renaming) -> None:
        for table in self._values, self._latest, self._recent:
            old, new = table.array[renaming.old_columns], table.array[renaming.new_columns]
            table.array[renaming.new_columns] = np.where(np.isnan(new), old, new)

    def past(self) -> Past:
        return Past(self._values.array.take(self._slots_in_use(), axis=1).T, self.rounds)

    def import_past(self, past: Past) -> int:
        """Merge two samples, each in proportion to its rounds. Returns the rounds that were added.

        Those are a multiple of RECENT, so that the rings keep their places.
        """
        added = min(past.rounds, MAX_IMPORTED_ROUNDS) // RECENT * RECENT
        if not added or self.rounds >= MAX_IMPORTED_ROUNDS:
            return 0
        spacing, own = max((self.rounds + added) / MAX_FRAMES, 1), self._slots_in_use()
        oldest = int(self._seqs[own].min(initial=IMPORTED))
        self._free(np.delete(own, _evenly(len(own), int(self.rounds / spacing))))
        values = past.values[_evenly(len(past.values), int(added / spacing))]
        slots = np.flatnonzero(self._seqs == MIN_SEQ)[: len(values)]
        self._values.array[:, slots] = values.T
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

    def arrays(self) -> Arrays:
        return {
            "features/reference": self._values.array,
            "features/latest": self._latest.array,
            "site/seqs": self._seqs,
            "site/rounds": self._rounds,
        }

    def _slots_in_use(self) -> Indices:
        """Oldest first."""
        return np.argsort(self._seqs, kind="stable")[np.count_nonzero(self._seqs == MIN_SEQ) :]

    def _free(self, slots: Indices) -> None:
        self._values.array[:, slots], self._seqs[slots] = np.nan, MIN_SEQ

    def _find_rounds(self, window: Window) -> tuple[Indices, Mask]:
        """The frames that are rounds, and for each the sensors whose readings are current."""
        on_change, pending = self._registry.on_change, self._pending.array
        present = np.zeros(len(pending) + 1, np.bool_)  # a free column's owner is the extra one
        present[self._registry.owners[~np.isnan(window.values[-1])]] = True
        enough = max(np.count_nonzero(present[:-1] & ~on_change) / 2, 1)
        pending |= window.reported.any(axis=0)
        rounds = np.flatnonzero(window.reported.sum(axis=1) >= enough)
        reported = window.reported[rounds] | on_change
        if not len(rounds) and pending.sum() >= enough:
            rounds, reported = np.array([len(window.seqs) - 1]), (pending | on_change)[None]
        pending &= not len(rounds)
        return rounds, reported


def _evenly(size: int, most: int) -> Indices:
    """Up to so many evenly spaced places in a sequence of this size."""
    return np.linspace(0, size, min(size, most), endpoint=False).astype(np.int64)
