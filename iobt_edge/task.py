"""One thing to predict: where its labels come from, and who learns them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from iobt_edge.ensemble.learner import Job, Learner
from iobt_edge.events import Costs, Event, Explanation, Prediction, Selection
from iobt_edge.features.availability import Availability
from iobt_edge.features.derived import DerivedFeatures
from iobt_edge.features.frames import Frames, History
from iobt_edge.features.registry import FeatureRegistry
from iobt_edge.journal import Entry, Examples
from iobt_edge.kernels import Indices, Mask
from iobt_edge.labels.examples import ExampleBatch
from iobt_edge.labels.from_sensor import SensorLabelSource
from iobt_edge.labels.journaling import JournalCodec
from iobt_edge.labels.resolver import LabelResolver
from iobt_edge.protocol import Kind, Label, Refusal
from iobt_edge.settings import EngineSettings, TaskSettings
from iobt_edge.trust.channel_checks import Screened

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
        registry: FeatureRegistry,
        layout: DerivedFeatures,
        background: bool,
        journal: Callable[[Entry], None] | None,
    ) -> None:
        self.settings = own = settings.tasks[name]
        self.paused = False
        self.prediction: Prediction | None = None  # the latest
        self.name, self.kind = name, settings.kind_of(name)
        self.teacher = LabelResolver(
            self.kind, own.max_classes, settings.max_label_duration, settings.period
        )
        self._stand_in = None
        if own.label_from:
            self._stand_in = SensorLabelSource(
                own.label_from, self.kind, registry, layout, self.teacher
            )
        self._registry, self._layout, self._contexts = registry, layout, (None, *own.contexts)
        self._scribe = JournalCodec(
            name, own.label_from, self._contexts, registry, self.teacher, settings.history, journal
        )
        self._learners = [
            Learner(
                name,
                own,
                self.kind is Kind.CLASSIFICATION,
                self.teacher.classes,
                registry,
                layout,
                settings.seed,
                background,
            )
            for _ in self._contexts
        ]
        self._context = self._speaker = NO_CONTEXT
        self._past_contexts = np.zeros(settings.history + 1, np.int64)  # a ring, by frame

    @property
    def classes(self) -> Sequence[str]:
        return self.teacher.classes

    @property
    def running_since(self) -> float:
        """When the running label began; infinite if there is none."""
        return self.teacher.running_since

    def running_label(self, time: float) -> tuple[str | float, float] | None:
        """Its value and its end, if one runs at this time."""
        return self.teacher.running_label(time)

    def stop_label(self, only: str | None = None) -> None:
        """End the running label, or `only` one of this class."""
        self.teacher.stop(only)

    def set_context(self, value: str) -> None:
        known = [context.casefold() for context in self._contexts if context is not None]
        found = value.strip().casefold() in known
        self._context = 1 + known.index(value.strip().casefold()) if found else NO_CONTEXT
        if not found:
            raise Refusal(
                "unknown_context",
                f"{value[:40]!r} is not among the contexts of {self.name}: {known}",
            )

    def examples_of(
        self, label: Label, time: float, latest: Frames, history: History
    ) -> ExampleBatch:
        if self._stand_in:
            raise Refusal(
                "bad_label", f"{self.name} takes its labels from {self._stand_in.feature}"
            )
        if self.paused:
            raise Refusal("paused", f"an operator has paused learning for {self.name}")
        self._past_contexts[history.count % len(self._past_contexts)] = self._context
        return self.teacher.take(label, time, latest, history)

    def process(
        self,
        screened: Screened,
        fresh: Mask,
        availabilities: Sequence[Availability],
        examples: ExampleBatch,
    ) -> list[Event]:
        shown = screened.shown
        self._past_contexts[shown.seqs % len(self._past_contexts)] = self._context
        if self._stand_in:
            examples = self._stand_in.examples(screened.taught, fresh, availabilities)
            availabilities = self._stand_in.without(availabilities)
        events = self._take_turns()
        for place, own in enumerate(self._share(examples[:0] if self.paused else examples)):
            events += self._heard(place, self._learners[place].process(shown, availabilities, own))
        if self._stand_in and (problem := self._stand_in.problem()):
            events = [
                event._replace(reason=problem)
                if isinstance(event, Prediction) and event.prediction is None
                else event
                for event in events
            ]
        self.prediction = next(e for e in reversed(events) if isinstance(e, Prediction))
        return events

    def learn(self, examples: ExampleBatch) -> list[Event]:
        """Learn examples that came between frames."""
        events = []
        for place, own in enumerate(self._share(examples)):
            events += self._heard(place, self._learners[place].learn(own))
        return events

    def pause(self, paused: bool) -> None:
        self.paused = paused
        if paused:
            self.teacher.stop()

    def relearn(self, journal: Iterable[tuple[Examples, Indices]]) -> None:
        """Know only these examples. Each comes with the columns of its features."""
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
        self.settings = limits or self.settings
        for learner in self._learners:
            learner.reselect(self.settings, afresh=limits is None)

    def class_sizes(self) -> Indices:
        """The frames in memory, by class."""
        return self._learners[NO_CONTEXT].memory.class_sizes()

    def costs(self) -> Costs:
        """What losing each sensor would cost."""
        return self._learners[self._speaker].costs()

    def explain(self) -> Explanation:
        if not (vote := self._learners[self._speaker].latest_vote):
            raise Refusal("no_frames", f"{self.name} has made no prediction yet")
        return vote.explain(self._registry.features, self.teacher.classes)

    @property
    def backlog(self) -> int:
        return max(learner.backlog for learner in self._learners)

    def take_jobs(self) -> list[Job]:
        return [job for learner in self._learners if (job := learner.take_job())]

    def finish(self, job: Job) -> list[Event]:
        return self._heard(self._learners.index(job.learner), job.learner.finish(job))

    def selection(self) -> Selection:
        return self._for_the_task(self._learners[self._speaker].selection())

    def _share(self, examples: ExampleBatch) -> list[ExampleBatch]:
        """Compute every feature, journal the examples, and give each learner its share."""
        self._layout.derive(examples.frames)
        contexts = self._past_contexts[examples.frames.seqs % len(self._past_contexts)]
        self._scribe.record(examples, contexts)
        return [examples, *(examples[contexts == place] for place in range(1, len(self._learners)))]

    def _take_turns(self) -> list[Event]:
        speaker = self._context if self._learners[self._context].is_ready else NO_CONTEXT
        changed, self._speaker = speaker != self._speaker, speaker
        return [self.selection()] if changed else []

    def _heard(self, place: int, events: list[Event]) -> list[Event]:
        """Only the speaker's predictions and members are the task's."""
        for loss in self._learners[place].take_losses():
            self._scribe.record_loss(loss, place, self._learners[place].memory.reading_versions())
        if place != self._speaker:
            return [event for event in events if not isinstance(event, Prediction | Selection)]
        return [self._for_the_task(e) if isinstance(e, Selection) else e for e in events]

    def _for_the_task(self, selection: Selection) -> Selection:
        """A sensor that another context needs is in reserve, not unneeded."""
        for learner in self._learners:
            if learner is not self._learners[self._speaker] and learner.is_ready:
                selection = learner.reserving(selection)
        return replace(selection, context=self._contexts[self._speaker])
