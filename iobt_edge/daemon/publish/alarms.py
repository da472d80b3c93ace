"""Keeps each alarm's state on a retained topic, and logs its changes."""

import time

import structlog

from iobt_edge.daemon.alarms.events import AlarmChange, AlarmRemoved, AlarmState
from iobt_edge.daemon.bus import EventBus
from iobt_edge.daemon.counters import LOG_BURST, LOG_INTERVAL, RateLimiter
from iobt_edge.daemon.publish.outbox import Outbox
from iobt_edge.daemon.topics import Topics

log = structlog.get_logger()


class AlarmPublisher:
    def __init__(self, bus: EventBus, outbox: Outbox, topics: Topics) -> None:
        self._outbox, self._topics = outbox, topics
        self._lines: dict[str, RateLimiter] = {}  # by alarm, so one that flaps hides no other
        bus.subscribe(AlarmChange, self._on_change)
        bus.subscribe(AlarmRemoved, self._on_removed)

    def _on_change(self, change: AlarmChange) -> None:
        self._outbox.retain(self._topics.alarm(change.name), change.payload())
        lines = self._lines.setdefault(change.name, RateLimiter(LOG_BURST, LOG_INTERVAL))
        if lines.allow(time.monotonic()):
            write = log.warning if change.state is AlarmState.RAISED else log.info
            details = {"condition": change.condition, "reason": change.reason}
            write(f"alarm {change.state}", alarm=change.name, **details)

    def _on_removed(self, removed: AlarmRemoved) -> None:
        self._outbox.clear(self._topics.alarm(removed.name))
        self._lines.pop(removed.name, None)
        log.info("alarm removed", alarm=removed.name)
