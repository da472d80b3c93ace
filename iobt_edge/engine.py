"""One site, many tasks: readings and labels in, events out. No I/O, and no clock.

readings -> frames -> trust -> for each task: members vote -> predictions
               |                                 ^
labels -> history -> memory -> information tables -> subsets
"""

import math
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType

import numpy as np
from numpy.typing import ArrayLike

from iobt_edge.events import Event, Selection
from iobt_edge.kernels import Indices, Mask, Readings, Reals, blank
from iobt_edge.memory.lessons import Lessons
from iobt_edge.protocol import MAX_MAGNITUDE, Kind, Label, LabelValue, Refusal, split_feature
from iobt_edge.sensing.catalogue import Catalogue
from iobt_edge.sensing.frames import Frames, History
from iobt_edge.sensing.liveness import Liveness
from iobt_edge.settings import EngineSettings, TaskSettings
from iobt_edge.task import Job, Task
from iobt_edge.trust.roster import Roster
from iobt_edge.trust.screen import Screen

__all__ = ["Engine", "Job", "warm_up"]

STRIDE = 256  # frames worked on at once: enough to spread Python's cost, few enough for the cache
MAX_BACKLOG = 8192  # lessons that may wait for a job before labels are refused


class Engine:
    """Drive it live with `observe`, `label` and `tick`, or from a recording with `feed`.

    Times are seconds on any clock that does not go back. Use it from one thread. With
    `background`, slow work is left to the caller: see `take_jobs`.
    """

    def __init__(self, settings: EngineSettings | None = None, background: bool = False) -> None:
        settings = settings or EngineSettings()
        self._catalogue = Catalogue(settings.max_sensors, settings.max_features)
        self._liveness = Liveness(settings.period)
        self._screen = Screen(self._catalogue, settings.ranges)
        self._history = History(settings.history)
        self._tasks = {
            name: Task(name, settings, self._catalogue, background) for name in settings.tasks
        }
        numeric = np.array([task.kind is Kind.REGRESSION for task in self._tasks.values()])
        self._roster = Roster(
            self._catalogue, self._screen, numeric, settings.period, settings.seed
        )
        self._slots = [math.nan] * settings.max_features  # readings since the last frame
        self._edition = 0  # counts the arrivals of readings
        self._fed: tuple[list[str], Indices] = [], np.empty(0, np.int64)

    def observe(self, sensor: str, readings: Mapping[str, float]) -> None:
        """Take a sensor's readings into the coming frame. One that is not finite is missing."""
        slots = self._slots
        for column, value in zip(
            self._catalogue.columns(sensor, readings), readings.values(), strict=True
        ):
            if abs(value) <= MAX_MAGNITUDE:
                slots[column] = value
        self._edition += 1

    def tick(self, time: float, outage: bool = False) -> list[Event]:
        """Close a frame and predict it. An `outage` is ours: no sensor is blamed for silence."""
        readings = self._gathered()
        self._slots[: readings.size] = [math.nan] * readings.size
        frame = np.array([time], float), readings, np.array([self._edition]), np.array([outage])
        return self._run(*frame, teach=lambda task, frames: task.teacher.running(frames))

    def label(self, task: str, label: Label, time: float) -> list[Event]:
        """Teach a task. Raises a Refusal, and changes nothing, if the label cannot be placed."""
        pupil = self._task(task)
        if pupil.backlog >= MAX_BACKLOG:
            raise Refusal("busy", "labels are arriving faster than they can be learned")
        lessons = pupil.teacher.take(label, time, self._latest(time), self._history)
        self._roster.note(list(self._tasks).index(task), lessons)
        return pupil.learn(lessons)

    def feed(
        self,
        features: Sequence[str],
        times: ArrayLike,
        values: ArrayLike,
        labels: Mapping[str, Sequence[LabelValue | None]] = MappingProxyType({}),
        label_delay: int = 0,
    ) -> list[Event]:
        """Run rows of a recording, with the same outcome however they are cut into blocks.

        A row is a frame, with NaN for a missing reading; one with no readings is our outage.
        `labels[task][i]` arrives once row i is predicted, and is for `label_delay` rows earlier.
        """
        times, values = np.asarray(times, float), np.asarray(values, float)
        if values.shape != (len(times), len(features)):
            raise ValueError("values need a row for each time and a column for each feature")
        if any(len(column) != len(times) for column in labels.values()):
            raise ValueError("labels need an entry, or None, for each row")
        if not 0 <= label_delay < self._history.size:
            raise Refusal("too_old", f"a delay of {label_delay} rows needs a longer history")
        targets = {
            name: self._task(name).teacher.targets(column) for name, column in labels.items()
        }
        columns, unlabelled = self._columns(features), np.full(len(times), np.nan, np.float32)

        first = self._history.count

        def teach(task: Task, frames: Frames) -> Lessons:
            arriving = targets.get(task.name, unlabelled)[frames.seqs - first]
            given = ~np.isnan(arriving) & (frames.seqs >= label_delay)
            after = frames.seqs[given]
            return Lessons(self._history.at(after - label_delay), arriving[given], after)

        events: list[Event] = []
        stride = min(STRIDE, self._history.size - label_delay)
        for start in range(0, len(times), stride):
            rows = values[start : start + stride]
            readings = np.full((len(rows), len(self._catalogue.features)), np.nan, np.float32)
            readings[:, columns] = np.where(abs(rows) <= MAX_MAGNITUDE, rows, np.nan)
            outage = blank(readings)
            editions = self._edition + np.cumsum(~outage)
            self._edition = int(editions[-1])
            events += self._run(
                times[start : start + stride].copy(), readings, editions, outage, teach
            )
        return events

    def take_jobs(self) -> list[Job]:
        """Slow work that is due. Call each job's `run` in a thread, then pass it to `finish`."""
        return [job for task in self._tasks.values() if (job := task.take_job())]

    def finish(self, job: Job) -> list[Event]:
        """Take a job back, even one whose `run` failed."""
        return self._tasks[job.task].finish(job)

    def selection(self, task: str) -> Selection:
        return self._task(task).selection()

    def kind(self, task: str) -> Kind:
        return self._task(task).kind

    def _task(self, name: str) -> Task:
        if name not in self._tasks:
            known = ", ".join(self._tasks)
            raise Refusal("unknown_task", f"there is no task {name[:40]!r}, only: {known}")
        return self._tasks[name]

    def _columns(self, features: Sequence[str]) -> Indices:
        if list(features) != self._fed[0]:
            parts = map(split_feature, features)
            columns = [self._catalogue.columns(sensor, [channel])[0] for sensor, channel in parts]
            if len(set(columns)) < len(columns):
                raise Refusal("bad_name", "two columns name the same feature")
            self._fed = list(features), np.array(columns, np.int64)
        return self._fed[1]

    def _gathered(self) -> Readings:
        return np.array([self._slots[: len(self._catalogue.features)]], np.float32)

    def _latest(self, time: float) -> Frames:
        """The last frame brought up to date, since a label speaks of what its sender just saw."""
        values, seq = self._screen.within_range(self._gathered()), self._history.count
        if seq:
            last = self._history.at(np.array([seq - 1]))
            if last.editions[0] == self._edition:
                return last
            held = values[:, : last.values.shape[1]]
            np.copyto(held, last.values, where=np.isnan(held))
        return Frames(np.array([seq]), np.array([self._edition]), np.array([time], float), values)

    def _run(
        self,
        times: Reals,
        readings: Readings,
        editions: Indices,
        outage: Mask,
        teach: Callable[[Task, Frames], Lessons],
    ) -> list[Event]:
        """Take a block of fresh readings all the way to predictions."""
        owners, sensors = self._catalogue.owners(), len(self._catalogue.sensors)
        sensed = self._liveness.sense(times, readings, outage, owners, sensors)
        frames = Frames(self._history.count + np.arange(len(times)), editions, times, sensed.values)
        screened = self._screen.apply(frames, sensed.fresh, owners)
        self._history.append(screened.taught)
        lessons = [teach(task, screened.taught) for task in self._tasks.values()]
        supplies, changes = self._roster.review(screened, sensed, outage, owners, lessons)
        events: list[Event] = [*changes]
        for task, own in zip(self._tasks.values(), lessons, strict=True):
            events += task.process(screened.shown, supplies, own)
        return events


def warm_up() -> None:
    """Compile or load every kernel, so that none has to be while sensors are waiting."""
    values = np.arange(96.0).reshape(-1, 3) % 7
    engine = Engine(EngineSettings(tasks={kind: TaskSettings(kind=kind) for kind in Kind}))
    engine.feed(["a", "b", "c"], range(32), values, dict.fromkeys(Kind, values[:, 0].tolist()))
