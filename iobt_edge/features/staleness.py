"""Holds each reading until it is stale (zero-order hold), and notices sensors that have gone.

A periodic sensor's readings go stale after a few of their usual intervals, by the clock. A sensor
that reports on change keeps its values until it is lost, or silent for its `max_silence`. Either
kind's silence counts against the sensor only while we are listening.
"""

from dataclasses import replace

import numpy as np

from iobt_edge.features.block import FrameBlock, Step
from iobt_edge.features.registry import FeatureRegistry, RegisteredSensor
from iobt_edge.journal import HeldValues, SensorRecord
from iobt_edge.kernels.binding import bind
from iobt_edge.kernels.staleness import (
    BURST,
    FIRST_WAIT,
    HELD_SENSOR,
    MAX_INTERVALS,
    MIN_WAIT,
    REGULAR,
    REGULARITY,
    SILENCE,
    hold_last,
)


class HoldLast:
    def __init__(self, period: float, registry: FeatureRegistry) -> None:
        self._period, self._registry = float(period), registry
        never_heard = np.array((np.nan, 0, 0, 0, 0, 0), SILENCE)
        self._sensors = registry.by_sensor(np.array((-np.inf, np.inf, False), HELD_SENSOR))
        self._held = registry.by_column(np.float32(np.nan))
        self._channel_silences = registry.by_column(never_heard)  # in seconds
        # These two are in frames of listening.
        self._sensor_silences = registry.by_sensor(never_heard)
        self._regularity = registry.by_column(np.array((np.nan, np.nan, 0, 0), REGULARITY))
        self._saved_at = -np.inf  # when the values were held that it resumed with

    def step(self, block: FrameBlock) -> Step:
        registry = self._registry
        return bind(
            hold_last,
            block.times,
            block.listened,
            block.readings,
            block.renewed,
            block.lost,
            block.voided,
            block.retained,
            self._period,
            registry.channels,
            registry.owners,
            registry.is_state,
            registry.max_silence,
            registry.intervals,
            registry.separate_channels,
            self._sensors.array,
            self._sensor_silences.array,
            self._held.array,
            self._channel_silences.array,
            self._regularity.array,
            block.values,
            block.fresh,
            block.reported,
            block.alive,
        )

    def save(
        self,
        entry: RegisteredSensor,
        record: SensorRecord,
        time: float,
        listened: int,
        offset: float,
    ) -> SensorRecord:
        """Add to a record what lets its sensor go on at once after a restart.

        `time` and `listened` are those of the latest frame. The time is infinite if there is none.
        """
        past, period = self._sensor_silences.array[entry.number], self._period
        if not entry.mode.max_silence:
            usual = float(max(past["longest"], past["longest_before"])) * period
            expected = float(self._registry.intervals[entry.number] * (past["readings"] <= BURST))
            return replace(record, interval=max(usual, expected) or None)
        held, regularity = self._held.array, self._regularity.array
        values, intervals = {}, {}
        for channel, column in entry.channels.items():
            if not np.isnan(held[column] + self._channel_silences.array["last"][column]):
                values[channel] = float(held[column])
                if regularity["score"][column] >= REGULAR:
                    intervals[channel] = float(regularity["interval"][column]) * period
        if not values:
            return record
        silence = (listened - float(past["last"])) * period
        time = time if np.isfinite(time) else self._saved_at
        return replace(record, held=HeldValues(values, time + offset, silence, intervals))

    def resume(self, entry: RegisteredSensor, held: HeldValues | None, offset: float) -> None:
        """A sensor was present before a restart, so it has time to report before it is absent."""
        sensor, period, max_silence = entry.number, self._period, entry.mode.max_silence
        wait = MAX_INTERVALS * (entry.mode.interval or 0) / period
        self._sensors.array["awaited_until"][sensor] = max(wait, FIRST_WAIT, MIN_WAIT / period)
        if not max_silence:
            return
        self._sensor_silences.array["last"][sensor] = -(held.silence if held else 0) / period
        if not held:  # any of its channels may take a retained value
            self._channel_silences.array["last"][list(entry.columns.values())] = 0
            return
        self._saved_at = held.time + offset
        self._sensors.array["too_old_at"][sensor] = self._saved_at + max_silence - held.silence
        for channel, column in entry.channels.items():
            self._channel_silences.array["last"][column] = 0
            self._held.array[column] = held.values[channel]
            if interval := held.intervals.get(channel):
                self._regularity.array[column] = 0, np.nan, interval / period, 2 * REGULAR
