"""Holds each reading until it is stale (zero-order hold), and notices sensors that have gone."""

from dataclasses import dataclass

import numpy as np

from iobt_edge.features.framing import RawFrames
from iobt_edge.features.registry import FeatureRegistry, Table
from iobt_edge.kernels import Mask, Readings, Reals
from iobt_edge.kernels.staleness import SILENCE, any_by_sensor, hold_last, track_silence

FIRST_WAIT = 60  # frames to wait for a second reading, before which no interval is known
MIN_WAIT = 0.5  # seconds: a network may stall this long, however fast the sensor is

_NEVER_HEARD = np.array((np.nan, np.nan), SILENCE)


@dataclass(frozen=True, slots=True)
class HeldFrames:
    """What is known in each frame of a block, before any question of trust."""

    values: Readings  # by column: fresh or held
    fresh: Mask  # by column
    reported: Mask  # by sensor: it has a fresh reading
    alive: Mask  # by sensor: it has not been silent for too long


class HoldLast:
    """A reading goes stale by the clock. A sensor's silence counts only while we are listening."""

    def __init__(self, period: float, registry: FeatureRegistry) -> None:
        self._period, self._registry = period, registry
        self._first_wait = max(FIRST_WAIT * period, MIN_WAIT)  # seconds
        self._channels = registry.by_column(_NEVER_HEARD)  # in seconds
        self._sensors = registry.by_sensor(_NEVER_HEARD)  # in frames of listening
        self._held = registry.by_column(np.float32(np.nan))
        self._awaited_until = registry.by_sensor(-np.inf)  # in frames of listening

    def expect(self, sensor: int) -> None:
        """A sensor was present before a restart: give it time to report before it is absent."""
        frames = max(self._registry.max_silence[sensor], MIN_WAIT) / self._period
        self._awaited_until.array[sensor] = max(frames, FIRST_WAIT)

    def apply(self, raw: RawFrames) -> HeldFrames:
        owners, on_change = self._registry.owners, self._registry.max_silence > 0
        fresh = ~np.isnan(raw.readings)
        if raw.lost:
            fresh[:, np.isin(owners, raw.lost)] = False
        reported = np.zeros((len(fresh), len(on_change)), np.bool_)
        any_by_sensor(fresh, owners, reported)
        alive = self._alive(raw, reported, on_change)

        last_heard, never_stale = self._channels.array["last"], on_change[owners]
        if raw.voided:
            last_heard[raw.voided] = np.nan
        limits = np.where(never_stale, np.inf, 0)
        current = _recent(self._channels, raw.times, fresh, limits, self._first_wait, MIN_WAIT)
        if raw.lost or never_stale.any():  # a value may change while its sensor is away
            last_heard[(never_stale | np.isin(owners, raw.lost)) & ~alive[-1, owners]] = np.nan
        values = np.empty_like(raw.readings)
        hold_last(raw.readings, current & alive.take(owners, axis=1), self._held.array, values)
        return HeldFrames(values, fresh, reported, alive)

    def _alive(self, raw: RawFrames, reported: Mask, on_change: Mask) -> Mask:
        heard = reported
        if raw.renewed:  # from a periodic sensor, a message without readings counts for nothing
            heard = reported | (on_change & np.isin(np.arange(len(on_change)), raw.renewed))
        limits, min_wait = self._registry.max_silence / self._period, MIN_WAIT * (1 / self._period)
        first_wait = max(float(FIRST_WAIT), min_wait)
        alive = _recent(self._sensors, raw.listened, heard, limits, first_wait, min_wait)
        if (awaited_until := self._awaited_until.array).max(initial=-1) >= raw.listened[0]:
            alive |= (raw.listened[:, None] <= awaited_until) & (heard.cumsum(axis=0) == 0)
            awaited_until[heard.any(axis=0)] = -np.inf
        if raw.lost:
            alive[:, raw.lost] = False
            self._sensors.array["last"][raw.lost], awaited_until[raw.lost] = np.nan, -np.inf
        return alive


def _recent(
    silences: Table, clock: Reals, heard: Mask, limits: Reals, first_wait: float, min_wait: float
) -> Mask:
    recent = np.empty_like(heard)
    track_silence(clock, heard, limits, silences.array, first_wait, min_wait, recent)
    return recent
