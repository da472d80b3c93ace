"""History has a clock of its own, which counts the seconds for which the daemon has run.

So no step of the system's clock can reorder, overwrite or expire anything. Each run of the daemon
notes how its seconds lie on the Unix clock, and a step changes only that one number.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from iobt_edge.durations import DAY
from iobt_edge.formats.payloads import EARLIEST
from iobt_edge.kernels import Indices, Mask, Reals

RUN_GAP = 0.001  # seconds on history's clock between two runs
MAX_OVERLAP = DAY  # an earlier run that is further in the future had a wrong clock
FAR = 2.0**33  # seconds: before and after any time of interest


class Run(NamedTuple):
    start: float  # on history's clock
    end: float
    offset: float  # Unix time minus history's
    stopped: bool = False  # in an orderly way


class HistoryClock:
    """Converts times both ways. The last run is taken at its word, and no two runs overlap."""

    def __init__(self, runs: Sequence[Run]) -> None:
        self._starts, self._ends, offsets, _ = np.array(runs, float).T
        self._ends[-1], self._offsets = FAR, _consistent(self._starts, offsets)

    def to_unix(self, times: ArrayLike) -> Reals:
        bounds = self._starts[1:] - RUN_GAP / 4  # a run's first instant may be rounded down
        return np.asarray(times + self._offsets[bounds.searchsorted(times)])

    def from_unix(self, times: ArrayLike) -> Reals:
        """A time at which the daemon was not running falls between two runs."""
        runs = self._latest_started(times)
        own = np.subtract(times, self._offsets[runs])
        return np.asarray(np.clip(own, -FAR, self._ends[runs] + RUN_GAP / 2))

    def is_down(self, edges: Reals) -> Mask:
        """The spans between these Unix times that lie wholly between two runs."""
        runs = self._latest_started(edges)
        after_end = edges >= (self._ends + self._offsets)[runs]
        return np.asarray(after_end[:-1] & (runs[:-1] == runs[1:]))

    def _latest_started(self, times: ArrayLike) -> Indices:
        return np.asarray((self._starts + self._offsets)[1:].searchsorted(times, "right"))


def _consistent(starts: Reals, offsets: Reals) -> Reals:
    """Offsets that never fall. A run whose clock was wrong is put right after the one before."""
    latest, is_set = offsets[-1], starts + offsets >= EARLIEST
    believed = is_set & (offsets < latest + MAX_OVERLAP) & is_set[-1]
    believed[-1] = True
    offsets = np.where(believed, offsets, offsets[believed][0])
    return np.asarray(np.minimum(np.maximum.accumulate(offsets), latest))
