"""The local time of day and the weekday, as features of a built-in sensor."""

from collections.abc import Callable

import numpy as np

from iobt_edge.features.frames import Frames
from iobt_edge.features.history import History
from iobt_edge.features.registry import FeatureRegistry
from iobt_edge.features.temporal.names import CLOCK, CLOCK_FEATURES
from iobt_edge.kernels import Reals
from iobt_edge.kernels.temporal import write_clock

# From the engine's times to seconds since 1970 on the local wall clock; NaN where that is unknown.
LocalTime = Callable[[Reals], Reals]


class ClockFeatures:
    """They are missing in a frame with no reading, so that the clock alone never teaches.

    Each frame's local time is kept, since the clock may be stepped before its label comes.
    """

    def __init__(self, local_time: LocalTime, registry: FeatureRegistry, history: History) -> None:
        self._local_time, self._registry, self._history = local_time, registry, history
        self._columns = registry.add_built_in(CLOCK, CLOCK_FEATURES)
        self._past = np.zeros(history.size)  # a ring, by frame

    def update(self, frames: Frames) -> None:
        """Write the features into frames that have just been added to history."""
        self._past.put(frames.seqs % len(self._past), self._local_time(frames.times))
        self.compute(frames)

    def compute(self, frames: Frames) -> None:
        if frames.seqs.item(-1) < self._history.next_seq:
            local = self._past.take(frames.seqs % len(self._past))
        else:
            local = np.array(self._local_time(frames.times), float)
        write_clock(local, self._registry.channels, self._columns, frames.values)
