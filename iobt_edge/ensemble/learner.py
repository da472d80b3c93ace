"""A memory, the members grown from it, and the reviews that renew them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from iobt_edge.ensemble.ensemble import Ensemble
from iobt_edge.ensemble.predictions import Ballot, predictions
from iobt_edge.ensemble.review import Plan, Reviewer
from iobt_edge.ensemble.schedule import Schedule
from iobt_edge.ensemble.summary import costs, summarise
from iobt_edge.events import Costs, Event, Forgetting, Prediction, Selection
from iobt_edge.memory.contradiction import disputes
from iobt_edge.memory.lessons import Lessons
from iobt_edge.memory.memory import Loss, Memory
from iobt_edge.sensing.catalogue import Catalogue
from iobt_edge.sensing.frames import Frames
from iobt_edge.sensing.layout import Layout
from iobt_edge.sensing.supply import Order, Ruling, Supply
from iobt_edge.settings import TaskSettings


@dataclass(slots=True)
class Job:
    """A review that is to run off the caller's thread, and then go back to `Engine.finish`."""

    learner: "Learner"
    _review: Callable[[], Plan]
    plan: Plan | None = None

    def run(self) -> None:
        self.plan = self._review()


class Learner:
    """Predicts each frame, then learns the lessons that came after it, then reviews if due.

    While a job is out, memory is the job's: members go on voting and lessons wait. So the job
    needs no copy of memory, and what it grows is up to date when it comes back.
    """

    def __init__(
        self,
        task: str,
        limits: TaskSettings,
        classification: bool,
        classes: Sequence[str],
        catalogue: Catalogue,
        layout: Layout,
        seed: int,
        background: bool,
    ) -> None:
        """`classes` is the task's list, which grows."""
        self.task, self._classes, self._rng = task, classes, np.random.default_rng(seed)
        self._catalogue, self._layout = catalogue, layout
        self._background = background
        self._supply = Supply.empty()
        self._time = 0.0
        self._begin(Memory(limits.memory, classification, self._rng), limits)

    def _begin(self, memory: Memory, limits: TaskSettings) -> None:
        self.memory, self._reviewer = memory, Reviewer(memory, limits, self._rng)
        self._plan = Plan(Ensemble([], memory))
        self._schedule = Schedule(memory.classification)
        self._job: Job | None = None
        self._waiting: list[Lessons | Order] = []
        self._afresh = self._recalled = False
        self.ballot: Ballot | None = None  # of the latest frame

    def start_again(self) -> None:
        """Know nothing. A job that is out keeps the old memory, and its result is dropped."""
        orders = [change for change in self._waiting if isinstance(change, Order)]
        self._begin(self.memory.emptied(self._rng), self._reviewer.limits)
        for order in orders:
            self._obey(order)

    def recall(self, lessons: Lessons) -> None:
        """Take lessons from the journal, after `start_again`."""
        self.memory.admit(lessons)
        self._recalled = self.memory.revision > 0
        self._schedule.hurry()

    def reselect(self, limits: TaskSettings, afresh: bool) -> None:
        """Review soon, within these limits. `afresh`, no member is kept or favoured."""
        self._reviewer.limits, self._afresh = limits, afresh
        self._schedule.hurry()

    def take_losses(self) -> list[Loss]:
        if self._job or not self.memory.losses:
            return []
        losses, self.memory.losses = self.memory.losses, []
        return losses

    def process(self, frames: Frames, supplies: Sequence[Supply], lessons: Lessons) -> list[Event]:
        """Run a block of frames, in stretches between which the members may change."""
        events: list[Event] = []
        start = supplied = 0
        while start < len(frames):
            self._time = float(frames.times[start])
            if supplies[start] is not self._supply:
                events += self._resupply(supplies[start])
            while supplied < len(frames) and supplies[supplied] is self._supply:
                supplied += 1
            places = lessons.after - frames.seqs[start]
            end = start + self._schedule.advance(supplied - start, places, lessons.targets)
            taken = int(places.searchsorted(end - start))
            events += self._step(frames[start:end], lessons[:taken])
            self._time = float(frames.times[end - 1])
            events += self._review_if_due()
            start, lessons = end, lessons[taken:]
        return events

    def learn(self, lessons: Lessons) -> list[Event]:
        """Learn lessons that came between frames."""
        self._schedule.advance(0, lessons.after, lessons.targets)
        self._step(lessons.frames[:0], lessons)
        return self._review_if_due()

    @property
    def backlog(self) -> int:
        """Lessons that wait for a job to come back."""
        return sum(len(change) for change in self._waiting if isinstance(change, Lessons))

    @property
    def is_ready(self) -> bool:
        return any(member.beats_guessing for member in self._plan.ensemble.members)

    def reserving(self, selection: Selection) -> Selection:
        """Another learner's selection, with the sensors that this one needs in reserve."""
        own = self.selection()
        needed = {*own.reserve, *(sensor for member in own.members for sensor in member.sensors)}
        unneeded = [sensor for sensor in selection.unneeded if sensor not in needed]
        traffic = dict(zip(self._catalogue.sensors, self._supply.traffic.tolist(), strict=False))
        return replace(
            selection,
            reserve=tuple(sorted({*selection.reserve, *needed.intersection(selection.unneeded)})),
            unneeded=tuple(unneeded),
            traffic_saved=sum(traffic.get(sensor, 0) for sensor in unneeded),
        )

    def take_job(self) -> Job | None:
        if self._job is None and self._schedule.due:
            ensemble = Ensemble([], self.memory) if self._afresh else self._plan.ensemble
            self._job = Job(self, partial(self._reviewer.review, ensemble, self._supply))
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
            self._schedule.supply_changed()  # it failed: try again in a while
        else:
            self._plan = job.plan
            self._drop_broken_members(self._waiting)
            if job.plan.forgotten:
                events.append(Forgetting(self._time, self.task, job.plan.forgotten))
            events.append(self.selection())
        waiting, self._waiting = self._waiting, []
        for change in waiting:
            if isinstance(change, Order):
                self._obey(change)
            else:
                self._step(change.frames[:0], change)
        return events

    def selection(self) -> Selection:
        wanted = self._reviewer.limits.tolerates
        return summarise(self._time, self.task, self._plan, self._supply, self._catalogue, wanted)

    def costs(self) -> Costs:
        return costs(self._plan.ensemble, self._supply, self._catalogue)

    def _review_if_due(self) -> list[Event]:
        look = self._schedule.take_look() and not self._job
        ensemble = self._plan.ensemble
        if look and disputes(self.memory, ensemble.held_out, ensemble.tolerance):
            self._schedule.hurry()
        if self._background or not (job := self.take_job()):
            return []
        job.run()
        return self.finish(job)

    def _resupply(self, supply: Supply) -> list[Event]:
        before, self._supply = self._supply, supply
        for order in supply.orders:
            self._obey(order)
        if self.memory.revision and not supply.offers_the_same(before):
            self._schedule.supply_changed()
            if not self._plan.ensemble.members:
                self._schedule.hurry()
        return [self.selection()] if self._drop_broken_members(supply.orders) else []

    def _obey(self, order: Order) -> None:
        if self._job:
            self._waiting.append(order)
        elif self.memory.obey(order):
            self._schedule.hurry()

    def _drop_broken_members(self, changes: Iterable[Lessons | Order]) -> bool:
        ensemble, usable = self._plan.ensemble, self._supply.usable.copy()
        for change in changes:
            if isinstance(change, Order) and change.ruling is Ruling.ERASE:
                usable[change.columns] = False  # they may already be another feature's
        if usable[ensemble.columns].all():
            return False
        whole = np.array([usable[member.columns].all() for member in ensemble.members])
        if whole.all():
            return False
        self._plan = replace(self._plan, ensemble=ensemble.only(whole))
        self._schedule.hurry()
        return True

    def _step(self, frames: Frames, lessons: Lessons) -> list[Prediction]:
        if self._job and len(lessons):
            self._waiting.append(lessons)
            lessons = lessons[:0]
        slots = lessons.after  # as empty as the lessons, unless replaced
        if len(lessons):
            lessons, slots = self.memory.admit(lessons)
        after = lessons.after - frames.seqs[0] if len(frames) else np.full(len(lessons), -1)
        classes = self._classes
        self._layout.derive(frames, self._plan.ensemble.columns)
        doubt = self._doubt()
        votes, guesses = self._plan.ensemble.predict_and_learn(
            frames.values, lessons, slots, after, len(classes), doubt is not None
        )
        self.memory.guesses[slots] = guesses
        made = predictions(
            self.task, frames, votes, classes, self._supply.distrusted, doubt, self._why_silent()
        )
        if made:
            last = frames.values[-1], votes.answers[:, -1]
            self.ballot = Ballot(made[-1], self._plan.ensemble, *last)
        return made

    def _doubt(self) -> str | None:
        supply = self._supply
        if supply.accused and supply.accused & {
            *supply.owners[self._plan.ensemble.columns].tolist()
        }:
            return "some members rest on a suspect sensor"
        return "the sensors disagree, and none can be blamed" if supply.discord else None

    def _why_silent(self) -> str:
        if self._plan.ensemble.members or not self._supply.usable.any():
            return "no current readings" + " from a trusted sensor" * bool(self._supply.accused)
        if not len(self._plan.relevance):
            return "members are being grown" if self._recalled else "no labels yet"
        return "no member has been grown on the sensors that are left"
