"""A ring buffer of recent frames, in which a late label finds the frames that it is about."""

import math
from bisect import bisect_left

import numpy as np

from iobt_edge.features.frames import Frames
from iobt_edge.features.registry import FeatureRegistry, Released
from iobt_edge.kernels import Indices, Readings
from iobt_edge.numeric import ensure_width


class History:
    def __init__(self, size: int, registry: FeatureRegistry) -> None:
        self.size = size
        self.first_seq = self.next_seq = 0  # of the first frame since the start, and of the next
        self._reading_versions = np.zeros(size, np.int64)
        self._times = np.zeros(size)
        self._values: Readings = np.empty((size, 0), np.float32)
        self._width, self._registry = 0, registry
        registry.on_release(self._release)

    def __len__(self) -> int:
        return min(self.next_seq - self.first_seq, self.size)

    def append(self, frames: Frames) -> None:
        self._width = frames.values.shape[1]
        self._values = ensure_width(self._values, self._width, len(self))
        self.next_seq += len(frames)
        frames = frames[-self.size :]
        rows = self._rows(frames.seqs)
        self._reading_versions[rows], self._times[rows] = frames.reading_versions, frames.times
        self._values[rows, : self._width] = frames.values
        self._values[rows, self._width :] = np.nan

    def at(self, seqs: Indices) -> Frames:
        """Like every derived feature, those from time are NaN. Their transforms `read` them."""
        rows = self._rows(seqs)
        values = self._values[rows, : self._width]
        values[:, self._registry.optional[: self._width]] = np.nan
        return Frames(seqs, self._reading_versions[rows], self._times[rows], values)

    def read(self, seqs: Indices, columns: Indices) -> Readings:
        return self._values[self._rows(seqs)[:, None], columns]

    def write(self, seqs: Indices, columns: Indices, values: Readings) -> None:
        self._values[self._rows(seqs)[:, None], columns] = values

    def latest(self) -> Frames:
        return self.at(np.array([self.next_seq - 1]))

    def present_frame(self, fresh: Readings, reading_version: int, time: float) -> Frames:
        """The latest frame, updated with the `fresh` readings that have come since.

        This is what a label with no times is about, since its sender has just seen those readings.
        """
        if len(self):
            latest = self.latest()
            if latest.reading_versions[0] == reading_version:
                return latest
            overlap = fresh[:, : latest.values.shape[1]]
            np.copyto(overlap, latest.values, where=np.isnan(overlap))
        return Frames(
            np.array([self.next_seq]), np.array([reading_version]), np.array([time], float), fresh
        )

    def horizon(self) -> float:
        """The time before which frames have been overwritten."""
        written = self.next_seq - self.first_seq
        return float(self._times[written % self.size]) if written > self.size else -np.inf

    def count_before(self, time: float) -> int:
        seqs = range(self.next_seq - len(self), self.next_seq)
        return bisect_left(
            seqs, time, key=lambda seq: self._times[(seq - self.first_seq) % self.size]
        )

    def between(self, start: float, end: float) -> Frames:
        """The frames from `start` to `end`. A range between two frames gets the later one."""
        seqs = np.arange(self.next_seq - len(self), self.next_seq)
        first, last = self.count_before(start), self.count_before(math.nextafter(end, math.inf))
        return self.at(seqs[first : max(last, first + (first > 0))])

    def _release(self, released: Released) -> None:
        self._values[: len(self), released.columns[released.columns < self._width]] = np.nan

    def _rows(self, seqs: Indices) -> Indices:
        return (seqs - self.first_seq) % self.size
