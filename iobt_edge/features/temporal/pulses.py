"""Counts the changes within one frame, which holds only each channel's last reading."""

from dataclasses import dataclass

import numpy as np

from iobt_edge.kernels import Indices, Readings


@dataclass(slots=True)
class _Changes:
    first: float
    last: float
    count: int = 0


class Pulses:
    """Of one frame, for the channels that had differing readings in it."""

    def __init__(self) -> None:
        self._by_column: dict[int, _Changes] = {}

    def add(self, column: int, before: float, after: float) -> None:
        if not (changes := self._by_column.get(column)):
            changes = self._by_column[column] = _Changes(before, after)
        changes.last = after
        changes.count += 1

    def forget(self, columns: Indices) -> None:
        for column in columns.tolist():
            self._by_column.pop(column, None)

    def unseen(self, channels: Indices, before: Readings, after: Readings) -> Indices:
        """By channel, the changes that comparing this frame with the one before does not show.

        `before` is NaN for a channel with no earlier reading. Nothing is counted for one whose last
        reading is not in the frame, since that reading has failed its checks.
        """
        unseen = np.zeros(len(channels), np.int64)
        for place, column in enumerate(channels.tolist() if self._by_column else ()):
            changes, old, new = self._by_column.get(column), before[place], after[place]
            if changes and np.float32(changes.last) == new:
                unseen[place] = changes.count
                if not np.isnan(old):
                    unseen[place] += int(np.float32(changes.first) != old) - int(new != old)
        return unseen
