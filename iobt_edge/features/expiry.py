"""Names that have come and gone."""

import numpy as np

from iobt_edge.kernels import Indices, Mask, Reals
from iobt_edge.numeric import pad_columns

DAY = 86_400.0
PACE = 60.0  # seconds between looks
ESTABLISHED, LONG_SILENCE = 600.0, 30 * DAY  # a channel that lived this long is kept this long
SHORT_SILENCE, CROWDED_SILENCE = 1.1 * DAY, 600.0  # any other; and when the tables are crowded
CROWDED = 0.75


class Expiry:
    """Times are seconds of listening, so that our own outage expires nothing."""

    def __init__(self) -> None:
        self._first: Reals = np.empty(0)  # by column: when it was first and last fresh
        self._last: Reals = np.empty(0)
        self._next_look = PACE

    def note(self, clock: float, fresh: Mask) -> None:
        self._widen(len(fresh))
        self._last[fresh] = clock
        np.fmin(self._first, self._last, out=self._first)

    def adopt(self, clock: float, columns: Indices, established: bool) -> None:
        """Start counting the silence of stored columns that have not been heard in this run."""
        self._widen(columns.max(initial=-1) + 1)
        unheard = columns[np.isnan(self._last[columns])]
        self._first[unheard], self._last[unheard] = clock - ESTABLISHED * established, clock

    def established(self, width: int) -> Mask:
        self._widen(width)
        return self._last - self._first >= ESTABLISHED

    def is_due(self, clock: float) -> bool:
        return clock >= self._next_look

    def take(self, clock: float, fullness: float, kept: Mask, parents: Indices) -> Indices:
        """The columns that expire now, of those not `kept`. A derived one goes with its parent."""
        self._next_look = clock + PACE
        short = CROWDED_SILENCE if fullness > CROWDED else SHORT_SILENCE
        allowed = np.where(self.established(len(kept)), LONG_SILENCE, short)
        expired = (clock - self._last > allowed) & ~kept
        return np.flatnonzero(np.where(parents >= 0, expired[parents], expired))

    def clear(self, columns: Indices) -> None:
        self._widen(columns.max() + 1)
        self._first[columns] = self._last[columns] = np.nan

    def _widen(self, width: int) -> None:
        self._first = pad_columns(self._first, width, np.nan)
        self._last = pad_columns(self._last, width, np.nan)
