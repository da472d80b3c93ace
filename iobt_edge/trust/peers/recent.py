"""The site's latest rounds, in full.

A *round* is a frame by which most sensors have reported again. The detector counts time in rounds,
so that it behaves alike whether sensors report in every frame or every few minutes.
"""

import numpy as np

from iobt_edge.features.registry import FeatureRegistry
from iobt_edge.kernels.trust.reference import add_rounds
from iobt_edge.trust.detector import CHECK_INTERVAL, Renaming, Window

RECENT = 128  # rounds
ROOM = RECENT + 4 * CHECK_INTERVAL  # when that many are held, the latest are moved to the front


class RecentRounds:
    """They are consecutive in memory, so that reading them copies nothing."""

    def __init__(self, registry: FeatureRegistry) -> None:
        self._registry = registry
        self.last_row = registry.by_column(np.float32(np.nan))  # this outlives a restart
        self._pending = registry.by_sensor(False)  # it has reported since the last round
        self._is_new = True  # nothing has been added since the start
        self._end, self._held = RECENT, Window.empty(ROOM)
        self._current = registry.cached(self._widen)
        registry.on_release(lambda released: self._held.erase(released))

    def add(self, window: Window) -> int:
        """Add the rounds among these frames, and say how many they are."""
        held, registry, last_row = self._current.value, self._registry, self.last_row.array
        if self._end + len(window.seqs) > ROOM:
            for array in held:
                array[:RECENT] = array[self._end - RECENT : self._end]
            self._end = RECENT
        if self._is_new:  # so that a jump while we were stopped is seen as one
            held.values[:] = last_row[: held.values.shape[1]]
            held.seqs[:], held.times[:] = window.seqs[0], window.times[0]
        sensors = registry.owners, registry.on_change, self._pending.array
        arguments = *window, *sensors, *held, self._end, last_row
        count = add_rounds(*arguments)
        self._end, self._is_new = self._end + count, self._is_new and not count
        return count

    def latest(self, count: int) -> Window:
        """A view, good until the next `add`. It ends at the last channel."""
        rounds = slice(self._end - count, self._end)
        seqs, times, values, reported, labelled = self._current.value
        return Window(
            seqs[rounds], times[rounds], values[rounds], reported[rounds], labelled[rounds]
        )

    def inherit(self, renaming: Renaming) -> None:
        values = self._current.value.values
        is_held = np.maximum(renaming.old_columns, renaming.new_columns) < values.shape[1]
        old, new = renaming.old_columns[is_held], renaming.new_columns[is_held]
        for array in values.T, self.last_row.array:
            array[new] = np.where(np.isnan(array[new]), array[old], array[new])

    def _widen(self) -> Window:
        self._held = self._held.widened(self._registry.channels_end, len(self._registry.sensors))
        return self._held
