"""The smallest feature transform: each channel's value in the frame before."""

import numpy as np

from iobt_edge.features.transform import FeatureTransform


class Lag(FeatureTransform):
    def __init__(self, settings, registry, history):
        super().__init__(settings, registry, history)
        self._size = settings.history + 1
        self._past = registry.by_column(np.full(self._size, np.nan, np.float32))

    def features_of(self, sensor, channels):
        return {f"{channel}.lag": channel for channel in channels}

    def update(self, frames):
        self._past.array[:, frames.seqs % self._size] = frames.values.T

    def compute(self, frames, columns):
        past = self._past.array[self.registry.parents[columns]]
        frames.values[:, columns] = past[:, (frames.seqs - 1) % self._size].T
