"""Readings and samples as they come, until they are gathered into frames."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from iobt_edge.features.registry import FeatureRegistry
from iobt_edge.features.waveform.transform import WaveformTransform
from iobt_edge.kernels import Indices, Mask, Readings, Reals
from iobt_edge.kernels.staleness import spread
from iobt_edge.numeric import blank
from iobt_edge.protocol import MAX_MAGNITUDE, Refusal, ReportingMode, split_feature
from iobt_edge.settings import EngineSettings, SensorSettings

_USUAL = SensorSettings()


@dataclass(frozen=True, slots=True)
class RawFrames:
    """What came in for each frame of a block."""

    times: Reals
    readings: Readings  # NaN where none is fresh
    reading_versions: Indices
    outage: Mask
    renewed: Sequence[int] = ()  # sensors that showed life, with nothing new to say
    lost: Sequence[int] = ()  # sensors whose last will came
    voided: Sequence[int] = ()  # columns that were reported to have no reading


class FrameBuilder:
    def __init__(self, settings: EngineSettings, registry: FeatureRegistry) -> None:
        self.waves = WaveformTransform(registry, settings.history)
        self.reading_version = 0  # counts the arrivals of readings
        self._settings, self._registry = settings, registry
        self._special = bool(settings.sensors or settings.window)
        self._slots = [math.nan] * settings.max_features  # readings since the last frame
        self._renewed: set[int] = set()
        self._lost: set[int] = set()
        self._voided: set[int] = set()
        self._fed_features: list[str] = []
        self._fed_columns: Indices = np.empty((2, 0), np.int64)

    def observe(
        self,
        sensor: str,
        readings: Mapping[str, float],
        time: float | None,
        mode: ReportingMode,
        size: int,
    ) -> None:
        if self._special and self._is_off(sensor):
            return
        entry = self._registry.entries.get(sensor)
        known = entry.columns if entry else {}
        if news := not readings.keys() <= known.keys():  # a missing reading brings no new channel
            readings = {c: v for c, v in readings.items() if c in known or abs(v) <= MAX_MAGNITUDE}
        if not readings:
            if entry:
                self._renewed.add(entry.number)
        elif (self._special or mode.window) and (window := self._settings.window_of(sensor, mode)):
            if time is None:
                raise ValueError(f"{sensor!r} has a window, so its readings need a time")
            samples = {name: ([time], [value]) for name, value in readings.items()}
            self._add_waves(sensor, samples, window)
        else:
            if news:
                known = dict(zip(readings, self._registry.columns(sensor, readings), strict=True))
            slots = self._slots
            for channel, value in readings.items():
                if abs(value) <= MAX_MAGNITUDE:
                    slots[known[channel]] = value
                elif mode.max_silence:  # or what it last said would be held for as long as it lives
                    self._voided.add(known[channel])
        self._heard(sensor, mode, size)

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
        blocks = {name: own for name, own in blocks.items() if (abs(own) <= MAX_MAGNITUDE).any()}
        if not self._is_off(sensor) and (longest := max(map(len, blocks.values()), default=0)):
            window = self._settings.window_of(sensor, ReportingMode(window=mode.window))
            samples = {
                name: (time - np.arange(len(block))[::-1] / rate, block)
                for name, block in blocks.items()
            }
            self._add_waves(sensor, samples, window or longest / rate)
            self._heard(sensor, mode, size)

    def add_samples(self, features: Sequence[str], times: Reals, values: Reals) -> None:
        """Rows of a recording, for the sensors that have a window."""
        by_sensor: dict[str, dict[str, tuple[Reals, Reals]]] = {}
        for feature, column in zip(features, values.T, strict=True):
            sensor, channel = split_feature(feature)
            by_sensor.setdefault(sensor, {})[channel] = times, column
        for sensor, samples in by_sensor.items():
            if not (window := self._settings.window_of(sensor, ReportingMode())):
                raise ValueError(f"{sensor!r} has no window, so it takes no samples")
            if not self._is_off(sensor):
                self._add_waves(sensor, samples, window)

    def lose(self, sensor: str) -> None:
        if entry := self._registry.entries.get(sensor):
            self._lost.add(entry.number)

    def clear(self, columns: Indices, sensors: Sequence[int]) -> None:
        self.waves.clear(columns)
        for column in columns.tolist():
            self._slots[column] = math.nan
            self._voided.discard(column)
        self._renewed.difference_update(sensors)
        self._lost.difference_update(sensors)

    def gathered(self) -> Readings:
        """The readings since the last frame, as one row."""
        return np.array([self._slots[: len(self._registry.features)]], np.float32)

    def close(self, time: float, outage: bool) -> RawFrames:
        """End a live frame."""
        times, readings = np.array([time], float), self.gathered()
        self._slots[: readings.size] = [math.nan] * readings.size
        if self.waves:
            self.waves.summarise(times, readings)
        notices = list(self._renewed), list(self._lost), list(self._voided)
        self._renewed, self._lost, self._voided = set(), set(), set()
        self._registry.clock += self._settings.period * (not outage)
        return RawFrames(
            times, readings, np.array([self.reading_version]), np.array([outage]), *notices
        )

    def rows(self, features: Sequence[str], times: Reals, values: Reals) -> RawFrames:
        """Make frames of a recording's rows. One with no readings is our outage."""
        taken, columns = self._columns(features)
        values = values if len(taken) == len(features) else values[:, taken]
        readings = np.full((len(times), len(self._registry.features)), np.nan, np.float32)
        spread(np.ascontiguousarray(values), columns, MAX_MAGNITUDE, readings)
        if self.waves:
            self.waves.summarise(times, readings)
        outage = blank(readings)
        reading_versions = self.reading_version + np.cumsum(~outage)
        self.reading_version = int(reading_versions[-1])
        return RawFrames(times, readings, reading_versions, outage)

    def _heard(self, sensor: str, mode: ReportingMode, size: int) -> None:
        self.reading_version += 1
        if entry := self._registry.entries.get(sensor):
            entry.bytes += size
            if entry.mode is not mode and entry.mode != mode:
                self._registry.revision += 1
            entry.mode = mode
            if self._lost:
                self._lost.discard(entry.number)

    def _is_off(self, sensor: str) -> bool:
        return self._settings.sensors.get(sensor, _USUAL).off

    def _add_waves(
        self, sensor: str, samples: Mapping[str, tuple[ArrayLike, ArrayLike]], window: float
    ) -> None:
        channels = {}
        for name, (times, values) in samples.items():
            values = np.asarray(values, float)
            sound = abs(values) <= MAX_MAGNITUDE
            channels[name] = np.asarray(times, float)[sound], values[sound].astype(np.float32)
        groups = self._settings.sensors.get(sensor, _USUAL).groups
        self.waves.add(
            sensor, channels, window, self._settings.groups if groups is None else groups
        )

    def _columns(self, features: Sequence[str]) -> Indices:
        """Two rows: which of a recording's features are taken, and their columns."""
        if list(features) != self._fed_features:
            columns = {
                place: self._registry.columns(sensor, [channel])[0]
                for place, (sensor, channel) in enumerate(map(split_feature, features))
                if not self._is_off(sensor)
            }
            if len(set(columns.values())) < len(columns):
                raise Refusal("bad_name", "two columns name the same feature")
            self._fed_features = list(features)
            self._fed_columns = np.array([[*columns], [*columns.values()]], np.int64)
        return self._fed_columns
