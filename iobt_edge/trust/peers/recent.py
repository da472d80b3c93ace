"""The site's latest rounds, in full.

A *round* is a frame by which most sensors have reported again. The detector counts time in rounds,
so that it behaves alike whether sensors report in every frame or every few minutes.
"""

import numpy as np

from iobt_edge.features.registry import NONE, FeatureRegistry, Released
from iobt_edge.kernels.trust.reference import find_rounds
from iobt_edge.numeric import pad_columns
from iobt_edge.trust.detector import CHECK_INTERVAL, Renaming, Window

RECENT = 128  # rounds
ROOM = RECENT + 4 * CHECK_INTERVAL  # when that many are held, the latest are moved to the front


class RecentRounds:
    """They are consecutive in memory, so that reading them copies nothing."""

    def __init__(self, registry: FeatureRegistry) -> None:
        self._registry, self._revision = registry, NONE
        self.last_row = registry.by_column(np.float32(np.nan))  # this outlives a restart
        self._pending = registry.by_sensor(False)  # it has reported since the last round
        self._is_new = True  # nothing has been added since the start
        self._end = RECENT
        self._held = Window(
            seqs=np.zeros(ROOM, np.int64),
            times=np.zeros(ROOM),
            values=np.empty((ROOM, 0), np.float32),
            reported=np.empty((ROOM, 0), np.bool_),
            labelled=np.zeros(ROOM, np.bool_),
        )
        registry.on_release(self._release)

    def add(self, window: Window) -> int:
        """Add the rounds among these frames, and say how many they are."""
        self._follow_registry()
        held, pending = self._held, self._pending.array
        if self._end + len(window.seqs) > ROOM:
            for array in held:
                array[:RECENT] = array[self._end - RECENT : self._end]
            self._end = RECENT
        start, width = self._end, held.values.shape[1]
        values, frames = window.values[:, :width], np.empty(len(window.seqs), np.int64)
        sensors = np.ascontiguousarray(window.reported), self._registry.owners, self._on_change
        if not (count := find_rounds(values[-1], *sensors, pending, frames, held.reported[start:])):
            return 0
        if self._is_new:  # so that a jump while we were stopped is seen as one
            held.values[:], self._is_new = self.last_row.array[:width], False
            held.seqs[:], held.times[:] = window.seqs[0], window.times[0]
        rounds = frames[:count] if count < len(frames) else slice(None)  # a slice is no copy
        new, self._end = slice(start, start + count), start + count
        held.seqs[new], held.times[new] = window.seqs[rounds], window.times[rounds]
        held.values[new], held.labelled[new] = values[rounds], window.labelled[rounds]
        self.last_row.array[:width] = held.values[self._end - 1]
        return count

    def latest(self, count: int) -> Window:
        """A view, good until the next `add`. It ends at the last column that is not derived."""
        self._follow_registry()
        rounds = slice(self._end - count, self._end)
        seqs, times, values, reported, labelled = self._held
        return Window(
            seqs[rounds], times[rounds], values[rounds], reported[rounds], labelled[rounds]
        )

    def inherit(self, renaming: Renaming) -> None:
        self._follow_registry()
        is_held = (
            np.maximum(renaming.old_columns, renaming.new_columns) < self._held.values.shape[1]
        )
        old, new = renaming.old_columns[is_held], renaming.new_columns[is_held]
        for array in self._held.values.T, self.last_row.array:
            array[new] = np.where(np.isnan(array[new]), array[old], array[new])

    def _follow_registry(self) -> None:
        """Make room for new channels and sensors."""
        registry, held = self._registry, self._held
        if self._revision != registry.revision:
            self._revision, self._on_change = registry.revision, registry.on_change
            width = int(np.flatnonzero(registry.parents == NONE).max(initial=-1)) + 1
            self._held = held._replace(
                values=pad_columns(held.values, width, np.nan),
                reported=pad_columns(held.reported, len(registry.sensors), False),
            )

    def _release(self, released: Released) -> None:
        values, reported = self._held.values, self._held.reported
        values[:, released.among(values.shape[1])] = np.nan
        reported[:, released.sensors[released.sensors < reported.shape[1]]] = False
