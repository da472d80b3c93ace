"""Forms frames from a recording whose rows are samples of waveforms."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from iobt_edge.engine import Engine
from iobt_edge.events import Event
from iobt_edge.formats.recording.block import Block
from iobt_edge.kernels import Mask, Reals
from iobt_edge.protocol import LabelValue, ReportingMode, split_feature
from iobt_edge.settings import EngineSettings

FRAMES_PER_WINDOW = 8  # closer frames would mostly repeat each other's samples


def windows(settings: EngineSettings, features: Sequence[str]) -> dict[str, float]:
    """The window length, in seconds, of each feature that has a window."""
    found, off = {}, settings.switched_off()
    for feature in features:
        sensor, _ = split_feature(feature)
        if sensor not in off and (window := settings.window_of(sensor, ReportingMode())):
            found[feature] = window
    return found


def frame_period(settings: EngineSettings, features: Sequence[str]) -> float:
    shortest = min(windows(settings, features).values(), default=math.inf)
    return min(settings.period, shortest / FRAMES_PER_WINDOW)


class _PendingLabel(NamedTuple):
    label: LabelValue
    frame: int
    due: int  # the row after which it arrives


class SampleFramer:
    """Feeds rows to the engine as samples, and closes a frame on the first row of each period.

    A frame's label is the latest among its rows. It is learned after the first frame that closes on
    or after its arrival. Labels queue up, since at most one can be learned after each frame.
    """

    def __init__(
        self,
        settings: EngineSettings,
        task: str,
        features: Sequence[str],
        label_delay: int,
        period: float | None = None,
    ) -> None:
        """With no `period`, frames are as close as the windows make useful."""
        self._task, self._label_delay = task, label_delay
        self._period = period or frame_period(settings, features)
        windowed = windows(settings, features)
        self._is_sampled = np.array([feature in windowed for feature in features])
        self._sampled = list(windowed)
        self._plain = [feature for feature in features if feature not in windowed]
        self._rows = self._frames = 0
        self._origin = math.nan
        self._last_time = self._last_period = -math.inf
        self._readings = np.full(len(self._plain), np.nan)  # since the last frame
        self._label: _PendingLabel | None = None  # since the last frame
        self._pending: deque[_PendingLabel] = deque()

    def feed(self, engine: Engine, block: Block) -> tuple[list[Event], Mask]:
        """Return the engine's events, and a mask of the rows on which a frame closed."""
        times = np.fromiter(self._distinct(block.times), float)
        closing = self._closing(block.times)
        engine.add_samples(self._sampled, times, block.values[:, self._is_sampled])
        readings = self._latest_readings(block.values[:, ~self._is_sampled], closing)
        arriving = list(self._arriving(block.labels, closing))
        if not arriving:
            return [], closing
        labels, lags = zip(*arriving, strict=True)
        events = engine.feed(self._plain, times[closing], readings, {self._task: labels}, lags)
        return events, closing

    def _distinct(self, times: Reals) -> Iterator[float]:
        """Make times strictly increasing, so that no frame's window includes a later row."""
        for time in times.tolist():
            self._last_time = max(time, math.nextafter(self._last_time, math.inf))
            yield self._last_time

    def _closing(self, times: Reals) -> Mask:
        if not self._rows:
            self._origin = times[0]
        rounding = 4 * np.spacing(np.maximum(abs(times), abs(self._origin)))
        periods = np.floor((times - self._origin + rounding) / self._period)
        closing: Mask = np.diff(periods, prepend=self._last_period) > 0
        self._last_period = periods[-1]
        return closing

    def _latest_readings(self, values: Reals, closing: Mask) -> Reals:
        """For each frame, the latest reading among its rows in each column."""
        values = np.vstack([self._readings, values])
        rows = np.arange(len(values))[:, None]
        latest = np.maximum.accumulate(np.where(np.isnan(values), -1, rows))
        ends = np.append(np.flatnonzero(closing) + 1, len(closing))  # including the open frame's
        previous_ends = np.append(-1, ends[:-1])
        held = np.take_along_axis(values, latest[ends], axis=0)
        readings = np.where(latest[ends] > previous_ends[:, None], held, np.nan)
        self._readings = readings[-1]
        return readings[:-1]

    def _arriving(
        self, labels: Sequence[LabelValue | None], closing: Mask
    ) -> Iterator[tuple[LabelValue | None, int]]:
        """For each frame, the label to learn after it, and how many frames back it belongs."""
        for label, closes in zip(labels, closing.tolist(), strict=True):
            if label is not None:
                self._label = _PendingLabel(label, self._frames, self._rows + self._label_delay)
            if closes:
                if self._label:
                    self._pending.append(self._label)
                    self._label = None
                if self._pending and self._pending[0].due <= self._rows:
                    arrived = self._pending.popleft()
                    yield arrived.label, self._frames - arrived.frame
                else:
                    yield None, 0
                self._frames += 1
            self._rows += 1
