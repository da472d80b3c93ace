"""Records the recent events that the page shows, so that they are there when it is opened."""

import time
from collections.abc import Iterable

from iobt_edge.control.schema import ClassArgs, NamedTaskArgs, RenameArgs, TimeRangeArgs
from iobt_edge.daemon.bus import CommandCompleted, EventBus
from iobt_edge.daemon.persistence.rebuilding import TaskRebuilt
from iobt_edge.daemon.problems import RoutineChanges
from iobt_edge.daemon.web.recent.predictions import PredictionHistory
from iobt_edge.daemon.web.recent.readings import ReadingHistory
from iobt_edge.daemon.web.recent.timeline import Timeline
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
from iobt_edge.journal import Examples


class PageRecorder:
    """Its times are on the engine's clock."""

    def __init__(self, engine: Engine, bus: EventBus, tasks: Iterable[str]) -> None:
        self.predictions = {task: PredictionHistory() for task in tasks}
        self.slots: dict[str, list[MemberSlot]] = {task: [] for task in self.predictions}
        self.selections: dict[str, Selection] = {}
        self.readings, self.timeline = ReadingHistory(engine), Timeline()
        self.sensor_changes = 0
        self.unfamiliar: SiteChange | None = None  # while the site is in such a state
        self._engine, self._routine = engine, RoutineChanges()
        bus.subscribe(Prediction, self._on_prediction)
        bus.subscribe(Examples, self._on_examples)
        bus.subscribe(TaskRebuilt, lambda e: self.predictions[e.task].keep_labels(e.examples))
        bus.subscribe(Selection, self._on_selection)
        bus.subscribe(SensorChange | SensorExpiry, self._on_sensor)
        bus.subscribe(SiteChange, self._on_site_change)
        bus.subscribe(Forgetting, self._on_forgetting)
        bus.subscribe(CommandCompleted, self._on_command)

    def _on_prediction(self, prediction: Prediction) -> None:
        self.predictions[prediction.task].add(prediction)
        self.readings.record(prediction.seq)

    def _on_examples(self, entry: Examples) -> None:
        self.predictions[entry.task].add_labels(entry.examples, self._engine.progress().next_seq)

    def _on_selection(self, selection: Selection) -> None:
        task, members, now = selection.task, selection.members, time.monotonic()
        before, self.selections[task] = self.selections.get(task, selection), selection
        limit = self._engine.task(task).settings.members
        self.slots[task] = assign_slots(self.slots[task], members, limit, now)
        if change := len(members) - len(before.members):
            detail = f"{'grew' if change > 0 else 'dropped'} {abs(change)}; {len(members)} now vote"
            self.timeline.add(now, "members", task, f"{detail}, tolerates {selection.tolerates}")
        elif selection.tolerates != before.tolerates:
            self.timeline.add(now, "members", task, f"now tolerates {selection.tolerates}")

    def _on_sensor(self, event: SensorChange | SensorExpiry) -> None:
        self.sensor_changes += 1
        if isinstance(event, SensorExpiry):
            self._routine.forget(event.sensor)
            self.timeline.add(event.time, "forgotten", event.sensor)
        else:
            routine = self._routine.take(event)
            self.timeline.add(event.time, event.state, event.sensor, event.reason, routine)

    def _on_site_change(self, change: SiteChange) -> None:
        self.unfamiliar = change if change.sensors else None
        for sensor in change.sensors:
            self.timeline.add(change.time, "unfamiliar", sensor, routine=True)
        if not change.sensors:
            self.timeline.add(change.time, "familiar", "", routine=True)

    def _on_forgetting(self, event: Forgetting) -> None:
        self._note_labels(event.task, f"forgot {event.frames} frames that newer labels contradict")

    def _on_command(self, command: CommandCompleted) -> None:
        match command:
            case "take-back", TimeRangeArgs(task=task, undo=undo), result:
                verb = "put" if undo else "took"
                self._note_labels(task, f"{verb} back those of {result['frames']} frames")
            case "rename-class", RenameArgs(task=task, old=old, new=new), _:
                self.predictions[task].rename(old, new)
                self._note_labels(task, f"renamed the class {old} to {new}")
            case "forget-class", ClassArgs(task=task, name=name), _:
                self._note_labels(task, f"forgot the class {name}")
            case "reset", NamedTaskArgs(task=task), _:
                self._note_labels(task, "forgot them all")
            case "restore", _, result:
                for task in result["frames"]:
                    self._note_labels(task, f"went back to the snapshot {result['restored']}")

    def _note_labels(self, task: str, detail: str) -> None:
        self.timeline.add(time.monotonic(), "labels", task, detail)
