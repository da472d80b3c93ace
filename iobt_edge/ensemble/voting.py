"""A fixed set of members, and their vote: the mean of their outputs, weighted by skill."""

import copy
import itertools
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from iobt_edge.ensemble.calibration import ClassConfidence, NumberConfidence, TaughtRanges
from iobt_edge.ensemble.expectation import Experience, expected_score, experience_of
from iobt_edge.ensemble.members.base import NO_UPDATES, Updates
from iobt_edge.ensemble.tally import ClassAverage, NumberAverage, Tally, group_of
from iobt_edge.ensemble.validation import ScoredMember, recalls
from iobt_edge.ensemble.weights import blind_spots, weights_of
from iobt_edge.events import ExpectedScore
from iobt_edge.kernels import Indices, Mask, Readings, Reals
from iobt_edge.kernels.vote import EVIDENCE, OUTCOME, Votes, summarise
from iobt_edge.memory.reservoir import Memory
from iobt_edge.numeric import pad_columns
from iobt_edge.selection.subsets import tolerates

# Where classes overlap, the commoner one gets more of the vote, so a rare class is weighted up.
# The cap keeps one stray label from claiming its whole neighbourhood.
MAX_CLASS_WEIGHT = 4
SUSPECT_WEIGHT = 0.1  # multiplies that of a member that uses a suspect sensor
MAX_ROWS = 256  # to tally at once, which bounds the members' outputs


class Ensemble:
    """Members keep learning, but their weights and the calibration are fixed at construction."""

    def __init__(self, members: Sequence[ScoredMember], memory: Memory, classes: int = 0) -> None:
        """`classes` counts any that the members have learned and memory no longer holds."""
        self.members = list(members)
        self.weights = self._earned = weights_of(members, memory)
        self._runs, self.run_lengths = memory.run_counts(), memory.run_lengths()
        self._experience = (
            experience_of(self._runs, memory.classification) if members else Experience()
        )
        self.columns = np.array(sorted({c for member in members for c in member.subset}), np.int64)
        self._targets = memory.targets[: memory.extent].copy()
        self.held_out = np.full_like(memory.targets, np.nan)  # by slot, the out-of-fold vote
        self.certain_share = np.inf  # of the vote, with which a winner was hardly ever wrong
        self.confidence: ClassConfidence | NumberConfidence | None = None  # if there are members
        self.tolerance = 0.0  # an error beyond this counts as evidence of drift
        self._classification, sizes = memory.classification, memory.class_sizes()
        self._class_weights = np.sqrt(sizes.max(initial=1) / np.maximum(sizes, 1))
        self._class_weights = np.minimum(self._class_weights, MAX_CLASS_WEIGHT)
        self._unseen = np.tile(sizes > 0, (len(members), 1))  # by member and class
        for member, unseen in zip(members, self._unseen, strict=True):
            unseen[: len(member.class_sizes)] &= member.class_sizes[: len(sizes)] == 0
        self._lowest = float(np.fmin.reduce(memory.targets))
        self._highest = float(np.fmax.reduce(memory.targets))
        if members and self._classification:
            self._unseen |= blind_spots(members, memory)
        self._full_weight = self.weights.sum()
        self._models = group_of([member.model for member in members])
        self._prepare(max(classes, len(sizes), 1))
        if members:
            self._calibrate(memory)

    def __getstate__(self) -> dict[str, Any]:
        """A tally's kernel is bound to its arrays, so a copy makes tallies of its own."""
        return vars(self) | {"_tallies": {}}

    @property
    def doubt(self) -> str | None:
        """Why all its answers deserve little confidence, if they do."""
        return self._experience.doubt

    def predict_and_learn(self, values: Readings, updates: Updates) -> Tally:
        """The vote on each frame; then on each update, by the members as they were first fitted.

        A tally of up to one frame and one update is used again, by the next call with as many.
        """
        frames, examples = len(values), 0
        if updates is not NO_UPDATES:
            targets = updates.targets.tolist()
            self.held_out.put(updates.slots, np.nan)  # those slots now hold other frames
            if self._classification and targets and (top := max(targets)) >= self.classes:
                self._prepare(int(top) + 1)
            examples = len(targets)
        if (tally := self._tallies.get((frames, examples))) is None:
            tally = self._average.new_tally(frames + examples)
            if frames <= 1 and examples <= 1:
                self._tallies[frames, examples] = tally
        self._models.predict_and_learn(values, updates, self.classes, tally.outputs)
        tally.count()
        return tally

    def tally(self, values: Readings) -> Tally:
        """The vote on each frame. It changes nothing."""
        tally = self._average.new_tally(len(values))
        self._models.predict_and_learn(values, NO_UPDATES, self.classes, tally.outputs)
        tally.count()
        return tally

    def predict(self, values: Readings) -> Reals:
        """By frame, a class's code or a number; NaN if no member could vote."""
        return self.tally(values).votes[:, OUTCOME]

    def expire_held_out(self) -> None:
        """Clear each member's `held_out` in the slots that now hold other frames."""
        replaced = np.flatnonzero(np.isnan(self.held_out[: len(self._targets)]))
        for member in self.members:
            member.held_out[replaced] = np.nan

    def shares(self) -> list[float]:
        """Each member's share of the vote."""
        return [weight / self.weights.sum().item() for weight in self.weights.tolist()]

    def only(self, kept: Mask) -> Self:
        """The same ensemble with fewer members."""
        rest = copy.copy(self)
        rest.members = list(itertools.compress(self.members, kept))
        rest.weights, rest._earned = self.weights[kept], self._earned[kept]
        rest._unseen = self._unseen[kept]
        rest._models = group_of([member.model for member in rest.members])
        rest.confidence = self.confidence if rest.members else None
        rest._prepare(self.classes)
        return rest

    def without(self, lost: Mask) -> Self:
        """The members that use none of the `lost` columns."""
        if not lost[self.columns].any():
            return self
        return self.only(np.array([not lost[m.columns].any() for m in self.members], np.bool_))

    def discounting(self, suspect: Mask) -> Self:
        """The same ensemble, with less weight for the members that use these columns."""
        rest = copy.copy(self)
        doubted = np.array([suspect[member.columns].any() for member in self.members], np.bool_)
        rest.weights = self._earned * SUSPECT_WEIGHT**doubted
        rest._prepare(self.classes)
        return rest

    def tolerates(self, owners: Indices) -> int:
        """How many sensors can be lost, whichever they are, leaving a member that has skill."""
        return tolerates([{*owners[m.columns].tolist()} for m in self.members if m.beats_guessing])

    def expected(self, classes: Sequence[str]) -> ExpectedScore:
        if not self.members:
            return ExpectedScore()
        return expected_score(self._fitted_votes, self._targets, self._runs, classes)

    def score(self) -> float | None:
        """Balanced accuracy or R² of the out-of-fold vote; None if no frame has one."""
        if not self.members:
            return None
        self.expire_held_out()
        outcomes = self._tally_held_out()[:, OUTCOME]
        if not (tested := ~np.isnan(outcomes)).any():
            return None
        outcomes, targets = outcomes[tested], self._targets[tested]
        if self._classification:
            return float(recalls(outcomes, targets).mean())
        return float(1 - np.mean((outcomes - targets) ** 2) / (targets.var() or np.inf))

    def _prepare(self, classes: int) -> None:
        """Work out what each vote needs, now that the weights or the classes have changed."""
        self.classes = classes
        self._class_weights = pad_columns(self._class_weights, classes, MAX_CLASS_WEIGHT)
        self._unseen = pad_columns(self._unseen, classes, False)
        self._tallies: dict[tuple[int, int], Tally] = {}  # by the numbers of frames and updates
        self._average: ClassAverage | NumberAverage
        if self._classification:
            self._average = ClassAverage(self.weights, self._unseen, self._class_weights)
        else:
            is_linear = np.array([member.model.is_linear for member in self.members], np.bool_)
            self._average = NumberAverage(self.weights, is_linear, self._lowest, self._highest)
        # When members have been lost, the rest agree more than the calibration assumes.
        left = float(self.weights.sum() / self._full_weight) if self.members else 0.0
        self.belief = (0.5 + 0.5 * left) * self._experience.factor

    def _calibrate(self, memory: Memory) -> None:
        votes = self._tally_held_out()
        outcomes, agreements = votes[:, OUTCOME], votes[:, EVIDENCE]
        self.held_out[: memory.extent], tested = outcomes, ~np.isnan(outcomes)
        self._fitted_votes = outcomes.astype(np.float32)  # which later examples do not erase
        taught = TaughtRanges.of(memory, self.columns)
        errors = np.abs(outcomes - self._targets)[tested]
        if self._classification:
            thinning = memory.frames_offered() / memory.class_sizes().clip(min=1)
            tested_classes = self._targets[tested].astype(np.int64)
            self.confidence = ClassConfidence(
                taught, agreements[tested], errors == 0, thinning[tested_classes]
            )
            self.certain_share = self.confidence.certain_share
        else:
            targets = memory.targets[~np.isnan(memory.targets)]
            self.confidence = NumberConfidence(
                taught, agreements[tested], errors, targets, int(self._runs.sum())
            )
            self.tolerance = 2 * self.confidence.usual_margin

    def _tally_held_out(self) -> Votes:
        """A member's out-of-fold prediction counts as certain: probability 1, or no spread."""
        answers = np.column_stack(
            [member.held_out[: len(self._targets)] for member in self.members]
        )
        votes = []
        for start in range(0, len(answers), MAX_ROWS):
            part = answers[start : start + MAX_ROWS, :, None]
            tally = self._average.new_tally(len(part))
            summarise(part, self._classification, tally.outputs)
            tally.count()
            votes.append(tally.votes)
        return np.concatenate(votes)
