"""Keeps the little of the past that the page shows, so that it is there when someone looks."""

import time
from collections.abc import Iterable, Sequence

from iobt_edge.daemon.web.recent.predictions import Track
from iobt_edge.daemon.web.recent.readings import Traces
from iobt_edge.daemon.web.recent.timeline import Timeline
from iobt_edge.daemon.web.views.members import Seat, reseat
from iobt_edge.engine import Engine
from iobt_edge.events import Event, Prediction, Selection, SensorChange, SensorExpiry
from iobt_edge.journal import Entry, Examples


class Recorder:
    """Its times are on the engine's clock."""

    def __init__(self, engine: Engine, tasks: Iterable[str]) -> None:
        self.tracks = {task: Track() for task in tasks}
        self.seats: dict[str, list[Seat]] = {task: [] for task in self.tracks}
        self.selections: dict[str, Selection] = {}
        self.traces = Traces(engine)
        self.timeline = Timeline()
        self.sensor_changes = 0
        self._engine = engine
        engine.listeners.append(self._hear)

    def report(self, events: Sequence[Event]) -> None:
        for event in events:
            if isinstance(event, Prediction):
                self.tracks[event.task].note(event)
                self.traces.note(event.seq)
            elif isinstance(event, Selection):
                self._note_selection(event)
            elif isinstance(event, SensorChange | SensorExpiry):
                self._note_sensor(event)
            else:
                forgot = f"forgot {event.frames} frames that newer labels contradict"
                self.timeline.add(time.monotonic(), "labels", event.task, forgot)

    def _hear(self, entry: Entry) -> None:
        if isinstance(entry, Examples):
            self.tracks[entry.task].teach(entry.examples, self._engine.progress().next_seq)

    def _note_sensor(self, event: SensorChange | SensorExpiry) -> None:
        self.sensor_changes += 1
        if isinstance(event, SensorExpiry):
            self.timeline.add(event.time, "forgotten", event.sensor)
        else:
            self.timeline.add(event.time, event.state, event.sensor, event.reason)

    def _note_selection(self, selection: Selection) -> None:
        task, members, now = selection.task, selection.members, time.monotonic()
        before = self.selections.get(task, selection)
        self.selections[task] = selection
        most = self._engine.task(task).settings.members
        self.seats[task] = reseat(self.seats[task], members, most, now)
        if change := len(members) - len(before.members):
            news = f"{'grew' if change > 0 else 'dropped'} {abs(change)}; {len(members)} now vote"
            self.timeline.add(now, "members", task, f"{news}, tolerates {selection.tolerates}")
        elif selection.tolerates != before.tolerates:
            self.timeline.add(now, "members", task, f"now tolerates {selection.tolerates}")
