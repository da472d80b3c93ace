"""Collects the frames between one check of the detector and the next."""

import numpy as np

from iobt_edge.features.block import FrameBlock
from iobt_edge.features.registry import FeatureRegistry
from iobt_edge.kernels import Mask
from iobt_edge.kernels.binding import bind
from iobt_edge.kernels.trust.window import collect
from iobt_edge.trust.detector import CHECK_INTERVAL, Window


class WindowBuffer:
    """A frame's place is its seq modulo the interval."""

    def __init__(self, registry: FeatureRegistry) -> None:
        self._registry, self._added = registry, 0
        self._window = Window.empty(CHECK_INTERVAL)
        self._current = registry.cached(self._widen)
        registry.on_release(lambda released: self._window.erase(released))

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
            *self._current.value,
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
        self._added, window = 0, self._current.value
        if np.count_nonzero(without):
            window.values[:, without[self._registry.owners]] = np.nan
        return window

    def _widen(self) -> Window:
        self._window = self._window.widened(
            len(self._registry.features), len(self._registry.sensors)
        )
        return self._window
