"""Keeps Home Assistant's entities in step with the tasks and sensors, by MQTT discovery.

Announcements are retained, so the broker is the record of what earlier runs announced: it hands
them back on each connection, and those that stand for nothing any more are removed.
"""

import time
from collections import deque
from collections.abc import Callable, Iterable

from iobt_edge.daemon.counters import ErrorCounter, RateLimiter
from iobt_edge.daemon.publish.home_assistant.entities import Entities
from iobt_edge.daemon.publish.outbox import Outbox
from iobt_edge.daemon.topics import Topics
from iobt_edge.events import Event, Prediction, Selection, SensorChange, SensorExpiry
from iobt_edge.protocol import State
from iobt_edge.settings import Settings

BIRTH = b"online"
MAX_INDICATORS = 500  # past this, only a sensor that a member uses gets one
REPEAT_BURST, REPEAT_INTERVAL = 3, 30.0  # announcing again; then once in so many seconds


class HomeAssistant:
    def __init__(
        self,
        settings: Settings,
        topics: Topics,
        outbox: Outbox,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._entities = entities = Entities(settings, topics)
        self._outbox, self._clock = outbox, clock
        self._birth, self._status = f"{settings.home_assistant_prefix}/status", topics.status
        self.subscriptions = dict.fromkeys([self._birth, self._status, entities.filter], 0)
        self._tasks = {
            topic: config
            for task in settings.tasks
            for topic, config in entities.of_task(task).items()
        }
        # Sensors by discovery topic. Each is in one of these until it is forgotten.
        self._newcomers: dict[str, str] = {}  # they have not yet got past probation
        self._waiting: dict[str, str] = {}  # for room, longest first
        self._shown: dict[str, str] = {}
        self._restoring = True  # until the first frame
        self._removed: deque[str] = deque(maxlen=MAX_INDICATORS)
        self._repeat_due, self._repeats = False, RateLimiter(REPEAT_BURST, REPEAT_INTERVAL)
        self._left_out = ErrorCounter("a sensor is left out of Home Assistant", clock)
        for topic, config in self._tasks.items():
            outbox.retain(topic, config)

    def report(self, events: Iterable[Event]) -> None:
        for event in events:
            if isinstance(event, Prediction):
                self._restoring = False
            elif isinstance(event, SensorChange):
                self._note(event.sensor, event.state)
            elif isinstance(event, SensorExpiry):
                self._forget(event.sensor)
            elif isinstance(event, Selection):
                self._show_those_in_use(event)
        self._repeat_if_due()

    def take(self, topic: str, payload: bytes, retained: bool) -> bool:
        """Whether the message was ours to hear, and so is no reading."""
        if topic == self._birth:
            self._repeat_due |= payload == BIRTH and not retained
        elif topic == self._status:  # we are back, and a removal may have been lost meanwhile
            self._repeat_due |= bool(self._removed) and not retained
        elif not self._entities.is_ours(topic):
            return False
        elif retained:
            self._reconcile(topic)
        self._repeat_if_due()
        return True

    def _note(self, sensor: str, state: State) -> None:
        """Absence earns no entity, unless an earlier run thought the sensor worth saving."""
        topic = self._entities.sensor_topic(sensor)
        if topic in self._shown or topic in self._waiting:
            return
        if state is State.PROBATION or (state is State.ABSENT and not self._restoring):
            self._newcomers[topic] = sensor
        elif len(self._shown) < MAX_INDICATORS:
            self._show(sensor)
        else:
            self._newcomers.pop(topic, None)
            self._waiting[topic] = sensor
            self._left_out.add("full", sensor=sensor, limit=MAX_INDICATORS)

    def _show_those_in_use(self, selection: Selection) -> None:
        in_use = {sensor for member in selection.members for sensor in member.sensors}
        for topic in sorted(map(self._entities.sensor_topic, in_use)):
            if sensor := self._unshown(topic):
                self._show(sensor)

    def _reconcile(self, topic: str) -> None:
        """The broker retains this. A known sensor keeps its entity, and what users did with it."""
        if sensor := self._unshown(topic):
            self._show(sensor)
        elif topic not in self._shown and topic not in self._tasks:
            self._remove(topic)

    def _unshown(self, topic: str) -> str | None:
        return self._newcomers.get(topic) or self._waiting.get(topic)

    def _show(self, sensor: str) -> None:
        topic, config = self._entities.of_sensor(sensor)
        self._newcomers.pop(topic, None)
        self._waiting.pop(topic, None)
        self._shown[topic] = sensor
        self._outbox.retain(topic, config)

    def _forget(self, sensor: str) -> None:
        topic = self._entities.sensor_topic(sensor)
        self._newcomers.pop(topic, None)
        self._waiting.pop(topic, None)
        if self._shown.pop(topic, None):
            self._remove(topic)
            if self._waiting and len(self._shown) < MAX_INDICATORS:
                self._show(next(iter(self._waiting.values())))

    def _remove(self, topic: str) -> None:
        self._outbox.clear(topic)
        self._removed.append(topic)

    def _repeat_if_due(self) -> None:
        """A flood of births is answered late, and once."""
        if self._repeat_due and self._repeats.spend(self._clock()):
            self._repeat_due = False
            for topic in *self._tasks, *self._shown, *self._removed:
                self._outbox.correct(topic)
