"""Which sensor each column belongs to, and which columns are computed only when wanted."""

import numpy as np

from iobt_edge.features.frames import Frames
from iobt_edge.features.registry import FeatureRegistry
from iobt_edge.features.waveform.transform import WaveformTransform
from iobt_edge.kernels import Indices, Mask, Readings, Reals
from iobt_edge.numeric import pad_columns


class DerivedFeatures:
    """What the catalogue says of each column and sensor, as arrays that are kept up to date."""

    def __init__(self, registry: FeatureRegistry, waves: WaveformTransform) -> None:
        self._registry, self._waves, self._revision = registry, waves, -1
        self.refresh()

    def refresh(self) -> None:
        if self._revision != self._registry.revision:
            self._revision = self._registry.revision
            self.owners: Indices = self._registry.owners()
            self.max_silence: Reals = self._registry.max_silence()  # by sensor
            self.parents: Indices = pad_columns(self._waves.parents, len(self.owners), -1)
            self._derived = np.flatnonzero(self.parents >= 0)

    def promise(self, values: Readings) -> None:
        """Put 0 for each derived feature that could be computed, so that it counts as present."""
        values[:, self._derived] = 0 * values[:, self.parents[self._derived]]

    def derive(self, frames: Frames, columns: Indices | None = None) -> None:
        """Compute, in place, the derived features among `columns`, or all of them."""
        if not len(self._derived) or not len(frames):
            return
        wanted = self._derived if columns is None else columns[self.parents[columns] >= 0]
        wanted = wanted[wanted < frames.values.shape[1]]
        self._waves.fill(frames.times, frames.values, wanted)
        orphans: Mask = np.isnan(frames.values[:, self.parents[wanted]])
        frames.values[:, wanted] = np.where(orphans, np.nan, frames.values[:, wanted])
