"""Collects the frames between one check of the detector and the next."""

import numpy as np

from iobt_edge.features.registry import FeatureRegistry, Released
from iobt_edge.kernels import Mask
from iobt_edge.kernels.trust.window import collect
from iobt_edge.numeric import pad_columns
from iobt_edge.trust.channel_checks import CheckedFrames
from iobt_edge.trust.detector import CHECK_INTERVAL, Window


class WindowBuffer:
    """A frame's place is its seq modulo the interval."""

    def __init__(self, registry: FeatureRegistry) -> None:
        self._registry, self._added, self._revision = registry, 0, -1
        self._window = Window(
            np.zeros(CHECK_INTERVAL, np.int64),
            np.zeros(CHECK_INTERVAL),
            np.empty((CHECK_INTERVAL, 0), np.float32),
            np.empty((CHECK_INTERVAL, 0), np.bool_),
            np.zeros(CHECK_INTERVAL, np.bool_),
        )
        registry.on_release(self._release)

    def add(
        self, checked: CheckedFrames, reported: Mask, labelled: Mask, start: int, stop: int
    ) -> None:
        """Add a block's frames from `start` up to `stop`, less the sensors that fail checks."""
        frames, owners = checked.to_learn, self._registry.owners
        block = frames.seqs, frames.times, frames.values, reported, labelled
        collect(start, stop, owners, checked.faults, *block, *self._current())
        self._added += stop - start

    def is_filled(self) -> bool:
        return self._added >= CHECK_INTERVAL

    def is_labelled(self) -> bool:
        """Whether most of its frames are."""
        return bool(2 * np.count_nonzero(self._window.labelled) > CHECK_INTERVAL)

    def take(self, without: Mask) -> Window:
        """It is valid until more frames are added. `without` is by sensor."""
        self._added, window = 0, self._current()
        if np.count_nonzero(without):
            window.values[:, without[self._registry.owners]] = np.nan
        return window

    def _current(self) -> Window:
        """With room for every column and sensor."""
        if self._revision != (registry := self._registry).revision:
            self._revision, self._window = (
                registry.revision,
                self._window._replace(
                    values=pad_columns(self._window.values, len(registry.features), np.nan),
                    reported=pad_columns(self._window.reported, len(registry.sensors), False),
                ),
            )
        return self._window

    def _release(self, released: Released) -> None:
        window = self._current()
        window.values[:, released.columns], window.reported[:, released.sensors] = np.nan, False
