"""The one way into the engine: readings and labels in, events out. No I/O, and no clock.

readings -> frames -> trust -> for each task: members vote -> prediction
              |                                  ^
              v                                  |
labels --> history --> examples --> memory --> selection --> members
                          '--> journal, from which memory can be rebuilt
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from types import MappingProxyType
from typing import NoReturn
from urllib.parse import unquote

import numpy as np
from numpy.typing import ArrayLike

from iobt_edge.editing import SiteEditor
from iobt_edge.ensemble.learner import Job
from iobt_edge.events import (
    Check,
    Checkability,
    Event,
    Prediction,
    Progress,
    Selection,
    SensorChange,
    SensorStatus,
)
from iobt_edge.features.block import FrameBlock
from iobt_edge.features.frames import Frames
from iobt_edge.features.registry import MAX_OPTIONAL, NoRoom
from iobt_edge.features.temporal.clock import LocalTime
from iobt_edge.features.waveform.transform import WaveformTransform
from iobt_edge.journal import Checkpoint, Entry, Erased, Examples
from iobt_edge.labels.by_row import RowLabels
from iobt_edge.labels.examples import NO_EXAMPLES, ExampleBatch
from iobt_edge.labels.journaling import as_shortlisted
from iobt_edge.past import PastFrames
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
from iobt_edge.reclaiming import ColumnReclaimer
from iobt_edge.settings import EngineSettings, Range
from iobt_edge.site import Site
from iobt_edge.task import Task
from iobt_edge.warming import warm_up

__all__ = ["Engine", "Job", "warm_up"]

# What `feed` works on at once: enough to spread Python's cost, and little enough for the cache.
BLOCK_READINGS, MIN_BLOCK_FRAMES, MAX_BLOCK_FRAMES = 2**16, 256, 1024
PERIODIC = ReportingMode()


class Engine:
    """Drive it live with `observe`, `label` and `tick`, or from a recording with `feed`.

    Times are seconds on any clock that does not go back. Use it from one thread. With
    `background`, slow work is left to the caller: see `take_jobs`. With `journal`, so is
    keeping what was taught: see `take_entries`. With `local_time`, which maps the engine's times to
    the local wall clock, the time of day and the weekday are features. `held` names the features
    of a recording whose rows repeat their last report. Their sensors report on change. With
    `skips_frames`, features from time take each row to last, period by period, until the next.
    """

    def __init__(
        self,
        settings: EngineSettings | None = None,
        background: bool = False,
        journal: bool = False,
        local_time: LocalTime | None = None,
        held: Collection[str] = (),
        skips_frames: bool = False,
    ) -> None:
        settings = settings or EngineSettings()
        self._entries: list[Entry] = []
        self._labelled = False  # since the last frame
        self._write = write = self._entries.append if journal else None
        self._site = site = Site(settings, write, local_time, held)
        site.temporal.skips_frames = skips_frames
        self._registry, self._builder, self._history = site.registry, site.builder, site.history
        self._open_frame = site.open_frame
        self._tasks = {
            name: Task(name, settings, site.registry, site.derived, site.history, background, write)
            for name in settings.tasks
        }
        self._in_order = tasks = list(self._tasks.values())
        self._no_examples = [NO_EXAMPLES] * len(tasks)
        self._columns = ColumnReclaimer(site, tasks)
        self.editor, self.past = SiteEditor(site, tasks, self._columns), PastFrames(site, tasks)

    def __reduce__(self) -> NoReturn:
        """Its kernels are bound to its arrays, so a copy would go on changing the original."""
        raise TypeError("an Engine cannot be copied or pickled: use save, take_entries and restore")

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
        if not self._open_frame.add_alike(sensor, readings, mode, size):
            self._with_room(partial(self._builder.observe, sensor, readings, time, mode, size))

    def observe_retained(self, sensor: str, readings: Mapping[str, float]) -> None:
        """Take readings of unknown age, from a sensor that reports on change.

        They only update values that are being held. They never revive a sensor or extend its life.
        """
        self._builder.observe_retained(sensor, readings)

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
        observe = partial(self._builder.observe_samples, sensor, channels, rate, time, mode, size)
        self._with_room(observe)

    def lose(self, sensor: str) -> None:
        """A sensor is known to have gone: it is absent until it reports again."""
        self._builder.lose(sensor)

    def channels(self, sensor: str) -> Collection[str]:
        """A sensor's channels that have not expired. `sensor` is named as in `observe`."""
        entry = self._registry.entries.get(sensor)
        return entry.channels.keys() if entry else ()

    def features(self, sensor: str) -> Collection[str]:
        """Its channels, and those that only stored examples have, without features from time."""
        registry = self._registry
        columns = entry.columns if (entry := registry.entries.get(sensor)) else {}
        optional = registry.optional
        return [name for name, column in columns.items() if not optional[column]]

    def reporting_modes(self) -> dict[str, ReportingMode]:
        """Each sensor's latest mode, or else its restored one, by its name in `observe`."""
        return {sensor: entry.mode for sensor, entry in self._registry.entries.items()}

    def set_context(self, task: str, value: str) -> None:
        self.task(task).set_context(value)

    def tick(self, time: float, outage: bool = False) -> list[Event]:
        """Close a frame and predict it. An `outage` is ours: no sensor is blamed for silence."""
        self._builder.check_times((time,))
        self._columns.rotate_if_due()
        running = False
        for task in self._in_order:
            running |= task.resolver.running is not None
        block = self._builder.close_frame(time, outage, self._labelled or running)
        self._labelled = False
        return self._run(block, self._labelled_live if running else None)

    def prepare(self) -> None:
        """Do now, in time to spare, any slow work that the next `tick` would have to."""
        self._site.trust.check_if_due()

    def label(self, task: str, label: Label, time: float, via: str = "call") -> list[Event]:
        """Teach a task. Raises a Refusal, and changes nothing, if the label cannot be placed."""
        self._columns.share_features_from_time()
        message, present = self.past.message(label, time, via), self._site.present_frame(time)
        examples = (taught := self.task(task)).resolve(message, present)
        self._labelled |= len(examples.targets) > 0
        self._site.trust.take_examples(self._in_order.index(taught), examples)
        return taught.learn(examples)

    def add_samples(self, features: Sequence[str], times: ArrayLike, values: ArrayLike) -> None:
        """Take rows of a recording as samples. `feed` then closes frames over them."""
        self._builder.add_sample_rows(features, np.asarray(times, float), np.asarray(values, float))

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
        self._builder.check_times(times.tolist())
        targets = {name: self.task(name).encoder.encode_all(labels[name]) for name in labels}
        first, by_row = self._history.next_seq, RowLabels(targets, delays, self._history)

        size = max(BLOCK_READINGS // (len(features) or 1), MIN_BLOCK_FRAMES)
        size = min(size, MAX_BLOCK_FRAMES, self._history.size - delay)
        events: list[Event] = []
        while (start := self._history.next_seq - first) < len(times):
            columns = self._builder.columns_for(features)
            until_expiry = self._site.expiry.frames_until_any(self._builder.listened)
            rows = slice(start, start + min(size, until_expiry, self._columns.rotate_if_due()))
            block = self._builder.close_rows(
                columns, times[rows], values[rows], by_row.arriving[rows]
            )
            events += self._run(block, by_row.examples_among)
        return events

    def prediction(self, task: str = DEFAULT_TASK) -> Prediction | None:
        """A task's answer for the latest frame; None before the first frame."""
        return self.task(task).prediction

    def selection(self, task: str) -> Selection:
        return self.task(task).selection()

    def kind(self, task: str) -> Kind:
        return self.task(task).kind

    def task(self, name: str) -> Task:
        if name not in self._tasks:
            known = ", ".join(self._tasks)
            raise Refusal("unknown_task", f"there is no task {name[:40]!r}, only: {known}")
        return self._tasks[name]

    def sensors(self) -> list[SensorStatus]:
        return self._site.statuses()

    def sensors_without_values(self) -> set[str]:
        """The sensors of which the latest frame has no reading, fresh or held."""
        return self._site.sensors_without_values()

    def raw_features(self, sensor: str) -> list[str]:
        """The features that a sensor reports, without those that are derived from them."""
        registry, columns = self._registry, self._registry.find(sensor).columns.values()
        return [registry.features[column] for column in columns if registry.parents[column] < 0]

    def group_of(self, feature: str) -> Group:
        waveforms = self._site.derived.transform(WaveformTransform)
        return waveforms.group_of(self._registry.features.index(feature))

    def decide(self, sensor: str, decision: Decision, note: str, time: float) -> SensorChange:
        """Quarantine, pin or release a sensor, as an operator."""
        number = self._registry.find(sensor).number
        return self._site.trust.decide(number, decision, note, time)

    def forget(self, sensor: str, time: float) -> list[Event]:
        """Drop a sensor and all its readings. If it reports again, it is a new one."""
        columns = self._registry.columns_of(self._registry.find(sensor).number)
        if self._write:
            self._write(Erased([self._registry.features[column] for column in columns]))
        return self._columns.free(columns, time)

    def relearn_sensor(self, sensor: str) -> None:
        """Have trust learn a sensor afresh. What it taught, and an operator's decision, stay."""
        self._site.trust.relearn(self._registry.find(sensor).number)

    def roll_back_trust(self, earlier: Checkpoint) -> None:
        """Take back what faults since a checkpoint have cost: backoff, and readings before it.

        A sensor that reads wrong now stays flagged until the checks see it read right.
        """
        records = {unquote(record.name): record for record in earlier.sensors or ()}
        for name, entry in self._registry.entries.items():
            self._site.trust.states.roll_back(entry.number, records.get(name), earlier.seq)

    def passing_sensors(self) -> list[str]:
        """Sensors that were heard only briefly and that no member uses, longest silent first."""
        return [self._registry.sensors[sensor] for sensor in self._columns.passing()]

    def limit_features(self, limit: int, reason: str, from_time: int = MAX_OPTIONAL) -> None:
        """Refuse new features beyond `limit`, for this reason. `max_features` still holds.

        Features from time do not count. No more of them are added beyond `from_time`.
        """
        self._registry.limit_features(limit, reason)
        self._registry.optional_limit = min(from_time, MAX_OPTIONAL)

    def set_ranges(self, ranges: Mapping[str, Range]) -> None:
        self._site.trust.channel_checks.set_ranges(ranges)

    def latest_check(self) -> Check | None:
        """The latest frame, if it is one of the few for which expectations are worked out."""
        return self._site.latest_check()

    def checkability(self) -> list[Checkability]:
        """How well the other sensors can check each channel, for those that they can at all."""
        return self._site.trust.detector.checkability()

    def progress(self) -> Progress:
        return self._site.progress()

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

    def position(self) -> Checkpoint:
        """A checkpoint that says only where frames are to go on."""
        return self._site.position()

    def save(self, offset: float = 0.0, reference: bool = False) -> Checkpoint:
        """What is to be kept beside the journal, with `offset` added to each time."""
        return self._site.save(offset, reference)

    def restore(
        self, saved: Checkpoint, journal: Callable[[str], Iterable[Examples]], offset: float = 0.0
    ) -> None:
        """Go on where an earlier run stopped. Call it first. `journal` gives a task's examples."""
        self._site.restore(saved, offset)
        for name in self._tasks:
            self.relearn(name, as_shortlisted(journal(name), saved))
        self._site.trust.finish_loading()

    def relearn(self, task: str, journal: Iterable[Examples]) -> None:
        """Rebuild a task from these examples alone. It has no members until the next refit."""
        with self.editor.relearning(self.task(task)) as recall:
            for entry in journal:
                recall(entry)

    def _run(
        self, block: FrameBlock, examples_among: Callable[[str, Frames], ExampleBatch] | None
    ) -> list[Event]:
        """Take a block of frames all the way from its readings to predictions."""
        site, examples = self._site, self._no_examples
        site.make_frames(block)
        if examples_among:
            examples = [examples_among(name, block.to_learn) for name in self._tasks]
        stretches, changes = site.trust.update(block, examples)
        site.derived.update(block.to_predict, stretches)
        answers: list[Event] = []
        for place, task in enumerate(self._in_order):
            answers += task.process(block, stretches, examples[place])

        events, site.notices = site.notices, []
        events += changes
        if site.expiry.is_due(block):
            events += self._columns.expire(block)
        return events + answers

    def _labelled_live(self, task: str, frame: Frames) -> ExampleBatch:
        return self._tasks[task].resolver.label_frame(frame)

    def _with_room(self, observe: Callable[[], None]) -> None:
        """Evict what can be spared, for as long as there is no room."""
        while True:
            try:
                return observe()
            except NoRoom:
                if not self._columns.evict():
                    raise
