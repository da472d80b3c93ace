"""Holding readings over short gaps, and noticing sensors that have gone."""

from dataclasses import dataclass

import numpy as np

from iobt_edge.kernels import Indices, Mask, Readings, Reals, widened
from iobt_edge.kernels.liveness import any_by_sensor, bridge_gaps, track_silence

FIRST_PATIENCE = 60  # frames to wait for a second reading, which first shows an interval
LEAST_PATIENCE = 0.5  # seconds: a network stalls this long however fast the sensor is


class _Silences:
    def __init__(self, frame: float, second: float) -> None:
        """`frame` and `second` are how long those last on the clock that will be used."""
        self._least = LEAST_PATIENCE * second
        self._first = max(FIRST_PATIENCE * frame, self._least)
        self._last: Reals = np.empty(0)
        self._usual: Reals = np.empty(0)

    def alive(self, clock: Reals, fresh: Mask) -> Mask:
        self._last = widened(self._last, fresh.shape[1], np.nan)
        self._usual = widened(self._usual, fresh.shape[1], np.nan)
        return track_silence(clock, fresh, self._last, self._usual, self._first, self._least)


@dataclass(frozen=True, slots=True)
class Sensed:
    """What is known in each frame of a block, before any question of trust."""

    values: Readings  # by column: fresh or held
    fresh: Mask  # by column
    reported: Mask  # by sensor
    alive: Mask  # by sensor


class Liveness:
    """A reading goes stale by the clock. A sensor's silence counts only while we are listening."""

    def __init__(self, period: float) -> None:
        self._channels = _Silences(frame=period, second=1.0)
        self._sensors = _Silences(frame=1.0, second=1 / period)
        self._held: Readings = np.empty(0, np.float32)
        self._frames_heard = 0.0

    def sense(
        self, times: Reals, readings: Readings, outage: Mask, owners: Indices, sensors: int
    ) -> Sensed:
        fresh = ~np.isnan(readings)
        reported = any_by_sensor(fresh, owners, sensors)
        listening = np.cumsum(~outage, dtype=np.float64) + self._frames_heard
        self._frames_heard = listening[-1]
        alive = self._sensors.alive(listening, reported)
        current = self._channels.alive(times, fresh) & alive.take(owners, axis=1)
        self._held = widened(self._held, len(owners), np.nan)
        return Sensed(bridge_gaps(readings, current, self._held), fresh, reported, alive)
