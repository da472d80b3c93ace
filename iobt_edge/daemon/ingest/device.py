"""What is remembered of one device, to put its reports in order and to recognise duplicates."""

import math
from collections.abc import Hashable
from dataclasses import dataclass, field

from iobt_edge.daemon.ingest.source_table import ActiveSource
from iobt_edge.daemon.ingest.timestamps import LagCheck, PayloadClock
from iobt_edge.formats.devices.messages import Report
from iobt_edge.sources import Liveness

MAX_KEYS = 64  # of one device's latest reports, to recognise duplicates


@dataclass(slots=True)
class Device:
    preset: str
    clock: PayloadClock | LagCheck
    liveness: Liveness
    separate_channels: bool = False
    last_arrival: float = -math.inf  # of a live report
    time: float = -math.inf  # the time given to the engine for its last report
    stamp: float = math.nan  # the last timestamp accepted from its payloads
    keys: dict[Hashable, float] = field(default_factory=dict)  # of recent reports, with arrivals
    live_channels: set[str] = field(default_factory=set)  # on the connection of its last report

    @classmethod
    def of(cls, source: ActiveSource, liveness: Liveness) -> "Device":
        clock = PayloadClock if source.payload_clock else LagCheck
        return cls(source.preset, clock(source.max_age), liveness)

    @property
    def has_reported(self) -> bool:
        """False for one that is known only from an earlier run."""
        return self.last_arrival > -math.inf

    def excludes(self, source: ActiveSource, report: Report) -> bool:
        """Whether a report is another preset's, or is older than this device's last."""
        return self.preset != source.preset or (report.time or math.inf) < self.stamp

    def age(self, stamp: float, now: float, unix_now: float, newest: float | None) -> float:
        """A report's age, or a Refusal. `newest` is the latest timestamp in its message."""
        if isinstance(self.clock, PayloadClock):
            return self.clock.age(stamp, unix_now)
        self.clock.check(stamp, now)
        return 0.0 if newest is None else newest - stamp  # a batch ends now, and keeps its spacing

    def remember_key(self, key: Hashable, now: float) -> None:
        # A switch may return to an earlier value within one timestamp, which is no duplicate.
        limit = 1 if self.liveness is Liveness.ON_CHANGE else MAX_KEYS
        self.keys.pop(key, None)
        self.keys[key] = now
        if len(self.keys) > limit:
            del self.keys[next(iter(self.keys))]
