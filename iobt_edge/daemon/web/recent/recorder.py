"""Follows the bus, so that the present state of the site is known when a page is opened."""

import time
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from iobt_edge.daemon.alarms.events import AlarmChange, AlarmRemoved
from iobt_edge.daemon.bus import BrokerState, CommandCompleted, EventBus
from iobt_edge.daemon.web.recent.readings import ExpectedReadings
from iobt_edge.daemon.web.views.members import MemberSlot, assign_slots
from iobt_edge.engine import Engine
from iobt_edge.events import (
    Forgetting,
    Prediction,
    Selection,
    SensorChange,
    SensorExpiry,
    SiteChange,
)
from iobt_edge.journal import Examples, LabelMessage

# What history may record an event for, and the timeline may show.
TIMELINE_EVENTS = (
    SensorChange
    | SensorExpiry
    | SiteChange
    | Selection
    | Forgetting
    | AlarmChange
    | BrokerState
    | CommandCompleted
)


class Outage(NamedTuple):
    cause: str  # as in `health`, or "connecting" until the first attempt has ended
    reason: str | None
    since: float  # Unix time


class PageRecorder:
    """`changes` counts events by topic, so that a panel can tell when to read the disk again."""

    def __init__(self, engine: Engine, bus: EventBus, tasks: Iterable[str]) -> None:
        self.slots: dict[str, list[MemberSlot]] = {task: [] for task in tasks}
        self.selections: dict[str, Selection] = {}
        self.expected = ExpectedReadings(engine)
        self.unfamiliar: SiteChange | None = None  # while the site is in such a state
        self.outage: Outage | None = Outage("connecting", None, time.time())
        self.alarms: dict[str, AlarmChange] = {}  # the latest of each
        self.changes = Counter[str]()
        self._engine = engine
        self._running: dict[str, tuple[LabelMessage, int]] = {}  # by task, with its frames so far
        bus.subscribe(Prediction, self.expected.record)
        bus.subscribe(Examples, self._on_examples)
        bus.subscribe(Selection, self._on_selection)
        bus.subscribe(SiteChange, self._on_site_change)
        bus.subscribe(AlarmChange, lambda alarm: self.alarms.update({alarm.name: alarm}))
        bus.subscribe(AlarmRemoved, self._on_alarm_removed)
        bus.subscribe(BrokerState, self._on_broker)
        bus.subscribe(SensorChange | SensorExpiry, lambda _: self.changes.update(["sensors"]))
        bus.subscribe(CommandCompleted, lambda _: self.changes.update(["commands"]))
        bus.subscribe(TIMELINE_EVENTS, lambda _: self.changes.update(["events"]))

    def frames_of_running_label(self, task: str) -> int:
        """Those that it has added to the journal, which takes no frame without a new reading."""
        message, frames = self._running.get(task, (None, 0))
        running = self._engine.task(task).resolver.running
        return frames if running and running.message is message else 0

    def _on_examples(self, entry: Examples) -> None:
        self.changes["examples"] += 1
        running = self._engine.task(entry.task).resolver.running
        if running and running.message is entry.message:
            frames = self.frames_of_running_label(entry.task) + len(entry)
            self._running[entry.task] = running.message, frames

    def _on_selection(self, selection: Selection) -> None:
        task, limit = selection.task, self._engine.task(selection.task).settings.members
        self.selections[task] = selection
        self.slots[task] = assign_slots(self.slots[task], selection.members, limit, time.time())

    def _on_site_change(self, change: SiteChange) -> None:
        self.unfamiliar = change if change.sensors else None

    def _on_alarm_removed(self, alarm: AlarmRemoved) -> None:
        self.alarms.pop(alarm.name, None)

    def _on_broker(self, state: BrokerState) -> None:
        self.changes["outages"] += bool(state.outage) != bool(self.outage)
        since = self.outage.since if self.outage else time.time()
        self.outage = Outage(state.outage, state.reason, since) if state.outage else None
