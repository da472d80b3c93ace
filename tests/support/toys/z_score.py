"""The smallest detector: readings ten deviations from their channel's running mean are a fault."""

import numpy as np

from iobt_edge.kernels.trust.state import CONFIRMED
from iobt_edge.protocol import FaultKind
from iobt_edge.trust.detector import Detector, Diagnosis


class ZScore(Detector):
    def __init__(self, settings, registry):
        super().__init__(settings, registry)
        self._sums = registry.by_column(np.zeros(3))  # of powers 0, 1 and 2

    def check(self, window, pinned):
        count, total, squares = self._sums.array.T
        mean = total / count.clip(1)
        far = (window.values - mean) ** 2 > 100 * (squares / count.clip(1) - mean**2)
        self._far = far.any(axis=0) & (count > 100)
        self._onset = int(window.seqs[0]), float(window.times[0])
        usable = ~np.isnan(window.values) & ~self._far
        powers = np.nan_to_num(window.values[..., None]).astype(float) ** np.arange(3)
        self._sums.array[:] += (powers * usable[..., None]).sum(axis=0)
        faulty = np.isin(np.arange(len(pinned)), self.registry.owners[self._far])
        self.levels.array[:] = CONFIRMED * faulty

    def diagnose(self, sensor):
        column = int(np.flatnonzero(self._far & (self.registry.owners == sensor))[0])
        reason = f"{self.registry.features[column]} is far from its mean"
        return Diagnosis(column, FaultKind.OFFSET, reason, *self._onset)

    def arrays(self):
        return {"features/sums": self._sums.array}
