"""Publishes predictions, changes and selections, and logs what an operator would want."""

import structlog

from iobt_edge.daemon.bus import ControlMessage, EventBus
from iobt_edge.daemon.clock import clock_offset
from iobt_edge.daemon.counters import LOG_BURST, RateLimiter
from iobt_edge.daemon.problems import RoutineChanges, is_problem
from iobt_edge.daemon.publish.outbox import Outbox
from iobt_edge.daemon.topics import Topics
from iobt_edge.events import (
    ClassChange,
    Forgetting,
    Prediction,
    Selection,
    SensorChange,
    SensorExpiry,
)
from iobt_edge.formats.outputs import payload, unix_time
from iobt_edge.protocol import State

ROUTINE_INTERVAL = 600.0  # seconds between log lines, after a burst, on what needs no action
CLOCK_STEP = 1.0  # seconds by which the clock's offset must move to count as a step

log = structlog.get_logger()


class EventPublisher:
    def __init__(self, bus: EventBus, outbox: Outbox, topics: Topics) -> None:
        self._outbox, self._topics = outbox, topics
        self._logged: dict[str, tuple[int, int, str | None]] = {}  # each task's last selection
        self._run_offsets: dict[str, tuple[float, float]] = {}  # by task: `since`, and its offset
        # Names that never get past probation may be countless, so their log lines are limited.
        self._established: set[str] = set()
        self._transient_lines = RateLimiter(burst=256, interval=10.0)
        self._routine = RoutineChanges()
        self._routine_lines = RateLimiter(LOG_BURST, ROUTINE_INTERVAL)
        bus.subscribe(Prediction, self._on_prediction, essential=True)  # or the frame has failed
        bus.subscribe(ClassChange, self._on_change)
        bus.subscribe(Selection, self._on_selection)
        bus.subscribe(SensorChange, self._on_sensor_change)
        bus.subscribe(SensorExpiry, self._on_sensor_expiry)
        bus.subscribe(Forgetting, self._on_forgetting)
        bus.subscribe(ControlMessage, self._on_message)

    def _on_prediction(self, prediction: Prediction) -> None:
        task, since, offset = prediction.task, prediction.since, clock_offset()
        fields = payload(prediction, offset)
        if since is not None:
            fields["since"] = unix_time(since, self._offset_of_run(task, since, offset))
        self._outbox.send(self._topics.prediction(task), fields)

    def _on_change(self, change: ClassChange) -> None:
        offset = self._offset_of_run(change.task, change.time, clock_offset())
        self._outbox.deliver(self._topics.change(change.task), payload(change, offset))

    def _offset_of_run(self, task: str, since: float, offset: float) -> float:
        """The clock's offset when a class began, or when the clock was last set.

        The offset jitters each time that it is read, and `since` must stay exactly the same.
        """
        known_since, known_offset = self._run_offsets.get(task, (None, offset))
        if since == known_since and abs(offset - known_offset) < CLOCK_STEP:
            return known_offset
        self._run_offsets[task] = since, offset
        return offset

    def _on_selection(self, selection: Selection) -> None:
        task, members, tolerates = selection.task, len(selection.members), selection.tolerates
        self._outbox.retain(self._topics.selection(task), payload(selection, clock_offset()))
        strength = members, tolerates, selection.shortfall
        before, self._logged[task] = self._logged.get(task, strength), strength
        if strength == before:  # a routine swap of features is not worth a line
            return
        sensors = len({sensor for member in selection.members for sensor in member.sensors})
        log.info(
            "selection changed", task=task, members=members, sensors=sensors, tolerates=tolerates
        )
        if selection.shortfall not in (None, before[-1]):
            log.warning("tolerates falls short", task=task, reason=selection.shortfall)

    def _on_sensor_change(self, change: SensorChange) -> None:
        if change.state not in (State.PROBATION, State.ABSENT):
            self._established.add(change.sensor)
        if self._routine.take(change) and not self._routine_lines.allow(change.time):
            return
        if change.sensor in self._established or self._transient_lines.allow(change.time):
            write = log.warning if is_problem(change) else log.info
            write(f"sensor {change.state}", sensor=change.sensor, reason=change.reason)

    def _on_sensor_expiry(self, expiry: SensorExpiry) -> None:
        self._established.discard(expiry.sensor)
        self._routine.forget(expiry.sensor)
        if self._transient_lines.allow(expiry.time):
            log.info("sensor forgotten", sensor=expiry.sensor)

    def _on_forgetting(self, event: Forgetting) -> None:
        log.warning("forgot contradicted frames", task=event.task, frames=event.frames)

    def _on_message(self, message: ControlMessage) -> None:
        if message.retained and self._topics.holds_state(message.topic):  # maybe an earlier run's
            self._outbox.republish(message.topic)
