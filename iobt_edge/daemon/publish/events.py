"""The engine's events, as messages and log lines."""

import time
from collections.abc import Callable, Iterable

import structlog

from iobt_edge.daemon.counters import RateLimiter
from iobt_edge.daemon.publish.outbox import Outbox
from iobt_edge.daemon.topics import Topics
from iobt_edge.events import Event, Prediction, Selection, SensorChange, SensorExpiry
from iobt_edge.formats.outputs import payload
from iobt_edge.protocol import State

WORRYING = (State.SUSPECT, State.QUARANTINED, State.ABSENT)

log = structlog.get_logger()


def clock_offset() -> float:
    """Unix time less monotonic time. Ask afresh each time: NTP may step the clock."""
    return time.time() - time.monotonic()


class EventPublisher:
    def __init__(self, outbox: Outbox, topics: Topics, forget: Callable[[str], None]) -> None:
        """`forget` is called with each sensor whose name expires."""
        self._forget = forget
        self._outbox = outbox
        self._topics = topics
        self._logged: dict[str, tuple[int, int, str | None]] = {}
        self._regulars: set[str] = set()
        self._passers = RateLimiter(burst=256, interval=10.0)

    def report(self, events: Iterable[Event]) -> None:
        offset = clock_offset()
        for event in events:
            if isinstance(event, Prediction):
                self._outbox.send(self._topics.prediction(event.task), payload(event, offset))
            elif isinstance(event, Selection):
                self._outbox.retain(self._topics.selection(event.task), payload(event, offset))
                self._log_selection(event)
            elif isinstance(event, SensorChange):
                self._outbox.retain(self._topics.sensor(event.sensor), payload(event, offset))
                self._log_change(event)
            elif isinstance(event, SensorExpiry):
                self._outbox.clear(self._topics.sensor(event.sensor))
                self._forget(event.sensor)
                self._regulars.discard(event.sensor)
                if self._passers.spend(event.time):
                    log.info("sensor forgotten", sensor=event.sensor)
            else:
                log.warning("forgot contradicted frames", task=event.task, frames=event.frames)

    def _log_change(self, change: SensorChange) -> None:
        """Names that come and go, never trusted, must not wear out a disk."""
        if change.state not in (State.PROBATION, State.ABSENT):
            self._regulars.add(change.sensor)
        if change.sensor in self._regulars or self._passers.spend(change.time):
            write = log.warning if change.state in WORRYING else log.info
            write(f"sensor {change.state}", sensor=change.sensor, reason=change.reason)

    def _log_selection(self, selection: Selection) -> None:
        """Log a change in the ensemble's strength. A routine swap of features is not one."""
        task, members, tolerates = selection.task, len(selection.members), selection.tolerates
        strength = (members, tolerates, selection.shortfall)
        before = self._logged.setdefault(task, strength)
        if strength == before:
            return
        self._logged[task] = strength
        sensors = len({sensor for member in selection.members for sensor in member.sensors})
        log.info(
            "selection changed", task=task, members=members, sensors=sensors, tolerates=tolerates
        )
        if selection.shortfall not in (None, before[-1]):
            log.warning("tolerates falls short", task=task, reason=selection.shortfall)
