"""Keeps on a retained topic whether the site is in an unfamiliar state."""

import time

import structlog

from iobt_edge.daemon.bus import EventBus
from iobt_edge.daemon.clock import clock_offset
from iobt_edge.daemon.counters import LOG_BURST, RateLimiter
from iobt_edge.daemon.publish.events import ROUTINE_INTERVAL
from iobt_edge.daemon.publish.outbox import Outbox
from iobt_edge.daemon.topics import Topics
from iobt_edge.events import SiteChange
from iobt_edge.formats.outputs import payload

log = structlog.get_logger()


class SitePublisher:
    def __init__(self, bus: EventBus, outbox: Outbox, topics: Topics) -> None:
        self.latest = SiteChange(time.monotonic(), ())  # the engine starts each run so
        self._outbox, self._topic = outbox, topics.site
        self._lines = RateLimiter(LOG_BURST, ROUTINE_INTERVAL)
        bus.subscribe(SiteChange, self._on_change)

    def publish(self) -> None:
        """Call it at the start too, to replace what an earlier run left on the broker."""
        self._outbox.retain(self._topic, payload(self.latest, clock_offset()))

    def _on_change(self, change: SiteChange) -> None:
        self.latest = change
        self.publish()
        if self._lines.allow(change.time):
            event = "site unfamiliar" if change.sensors else "site familiar"
            log.info(event, sensors=list(change.sensors))
