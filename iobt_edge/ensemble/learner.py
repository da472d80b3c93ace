"""An online ensemble as the engine sees it: with names, events and background jobs."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from iobt_edge.ensemble.answers import Answers
from iobt_edge.ensemble.attribution import Attribution
from iobt_edge.ensemble.changes import ChangeTracker, Transition
from iobt_edge.ensemble.explain import VoteDetail
from iobt_edge.ensemble.online import OnlineEnsemble, Refit
from iobt_edge.ensemble.refit import RefitResult
from iobt_edge.ensemble.reporting import describe, expected_with_reason
from iobt_edge.ensemble.tally import Tally
from iobt_edge.ensemble.voting import Ensemble
from iobt_edge.events import ClassChange, Costs, Event, Forgetting, Prediction, Selection
from iobt_edge.features.availability import MaskOp, Stretch
from iobt_edge.features.derived import DerivedFeatures
from iobt_edge.features.frames import Frames
from iobt_edge.features.registry import FeatureRegistry, Released
from iobt_edge.kernels import Readings
from iobt_edge.labels.examples import ExampleBatch
from iobt_edge.memory.masks import SensorMasks
from iobt_edge.settings import TaskSettings

UNFAMILIAR = 0.5  # the familiarity below which a prediction says that its readings are unusual
UNFAMILIAR_REASON = "the readings are unlike anything taught"

# From all its fields in order. Its own constructor is Python code, and three times as slow.
_prediction: Callable[[tuple[object, ...]], Prediction] = partial(tuple.__new__, Prediction)


@dataclass(slots=True)
class Job:
    """A refit to run on another thread, and then hand back to `Engine.finish`."""

    learner: "Learner"
    refit: Refit
    result: RefitResult | None = None

    def run(self) -> None:
        self.result = self.refit()


class Learner(OnlineEnsemble):
    """Knows the names of the columns and classes, and reports what the loop does as events."""

    def __init__(
        self,
        task: str,
        settings: TaskSettings,
        classification: bool,
        classes: Sequence[str],
        answers: Answers,
        changes: ChangeTracker,
        registry: FeatureRegistry,
        derived: DerivedFeatures,
        seed: int,
        period: float,
        background: bool,
    ) -> None:
        """A task's learners share its `answers`, `changes` and growing list of `classes`."""
        rng, masks = np.random.default_rng(seed), SensorMasks(registry.columns_of)
        super().__init__(settings, classification, rng, background, masks, period)
        self.task, self._classes, self._registry, self._derived = task, classes, registry, derived
        self._answers, self._changes = answers, changes
        self._attribution = Attribution(self.memory, self.ensemble)
        self._latest: tuple[Prediction, Ensemble, Attribution, Frames, Tally] | None = None
        self._events: list[Event] = []  # of the present call
        self._is_active = False

    def start_again(self) -> None:
        super().start_again()
        self._latest = None

    def latest_vote(self) -> VoteDetail | None:
        if not self._latest:
            return None
        made, ensemble, attribution, frames, tally = self._latest
        last = len(frames) - 1
        return VoteDetail(made, ensemble, attribution, frames.values[last], tally.outputs[last])

    def process(
        self, frames: Frames, stretches: Sequence[Stretch], examples: ExampleBatch, active: bool
    ) -> list[Event]:
        """Only the `active` learner makes predictions."""
        self._events, self._is_active = [], active
        self.run(frames, stretches, examples)
        return self._events

    def learn(self, examples: ExampleBatch) -> list[Event]:
        self._events = []
        self.learn_between_frames(examples)
        return self._events

    def release(self, mask_ops: Sequence[MaskOp], released: Released) -> list[Event]:
        if (vote := self.latest_vote()) and np.isin(vote.ensemble.columns, released.columns).any():
            self._latest = None
        self._events, kept = [], ~released.among(len(self.availability.owners))
        self.set_availability(self.availability.only(kept), [*mask_ops, released])
        return self._events

    def take_job(self) -> Job | None:
        return Job(self, refit) if (refit := self.take_refit()) else None

    def finish(self, job: Job) -> list[Event]:
        self._events = []
        self.finish_refit(job.refit, job.result)
        return self._events

    def selection(self) -> Selection:
        selection = describe(self.task, self, self._registry)
        return replace(selection, expected=expected_with_reason(self.ensemble, self._classes))

    def reserving(self, other: Selection) -> Selection:
        """Another learner's selection, with the sensors that this one needs put in reserve."""
        ours = self.selection()
        needed = {*ours.reserve, *(sensor for member in ours.members for sensor in member.sensors)}
        unneeded = tuple(sensor for sensor in other.unneeded if sensor not in needed)
        reserve = tuple(sorted({*other.reserve, *needed.intersection(other.unneeded)}))
        rates = dict(zip(self._registry.sensors, self.availability.traffic.tolist(), strict=False))
        saved = sum(rates.get(sensor, 0) for sensor in unneeded)
        return replace(other, reserve=reserve, unneeded=unneeded, traffic_saved=saved)

    def vote_on(self, values: Readings, said: Prediction) -> VoteDetail:
        """The members' vote on a frame that is not the latest. It changes nothing."""
        outputs = self.ensemble.tally(values).outputs
        return VoteDetail(said, self.ensemble, self._attribution, values[0], outputs[0])

    def costs(self) -> Costs:
        """The out-of-fold score, with all members and without those that use each sensor."""
        ensemble, owners = self.ensemble, self.availability.owners
        used = set().union(
            *(self.availability.sensors_of(member.columns) for member in ensemble.members)
        )
        names = self._registry.sensors
        without = {
            names[sensor]: ensemble.without(owners == sensor).score() for sensor in sorted(used)
        }
        return Costs(ensemble.score(), without)

    def _on_members_changed(self) -> None:
        self._events.append(self.selection())

    def _on_refit(self, forgotten: int) -> None:
        self._attribution = Attribution(self.memory, self.ensemble)
        if forgotten:
            self._answers.forget_errors()
            self._events.append(Forgetting(self.time, self.task, forgotten))
        self._on_members_changed()

    def _on_frames(self, frames: Frames) -> None:
        self._derived.complete(frames, self.fitted.ensemble.columns)

    def _on_vote(self, frames: Frames, tally: Tally, examples: ExampleBatch) -> None:
        """Make a prediction for each frame, followed by the change that it makes, if any."""
        if not self._is_active:
            return
        ensemble, hold, events = self.fitted.ensemble, self.settings.hold, self._events
        classes, changes, offer = self._classes, self._changes, self.availability
        votes = self._answers.of(frames, tally, examples, ensemble, self.doubt.factor, hold)
        for row, fields in enumerate(votes.tolist()):
            vote, voters, answer, margin, familiarity, _, confidence = fields
            time, interval = frames.times.item(row), None
            reason = UNFAMILIAR_REASON if familiarity < UNFAMILIAR else self.doubt.reason
            if math.isnan(vote):
                vote, answer, confidence, reason = None, None, 0.0, self._why_silent()
            elif classes:
                vote, answer = classes[int(vote)], classes[int(answer)]
            else:
                interval = answer - margin, answer + margin
            transition = changes.follow(answer if classes else None, time, hold)
            made = _prediction(
                (
                    time,
                    frames.seqs.item(row),
                    self.task,
                    answer,
                    confidence,
                    interval,
                    int(voters),
                    offer.distrusted,
                    reason,
                    offer.quarantined,
                    vote,
                    changes.since,
                )
            )
            events.append(made)
            if transition:
                events.append(self._change(transition, made, frames.values[row]))
        self._latest = made, ensemble, self._attribution, frames, tally

    def _change(self, transition: Transition, made: Prediction, values: Readings) -> ClassChange:
        old, new = transition
        codes = self._classes.index(new.name), self._classes.index(old.name)
        why = self._attribution.for_class(self.ensemble, values, self._registry.features, *codes)
        lasted = new.since - old.since
        return ClassChange(
            new.since, made.seq, self.task, old.name, new.name, lasted, made.confidence, why
        )

    def _why_silent(self) -> str:
        flagged, usable = self.availability.hidden, self.availability.usable
        if self.ensemble.members or not usable.any():
            return "no current readings" + (" from a trusted sensor" if flagged else "")
        if not len(self.fitted.relevance):
            return "members are being grown" if self._recalled else "no labels yet"
        return "no member has been grown on the sensors that are left"
