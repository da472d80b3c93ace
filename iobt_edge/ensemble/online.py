"""The learning loop, on arrays alone. The engine and the estimators both run it."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial

import numpy as np

from iobt_edge.ensemble.doubt import Doubt, doubt_of
from iobt_edge.ensemble.members.base import NO_UPDATES, Updates
from iobt_edge.ensemble.refit import RefitResult, Refitter
from iobt_edge.ensemble.schedule import RefitSchedule
from iobt_edge.ensemble.tally import Tally
from iobt_edge.ensemble.voting import MAX_ROWS, Ensemble
from iobt_edge.features.availability import Availability, MaskKind, MaskOp, Stretch
from iobt_edge.features.frames import Frames
from iobt_edge.features.registry import Released
from iobt_edge.features.states import StateChannels
from iobt_edge.kernels import Indices, Readings
from iobt_edge.kernels.vote import OUTCOME
from iobt_edge.labels.examples import NO_EXAMPLES, ExampleBatch, Forgotten
from iobt_edge.memory.drift import find_drift
from iobt_edge.memory.masks import SensorMasks
from iobt_edge.memory.reservoir import Memory
from iobt_edge.settings import TaskSettings

_BEFORE_ANY_FRAME = np.full(MAX_ROWS, -1)

Change = ExampleBatch | MaskOp | Released | StateChannels  # to memory
Refit = Callable[[], RefitResult]  # any thread may call it


class OnlineEnsemble:
    """Predicts each frame, then learns the examples that came after it, then refits if due.

    With `background`, the caller runs refits through `take_refit` and `finish_refit`. While one is
    out it owns the memory, so it needs no copy: members go on voting, and changes to memory wait.

    A subclass follows the loop through the methods whose names start with `_on`. During each, this
    object is in the state that it describes.
    """

    def __init__(
        self,
        settings: TaskSettings,
        classification: bool,
        rng: np.random.Generator,
        background: bool = False,
        masks: SensorMasks | None = None,
        period: float = math.inf,
    ) -> None:
        self.settings, self._rng, self._background = settings, rng, background
        self.availability = Availability.empty()
        self.time = 0.0  # of the frame that the loop has reached
        self._begin(Memory(settings.memory, classification, rng, masks, period))

    def _begin(self, memory: Memory) -> None:
        self.memory, self._refitter = memory, Refitter(memory, self._rng)
        self.fitted = RefitResult(Ensemble([], memory))
        self.doubt = Doubt()
        self._schedule = RefitSchedule(memory.classification)
        self._refit: Refit | None = None
        self._waiting: list[Change] = []  # for a refit to finish
        self.backlog = 0  # the examples among those
        self._afresh = self._recalled = self._recalling = False

    @property
    def ensemble(self) -> Ensemble:
        return self.fitted.ensemble

    @property
    def is_ready(self) -> bool:
        return any(member.beats_guessing for member in self.ensemble.members)

    def start_again(self) -> None:
        """Forget all examples. A refit that is out keeps the old memory, and is ignored.

        No other begins until `finish_recall`.
        """
        waiting = [change for change in self._waiting if not isinstance(change, ExampleBatch)]
        self._begin(self.memory.emptied(self._rng))
        self._recalled = self._recalling = True
        self._apply(waiting)

    def recall(self, examples: ExampleBatch) -> None:
        """Put past examples in memory while there are no members yet."""
        self.memory.admit(examples, from_journal=True)

    def finish_recall(self) -> None:
        self._recalling = False
        self._apply(self._take_waiting())
        self._recalled = bool(self.memory.revision)
        if self._recalled:
            self._schedule.make_due()

    def reselect(self, settings: TaskSettings, afresh: bool) -> None:
        """Make a refit due, under these settings. If `afresh`, it ignores the present members."""
        self.settings, self._afresh = settings, afresh
        self._schedule.make_due()

    def fill_states(self, states: StateChannels) -> None:
        self._apply([states])

    def take_forgotten(self) -> list[Forgotten]:
        """What memory has forgotten since the last call."""
        if self._refit:
            return []
        forgotten, self.memory.forgotten = self.memory.forgotten, []
        return forgotten

    def run(self, frames: Frames, stretches: Sequence[Stretch], examples: ExampleBatch) -> None:
        """Run a block of frames, in parts within which the members stay the same."""
        start = learned = 0
        for stretch in stretches:
            stop = start + stretch.frames
            if stretch.availability is not self.availability or stretch.mask_ops:
                self.time = frames.times.item(start)
                self.set_availability(stretch.availability, stretch.mask_ops)
            while start < stop:
                limit = stop if stop <= start + MAX_ROWS else start + MAX_ROWS
                end, arrived = self._schedule.advance(frames.seqs, start, limit, examples, learned)
                part = frames if end - start == len(frames.seqs) else frames[start:end]
                taken = examples.part(learned, arrived) if arrived > learned else NO_EXAMPLES
                start, learned, self.time = end, arrived, part.times.item(-1)
                self._on_frames(part)
                self._on_vote(part, self._step(part.values, taken, part.seqs), taken)
                if self._schedule.is_pending:
                    self.refit_if_due()

    def learn_between_frames(self, examples: ExampleBatch) -> None:
        self._schedule.count(examples)
        self._learn(examples)
        if self._schedule.is_pending:
            self.refit_if_due()

    def set_availability(
        self, availability: Availability, changes: Sequence[MaskOp | Released] = ()
    ) -> None:
        before, self.availability = self.availability, availability
        self._apply(changes)
        if self.memory.revision and not availability.offers_the_same(before):
            self._schedule.availability_changed()
            if not self.ensemble.members:
                self._schedule.make_due()
        dropped = self._drop_broken_members(changes)
        reweighted = availability.suspect != before.suspect and self._discount_suspects()
        self.doubt = doubt_of(self.ensemble, availability)
        if dropped or reweighted:
            self._on_members_changed()

    def refit_if_due(self) -> None:
        check = self._schedule.take_drift_check() and not self._refit
        fit = self.ensemble.held_out, self.ensemble.tolerance, bool(self.settings.label_from)
        if check and find_drift(self.memory, *fit):
            self._schedule.make_due()
        if not self._background and (refit := self.take_refit()):
            self.finish_refit(refit, refit())

    def take_refit(self) -> Refit | None:
        if self._refit or self._recalling or not self._schedule.due:
            return None
        self.ensemble.expire_held_out()
        old = Ensemble([], self.memory) if self._afresh else self.ensemble
        self._refit = partial(self._refitter.refit, old, self.availability, self.settings)
        self._afresh = False
        self._schedule.restart(self.memory.class_sizes().tolist())
        return self._refit

    def finish_refit(self, refit: Refit, result: RefitResult | None) -> None:
        """Adopt the result of a refit, which is None if it failed."""
        if refit is not self._refit:
            return
        self._refit, waiting = None, self._take_waiting()
        if result:
            self.fitted = result
            self._drop_broken_members(waiting)
            if self.availability.suspect:
                self._discount_suspects()
            self.doubt = doubt_of(self.ensemble, self.availability)
        else:
            self._schedule.availability_changed()  # try again in a few frames
        self._apply(waiting)
        if result:
            self._on_refit(result.forgotten)

    def _on_frames(self, frames: Frames) -> None:
        """The members are about to read their columns of these frames."""

    def _on_vote(self, frames: Frames, tally: Tally, examples: ExampleBatch) -> None:
        """The tally is of the frames, and then of those examples among them that were new."""

    def _on_members_changed(self) -> None:
        """Some were dropped, or their weights have changed."""

    def _on_refit(self, forgotten: int) -> None:
        """There are new members, and memory may be read again. `forgotten` counts frames."""

    def _take_waiting(self) -> list[Change]:
        waiting, self._waiting, self.backlog = self._waiting, [], 0
        return waiting

    def _apply(self, changes: Iterable[Change]) -> None:
        for change in changes:
            if isinstance(change, ExampleBatch):
                self._learn(change)
            elif self._refit or (self._recalling and _drops_labels(change)):
                self._waiting.append(change)
            elif self.memory.apply(change):
                self._schedule.make_due()

    def _drop_broken_members(self, changes: Iterable[Change]) -> bool:
        """Drop the members that have lost a feature, and say whether there were any."""
        lost = ~self.availability.usable
        for change in changes:
            if isinstance(change, Released):  # the columns may already be another feature's
                lost |= change.among(len(lost))
                self.fitted = self.fitted.without(change)
        if len((rest := self.ensemble.without(lost)).members) == len(self.ensemble.members):
            return False
        self.fitted = self.fitted._replace(ensemble=rest)
        self._schedule.make_due()
        return True

    def _discount_suspects(self) -> bool:
        """Give less say to the members that use a suspect sensor. Says whether any say changed."""
        suspect = np.isin(self.availability.owners, list(self.availability.suspect))
        before, self.fitted = (
            self.ensemble,
            self.fitted._replace(ensemble=self.ensemble.discounting(suspect)),
        )
        return not np.array_equal(before.weights, self.ensemble.weights)

    def _learn(self, examples: ExampleBatch) -> None:
        """Take examples with no frames among them."""
        for start in range(0, len(examples.targets), MAX_ROWS):
            part = examples.part(start, start + MAX_ROWS)
            self._step(part.frames.values[:0], part, None)

    def _step(self, values: Readings, examples: ExampleBatch, seqs: Indices | None) -> Tally:
        """Vote on frames, and learn the examples among them, unless a refit has the memory."""
        ensemble = self.fitted.ensemble
        if not len(examples.targets):
            return ensemble.predict_and_learn(values, NO_UPDATES)
        if self._refit:
            self._waiting.append(examples)
            self.backlog += len(examples)
            return ensemble.predict_and_learn(values, NO_UPDATES)
        relabelled = self.memory.classes_relabelled
        examples, slots = self.memory.admit(examples)
        if self.memory.classes_relabelled != relabelled:
            self._schedule.make_due()
        after = _BEFORE_ANY_FRAME[: len(slots)] if seqs is None else examples.after - seqs.item(0)
        updates = Updates(examples.frames.values, examples.targets, slots, after)
        tally = ensemble.predict_and_learn(values, updates)
        self.memory.guesses.put(slots, tally.votes[len(values) :, OUTCOME])
        return tally


def _drops_labels(change: Change) -> bool:
    """Such a change also applies to the examples that have yet to be recalled."""
    return isinstance(change, MaskOp) and change.kind is MaskKind.DROP_LABELS
