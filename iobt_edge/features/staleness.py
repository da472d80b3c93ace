"""Holding readings over short gaps, and noticing sensors that have gone."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from iobt_edge.features.framing import RawFrames
from iobt_edge.kernels import Indices, Mask, Readings, Reals
from iobt_edge.kernels.staleness import any_by_sensor, bridge_gaps, track_silence
from iobt_edge.numeric import pad_columns

FIRST_PATIENCE = 60  # frames to wait for a second reading, which first shows an interval
MIN_PATIENCE = 0.5  # seconds: a network stalls this long however fast the sensor is


class _Silences:
    def __init__(self, frame: float, second: float) -> None:
        """`frame` and `second` are how long those last on the clock that will be used."""
        self._least = MIN_PATIENCE * second
        self.first = max(FIRST_PATIENCE * frame, self._least)
        self.last: Reals = np.empty(0)
        self.usual: Reals = np.empty(0)

    def alive(self, clock: Reals, fresh: Mask, allowed: Reals) -> Mask:
        self.last = pad_columns(self.last, fresh.shape[1], np.nan)
        self.usual = pad_columns(self.usual, fresh.shape[1], np.nan)
        alive = np.empty_like(fresh)
        track_silence(clock, fresh, allowed, self.last, self.usual, self.first, self._least, alive)
        return alive

    def clear(self, sources: Indices) -> None:
        sources = sources[sources < len(self.usual)]
        self.last[sources] = self.usual[sources] = np.nan


@dataclass(frozen=True, slots=True)
class HeldFrames:
    """What is known in each frame of a block, before any question of trust."""

    values: Readings  # by column: fresh or held
    fresh: Mask  # by column
    reported: Mask  # by sensor
    alive: Mask  # by sensor
    lost: Sequence[int]  # sensors whose last will came


class HoldLast:
    """A reading goes stale by the clock. A sensor's silence counts only while we are listening."""

    def __init__(self, period: float) -> None:
        self._channels = _Silences(frame=period, second=1.0)
        self._sensors = _Silences(frame=1.0, second=1 / period)
        self._held: Readings = np.empty(0, np.float32)
        self._period, self._frames_heard = period, 0.0
        self._awaited: dict[int, float] = {}  # by sensor, the frames of listening that it has

    def expect(self, sensor: int, max_silence: float | None) -> None:
        """A sensor was there before a restart: it is not absent until it has had time to report."""
        self._awaited[sensor] = max((max_silence or 0) / self._period, self._sensors.first)

    def sense(self, arrivals: RawFrames, owners: Indices, max_silence: Reals) -> HeldFrames:
        """`patience` is the seconds that each sensor may be silent, or 0 to learn that."""
        fresh = ~np.isnan(arrivals.readings)
        if arrivals.lost:
            fresh[:, np.isin(owners, arrivals.lost)] = False
        any_by_sensor(fresh, owners, reported := np.zeros((len(fresh), len(max_silence)), np.bool_))
        signs = reported
        if arrivals.renewed:  # to a periodic sensor, a message with no readings is as good as none
            signs = reported | (
                np.isin(np.arange(len(max_silence)), arrivals.renewed) & (max_silence > 0)
            )
        listening = np.cumsum(~arrivals.outage, dtype=np.float64) + self._frames_heard
        self._frames_heard = listening[-1]
        alive = self._sensors.alive(listening, signs, max_silence / self._period)
        for sensor, frames in list(self._awaited.items()):
            alive[:, sensor] |= listening <= frames
            if signs[:, sensor].any() or sensor in arrivals.lost or listening[-1] > frames:
                del self._awaited[sensor]
        if arrivals.voided:
            self._channels.last = pad_columns(self._channels.last, len(owners), np.nan)
            self._channels.last[list(arrivals.voided)] = np.nan
        patient = max_silence[owners] > 0
        current = self._channels.alive(arrivals.times, fresh, np.where(patient, np.inf, 0))
        if arrivals.lost or patient.any():  # what it held may have changed while it was away
            alive[:, list(arrivals.lost)] = False
            self._sensors.last[list(arrivals.lost)] = np.nan
            self._channels.last[(patient | np.isin(owners, arrivals.lost)) & ~alive[-1, owners]] = (
                np.nan
            )
        self._held = pad_columns(self._held, len(owners), np.nan)
        values = np.empty_like(arrivals.readings)
        bridge_gaps(arrivals.readings, current & alive.take(owners, axis=1), self._held, values)
        return HeldFrames(values, fresh, reported, alive, arrivals.lost)

    def clear(self, columns: Indices, sensors: Sequence[int]) -> None:
        self._channels.clear(columns)
        self._sensors.clear(np.array(sensors, np.int64))
        for sensor in sensors:
            self._awaited.pop(sensor, None)
