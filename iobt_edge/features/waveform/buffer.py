"""The recent samples of each channel, within limits on bytes."""

import math
from collections import deque

import numpy as np

from iobt_edge.kernels import Indices, Mask, Readings, Reals

SAMPLE_BYTES = 20  # two times and a value
SENSOR_BYTES = 64 * 2**20
SITE_BYTES = 256 * 2**20
SLACK = 1.25  # capacity for each sample kept, so that samples are seldom moved


class SampleBuffer:
    """One channel's samples, oldest first and in one piece, so that a window is a slice."""

    def __init__(self, window: float) -> None:
        self.window = window
        self.count = 0
        self.times: Reals = np.empty(0)
        self.values: Readings = np.empty(0, np.float32)
        self._heard: Reals = np.empty(0)  # from when a frame may see each sample
        self._lost = -math.inf  # the time of the latest sample that was dropped
        self._lost_from = math.inf  # when the first of those was heard

    @property
    def capacity(self) -> int:
        return len(self.times)

    def append(self, times: Reals, values: Readings, closed: float) -> None:
        """Take samples that there is room for. Frames up to the time `closed` never see them."""
        new = slice(self.count, self.count + len(times))
        earliest = math.nextafter(closed, math.inf)
        self.times[new], self.values[new] = times, values
        if self.count:
            earliest = max(earliest, self._heard[self.count - 1])
            # A block that is timed by its arrival may overlap the last one: it follows that one.
            if (overlap := self.times[self.count - 1] - times[0]) > 0:
                self.times[new] += overlap + (times[-1] - times[0]) / max(len(times) - 1, 1)
        np.maximum(times, earliest, out=self._heard[new])
        self.count = new.stop

    def stops(self, ends: Reals) -> Indices:
        """How many of the held samples each frame sees."""
        return self._heard[: self.count].searchsorted(ends, "right")

    def spans(self, ends: Reals) -> Indices:
        """Each frame's window, as a start and a stop. It is empty unless all of it is held."""
        spans = np.zeros((len(ends), 2), np.int64)
        if self.count:
            stops = self.stops(ends)
            openings = self._openings(stops)
            starts = np.minimum(self.times[: self.count].searchsorted(openings, "right"), stops - 1)
            spans[:, 0], spans[:, 1] = starts, stops
            spans[(stops == 0) | (openings < self._lost)] = 0
        return spans

    def began(self, ends: Reals) -> Mask:
        """Whether each frame saw any sample, held or not."""
        return (self.stops(ends) > 0) | (ends >= self._lost_from)

    def needed_from(self, end: float) -> int:
        """How many of the held samples serve the frames from `end` on."""
        stops = self.stops(np.array([end]))
        if not stops[0]:
            return self.count
        start = self.times[: self.count].searchsorted(self._openings(stops)[0], "right")
        return self.count - int(min(start, stops[0] - 1))

    def resize(self, capacity: int, keep: int) -> None:
        """Make room for `capacity` samples, and drop all but the latest `keep`."""
        kept = slice(self.count - keep, self.count)
        if kept.start:
            self._lost = self.times[kept.start - 1]
            self._lost_from = min(self._lost_from, self._heard[0])
        self.times = np.pad(self.times[kept], (0, capacity - keep))
        self.values = np.pad(self.values[kept], (0, capacity - keep))
        self._heard = np.pad(self._heard[kept], (0, capacity - keep))
        self.count = keep

    def forget(self) -> None:
        """Treat the dropped samples as if they had never arrived."""
        self._lost, self._lost_from = -math.inf, math.inf

    def _openings(self, stops: Indices) -> Reals:
        """A window holds what is later than this. Rounding must not let one more sample in."""
        latest = self.times[stops - 1]
        return np.asarray(latest - self.window * (1 - 1e-9) + 4 * np.spacing(abs(latest)))


class SampleStore:
    """Finds room for samples. They serve the last `history` frames, as far as the bytes allow."""

    def __init__(self, history: int) -> None:
        self._ends = deque([-math.inf], maxlen=history + 1)
        self._buffers: dict[SampleBuffer, None] = {}  # a set that keeps its order
        self._free = SITE_BYTES // SAMPLE_BYTES

    @property
    def closed(self) -> float:
        """The end of the latest frame."""
        return self._ends[-1]

    def close(self, ends: Reals) -> None:
        self._ends.extend(ends.tolist())

    def release(self, buffer: SampleBuffer) -> None:
        self._resize(buffer, 0, 0)
        buffer.forget()
        del self._buffers[buffer]

    def reserve(self, buffer: SampleBuffer, more: int, channels: int) -> bool:
        """Make room for `more` samples of one of a sensor's `channels`, if there can be any.

        Old samples are dropped for it, but never those from the latest frame's window on.
        """
        limit = SENSOR_BYTES // SAMPLE_BYTES // channels
        if buffer.count + more <= buffer.capacity <= limit:
            return True
        least = buffer.needed_from(self.closed) + more
        if least > limit:
            return False
        wanted = buffer.needed_from(self._ends[0]) + more
        capacity = min(math.ceil(wanted * SLACK) + 16, limit)
        while capacity > buffer.capacity + self._free:
            # Those that hold the most give way first, down to this one's size or else to nothing.
            if not self._shrink_other(buffer, above=capacity if capacity > least else 0):
                if capacity == least:
                    return False
                capacity = max(least, capacity * 3 // 4)
        self._resize(buffer, capacity, max(least, min(wanted, int(capacity / SLACK))) - more)
        return True

    def _shrink_other(self, asking: SampleBuffer, above: int) -> bool:
        for buffer in sorted(self._buffers, key=lambda buffer: -buffer.capacity):
            if buffer.capacity <= above:
                break
            capacity = max(buffer.needed_from(self.closed), buffer.capacity // 2)
            if buffer is not asking and capacity < buffer.capacity:
                self._resize(buffer, capacity, min(buffer.count, capacity))
                return True
        return False

    def _resize(self, buffer: SampleBuffer, capacity: int, keep: int) -> None:
        self._buffers[buffer] = None
        self._free += buffer.capacity - capacity
        buffer.resize(capacity, keep)
