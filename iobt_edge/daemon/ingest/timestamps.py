"""Checks of the timestamps in one device's payloads, which reveal old or reordered readings."""

import math
from dataclasses import replace

from iobt_edge.formats.devices.messages import Report
from iobt_edge.protocol import Refusal

DRIFT = 0.001  # seconds a second that a device's clock may lose: ten times a poor crystal's
MAX_CHANNELS = 4096  # of one device, whose order is watched


class PayloadClock:
    """For a device whose clock agrees with ours to within `max_age` seconds."""

    def __init__(self, max_age: float) -> None:
        self._max_age = max_age
        self._newest: dict[str, float] = {}  # by channel
        self._latest = -math.inf  # of them all

    def age(self, stamp: float, unix_now: float) -> float:
        """The seconds by which a reading precedes its arrival. Refuses one beyond `max_age`."""
        age = unix_now - stamp
        if age > self._max_age:
            message = f"the reading is {age:.0f} s old, and max_age is {self._max_age:g}"
            raise Refusal("too_old", message)
        if age < -self._max_age:
            problem = f"the reading's time is {-age:.0f} s ahead of this gateway's"
            raise Refusal("future", f'{problem}; set both clocks, or use clock = "arrival"')
        return max(age, 0.0)

    def in_order(self, stamp: float, report: Report) -> Report:
        """The report without the channels that have had a newer reading. Refuses an empty one."""
        # Two stamps that both passed `age` are this far apart only if the clocks were set back.
        if len(self._newest) > MAX_CHANNELS or stamp < self._latest - 2 * self._max_age:
            self._newest, self._latest = {}, stamp
        self._latest = max(self._latest, stamp)
        channels = [*report.readings, *report.waves]
        kept = {name for name in channels if self._newest.get(name, stamp) <= stamp}
        self._newest |= dict.fromkeys(kept, stamp)
        if len(kept) == len(channels):
            return report
        if not kept:
            raise Refusal("out_of_order", "a newer reading came before it")
        readings = {name: value for name, value in report.readings.items() if name in kept}
        waves = {name: block for name, block in report.waves.items() if name in kept}
        return replace(report, readings=readings, waves=waves)


class LagCheck:
    """For a device whose clock may be wrong by any amount, but runs at the right speed.

    It tracks the usual lag from timestamp to arrival. A lag over `max_age` longer than that means
    a backlog, or that the device's clock was set back. A backlog's lag shrinks as it is delivered,
    so a lag that stays constant for `max_age` is accepted as the new usual one.
    """

    def __init__(self, max_age: float) -> None:
        self._max_age = max_age
        self._usual = math.inf
        self._stamp, self._arrival = math.nan, 0.0  # of the last reading taken
        self._candidate: tuple[float, float] | None = None  # a longer lag, and when it began

    def check(self, stamp: float, now: float) -> None:
        """Refuse a backlog. `now` is monotonic, so a step of our own clock changes nothing."""
        lag, usual = now - stamp, self._usual + DRIFT * (now - self._arrival)
        if lag <= usual + self._max_age:
            self._usual = min(usual, lag)
        elif stamp == self._stamp:  # a stopped clock is no sign of a backlog
            self._usual = usual
        elif self._is_constant(lag, now):
            self._usual = lag
        else:
            late = f"came {lag - usual:.0f} s later than this device's usually do"
            message = f"by its own time, the reading {late}, and max_age is {self._max_age:g}"
            raise Refusal("backlog", message)
        self._stamp, self._arrival, self._candidate = stamp, now, None

    def _is_constant(self, lag: float, now: float) -> bool:
        if self._candidate is None or lag < self._candidate[0] - self._max_age / 2:
            self._candidate = lag, now
        return now - self._candidate[1] >= self._max_age
