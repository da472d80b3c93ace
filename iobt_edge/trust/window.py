"""Collects the frames between one check of the detector and the next."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from iobt_edge.features.frames import Frames
from iobt_edge.features.registry import FeatureRegistry
from iobt_edge.kernels import Mask
from iobt_edge.trust.detector import CHECK_INTERVAL, Window


class WindowBuffer:
    """A frame's place is its seq modulo the interval."""

    def __init__(self, registry: FeatureRegistry) -> None:
        self._registry, self._added = registry, 0
        self._values = registry.by_column(np.full(CHECK_INTERVAL, np.nan, np.float32))
        self._reported = registry.by_sensor(np.zeros(CHECK_INTERVAL, np.bool_))
        self._seqs, self._times = np.zeros(CHECK_INTERVAL, np.int64), np.zeros(CHECK_INTERVAL)
        self._labelled = np.zeros(CHECK_INTERVAL, np.bool_)

    def add(
        self, frames: Frames, reported: Mask, labelled: Mask, channel_faults: NDArray[Any]
    ) -> None:
        """Sensors that fail their channel checks are left out."""
        first = int(frames.seqs[0]) % CHECK_INTERVAL
        places, values = slice(first, first + len(frames)), self._values.array
        values[:, places], self._reported.array[:, places] = frames.values.T, reported.T
        if (faulty := channel_faults["kind"]).any():
            values[:, places][faulty.T[self._registry.owners] > 0] = np.nan
        self._seqs[places], self._times[places] = frames.seqs, frames.times
        self._labelled[places] = labelled
        self._added += len(frames)

    def is_filled(self) -> bool:
        return self._added >= CHECK_INTERVAL

    def is_labelled(self) -> bool:
        """Whether most of its frames are."""
        return bool(2 * np.count_nonzero(self._labelled) > CHECK_INTERVAL)

    def take(self, without: Mask) -> Window:
        self._added, values = 0, self._values.array.T.copy()
        if without.any():
            values[:, without[self._registry.owners]] = np.nan
        return Window(self._seqs, self._times, values, self._reported.array.T, self._labelled)
