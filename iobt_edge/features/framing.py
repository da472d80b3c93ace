"""Collects readings and samples as they arrive, and closes frames over them."""

import math
from collections.abc import Mapping, Sequence
from itertools import groupby
from operator import itemgetter

import numpy as np
from numpy.typing import ArrayLike

from iobt_edge.features.block import FrameBlock
from iobt_edge.features.derived import DerivedFeatures
from iobt_edge.features.registry import FeatureRegistry, Released
from iobt_edge.features.temporal.transform import TemporalTransform
from iobt_edge.features.waveform.transform import WaveformTransform
from iobt_edge.kernels import Indices, Mask, Reals
from iobt_edge.kernels.framing import scatter
from iobt_edge.numeric import blank
from iobt_edge.protocol import MAX_MAGNITUDE, Refusal, ReportingMode, split_feature, split_state
from iobt_edge.settings import EngineSettings

# Frames that only repeat held readings share a reading version, and so teach once. But their
# features from time move on, so there is a new version after this many, and at each doubling.
FIRST_REPEAT = 2


class FrameBuilder:
    def __init__(
        self, settings: EngineSettings, registry: FeatureRegistry, derived: DerivedFeatures
    ) -> None:
        self.repeats = 0  # the reading versions that were given to held readings
        self._last_version = self._held_for = 0  # of the last frame; frames since an arrival
        self.listened = 0  # frames, less those of our own outages
        self._settings, self._registry, self._derived = settings, registry, derived
        self._waveforms = derived.transform(WaveformTransform)
        self._off = settings.switched_off()
        self._any_window = bool(settings.sensors or settings.window)
        self.last_time = -math.inf
        self.open_frame = derived.transform(TemporalTransform).open_frame
        self._block, self._has_notices = FrameBlock(0, registry), False
        self._renewed: set[int] = set()
        self._lost: set[int] = set()
        self._retained: dict[int, float] = {}
        self._last_asked: list[str] | None = None  # of `columns_for`
        self._last_columns: Indices = np.empty(0, np.int64)
        registry.on_release(self._release)

    def observe(
        self,
        sensor: str,
        readings: Mapping[str, float],
        time: float | None,
        mode: ReportingMode,
        size: int,
    ) -> None:
        """Take a message of any form. See also `OpenFrame.add_alike`."""
        if sensor in self._off:
            return
        entry = self._registry.entries.get(sensor)
        columns = entry.channels if entry else {}
        if not readings.keys() <= columns.keys():
            known = entry.columns if entry else {}  # a missing reading brings no new channel
            readings = {c: v for c, v in readings.items() if c in known or abs(v) <= MAX_MAGNITUDE}
        window = (self._any_window or mode.window) and self._settings.window_of(sensor, mode)
        if not readings:
            if entry:
                self._renewed.add(entry.number)
        elif window:
            if time is None:
                raise ValueError(f"{sensor!r} has a window, so its readings need a time")
            samples = {name: ([time], [value]) for name, value in readings.items()}
            self._add_samples(sensor, samples, window)
        elif new := [name for name in readings if name not in columns]:
            self._derived.add_channels(sensor, new)
        self._count_message(sensor, mode, size)
        if readings and not window:
            self.open_frame.add(sensor, readings)

    def observe_retained(self, sensor: str, readings: Mapping[str, float]) -> None:
        entry = self._registry.entries.get(sensor)
        if not entry or not entry.mode.max_silence:
            return
        known = [name for name in readings if name in entry.columns]
        if new := [name for name in known if name not in entry.channels]:
            self._derived.add_channels(sensor, new)
        for channel in known:
            column = entry.channels[channel]
            if abs(readings[channel]) <= MAX_MAGNITUDE:
                self._retained[column] = readings[channel]
            else:
                self.open_frame.void(column)
        self.open_frame.reading_version += 1

    def observe_samples(
        self,
        sensor: str,
        channels: Mapping[str, ArrayLike],
        rate: float,
        time: float,
        mode: ReportingMode,
        size: int,
    ) -> None:
        blocks = {name: np.asarray(block, float) for name, block in channels.items()}
        blocks = {name: b for name, b in blocks.items() if (abs(b) <= MAX_MAGNITUDE).any()}
        if sensor not in self._off and (longest := max(map(len, blocks.values()), default=0)):
            window = self._settings.window_of(sensor, ReportingMode(window=mode.window))
            samples = {
                name: (time - np.arange(len(block))[::-1] / rate, block)
                for name, block in blocks.items()
            }
            self._add_samples(sensor, samples, window or longest / rate)
            self._count_message(sensor, mode, size)

    def add_sample_rows(self, features: Sequence[str], times: Reals, values: Reals) -> None:
        """Take rows of a recording as samples, for sensors that have a window."""
        by_sensor: dict[str, dict[str, tuple[Reals, Reals]]] = {}
        for feature, column in zip(features, values.T, strict=True):
            sensor, channel = split_feature(feature)
            by_sensor.setdefault(sensor, {})[channel] = times, column
        for sensor, samples in by_sensor.items():
            if not (window := self._settings.window_of(sensor, ReportingMode())):
                raise ValueError(f"{sensor!r} has no window, so it takes no samples")
            if sensor not in self._off:
                self._add_samples(sensor, samples, window)

    def lose(self, sensor: str) -> None:
        if entry := self._registry.entries.get(sensor):
            self._lost.add(entry.number)
            self.open_frame.forget_form(sensor)

    def check_times(self, times: Sequence[float]) -> None:
        """Refuse times for the next frames that are not finite, or that go backwards."""
        before = self.last_time
        for time in times:
            if not math.isfinite(time):
                raise Refusal("bad_time", f"the time of a frame must be finite, not {time}")
            if time < before:
                raise Refusal("bad_time", f"time goes backwards, from {before} to {time}")
            before = time

    def close_frame(self, time: float, outage: bool, teaching: bool) -> FrameBlock:
        """Make a frame of the readings since the last one."""
        block = self._block_of(1)
        self._has_notices = self.open_frame.close(block)
        if self._renewed or self._lost or self._retained:
            block.renewed[[*self._renewed]] = block.lost[[*self._lost]] = self._has_notices = True
            block.retained[[*self._retained]] = [*self._retained.values()]
            self._renewed, self._lost, self._retained = set(), set(), {}
        if self.open_frame.reading_version == self._last_version:
            self._count_repeat(outage)
        else:
            self._held_for, self._last_version = 0, self.open_frame.reading_version
        self._advance(not outage, time)
        block.times[0], block.outage[0], block.teaching[0] = time, outage, teaching
        block.reading_versions[0], block.listened[0] = self._last_version, self.listened
        self._waveforms.close_frames(block.times, block.readings)
        return block

    def columns_for(self, features: Sequence[str]) -> Indices:
        """The column of each of a recording's features, or -1 if its sensor is switched off."""
        if self._last_asked == list(features):
            return self._last_columns
        columns = []
        for sensor, group in groupby(map(split_feature, features), itemgetter(0)):
            channels, entry = [name for _, name in group], self._registry.entries.get(sensor)
            new = [name for name in channels if not (entry and name in entry.channels)]
            if new and sensor not in self._off:
                entry = self._derived.add_channels(sensor, new)
            columns += [entry.channels[name] if entry else -1 for name in channels]
        if len({*columns} - {-1}) < len(columns) - columns.count(-1):
            raise Refusal("bad_name", "two columns name the same feature")
        self._last_asked, self._last_columns = list(features), np.array(columns, np.int64)
        return self._last_columns

    def close_rows(
        self, columns: Indices, times: Reals, values: Reals, teaching: Mask
    ) -> FrameBlock:
        """Make a frame of each row of a recording. A row with no readings is our own outage."""
        block = self._block_of(len(times))
        block.readings.fill(np.nan)
        scatter(np.ascontiguousarray(values), columns, MAX_MAGNITUDE, block.readings)
        self._waveforms.close_frames(times, block.readings)
        block.times[:], block.teaching[:], block.outage[:] = times, teaching, blank(block.readings)
        heard = np.cumsum(~block.outage)
        block.reading_versions[:], block.listened[:] = (
            self.open_frame.reading_version + heard,
            self.listened + heard,
        )
        self.open_frame.reading_version += heard.item(-1)
        self._advance(heard.item(-1), times[-1])
        return block

    def _block_of(self, size: int) -> FrameBlock:
        """The last one, if that can be used again."""
        block = self._block
        if block.size != size or block.revision != self._registry.revision:
            block = self._block = FrameBlock(size, self._registry)
        elif self._has_notices:
            block.renewed[:] = block.lost[:] = block.voided[:] = False
            block.retained.fill(np.nan)
        self._has_notices = False
        return block

    def _count_repeat(self, outage: bool) -> None:
        self._held_for += not outage
        if not outage and self._held_for >= FIRST_REPEAT and self._held_for.bit_count() == 1:
            self._last_version = self.open_frame.reading_version = self._last_version + 1
            self.repeats += 1

    def _advance(self, listened: int, time: float) -> None:
        self.listened, self.last_time = self.listened + listened, float(time)
        self._registry.clock = self.listened * self._settings.period

    def _count_message(self, sensor: str, mode: ReportingMode, size: int) -> None:
        self.open_frame.reading_version += 1
        if entry := self._registry.entries.get(sensor):
            entry.bytes += size
            self._lost.discard(entry.number)
            if entry.mode is not mode:
                self.open_frame.take_queued()
                self._registry.set_mode(entry, mode)
                self.open_frame.forget_form(sensor)

    def _add_samples(
        self, sensor: str, samples: Mapping[str, tuple[ArrayLike, ArrayLike]], window: float
    ) -> None:
        channels = {}
        for name, (times, values) in samples.items():
            if split_state(name):  # words make no waveform
                continue
            values = np.asarray(values, float)
            valid = abs(values) <= MAX_MAGNITUDE
            channels[name] = np.asarray(times, float)[valid], values[valid].astype(np.float32)
        if channels:
            self._waveforms.add_samples(sensor, channels, window, self._derived.add_channels)

    def _release(self, released: Released) -> None:
        if np.isin(released.columns, self._last_columns).any():
            self._last_asked = None
        for column in released.columns.tolist():
            self._retained.pop(column, None)
        self._renewed.difference_update(released.sensors.tolist())
        self._lost.difference_update(released.sensors.tolist())
