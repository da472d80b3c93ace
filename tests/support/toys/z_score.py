"""The smallest detector: a reading ten deviations from its channel's running mean is a fault."""

import numpy as np

from iobt_edge.kernels.trust.state import CLEAN, EVIDENCE, FAULTY
from iobt_edge.trust.detector import Detector, Diagnosis


class ZScore(Detector):
    def __init__(self, settings, registry):
        super().__init__(settings, registry)
        self._sums = registry.by_column(np.zeros(3))  # of powers 0, 1 and 2

    def score(self, frames, states):
        row, (count, total, squares) = frames.values[0], self._sums.array.T
        mean = total / count.clip(1)
        self._far = (count > 100) & ((row - mean) ** 2 > 100 * (squares / count.clip(1) - mean**2))
        usable = ~np.isnan(row) & ~self._far
        self._sums.array[usable] += row[usable, None] ** np.arange(3.0)
        evidence = np.zeros((1, len(states)), EVIDENCE)
        evidence["result"][0, frames.reported[0]] = CLEAN
        evidence["result"][0, self.registry.owners[self._far]] = FAULTY
        return evidence

    def diagnose(self, sensor):
        column = int(np.flatnonzero(self._far & (self.registry.owners == sensor))[0])
        return Diagnosis(column, f"{self.registry.features[column]} is far from its mean")

    def arrays(self):
        return {"features/sums": self._sums.array}
