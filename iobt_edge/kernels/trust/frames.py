"""The block of frames that detectors and the state machine are given."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from iobt_edge.kernels import Indices, Mask, Readings, Reals

# A task's latest label: which frame it is about, and after which frame it arrived.
LATEST_LABEL = np.dtype(
    [("target", np.float32), ("about", np.int64), ("arrived", np.int64)], align=True
)


class SensorFrames(NamedTuple):
    """Every array is by frame first."""

    seqs: Indices
    times: Reals
    values: Readings  # by column; NaN where missing, masked or derived
    reported: Mask  # by sensor: it has a fresh reading
    alive: Mask  # by sensor
    channel_faults: NDArray[Any]  # by sensor
    labels: NDArray[Any]  # by task: the latest that arrived before the frame

    def rows(self, start: int, end: int) -> "SensorFrames":
        if end - start == len(self.seqs):
            return self
        arrays: Any = self
        return SensorFrames(*[array[start:end] for array in arrays])
