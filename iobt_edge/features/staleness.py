"""Holds each reading until it is stale (zero-order hold), and notices sensors that have gone.

A periodic sensor's readings go stale after a few of their usual intervals, by the clock. A sensor
that reports on change keeps its values until it is lost, or silent for its `max_silence`. Either
kind's silence counts against the sensor only while we are listening.
"""

from dataclasses import dataclass, replace

import numpy as np

from iobt_edge.features.framing import RawFrames
from iobt_edge.features.registry import FeatureRegistry, RegisteredSensor
from iobt_edge.journal import HeldValues, SensorRecord
from iobt_edge.kernels import Mask, Readings
from iobt_edge.kernels.staleness import (
    BURST,
    MAX_INTERVALS,
    REGULAR,
    REGULARITY,
    SILENCE,
    any_by_sensor,
    hold_last,
    track_regularity,
    track_silence,
)

FIRST_WAIT = 60  # frames to wait for a sensor whose interval is not known
MIN_WAIT = 0.5  # seconds: a network may stall this long, however fast the sensor is


@dataclass(frozen=True, slots=True)
class HeldFrames:
    """What is known in each frame of a block, before any question of trust."""

    values: Readings  # by column: fresh or held
    fresh: Mask  # by column
    reported: Mask  # by sensor: it has a fresh reading
    alive: Mask  # by sensor


class HoldLast:
    def __init__(self, period: float, registry: FeatureRegistry) -> None:
        self._period, self._registry = period, registry
        self._first_wait = max(FIRST_WAIT, MIN_WAIT / period)  # frames
        never_heard = np.array((np.nan, 0, 0, 0, 0, 0), SILENCE)
        self._channels = registry.by_column(never_heard)  # in seconds
        self._held = registry.by_column(np.float32(np.nan))
        # These are in frames of listening.
        self._sensors = registry.by_sensor(never_heard)
        self._awaited_until = registry.by_sensor(-np.inf)
        self._regularity = registry.by_column(np.array((np.nan, np.nan, 0, 0), REGULARITY))
        self._too_old_at = registry.by_sensor(np.inf)  # for saved values, until the first frame
        self._time, self._listened = -np.inf, 0.0  # of the latest frame

    def apply(self, raw: RawFrames) -> HeldFrames:
        owners, on_change = self._registry.owners, self._registry.max_silence > 0
        fresh = ~np.isnan(raw.readings)
        if raw.lost:
            fresh[:, np.isin(owners, raw.lost)] = False
        reported = np.zeros((len(fresh), len(on_change)), np.bool_)
        any_by_sensor(fresh, owners, reported)
        heard = reported
        if raw.renewed:  # from a periodic sensor, a message without readings counts for nothing
            heard = reported | (on_change & np.isin(np.arange(len(on_change)), raw.renewed))
        alive, awaited = self._recent_sensors(raw, heard), self._awaited(raw, heard)

        current = np.empty_like(fresh)
        limits, expected = np.where(on_change[owners], np.inf, 0), self._registry.intervals[owners]
        waits = self._first_wait * self._period, MIN_WAIT
        track_silence(raw.times, fresh, limits, expected, self._channels.array, *waits, current)
        current &= alive.take(owners, axis=1)
        if raw.lost or on_change.any():
            self._update_held(raw, on_change, current, fresh)
        values = np.empty_like(raw.readings)
        hold_last(raw.readings, current, self._held.array, values)
        if on_change.any():
            any_by_sensor(~np.isnan(values), owners, has_value := np.zeros_like(alive))
            alive &= has_value | ~on_change
        self._time, self._listened = float(raw.times[-1]), float(raw.listened[-1])
        return HeldFrames(values, fresh, reported, alive | awaited)

    def save(self, entry: RegisteredSensor, record: SensorRecord, offset: float) -> SensorRecord:
        """Add to a record what lets its sensor go on at once after a restart."""
        past, period = self._sensors.array[entry.number], self._period
        if not entry.mode.max_silence:
            usual = float(max(past["longest"], past["longest_before"])) * period
            expected = float(self._registry.intervals[entry.number] * (past["readings"] <= BURST))
            return replace(record, interval=max(usual, expected) or None)
        held, regularity, values, intervals = self._held.array, self._regularity.array, {}, {}
        for channel, column in entry.channels.items():
            if not np.isnan(held[column] + self._channels.array["last"][column]):
                values[channel] = float(held[column])
                if regularity["score"][column] >= REGULAR:
                    intervals[channel] = float(regularity["interval"][column]) * period
        if not values:
            return record
        silence = (self._listened - float(past["last"])) * period
        return replace(record, held=HeldValues(values, self._time + offset, silence, intervals))

    def resume(self, entry: RegisteredSensor, held: HeldValues | None, offset: float) -> None:
        """A sensor was present before a restart, so it has time to report before it is absent."""
        sensor, period, max_silence = entry.number, self._period, entry.mode.max_silence
        wait = MAX_INTERVALS * (entry.mode.interval or 0) / period
        self._awaited_until.array[sensor] = max(wait, self._first_wait)
        if not max_silence:
            return
        self._sensors.array["last"][sensor] = -(held.silence if held else 0) / period
        if not held:  # any of its channels may take a retained value
            self._channels.array["last"][list(entry.columns.values())] = 0
            return
        self._time = held.time + offset
        self._too_old_at.array[sensor] = self._time + max_silence - held.silence
        for channel, column in entry.channels.items():
            self._channels.array["last"][column] = 0
            self._held.array[column] = held.values[channel]
            if interval := held.intervals.get(channel):
                self._regularity.array[column] = 0, np.nan, interval / period, 2 * REGULAR

    def _recent_sensors(self, raw: RawFrames, heard: Mask) -> Mask:
        registry, period, recent = self._registry, self._period, np.empty_like(heard)
        limits, expected = registry.max_silence / period, registry.intervals / period
        waits = self._first_wait, MIN_WAIT / period
        track_silence(raw.listened, heard, limits, expected, self._sensors.array, *waits, recent)
        if raw.lost:
            recent[:, raw.lost], self._sensors.array["last"][raw.lost] = False, np.nan
        return recent

    def _awaited(self, raw: RawFrames, heard: Mask) -> Mask | bool:
        if (until := self._awaited_until.array).max(initial=-1) < raw.listened[0]:
            return False
        until[list(raw.lost)] = -np.inf
        awaited = (raw.listened[:, None] <= until) & (heard.cumsum(axis=0) == 0)
        until[heard.any(axis=0)] = -np.inf
        return np.asarray(awaited)

    def _update_held(self, raw: RawFrames, on_change: Mask, current: Mask, fresh: Mask) -> None:
        """Drop the values that can no longer be vouched for, and take retained ones.

        Only a live engine has such sensors, so the block is one frame.
        """
        owners, held, void = self._registry.owners, self._held.array, ~current[-1]
        separately = self._registry.separate_channels[owners]
        if len(separate := np.flatnonzero(separately & ~self._registry.is_state)):
            stopped, now = np.zeros_like(void), raw.listened[-1]
            track_regularity(now, raw.readings[-1], separate, self._regularity.array, stopped)
            void |= stopped
        void[list(raw.voided)] = True
        void &= on_change[owners] | np.isin(owners, raw.lost)
        current[:, void], self._channels.array["last"][void] = False, np.nan

        held[(raw.times[0] > self._too_old_at.array)[owners]] = np.nan
        self._too_old_at.array[:] = np.inf
        for column, value in raw.retained.items():
            if current[-1, column] and not fresh[-1, column] and held[column] != np.float32(value):
                held[column], fresh[-1, column] = value, True
