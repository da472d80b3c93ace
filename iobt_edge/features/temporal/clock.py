"""The local time of day and the weekday, as features of a built-in sensor."""

from collections.abc import Callable

import numpy as np

from iobt_edge.features.frames import Frames
from iobt_edge.features.history import History
from iobt_edge.features.registry import NONE, FeatureRegistry
from iobt_edge.features.temporal.names import CLOCK, CLOCK_FEATURES
from iobt_edge.kernels import Mask, Readings, Reals

# From the engine's times to seconds since 1970 on the local wall clock; NaN where that is unknown.
LocalTime = Callable[[Reals], Reals]

HOUR, DAY = 3600, 86_400
FIRST_WEEKDAY = 3  # 1 January 1970 was a Thursday, and Monday is 0


class ClockFeatures:
    """They are missing in a frame with no reading, so that the clock alone never teaches.

    A frame's values are kept in history, since the clock may be stepped before its label comes.
    """

    def __init__(self, local_time: LocalTime, registry: FeatureRegistry, history: History) -> None:
        self._local_time, self._registry, self._history = local_time, registry, history
        self.columns = registry.add_built_in(CLOCK, CLOCK_FEATURES)

    def update(self, frames: Frames) -> None:
        """Write the features into frames that have just been added to history."""
        self._history.write(frames.seqs, self.columns, self._at(frames.times))
        self.compute(frames)

    def compute(self, frames: Frames) -> None:
        closed = frames.seqs[-1] < self._history.next_seq
        values = self._history.read(frames.seqs, self.columns) if closed else self._at(frames.times)
        values[~self._has_readings(frames.values)] = np.nan
        frames.values[:, self.columns] = values

    def _at(self, times: Reals) -> Readings:
        days, seconds = np.divmod(self._local_time(times), DAY)
        return np.column_stack([seconds / HOUR, (days + FIRST_WEEKDAY) % 7]).astype(np.float32)

    def _has_readings(self, values: Readings) -> Mask:
        channels = self._registry.parents[: values.shape[1]] == NONE
        return np.asarray((channels & ~np.isnan(values)).any(axis=1))
