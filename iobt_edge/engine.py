"""One site, many tasks: readings and labels in, events out. No I/O, and no clock.

readings -> frames -> trust -> for each task: members vote -> predictions
               |                                 ^
labels -> history -> memory -> information tables -> subsets
                 '-> journal, from which memory can be rebuilt
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from types import MappingProxyType

import numpy as np
from numpy.typing import ArrayLike

from iobt_edge.ensemble.learner import Job
from iobt_edge.events import (
    Check,
    Event,
    Prediction,
    Progress,
    Selection,
    SensorChange,
    SensorStatus,
)
from iobt_edge.features.frames import Frames
from iobt_edge.features.framing import RawFrames
from iobt_edge.journal import Checkpoint, Entry, Examples
from iobt_edge.labels.examples import ExampleBatch
from iobt_edge.protocol import (
    DEFAULT_TASK,
    Decision,
    Group,
    Kind,
    Label,
    LabelValue,
    Refusal,
    ReportingMode,
)
from iobt_edge.settings import EngineSettings, Range, SensorSettings, TaskSettings
from iobt_edge.site import Site
from iobt_edge.task import Task

__all__ = ["Engine", "Job", "warm_up"]

# Worked on at once: enough to spread Python's cost, and few enough for the cache.
STRIDE_READINGS, MIN_STRIDE, MAX_STRIDE = 2**16, 256, 1024  # the last two in frames
MAX_BACKLOG = 8192  # examples that may wait for a job before labels are refused
PERIODIC = ReportingMode()


class Engine:
    """Drive it live with `observe`, `label` and `tick`, or from a recording with `feed`.

    Times are seconds on any clock that does not go back. Use it from one thread. With
    `background`, slow work is left to the caller: see `take_jobs`. With `journal`, so is
    keeping what was taught: see `take_entries`.
    """

    def __init__(
        self,
        settings: EngineSettings | None = None,
        background: bool = False,
        journal: bool = False,
    ) -> None:
        settings = settings or EngineSettings()
        self._entries: list[Entry] = []
        self.listeners: list[Callable[[Entry], None]] = [self._entries.append]
        write = self._tell_listeners if journal else None
        self._site = site = Site(settings, write)
        self._intake, self._history = site.intake, site.history
        self._tasks = {
            name: Task(name, settings, site.registry, site.layout, background, write)
            for name in settings.tasks
        }

    def observe(
        self,
        sensor: str,
        readings: Mapping[str, float],
        time: float | None = None,
        mode: ReportingMode = PERIODIC,
        size: int = 0,
    ) -> None:
        """Take a sensor's readings into the coming frame. One that is not finite is missing.

        A sensor with a window needs the `time`. `size` is the message's bytes, for budgets.
        """
        self._intake.observe(sensor, readings, time, mode, size)

    def observe_samples(
        self,
        sensor: str,
        channels: Mapping[str, ArrayLike],
        rate: float,
        time: float,
        mode: ReportingMode = PERIODIC,
        size: int = 0,
    ) -> None:
        """Take a block of samples that ends at `time`. With no window set, its length is one."""
        self._intake.observe_samples(sensor, channels, rate, time, mode, size)

    def lose(self, sensor: str) -> None:
        """A sensor is known to have gone: it is absent until it reports again."""
        self._intake.lose(sensor)

    def set_context(self, task: str, value: str) -> None:
        self.task(task).set_context(value)

    def tick(self, time: float, outage: bool = False) -> list[Event]:
        """Close a frame and predict it. An `outage` is ours: no sensor is blamed for silence."""
        arrivals = self._intake.close(time, outage)
        events = self._run(arrivals, lambda task, frames: task.teacher.running(frames))
        self._site.expiry.note(self._site.registry.clock, ~np.isnan(arrivals.readings[0]))
        return self._site.expire(time) + events

    def prepare(self) -> None:
        """Do now, in time to spare, any slow work that the next `tick` would have to."""
        self._site.roster.survey_if_due(self._history.count)

    def label(self, task: str, label: Label, time: float) -> list[Event]:
        """Teach a task. Raises a Refusal, and changes nothing, if the label cannot be placed."""
        pupil = self.task(task)
        if pupil.backlog >= MAX_BACKLOG:
            raise Refusal("busy", "labels are arriving faster than they can be learned")
        self._site.layout.refresh()
        fresh = self._site.screen.within_range(self._intake.gathered())
        latest = self._history.brought_up_to_date(fresh, self._intake.reading_version, time)
        examples = pupil.examples_of(label, time, latest, self._history)
        self._site.roster.note(list(self._tasks).index(task), examples)
        return pupil.learn(examples)

    def add_samples(self, features: Sequence[str], times: ArrayLike, values: ArrayLike) -> None:
        """Take rows of a recording as samples. `feed` then closes frames over them."""
        self._intake.add_samples(features, np.asarray(times, float), np.asarray(values, float))

    def feed(
        self,
        features: Sequence[str],
        times: ArrayLike,
        values: ArrayLike,
        labels: Mapping[str, Sequence[LabelValue | None]] = MappingProxyType({}),
        label_delay: ArrayLike = 0,
    ) -> list[Event]:
        """Run rows of a recording, with the same outcome however they are cut into blocks.

        A row is a frame, with NaN for a missing reading; one with no readings is our outage.
        `labels[task][i]` arrives once row i is predicted, and is for `label_delay` rows earlier:
        one number, or one for each row.
        """
        times, values = np.array(times, float), np.asarray(values, float)
        delays = np.broadcast_to(np.asarray(label_delay, np.int64), times.shape)
        if values.shape != (len(times), len(features)):
            raise ValueError("values need a row for each time and a column for each feature")
        if any(len(column) != len(times) for column in labels.values()):
            raise ValueError("labels need an entry, or None, for each row")
        if delays.min(initial=0) < 0 or (delay := delays.max(initial=0)) >= self._history.size:
            raise Refusal("too_old", "the delay of a label must be within the setting history")
        targets = {name: self.task(name).teacher.targets(own) for name, own in labels.items()}
        first, unlabelled = self._history.count, np.full(len(times), np.nan, np.float32)

        def teach(task: Task, frames: Frames) -> ExampleBatch:
            arriving = targets.get(task.name, unlabelled)[frames.seqs - first]
            about = frames.seqs - delays[frames.seqs - first]
            given = ~np.isnan(arriving) & (about >= self._history.first)
            return ExampleBatch(self._history.at(about[given]), arriving[given], frames.seqs[given])

        events: list[Event] = []
        stride = max(STRIDE_READINGS // (len(features) or 1), MIN_STRIDE)
        stride = min(stride, MAX_STRIDE, self._history.size - delay)
        for start in range(0, len(times), stride):
            rows = slice(start, start + stride)
            events += self._run(self._intake.rows(features, times[rows], values[rows]), teach)
        return events

    def prediction(self, task: str = DEFAULT_TASK) -> Prediction | None:
        """A task's answer for the latest frame; None before the first frame."""
        return self.task(task).prediction

    def sensors(self) -> list[SensorStatus]:
        return [SensorStatus(*pair) for pair in self._site.standings()]

    def raw_features(self, sensor: str) -> list[str]:
        """The features that a sensor reports, without those that are derived from them."""
        site = self._site
        site.layout.refresh()
        columns = site.registry.find(sensor).columns.values()
        return [site.registry.features[c] for c in columns if site.layout.parents[c] < 0]

    def group_of(self, feature: str) -> Group:
        return self._intake.waves.group_of(self._site.registry.features.index(feature))

    def decide(self, sensor: str, decision: Decision, note: str, time: float) -> SensorChange:
        return self._site.decide(sensor, decision, note, time)

    def forget(self, sensor: str, time: float) -> list[Event]:
        return self._site.forget(sensor, time)

    def set_ranges(self, ranges: Mapping[str, Range]) -> None:
        self._site.screen.set_ranges(ranges)

    def latest_check(self) -> Check | None:
        """The latest frame, if the detector checked it."""
        history = self._history
        if not history.holds_any or (history.count - 1) % 4:
            return None
        seen = history.at(np.array([history.count - 1])).values[0]
        return Check(self._site.registry.live_features(), seen, self._site.expected()[: len(seen)])

    def progress(self) -> Progress:
        site = self._site
        return Progress(
            site.history.count,
            site.history.horizon(),
            site.intake.reading_version,
            site.registry.clock,
            site.revision,
            frozenset(site.registry.sensors[sensor] for sensor in site.verdicts()),
            site.roster.peers.court.reference.nbytes,
        )

    def position(self) -> Checkpoint:
        """A checkpoint that says only where frames are to go on."""
        return self._site.bookmark()

    def take_jobs(self) -> list[Job]:
        """Slow work that is due. Call each job's `run` in a thread, then pass it to `finish`."""
        return [job for task in self._tasks.values() for job in task.take_jobs()]

    def finish(self, job: Job) -> list[Event]:
        """Take a job back, even one whose `run` failed."""
        return self._tasks[job.learner.task].finish(job)

    def take_entries(self) -> list[Entry]:
        """What is new for the journal."""
        entries, self._entries[:] = self._entries.copy(), []
        return entries

    def save(self, offset: float = 0.0, reference: bool = False) -> Checkpoint:
        """What is to be kept beside the journal, with `offset` added to each time."""
        classes = {name: task.teacher.classes for name, task in self._tasks.items()}
        return self._site.save(offset, classes if reference else None)

    def restore(
        self, saved: Checkpoint, journal: Callable[[str], Iterable[Examples]], offset: float = 0.0
    ) -> None:
        """Go on where an earlier run stopped. Call it first. `journal` gives a task's examples."""
        for task, classes in self._site.restore(saved, offset, list(self._tasks)).items():
            self._relearn(task, journal(task), classes)

    def relearn(self, task: str, journal: Iterable[Examples]) -> None:
        """Rebuild a task from these examples alone. Its members are gone until the next review."""
        self._relearn(task, journal, self.task(task).teacher.classes.copy())

    def selection(self, task: str) -> Selection:
        return self.task(task).selection()

    def kind(self, task: str) -> Kind:
        return self.task(task).kind

    def task(self, name: str) -> Task:
        if name not in self._tasks:
            known = ", ".join(self._tasks)
            raise Refusal("unknown_task", f"there is no task {name[:40]!r}, only: {known}")
        return self._tasks[name]

    def _run(
        self, arrivals: RawFrames, teach: Callable[[Task, Frames], ExampleBatch]
    ) -> list[Event]:
        """Take a block of arrivals all the way to predictions."""
        site, layout, times = self._site, self._site.layout, arrivals.times
        layout.refresh()
        sensed = site.liveness.sense(arrivals, layout.owners, layout.max_silence)
        seqs = site.history.count + np.arange(len(times))
        frames = Frames(seqs, arrivals.reading_versions, times, sensed.values)
        screened = site.screen.apply(frames, sensed.fresh, layout)
        layout.promise(screened.shown.values)
        site.history.append(screened.taught)
        examples = [teach(task, screened.taught) for task in self._tasks.values()]
        availabilities, changes = site.roster.review(
            screened, sensed, arrivals.outage, layout, examples
        )

        events: list[Event] = [*site.announce_off(float(times[0])), *changes]
        for task, own in zip(self._tasks.values(), examples, strict=True):
            events += task.process(screened, sensed.fresh, availabilities, own)
        return events

    def _tell_listeners(self, entry: Entry) -> None:
        for listener in self.listeners:
            listener(entry)

    def _relearn(self, name: str, journal: Iterable[Examples], old_classes: Sequence[str]) -> None:
        task = self._tasks[name]
        task.relearn((taught, self._site.adopt(taught.features)) for taught in journal)
        codes = {name: code for code, name in enumerate(task.teacher.classes)}
        recoded = np.array([codes.get(name, -1) for name in old_classes], np.int64)
        self._site.roster.recode(list(self._tasks).index(name), recoded, task.class_sizes())


def warm_up() -> None:
    """Compile or load every kernel, so that none has to be while sensors are waiting."""
    times, values = np.arange(32), np.arange(96.0).reshape(-1, 3) % 7
    tasks = {kind.value: TaskSettings(kind=kind) for kind in Kind}
    engine = Engine(EngineSettings(tasks=tasks, sensors={"w": SensorSettings(window=8)}))
    engine.add_samples(["w.x", "w.y", "w.z"], times, values)
    engine.feed(["a", "b", "c"], times, values, dict.fromkeys(tasks, values[:, 0].tolist()))
