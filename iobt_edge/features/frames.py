"""Frames, and the ring of recent ones in which late labels find theirs."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from iobt_edge.kernels import Indices, Mask, Readings, Reals
from iobt_edge.numeric import ensure_width


@dataclass(frozen=True, slots=True)
class Frames:
    """A block of frames. Frames with the same `edition` only repeat the same held readings."""

    seqs: Indices
    reading_versions: Indices
    times: Reals
    values: Readings

    def __len__(self) -> int:
        return len(self.seqs)

    def __getitem__(self, which: slice | Indices | Mask) -> Self:
        return type(self)(
            self.seqs[which], self.reading_versions[which], self.times[which], self.values[which]
        )


class History:
    """The latest `size` frames."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.first = self.count = 0  # the seq of this run's first frame, and of the next
        self._reading_versions = np.zeros(size, np.int64)
        self._times = np.zeros(size)
        self._values: Readings = np.empty((size, 0), np.float32)
        self._width = 0

    @property
    def holds_any(self) -> bool:
        return self.count > self.first

    def append(self, frames: Frames) -> None:
        self._width = frames.values.shape[1]
        self._values = ensure_width(self._values, self._width, self.count - self.first)
        self.count += len(frames)
        frames = frames[-self.size :]
        rows = self._rows(frames.seqs)
        self._reading_versions[rows], self._times[rows] = frames.reading_versions, frames.times
        self._values[rows, : self._width] = frames.values
        self._values[rows, self._width :] = np.nan

    def at(self, seqs: Indices) -> Frames:
        rows = self._rows(seqs)
        return Frames(
            seqs, self._reading_versions[rows], self._times[rows], self._values[rows, : self._width]
        )

    def brought_up_to_date(self, fresh: Readings, reading_version: int, time: float) -> Frames:
        """The last frame with the readings since: a label speaks of what its sender just saw."""
        if self.holds_any:
            last = self.at(np.array([self.count - 1]))
            if last.reading_versions[0] == reading_version:
                return last
            held = fresh[:, : last.values.shape[1]]
            np.copyto(held, last.values, where=np.isnan(held))
        return Frames(
            np.array([self.count]), np.array([reading_version]), np.array([time], float), fresh
        )

    def clear(self, columns: Indices) -> None:
        self._values[: self.count - self.first, columns[columns < self._width]] = np.nan

    def horizon(self) -> float:
        """The time before which frames have been lost."""
        wrapped = self.count - self.first > self.size
        return float(self._times[(self.count - self.first) % self.size]) if wrapped else -np.inf

    def between(self, start: float, end: float) -> Frames:
        """The frames from `start` to `end`; failing those, any that took in that moment."""
        seqs = np.arange(max(self.count - self.size, self.first), self.count)
        times = self._times[self._rows(seqs)]
        first, last = np.searchsorted(times, start), np.searchsorted(times, end, side="right")
        return self.at(seqs[first : max(last, first + (first > 0))])

    def _rows(self, seqs: Indices) -> Indices:
        return (seqs - self.first) % self.size
