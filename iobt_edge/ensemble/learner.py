"""A memory, the members grown from it, and the reviews that renew them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from iobt_edge.ensemble.explain import VoteDetail, predictions
from iobt_edge.ensemble.refit import RefitResult, Refitter
from iobt_edge.ensemble.reporting import costs, summarise
from iobt_edge.ensemble.schedule import RefitSchedule
from iobt_edge.ensemble.voting import Ensemble
from iobt_edge.events import Costs, Event, Forgetting, Prediction, Selection
from iobt_edge.features.availability import Availability, MaskOp, Stretch
from iobt_edge.features.derived import DerivedFeatures
from iobt_edge.features.frames import Frames
from iobt_edge.features.registry import FeatureRegistry, Released
from iobt_edge.labels.examples import ExampleBatch, Forgotten
from iobt_edge.memory.drift import find_drift
from iobt_edge.memory.masks import SensorMasks
from iobt_edge.memory.reservoir import Memory
from iobt_edge.settings import TaskSettings


@dataclass(slots=True)
class Job:
    """A review that is to run off the caller's thread, and then go back to `Engine.finish`."""

    learner: "Learner"
    _review: Callable[[], RefitResult]
    plan: RefitResult | None = None

    def run(self) -> None:
        self.plan = self._review()


class Learner:
    """Predicts each frame, then learns the examples that came after it, then reviews if due.

    While a job is out, memory is the job's: members go on voting and examples wait. So the job
    needs no copy of memory, and what it grows is up to date when it comes back.
    """

    def __init__(
        self,
        task: str,
        limits: TaskSettings,
        classification: bool,
        classes: Sequence[str],
        registry: FeatureRegistry,
        layout: DerivedFeatures,
        seed: int,
        background: bool,
    ) -> None:
        """`classes` is the task's list, which grows."""
        self.task, self._classes, self._rng = task, classes, np.random.default_rng(seed)
        self._registry, self._layout = registry, layout
        self._background = background
        self._availability = Availability.empty()
        self._time = 0.0
        self._begin(
            Memory(limits.memory, classification, self._rng, SensorMasks(registry.columns_of)),
            limits,
        )

    def _begin(self, memory: Memory, limits: TaskSettings) -> None:
        self.memory, self._reviewer = memory, Refitter(memory, limits, self._rng)
        self._plan = RefitResult(Ensemble([], memory))
        self._schedule = RefitSchedule(memory.classification)
        self._job: Job | None = None
        self._waiting: list[ExampleBatch | MaskOp | Released] = []
        self._afresh = self._recalled = False
        self.ballot: VoteDetail | None = None  # of the latest frame

    def start_again(self) -> None:
        """Know nothing. A job that is out keeps the old memory, and its result is dropped."""
        orders = [change for change in self._waiting if isinstance(change, MaskOp | Released)]
        self._begin(self.memory.emptied(self._rng), self._reviewer.limits)
        for order in orders:
            self._obey(order)

    def recall(self, examples: ExampleBatch) -> None:
        """Take examples from the journal, after `start_again`."""
        self.memory.admit(examples)
        self._recalled = self.memory.revision > 0
        self._schedule.hurry()

    def reselect(self, limits: TaskSettings, afresh: bool) -> None:
        """Review soon, within these limits. `afresh`, no member is kept or favoured."""
        self._reviewer.limits, self._afresh = limits, afresh
        self._schedule.hurry()

    def take_losses(self) -> list[Forgotten]:
        if self._job or not self.memory.forgotten:
            return []
        losses, self.memory.forgotten = self.memory.forgotten, []
        return losses

    def process(
        self, frames: Frames, stretches: Sequence[Stretch], examples: ExampleBatch
    ) -> list[Event]:
        events: list[Event] = []
        start = 0
        for count, availability, mask_ops in stretches:
            stop, self._time = start + count, float(frames.times[start])
            if availability is not self._availability:
                events += self._resupply(availability, mask_ops)
            while start < stop:
                places = examples.after - frames.seqs[start]
                end = start + self._schedule.advance(stop - start, places, examples.targets)
                taken = int(places.searchsorted(end - start))
                events += self._step(frames[start:end], examples[:taken])
                self._time = float(frames.times[end - 1])
                events += self._review_if_due()
                start, examples = end, examples[taken:]
        return events

    def release(self, released: Released) -> list[Event]:
        self._obey(released)
        return [self.selection()] if self._drop_broken_members([released]) else []

    def learn(self, examples: ExampleBatch) -> list[Event]:
        """Learn examples that came between frames."""
        self._schedule.advance(0, examples.after, examples.targets)
        self._step(examples.frames[:0], examples)
        return self._review_if_due()

    @property
    def backlog(self) -> int:
        """Examples that wait for a job to come back."""
        return sum(len(change) for change in self._waiting if isinstance(change, ExampleBatch))

    @property
    def is_ready(self) -> bool:
        return any(member.beats_guessing for member in self._plan.ensemble.members)

    def reserving(self, selection: Selection) -> Selection:
        """Another learner's selection, with the sensors that this one needs in reserve."""
        own = self.selection()
        needed = {*own.reserve, *(sensor for member in own.members for sensor in member.sensors)}
        unneeded = [sensor for sensor in selection.unneeded if sensor not in needed]
        traffic = dict(
            zip(self._registry.sensors, self._availability.traffic.tolist(), strict=False)
        )
        return replace(
            selection,
            reserve=tuple(sorted({*selection.reserve, *needed.intersection(selection.unneeded)})),
            unneeded=tuple(unneeded),
            traffic_saved=sum(traffic.get(sensor, 0) for sensor in unneeded),
        )

    def take_job(self) -> Job | None:
        if self._job is None and self._schedule.due:
            ensemble = Ensemble([], self.memory) if self._afresh else self._plan.ensemble
            self._job = Job(self, partial(self._reviewer.review, ensemble, self._availability))
            self._afresh = False
            self._schedule.restart(self.memory.class_sizes())
            return self._job
        return None

    def finish(self, job: Job) -> list[Event]:
        events: list[Event] = []
        if job is not self._job:
            return events
        self._job = None
        if job.plan is None:
            self._schedule.availability_changed()  # it failed: try again in a while
        else:
            self._plan = job.plan
            self._drop_broken_members(self._waiting)
            if job.plan.forgotten:
                events.append(Forgetting(self._time, self.task, job.plan.forgotten))
            events.append(self.selection())
        waiting, self._waiting = self._waiting, []
        for change in waiting:
            if isinstance(change, MaskOp | Released):
                self._obey(change)
            else:
                self._step(change.frames[:0], change)
        return events

    def selection(self) -> Selection:
        wanted = self._reviewer.limits.tolerates
        return summarise(
            self._time, self.task, self._plan, self._availability, self._registry, wanted
        )

    def costs(self) -> Costs:
        return costs(self._plan.ensemble, self._availability, self._registry)

    def _review_if_due(self) -> list[Event]:
        look = self._schedule.take_look() and not self._job
        ensemble = self._plan.ensemble
        if look and find_drift(self.memory, ensemble.held_out, ensemble.tolerance):
            self._schedule.hurry()
        if self._background or not (job := self.take_job()):
            return []
        job.run()
        return self.finish(job)

    def _resupply(self, availability: Availability, mask_ops: Sequence[MaskOp]) -> list[Event]:
        before, self._availability = self._availability, availability
        for order in mask_ops:
            self._obey(order)
        if self.memory.revision and not availability.offers_the_same(before):
            self._schedule.availability_changed()
            if not self._plan.ensemble.members:
                self._schedule.hurry()
        return [self.selection()] if self._drop_broken_members(()) else []

    def _obey(self, order: MaskOp | Released) -> None:
        if self._job:
            self._waiting.append(order)
        elif self.memory.apply(order):
            self._schedule.hurry()

    def _drop_broken_members(self, changes: Iterable[ExampleBatch | MaskOp | Released]) -> bool:
        ensemble, usable = self._plan.ensemble, self._availability.usable.copy()
        for change in changes:
            if isinstance(change, Released):
                usable[change.columns[change.columns < len(usable)]] = (
                    False  # they may already be another feature's
                )
        if usable[ensemble.columns].all():
            return False
        whole = np.array([usable[member.columns].all() for member in ensemble.members])
        if whole.all():
            return False
        self._plan = replace(self._plan, ensemble=ensemble.only(whole))
        self._schedule.hurry()
        return True

    def _step(self, frames: Frames, examples: ExampleBatch) -> list[Prediction]:
        if self._job and len(examples):
            self._waiting.append(examples)
            examples = examples[:0]
        slots = examples.after  # as empty as the examples, unless replaced
        if len(examples):
            examples, slots = self.memory.admit(examples)
        after = examples.after - frames.seqs[0] if len(frames) else np.full(len(examples), -1)
        classes = self._classes
        self._layout.compute(frames, self._plan.ensemble.columns)
        doubt = self._doubt()
        votes, guesses = self._plan.ensemble.predict_and_learn(
            frames.values, examples, slots, after, len(classes), doubt is not None
        )
        self.memory.guesses[slots] = guesses
        made = predictions(
            self.task,
            frames,
            votes,
            classes,
            self._availability.distrusted,
            doubt,
            self._why_silent(),
        )
        if made:
            last = frames.values[-1], votes.answers[:, -1]
            self.ballot = VoteDetail(made[-1], self._plan.ensemble, *last)
        return made

    def _doubt(self) -> str | None:
        availability = self._availability
        if availability.flagged and availability.flagged & {
            *availability.owners[self._plan.ensemble.columns].tolist()
        }:
            return "some members rest on a suspect sensor"
        return "the sensors disagree, and none can be blamed" if availability.disagreement else None

    def _why_silent(self) -> str:
        if self._plan.ensemble.members or not self._availability.usable.any():
            return "no current readings" + " from a trusted sensor" * bool(
                self._availability.flagged
            )
        if not len(self._plan.relevance):
            return "members are being grown" if self._recalled else "no labels yet"
        return "no member has been grown on the sensors that are left"
