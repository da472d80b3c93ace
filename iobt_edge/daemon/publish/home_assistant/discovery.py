"""Keeps Home Assistant's entities in step with the tasks, classes, alarms and sensors.

Announcements are retained, so on each connection the broker delivers those of earlier runs.
Any whose task, class, alarm or sensor no longer exists is then removed.
"""

import time
from collections import deque
from collections.abc import Callable
from itertools import chain

from iobt_edge.daemon.bus import (
    Connected,
    ControlMessage,
    EventBus,
    SensorPublished,
    SensorWithdrawn,
    SettingsReloaded,
)
from iobt_edge.daemon.counters import ErrorCounter, RateLimiter
from iobt_edge.daemon.publish.home_assistant.classes import ClassEntities
from iobt_edge.daemon.publish.home_assistant.entities import Config, Entities
from iobt_edge.daemon.publish.outbox import Outbox
from iobt_edge.daemon.topics import Topics
from iobt_edge.events import Prediction, Selection, SensorChange
from iobt_edge.mqtt.filters import FilterSet
from iobt_edge.protocol import Kind, State
from iobt_edge.settings import Settings
from iobt_edge.task import Task

MAX_INDICATORS = 500  # past this, only a sensor that a member uses gets one
REPEAT_BURST, REPEAT_INTERVAL = 3, 30.0  # the rate limit on announcing again, in seconds


class HomeAssistant:
    def __init__(
        self,
        settings: Settings,
        topics: Topics,
        bus: EventBus,
        outbox: Outbox,
        task_named: Callable[[str], Task],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._entities = entities = Entities(settings, topics)
        self._outbox, self._clock = outbox, clock
        self._birth = f"{settings.home_assistant_prefix}/status"
        self.filters = [self._birth, entities.filter]  # for the router to subscribe
        self._announcements = FilterSet([entities.filter])
        of_tasks = (entity for task in settings.tasks for entity in entities.of_task(task))
        self._permanent = dict([entities.of_site(), *of_tasks])
        self._alarms = dict(map(entities.of_alarm, settings.alarms))
        self._signed_labels = settings.signed_labels
        self._classes = {
            task: ClassEntities(task_named(task), entities, topics, outbox, self._remove)
            for task in settings.tasks
            if settings.kind_of(task) is Kind.CLASSIFICATION
        }
        # Sensors by their indicator's discovery topic. Until withdrawn, each is in one of these.
        self._new: dict[str, str] = {}  # not yet past probation
        self._waiting: dict[str, str] = {}  # for room, oldest first
        self._shown: dict[str, str] = {}
        self._restoring = True  # until the first frame
        self._removed: deque[str] = deque(maxlen=2 * MAX_INDICATORS)
        self._repeat_due, self._repeats = False, RateLimiter(REPEAT_BURST, REPEAT_INTERVAL)
        self._left_out = ErrorCounter("a sensor is left out of Home Assistant", clock)
        bus.subscribe(Prediction, self._on_prediction)
        bus.subscribe(Selection, self._on_selection)
        bus.subscribe(SensorPublished, lambda published: self._on_sensor_change(published.change))
        bus.subscribe(SensorWithdrawn, self._on_sensor_withdrawn)
        bus.subscribe(SettingsReloaded, self._on_reload)
        bus.subscribe(Connected, self._on_connected)
        bus.subscribe(ControlMessage, self._on_message)

    def announce(self) -> None:
        """Announce the site, the tasks and the alarms. Sensors follow as they are heard."""
        for topic, config in (self._permanent | self._alarms).items():
            self._outbox.retain(topic, config)

    def _on_prediction(self, prediction: Prediction) -> None:
        self._restoring = False
        self._update_classes(prediction.task)
        self._repeat_if_due()

    def _on_selection(self, selection: Selection) -> None:
        self._update_classes(selection.task)
        in_use = {sensor for member in selection.members for sensor in member.sensors}
        for topic in sorted(map(self._entities.sensor_topic, in_use)):
            self._show(topic)

    def _on_sensor_change(self, change: SensorChange) -> None:
        """An absent sensor gets no entity, unless it was restored from an earlier run."""
        topic, state = self._entities.sensor_topic(change.sensor), change.state
        if topic in self._shown or topic in self._waiting:
            return
        self._new[topic] = change.sensor
        if state is State.PROBATION or (state is State.ABSENT and not self._restoring):
            return
        if len(self._shown) < MAX_INDICATORS:
            self._show(topic)
        else:
            self._waiting[topic] = self._new.pop(topic)
            self._left_out.add("full", sensor=change.sensor, limit=MAX_INDICATORS)

    def _on_sensor_withdrawn(self, withdrawn: SensorWithdrawn) -> None:
        topic = self._entities.sensor_topic(withdrawn.sensor)
        self._new.pop(topic, None)
        self._waiting.pop(topic, None)
        if sensor := self._shown.pop(topic, None):
            for its, _ in self._entities.of_sensor(sensor):
                self._remove(its)
            if self._waiting and len(self._shown) < MAX_INDICATORS:
                self._show(next(iter(self._waiting)))

    def _on_reload(self, reloaded: SettingsReloaded) -> None:
        before, self._signed_labels = self._alarms, reloaded.settings.signed_labels
        self._alarms = dict(map(self._entities.of_alarm, reloaded.settings.alarms))
        for topic in before.keys() - self._alarms.keys():
            self._remove(topic)
        for topic in self._alarms.keys() - before.keys():
            self._outbox.retain(topic, self._alarms[topic])

    def _on_connected(self, _: Connected) -> None:
        self._repeat_due |= bool(self._removed)  # a removal may have been lost in the outage
        self._repeat_if_due()

    def _on_message(self, message: ControlMessage) -> None:
        topic, payload, retained, _ = message
        if topic == self._birth:
            self._repeat_due |= payload == b"online" and not retained
        elif retained and self._announcements.matches(topic):
            # A known sensor keeps its entities, and so users' changes to them.
            self._show(indicator := self._entities.indicator_beside(topic))
            sensor = self._shown.get(indicator)
            of_sensor = dict(self._entities.of_sensor(sensor)) if sensor else {}
            if not any(topic in kept for kept in (of_sensor, *self._of_tasks_and_alarms())):
                self._remove(topic)
        self._repeat_if_due()

    def _show(self, topic: str) -> None:
        """Announce the sensor of this discovery topic, if it is known and not yet shown."""
        if sensor := self._new.pop(topic, None) or self._waiting.pop(topic, None):
            self._shown[topic] = sensor
            for entity in self._entities.of_sensor(sensor):
                self._outbox.retain(*entity)

    def _update_classes(self, task: str) -> None:
        if classes := self._classes.get(task):
            classes.update(not self._signed_labels, self._clock())

    def _of_tasks_and_alarms(self) -> list[dict[str, Config]]:
        return [self._permanent, self._alarms, *(each.configs for each in self._classes.values())]

    def _remove(self, topic: str) -> None:
        self._outbox.clear(topic)
        self._removed.append(topic)

    def _repeat_if_due(self) -> None:
        if self._repeat_due and self._repeats.allow(self._clock()):
            self._repeat_due = False
            of_sensors = (dict(self._entities.of_sensor(each)) for each in self._shown.values())
            for topic in chain(*self._of_tasks_and_alarms(), *of_sensors, self._removed):
                self._outbox.republish(topic)
