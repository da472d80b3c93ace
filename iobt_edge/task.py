"""One thing to predict: where its labels come from, and who learns them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from iobt_edge.ensemble.learner import Job, Learner
from iobt_edge.events import Costs, Event, Explanation, Prediction, Selection
from iobt_edge.journal import Entry, Taught
from iobt_edge.kernels import Indices, Mask
from iobt_edge.memory.lessons import Lessons
from iobt_edge.memory.scribe import Scribe
from iobt_edge.memory.standin import StandIn
from iobt_edge.memory.teacher import Teacher
from iobt_edge.protocol import Kind, Label, Refusal
from iobt_edge.sensing.catalogue import Catalogue
from iobt_edge.sensing.frames import Frames, History
from iobt_edge.sensing.layout import Layout
from iobt_edge.sensing.supply import Supply
from iobt_edge.settings import EngineSettings, TaskSettings
from iobt_edge.trust.screen import Screened

NO_CONTEXT = 0


class Task:
    """One learner is taught in every context, and one more in each.

    All of them see every frame, so that each is whole when its context comes. That of the
    present context answers, once it is ready.
    """

    def __init__(
        self,
        name: str,
        settings: EngineSettings,
        catalogue: Catalogue,
        layout: Layout,
        background: bool,
        journal: Callable[[Entry], None] | None,
    ) -> None:
        self.limits = own = settings.tasks[name]
        self.paused = False
        self.name, self.kind = name, settings.kind_of(name)
        self.teacher = Teacher(
            self.kind, own.max_classes, settings.max_label_duration, settings.period
        )
        self._stand_in = None
        if own.label_from:
            self._stand_in = StandIn(own.label_from, self.kind, catalogue, layout, self.teacher)
        self._catalogue, self._layout, self._contexts = catalogue, layout, (None, *own.contexts)
        self._scribe = Scribe(
            name, own.label_from, self._contexts, catalogue, self.teacher, settings.history, journal
        )
        self._learners = [
            Learner(
                name,
                own,
                self.kind is Kind.CLASSIFICATION,
                self.teacher.classes,
                catalogue,
                layout,
                settings.seed,
                background,
            )
            for _ in self._contexts
        ]
        self._context = self._speaker = NO_CONTEXT
        self._past_contexts = np.zeros(settings.history + 1, np.int64)  # a ring, by frame

    def set_context(self, value: str) -> None:
        known = [context.casefold() for context in self._contexts if context is not None]
        found = value.strip().casefold() in known
        self._context = 1 + known.index(value.strip().casefold()) if found else NO_CONTEXT
        if not found:
            raise Refusal(
                "unknown_context",
                f"{value[:40]!r} is not among the contexts of {self.name}: {known}",
            )

    def lessons_of(self, label: Label, time: float, latest: Frames, history: History) -> Lessons:
        if self._stand_in:
            raise Refusal(
                "bad_label", f"{self.name} takes its labels from {self._stand_in.feature}"
            )
        if self.paused:
            raise Refusal("paused", f"an operator has paused learning for {self.name}")
        self._past_contexts[history.count % len(self._past_contexts)] = self._context
        return self.teacher.take(label, time, latest, history)

    def process(
        self, screened: Screened, fresh: Mask, supplies: Sequence[Supply], lessons: Lessons
    ) -> list[Event]:
        shown = screened.shown
        self._past_contexts[shown.seqs % len(self._past_contexts)] = self._context
        if self._stand_in:
            lessons = self._stand_in.lessons(screened.taught, fresh, supplies)
            supplies = self._stand_in.without(supplies)
        events = self._take_turns()
        for place, own in enumerate(self._share(lessons[:0] if self.paused else lessons)):
            events += self._heard(place, self._learners[place].process(shown, supplies, own))
        if self._stand_in and (problem := self._stand_in.problem()):
            return [
                event._replace(reason=problem)
                if isinstance(event, Prediction) and event.prediction is None
                else event
                for event in events
            ]
        return events

    def learn(self, lessons: Lessons) -> list[Event]:
        """Learn lessons that came between frames."""
        events = []
        for place, own in enumerate(self._share(lessons)):
            events += self._heard(place, self._learners[place].learn(own))
        return events

    def pause(self, paused: bool) -> None:
        self.paused = paused
        if paused:
            self.teacher.stop()

    def relearn(self, journal: Iterable[tuple[Taught, Indices]]) -> None:
        """Know only these lessons. Each comes with the columns of its features."""
        self.teacher.start_again()
        self._scribe.start_again()
        self._speaker = NO_CONTEXT
        for learner in self._learners:
            learner.start_again()
        for taught, columns in journal:
            for learner, own in zip(
                self._learners, self._scribe.read(taught, columns), strict=True
            ):
                learner.recall(own)

    def reselect(self, limits: TaskSettings | None = None) -> None:
        """Choose again soon: within new limits, or else from scratch."""
        self.limits = limits or self.limits
        for learner in self._learners:
            learner.reselect(self.limits, afresh=limits is None)

    def class_sizes(self) -> Indices:
        """The frames in memory, by class."""
        return self._learners[NO_CONTEXT].memory.class_sizes()

    def costs(self) -> Costs:
        """What losing each sensor would cost."""
        return self._learners[self._speaker].costs()

    def explain(self) -> Explanation:
        if not (ballot := self._learners[self._speaker].ballot):
            raise Refusal("no_frames", f"{self.name} has made no prediction yet")
        return ballot.explain(self._catalogue.features, self.teacher.classes)

    @property
    def backlog(self) -> int:
        return max(learner.backlog for learner in self._learners)

    def take_jobs(self) -> list[Job]:
        return [job for learner in self._learners if (job := learner.take_job())]

    def finish(self, job: Job) -> list[Event]:
        return self._heard(self._learners.index(job.learner), job.learner.finish(job))

    def selection(self) -> Selection:
        return self._for_the_task(self._learners[self._speaker].selection())

    def _share(self, lessons: Lessons) -> list[Lessons]:
        """Compute every feature, journal the lessons, and give each learner its share."""
        self._layout.derive(lessons.frames)
        contexts = self._past_contexts[lessons.frames.seqs % len(self._past_contexts)]
        self._scribe.record(lessons, contexts)
        return [lessons, *(lessons[contexts == place] for place in range(1, len(self._learners)))]

    def _take_turns(self) -> list[Event]:
        speaker = self._context if self._learners[self._context].is_ready else NO_CONTEXT
        changed, self._speaker = speaker != self._speaker, speaker
        return [self.selection()] if changed else []

    def _heard(self, place: int, events: list[Event]) -> list[Event]:
        """Only the speaker's predictions and members are the task's."""
        for loss in self._learners[place].take_losses():
            self._scribe.record_loss(loss, place, self._learners[place].memory.editions())
        if place != self._speaker:
            return [event for event in events if not isinstance(event, Prediction | Selection)]
        return [self._for_the_task(e) if isinstance(e, Selection) else e for e in events]

    def _for_the_task(self, selection: Selection) -> Selection:
        """A sensor that another context needs is in reserve, not unneeded."""
        for learner in self._learners:
            if learner is not self._learners[self._speaker] and learner.is_ready:
                selection = learner.reserving(selection)
        return replace(selection, context=self._contexts[self._speaker])
