"""Tells a device's own reports from the states that Zigbee2MQTT republishes out of its cache.

Zigbee2MQTT sends the last state of every device, dead or alive, when it starts and 30 s after Home
Assistant does. Nothing marks these messages. Their `last_seen` gives them away, if it is enabled.
Otherwise a state counts as cached if it holds no change, and comes when one is to be expected or
while its device is offline.
"""

import math
from typing import NamedTuple

from iobt_edge.formats.devices.decoder import LruDict
from iobt_edge.formats.devices.messages import Report
from iobt_edge.formats.states import is_event, is_word
from iobt_edge.protocol import split_state

REPUBLISH_WITHIN = 60.0  # seconds after a start, of the bridge or of Home Assistant

# Readings that the bridge leaves out of its cache, so that their absence is no change.
_NOT_CACHED = frozenset(
    {"no_occupancy_since", "duration", "illuminance_lux", "from_side", "to_side"}
    | {"step_size", "transition_time"}
)


class _LastState(NamedTuple):
    arrival: float
    stamp: float | None
    fingerprint: int


class CachedStates:
    """For the devices of one bridge."""

    def __init__(self) -> None:
        self._last = LruDict[str, _LastState]()  # by sensor
        self._expected_until = -math.inf
        self._complete_since = -math.inf  # from then on, we have seen each change of the cache
        self._clock_offset = 0.0  # seconds by which the bridge's clock is behind ours

    def expect(self, now: float) -> None:
        """Note that the bridge is about to republish its cache."""
        self._expected_until = now + REPUBLISH_WITHIN

    def note_gap(self, now: float) -> None:
        """Note that the cache may differ from what we last saw, after an outage of either side."""
        self._complete_since = now

    def age(
        self, report: Report, now: float, unix_now: float | None, offline: bool, max_age: float
    ) -> float | None:
        """None for a live report. For a cached state, its age in seconds; infinite if unknown."""
        words = {name: word for name, word in report.words.items() if not is_event(name)}
        numbers = (item for item in report.readings.items() if not split_state(item[0]))
        readings = frozenset(
            item for item in (*numbers, *words.items()) if item[0] not in _NOT_CACHED
        )
        last = self._last.get(report.sensor)
        state = self._last[report.sensor] = _LastState(now, report.time, hash(readings))

        if report.time is None or unix_now is None:
            comparable = last and last.arrival >= self._complete_since
            changed = last and comparable and last.fingerprint != state.fingerprint
            changed = changed or any(is_event(c) and is_word(w) for c, w in report.words.items())
            return math.inf if not changed and (offline or now < self._expected_until) else None

        heard_again = keeps_pace = False
        if last and last.stamp is not None and report.time > last.stamp:
            heard_again = True
            keeps_pace = abs((now - last.arrival) - (report.time - last.stamp)) <= max_age
        lag = unix_now - report.time
        if keeps_pace or lag < self._clock_offset - max_age:  # the clocks differ by that much
            self._clock_offset = lag
        age = max(lag - self._clock_offset, 0.0)
        return None if age <= max_age and (heard_again or not offline) else age
