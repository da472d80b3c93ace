"""Collects the frames between one check of the detector and the next."""

import numpy as np

from iobt_edge.features.block import FrameBlock
from iobt_edge.features.registry import FeatureRegistry, Released
from iobt_edge.kernels import Mask
from iobt_edge.kernels.binding import bind
from iobt_edge.kernels.trust.window import collect
from iobt_edge.numeric import pad_columns
from iobt_edge.trust.detector import CHECK_INTERVAL, Window


class WindowBuffer:
    """A frame's place is its seq modulo the interval."""

    def __init__(self, registry: FeatureRegistry) -> None:
        self._registry, self._added = registry, 0
        self._window = Window(
            np.zeros(CHECK_INTERVAL, np.int64),
            np.zeros(CHECK_INTERVAL),
            np.empty((CHECK_INTERVAL, 0), np.float32),
            np.empty((CHECK_INTERVAL, 0), np.bool_),
            np.zeros(CHECK_INTERVAL, np.bool_),
        )
        registry.on_release(self._release)

    def attach(self, block: FrameBlock, present: Mask) -> None:
        """`present` is by column, and is kept up to date."""
        self._collect = bind(
            collect,
            present,
            self._registry.owners,
            block.to_predict.values,
            block.outage,
            block.faults,
            block.seqs,
            block.times,
            block.values,
            block.reported,
            block.teaching,
            *self._current(),
            rest=(0,),
        )

    def add(self, start: int) -> tuple[int, bool]:
        """Add the block's frames from `start`, up to the next check or change of present columns.

        Returns where they end, and whether the present columns changed at their start.
        """
        stop, is_new = self._collect(start)
        self._added += stop - start
        return stop, is_new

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
        window, registry = self._window, self._registry
        values = pad_columns(window.values, len(registry.features), np.nan)
        reported = pad_columns(window.reported, len(registry.sensors), False)
        self._window = Window(window.seqs, window.times, values, reported, window.labelled)
        return self._window

    def _release(self, released: Released) -> None:
        window = self._current()
        window.values[:, released.columns], window.reported[:, released.sensors] = np.nan, False
