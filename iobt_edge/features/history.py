"""A ring buffer of recent frames, in which a late label finds the frames that it is about."""

import math
from bisect import bisect_left

import numpy as np

from iobt_edge.features.block import FrameBlock, Step
from iobt_edge.features.frames import Frames
from iobt_edge.features.registry import FeatureRegistry, Released
from iobt_edge.kernels import Indices, Readings
from iobt_edge.kernels.binding import bind
from iobt_edge.kernels.history import copy_columns, load_frames, store_frames
from iobt_edge.numeric import ensure_width


class History:
    def __init__(self, size: int, registry: FeatureRegistry) -> None:
        self.size = size
        self.first_seq = self.next_seq = 0  # of the first frame since the start, and of the next
        self._reading_versions = np.zeros(size, np.int64)
        self._times = np.zeros(size)
        self._values: Readings = np.empty((size, 0), np.float32)
        self._width, self._registry = 0, registry
        self._block = FrameBlock(0, registry)  # the last that was stored
        registry.on_release(self._release)

    def __len__(self) -> int:
        return min(self.next_seq - self.first_seq, self.size)

    def number(self, block: FrameBlock) -> None:
        """Give the block the next seqs. Its `step` must follow."""
        first, self.next_seq = self.next_seq, self.next_seq + block.size
        if block.size == 1:
            block.seqs[0] = first
        else:
            block.seqs[:] = np.arange(first, self.next_seq)

    def step(self, block: FrameBlock) -> Step:
        """It stores the frames to learn. Bind it before they are numbered."""
        self._block, self._width = block, block.values.shape[1]
        self._values = ensure_width(self._values, self._width, len(self))
        ring = self._reading_versions, self._times, self._values, self.first_seq
        frames = block.seqs, block.reading_versions, block.times, block.values
        return bind(store_frames, *ring, *frames)

    def at(self, seqs: Indices) -> Frames:
        """Like every derived feature, those from time are NaN. Their transform `read`s them."""
        versions, times = np.empty(len(seqs), np.int64), np.empty(len(seqs))
        values = np.empty((len(seqs), self._width), np.float32)
        ring = self._reading_versions, self._times, self._values, self.first_seq
        load_frames(*ring, self._registry.optional, seqs, versions, times, values)
        return Frames(seqs, versions, times, values)

    def read(self, frames: Frames, columns: Indices) -> None:
        """Fill in these columns of frames that history holds."""
        copy_columns(self._values, self.first_seq, frames.seqs, frames.values, columns, False)

    def write(self, frames: Frames, columns: Indices) -> None:
        """Keep these columns of them."""
        copy_columns(self._values, self.first_seq, frames.seqs, frames.values, columns, True)

    def latest(self) -> Frames:
        if self._block.size == 1 and self._block.revision == self._registry.revision:
            return self._block.to_learn.copy()  # which is quicker than reading the ring
        return self.at(np.array([self.next_seq - 1]))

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
