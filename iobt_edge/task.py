"""One thing to predict: where its labels come from, and the learners that they train."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from operator import attrgetter

import numpy as np

from iobt_edge.ensemble.answers import Answers
from iobt_edge.ensemble.changes import ChangeTracker
from iobt_edge.ensemble.learner import Job, Learner
from iobt_edge.events import Costs, Event, Explanation, Prediction, Selection
from iobt_edge.features.availability import MaskOp, Stretch
from iobt_edge.features.block import FrameBlock
from iobt_edge.features.derived import DerivedFeatures
from iobt_edge.features.frames import Frames, in_columns
from iobt_edge.features.history import History
from iobt_edge.features.registry import FeatureRegistry, Released
from iobt_edge.features.states import StateChannels
from iobt_edge.journal import Entry, Examples, LabelMessage
from iobt_edge.kernels import Indices, Readings
from iobt_edge.labels.encoder import LabelEncoder
from iobt_edge.labels.examples import NO_EXAMPLES, ExampleBatch
from iobt_edge.labels.from_sensor import SensorLabelSource
from iobt_edge.labels.journaling import JournalCodec
from iobt_edge.labels.resolver import LabelResolver
from iobt_edge.memory.reservoir import Memory
from iobt_edge.protocol import Kind, Refusal
from iobt_edge.settings import EngineSettings, TaskSettings

GENERAL = 0  # the place of the learner that is trained in every context
MAX_BACKLOG = 8192  # examples that may wait for a job before labels are refused

_backlog: Callable[[Learner], int] = attrgetter("backlog")


class Task:
    """A general learner is trained on every example, and one more on those of each context.

    All of them see every frame, so that each is up to date when its context comes. The *active*
    learner answers: that of the present context if it is ready, and else the general one.
    """

    def __init__(
        self,
        name: str,
        site_settings: EngineSettings,
        registry: FeatureRegistry,
        derived: DerivedFeatures,
        history: History,
        background: bool,
        journal: Callable[[Entry], None] | None,
    ) -> None:
        self.name, self.kind = name, site_settings.kind_of(name)
        self.settings = settings = site_settings.tasks[name]
        self.paused = False
        self.prediction: Prediction | None = None  # the latest
        self.encoder = encoder = LabelEncoder(self.kind, settings.max_classes)
        self.resolver = LabelResolver(
            encoder, history, site_settings.max_label_duration, site_settings.period
        )
        source = settings.label_from
        self._source = SensorLabelSource(source, registry, encoder) if source else None
        self._registry, self._derived, self._history = registry, derived, history
        self._contexts, self._has_contexts = (None, *settings.contexts), bool(settings.contexts)
        self._codec = JournalCodec(
            name, source, self._contexts, registry, encoder, history.size, journal
        )
        classification = self.kind is Kind.CLASSIFICATION
        self._answers = Answers(classification, site_settings.period, history.size)
        self._changes = ChangeTracker(site_settings.period)
        self._learners = [
            Learner(
                name,
                settings,
                classification,
                encoder.classes,
                self._answers,
                self._changes,
                registry,
                derived,
                site_settings.seed,
                site_settings.period,
                background,
            )
            for _ in self._contexts
        ]
        self._no_shares = [NO_EXAMPLES] * len(self._learners)
        self._context = self._active = GENERAL
        self._past_contexts = np.zeros(history.size + 1, np.int64)  # a ring, by frame
        self._states, self._states_revision = StateChannels({}), -1  # the registry's

    @property
    def classes(self) -> Sequence[str]:
        return self.encoder.classes

    @property
    def running_message(self) -> LabelMessage | None:
        """The message that began the running label, if there is one."""
        return running.message if (running := self.resolver.running) else None

    def running_label(self, time: float) -> tuple[str | float, float] | None:
        """Its value and its end, if one runs at this time."""
        running = self.resolver.running
        return (running.value, running.until) if running and running.until > time else None

    def stop_label(self, only: str | None = None) -> None:
        """End the running label, or `only` one of this class."""
        if (running := self.resolver.running) and only in (None, running.value):
            self.resolver.running = None

    def pause(self, paused: bool) -> None:
        self.paused = paused
        if paused:
            self.stop_label()

    def set_context(self, value: str) -> None:
        known = [context.casefold() for context in self._contexts if context is not None]
        found = value.strip().casefold() in known
        self._context = 1 + known.index(value.strip().casefold()) if found else GENERAL
        if not found:
            raise Refusal(
                "unknown_context",
                f"{value[:40]!r} is not among the contexts of {self.name}: {known}",
            )

    @property
    def is_busy(self) -> bool:
        """Whether so many examples wait for a refit that labels are refused."""
        return max(map(_backlog, self._learners)) >= MAX_BACKLOG

    def contexts_at(self, seqs: Indices) -> list[str | None]:
        """Of recent frames."""
        return [self._contexts[place] for place in self._places_at(seqs).tolist()]

    def resolve(self, message: LabelMessage, present: Frames) -> ExampleBatch:
        """The examples that a label gives at once, or a refusal."""
        self._check_can_learn()
        if self._has_contexts:
            self._past_contexts[self._history.next_seq % len(self._past_contexts)] = self._context
        return self.resolver.resolve(message, present)

    def resolve_stored(self, message: LabelMessage, frames: Frames) -> ExampleBatch:
        self._check_can_learn()
        return self.resolver.resolve_stored(message, frames)

    def process(
        self, block: FrameBlock, stretches: Sequence[Stretch], examples: ExampleBatch
    ) -> list[Event]:
        """Predict a block of frames, and learn the examples that arrive among them."""
        events, frames = [], block.to_predict
        if self._has_contexts:
            self._past_contexts[frames.seqs % len(self._past_contexts)] = self._context
            events = self._choose_active()
        if self._states_revision != self._registry.revision:
            self._follow_states()
        if self._source:
            examples = self._source.examples(block.to_learn, block.fresh, stretches)
            stretches = [self._source.withhold(stretch) for stretch in stretches]
        shares = (
            self._no_shares if self.paused or examples is NO_EXAMPLES else self._share(examples)
        )
        for place, learner in enumerate(self._learners):
            made = learner.process(frames, stretches, shares[place], place == self._active)
            events += self._collect(place, made)
        if self._source and (problem := self._source.problem()):
            events = [_with_reason_for_silence(event, problem) for event in events]
        for event in reversed(events):
            if isinstance(event, Prediction):
                self.prediction = event
                break
        return events

    def learn(
        self, examples: ExampleBatch, contexts: Sequence[str | None] | None = None
    ) -> list[Event]:
        """Learn examples that came between frames.

        Those that were stored come with their `contexts`, and with every derived feature.
        """
        self._answers.learn(examples)
        events = []
        for place, share in enumerate(self._share(examples, contexts)):
            events += self._collect(place, self._learners[place].learn(share))
        return events

    def release(self, mask_ops: Sequence[MaskOp], released: Released) -> list[Event]:
        """Drop the readings in columns that were freed, and the members that used them."""
        mask_ops = self._source.with_label_drops(mask_ops) if self._source else mask_ops
        events = []
        for place, learner in enumerate(self._learners):
            events += self._collect(place, learner.release(mask_ops, released))
        return events

    def start_again(self) -> None:
        """Forget all examples, in order to `recall` others. Frames may go on meanwhile."""
        self.resolver.start_again()
        self._codec.start_again()
        self._answers.start_again()
        self._active = GENERAL
        for learner in self._learners:
            learner.start_again()

    def recall(self, entry: Examples, columns: Indices) -> None:
        """Take stored examples. `columns` has that of each of their features."""
        self.resolver.remember(entry.examples["label_id"])
        for learner, share in zip(self._learners, self._codec.read(entry, columns), strict=True):
            learner.recall(share)

    def finish_recall(self) -> None:
        self.encoder.former_classes, self._states_revision = None, -1
        self._follow_states()
        for place, learner in enumerate(self._learners):
            learner.finish_recall()
            self._collect(place, [])
        self._changes.start_again(self.classes)

    def reselect(self, settings: TaskSettings | None = None) -> None:
        """Choose the members again soon: under new settings, or else from scratch."""
        self.settings = settings or self.settings
        for learner in self._learners:
            learner.reselect(self.settings, afresh=settings is None)

    def class_sizes(self) -> Indices:
        """The frames in memory, by class."""
        return self._learners[GENERAL].memory.class_sizes()

    def remembered(self, features: Sequence[str]) -> Readings:
        """These features of each frame in memory, oldest first."""
        memory = self._learners[GENERAL].memory
        names = self._registry.features[: memory.values.shape[1]]
        return in_columns(memory.values, names, features)[memory.slots()]

    def memories(self) -> list[Memory]:
        return [learner.memory for learner in self._learners]

    def columns_in_use(self) -> Indices:
        return np.concatenate([learner.ensemble.columns for learner in self._learners])

    def costs(self) -> Costs:
        """What losing each sensor would cost."""
        return self._learners[self._active].costs()

    def explain(self) -> Explanation:
        if not (detail := self._learners[self._active].latest_vote()):
            raise Refusal("no_frames", f"{self.name} has no prediction to explain yet")
        return detail.explain(self._registry.features, self.classes)

    def explain_stored(self, values: Readings, said: Prediction) -> Explanation:
        """`values` is one frame, for which that was the prediction."""
        detail = self._learners[self._active].vote_on(values, said)
        return detail.explain(self._registry.features, self.classes)

    def selection(self) -> Selection:
        return self._across_contexts(self._learners[self._active].selection())

    def take_jobs(self) -> list[Job]:
        return [job for learner in self._learners if (job := learner.take_job())]

    def finish(self, job: Job) -> list[Event]:
        return self._collect(self._learners.index(job.learner), job.learner.finish(job))

    def _check_can_learn(self) -> None:
        if self.is_busy:
            raise Refusal("busy", "labels are arriving faster than they can be learned")
        if self._source:
            raise Refusal("bad_label", f"{self.name} takes its labels from {self._source.feature}")
        if self.paused:
            raise Refusal("paused", f"an operator has paused learning for {self.name}")

    def _follow_states(self) -> None:
        """Give the examples in memory the features of any words that have come since."""
        if self._states_revision == (registry := self._registry).revision:
            return
        self._states, self._states_revision = StateChannels.of(registry), registry.revision
        if self._source:
            self._source.follow_states(self._states)
        for learner in self._learners if self._states.by_feature else ():
            learner.fill_states(self._states)

    def _places_at(self, seqs: Indices) -> Indices:
        if not self._has_contexts:
            return np.zeros(len(seqs), np.int64)
        return self._past_contexts[seqs % len(self._past_contexts)]

    def _share(
        self, examples: ExampleBatch, contexts: Sequence[str | None] | None = None
    ) -> list[ExampleBatch]:
        """Compute every feature, journal the examples, and give each learner its share."""
        if not len(examples.targets):
            return self._no_shares
        if contexts is None:
            self._derived.compute(examples.frames)
            places = self._places_at(examples.frames.seqs)
        else:
            known = {context: place for place, context in enumerate(self._contexts)}
            places = np.array([known.get(context, GENERAL) for context in contexts], np.int64)
        if self._states.by_feature:
            self._follow_states()
            self._states.fill(examples.frames.values)
        self._codec.write(examples, places)
        shares = [examples]
        for place in range(1, len(self._learners)):
            shares.append(examples[places == place])
        return shares

    def _choose_active(self) -> list[Event]:
        active = self._context if self._learners[self._context].is_ready else GENERAL
        changed, self._active = active != self._active, active
        return [self.selection()] if changed else []

    def _collect(self, place: int, events: list[Event]) -> list[Event]:
        """Journal what a learner forgot. Pass on its predictions only if it is the active one."""
        learner = self._learners[place]
        for forgotten in learner.take_forgotten() if learner.memory.forgotten else ():
            self._codec.write_forgotten(forgotten, place, learner.memory.reading_versions())
        if not self._has_contexts:
            return events
        if place != self._active:
            return [event for event in events if not isinstance(event, Prediction | Selection)]
        return [self._across_contexts(e) if isinstance(e, Selection) else e for e in events]

    def _across_contexts(self, selection: Selection) -> Selection:
        """A sensor that another context needs is in reserve, not unneeded."""
        for learner in self._learners:
            if learner is not self._learners[self._active] and learner.is_ready:
                selection = learner.reserving(selection)
        return replace(selection, context=self._contexts[self._active])


def _with_reason_for_silence(event: Event, reason: str) -> Event:
    if isinstance(event, Prediction) and event.prediction is None:
        return event._replace(reason=reason)
    return event
