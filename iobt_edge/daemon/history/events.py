"""Decides which events go into history, and in what words."""

import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from iobt_edge.control.schema import RenameArgs
from iobt_edge.daemon.alarms.events import AlarmChange, AlarmState
from iobt_edge.daemon.bus import BrokerState, CommandCompleted, EventBus
from iobt_edge.daemon.counters import RateLimiter
from iobt_edge.daemon.history.service import SiteHistory
from iobt_edge.daemon.problems import RoutineChanges, is_problem
from iobt_edge.events import (
    ClassChange,
    Forgetting,
    Selection,
    SensorChange,
    SensorExpiry,
    SiteChange,
)
from iobt_edge.formats.outputs import payload
from iobt_edge.history import outputs

BURST, INTERVAL = (
    2000,
    10.0,
)  # events of one sort that are kept at once; then one in so many seconds

Json = dict[str, Any]


class EventRecorder:
    """Subscribe it once the state has been restored, so that old states are not taken for news."""

    def __init__(self, bus: EventBus, history: SiteHistory) -> None:
        self._history, self._routine = history, RoutineChanges()
        self._limits = defaultdict[object, RateLimiter](lambda: RateLimiter(BURST, INTERVAL))
        self._members: dict[str, Json] = {}  # by task, as last recorded
        self._outage: str | None = None  # its cause
        subscribers: dict[type, Callable[[Any], None]] = {
            SensorChange: self._on_sensor,
            SensorExpiry: self._on_expiry,
            ClassChange: self._on_class,
            SiteChange: self._on_site,
            Selection: self._on_selection,
            Forgetting: self._on_forgetting,
            AlarmChange: self._on_alarm,
            BrokerState: self._on_broker,
            CommandCompleted: self._on_command,
        }
        for kind, subscriber in subscribers.items():
            bus.subscribe(kind, subscriber)

    def _on_sensor(self, change: SensorChange) -> None:
        kind = "suspicion" if self._routine.take(change) else "sensor"
        details = _details(change, without=("sensor", "since"))
        self._add(kind, change.sensor, details, urgent=is_problem(change))

    def _on_expiry(self, expiry: SensorExpiry) -> None:
        self._routine.forget(expiry.sensor)
        self._add("sensor", expiry.sensor, {"state": "forgotten"})

    def _on_class(self, change: ClassChange) -> None:
        details = _details(change, without=("task", "seq"))
        details["since"] = details.pop("time")
        self._add("change", change.task, details)

    def _on_site(self, change: SiteChange) -> None:
        self._add("site", "", _details(change, without=("since",)))

    def _on_selection(self, selection: Selection) -> None:
        details = {"members": len(selection.members), "tolerates": int(selection.tolerates)}
        if details != self._members.get(selection.task, {"members": 0, "tolerates": 0}):
            self._members[selection.task] = details
            self._add("members", selection.task, details)

    def _on_forgetting(self, event: Forgetting) -> None:
        self._add("forgetting", event.task, {"frames": int(event.frames)})

    def _on_alarm(self, alarm: AlarmChange) -> None:
        if alarm.since == alarm.time:
            fields = alarm.payload()
            details = {key: fields[key] for key in ("state", "condition", "prediction", "reason")}
            self._add("alarm", alarm.name, details, urgent=alarm.state is AlarmState.RAISED)

    def _on_broker(self, state: BrokerState) -> None:
        if state.outage != self._outage:
            self._outage = state.outage
            details = {"state": state.outage or "online", "reason": state.reason}
            self._add("outage", "", details, urgent=True)

    def _on_command(self, command: CommandCompleted) -> None:
        match command:
            case "label", _, _:  # the journal has a record of each
                return
            case "rename-class", RenameArgs(task=task, old=old, new=new), _:
                self._history.rename(*(outputs.column(task, outputs.CLASS + c) for c in (old, new)))
            case "rename-sensor", _, {"old": old, "new": new}:
                self._history.rename(old, new)
        details = {"arguments": command.arguments.model_dump(mode="json", exclude_unset=True)}
        if isinstance(command.result, dict):
            details |= {
                key: command.result[key] for key in command.result.keys() & {"frames", "undo"}
            }
        self._add("command", command.name, details, urgent=True)

    def _add(self, kind: str, subject: str, details: Json, urgent: bool = False) -> None:
        if self._limits[kind, details.get("state")].allow(time.monotonic()):
            self._history.add_event(kind, subject, details, urgent)
        else:
            self._history.dropped_events += 1


def _details(event: SensorChange | ClassChange | SiteChange, without: tuple[str, ...]) -> Json:
    return {key: value for key, value in payload(event).items() if key not in without}
