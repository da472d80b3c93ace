"""A fixed set of members, and their vote: the mean of their outputs, weighted by skill."""

import copy
import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np

from iobt_edge.ensemble.calibration import ClassConfidence, NumberConfidence, RangeNovelty
from iobt_edge.ensemble.expectation import Experience, expected_score, experience_of
from iobt_edge.ensemble.members.base import Updates
from iobt_edge.ensemble.validation import ScoredMember, recalls
from iobt_edge.ensemble.weights import blind_spots, weights_of
from iobt_edge.events import ExpectedScore
from iobt_edge.kernels import Indices, Mask, Readings, Reals
from iobt_edge.kernels.vote import add_numbers, add_probabilities, pick_winners, summarise
from iobt_edge.memory.reservoir import Memory
from iobt_edge.numeric import pad_columns
from iobt_edge.selection.subsets import tolerates

# Where classes overlap, the commoner one gets more of the vote, so a rare class is weighted up.
# The cap keeps one stray label from claiming its whole neighbourhood.
MAX_CLASS_WEIGHT = 4
SUSPECT_WEIGHT = 0.1  # multiplies that of a member that uses a suspect sensor


class Votes(NamedTuple):
    """The ensemble's answers, by frame."""

    outcomes: Reals  # a class's code or a number; NaN if no member could vote
    confidences: Reals
    margins: Reals  # half the width of a number's interval
    familiarities: Reals  # see `RangeNovelty`
    beliefs: Reals  # the factor in each confidence for all but the vote itself
    probabilities: Reals  # by frame and class
    voters: Indices
    latest: Reals  # by member, its output for the last frame


class Tally(NamedTuple):
    """The members' outputs combined, by row."""

    outcomes: Reals
    agreements: Reals  # the winning class's share of the vote, or the spread of a number
    voters: Indices
    totals: Reals  # for classes, the sum of the weighted probabilities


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
        self.held_out = np.full_like(memory.targets, np.nan)  # by slot, the out-of-fold vote
        self.certain_share = np.inf  # of the vote, with which a winner was hardly ever wrong
        self.tolerance = 0.0  # an error beyond this counts as evidence of drift
        self._classification, sizes = memory.classification, memory.class_sizes()
        self._class_weights = np.sqrt(sizes.max(initial=1) / np.maximum(sizes, 1))
        self._class_weights = np.minimum(self._class_weights, MAX_CLASS_WEIGHT)
        self._unseen = np.tile(sizes > 0, (len(members), 1))  # by member and class
        for member, unseen in zip(members, self._unseen, strict=True):
            unseen[: len(member.class_sizes)] &= member.class_sizes[: len(sizes)] == 0
        self._taught_range = np.fmin.reduce(memory.targets), np.fmax.reduce(memory.targets)
        if members and self._classification:
            self._unseen |= blind_spots(members, memory)
        self._full_weight = self.weights.sum()
        self._widen(max(classes, len(sizes), 1))
        if members:
            self._calibrate(memory)

    @property
    def doubt(self) -> str | None:
        """Why all its answers deserve little confidence, if they do."""
        return self._experience.doubt

    def predict_and_learn(
        self, values: Readings, updates: Updates, trust: float
    ) -> tuple[Votes, Reals]:
        """The vote on each frame; and on each update, by the members as they were first fitted.

        `trust` multiplies each confidence.
        """
        if self._classification and len(updates.targets):
            self._widen(max(self.classes, int(updates.targets.max()) + 1))
        frames, width = len(values), self.classes if self._classification else 2
        latest = np.full((len(self.members), width), np.nan)

        def ask(index: int) -> Reals:
            outputs = self.members[index].model.predict_and_learn(values, updates, self.classes)
            if frames:
                latest[index] = outputs[frames - 1]
            return outputs

        outcomes, agreements, voters, totals = self._tally(ask, frames + len(updates.targets))
        for held_out in (self.held_out, *(member.held_out for member in self.members)):
            held_out[updates.slots] = np.nan  # those slots now hold other frames
        beliefs = self._beliefs(values, outcomes[:frames], agreements[:frames], trust)
        probabilities = self._normalised(
            totals[:frames] if self._classification else totals[:0, :1]
        )
        votes = Votes(outcomes[:frames], *beliefs, probabilities, voters[:frames], latest)
        return votes, outcomes[frames:]

    def confidences(self, evidence: Reals) -> Reals:
        """For classes that have these shares of the vote, or numbers that have these margins."""
        return self._confidence.of(evidence) if self.members else np.zeros(len(evidence))

    def predict(self, values: Readings) -> Reals:
        """By frame, a class's code or a number; NaN if no member could vote."""
        return self._tally_frames(values).outcomes

    def probabilities(self, values: Readings) -> Reals:
        """By frame and class, with rare classes weighted up; NaN if no member could vote."""
        return self._normalised(self._tally_frames(values).totals)

    def member_outputs(self, values: Readings) -> Reals:
        """By member and frame: class probabilities, or a number and its spread."""
        none, width = np.empty(0, np.int64), self.classes if self._classification else 2
        inputs = values, Updates(values[:0], np.empty(0, np.float32), none, none), self.classes
        outputs = [member.model.predict_and_learn(*inputs) for member in self.members]
        return np.array(outputs, float).reshape(len(outputs), len(values), width)

    def shares(self) -> list[float]:
        """Each member's share of the vote."""
        return [weight / self.weights.sum().item() for weight in self.weights.tolist()]

    def only(self, kept: Mask) -> Self:
        """The same ensemble with fewer members."""
        rest = copy.copy(self)
        rest.members = list(itertools.compress(self.members, kept))
        rest.weights, rest._earned = self.weights[kept], self._earned[kept]
        rest._unseen = self._unseen[kept]
        return rest

    def without(self, lost: Mask) -> Self:
        """The members that use none of the `lost` columns."""
        return self.only(np.array([not lost[m.columns].any() for m in self.members], np.bool_))

    def discounting(self, suspect: Mask) -> Self:
        """The same ensemble, with less weight for the members that use these columns."""
        rest = copy.copy(self)
        doubted = np.array([suspect[member.columns].any() for member in self.members], np.bool_)
        rest.weights = self._earned * SUSPECT_WEIGHT**doubted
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
        outcomes = self._tally_held_out().outcomes
        if not (tested := ~np.isnan(outcomes)).any():
            return None
        outcomes, targets = outcomes[tested], self._targets[tested]
        if self._classification:
            return float(recalls(outcomes, targets).mean())
        return float(1 - np.mean((outcomes - targets) ** 2) / (targets.var() or np.inf))

    def _normalised(self, totals: Reals) -> Reals:
        weighted = totals * self._class_weights
        sums = weighted.cumsum(axis=1)[:, -1:]
        return np.asarray(weighted / np.where(sums, sums, np.nan))

    def _widen(self, classes: int) -> None:
        self.classes = classes
        self._class_weights = pad_columns(self._class_weights, classes, MAX_CLASS_WEIGHT)
        self._unseen = pad_columns(self._unseen, classes, False)

    def _calibrate(self, memory: Memory) -> None:
        self._targets = memory.targets[: memory.extent].copy()
        outcomes, agreements, *_ = self._tally_held_out()
        self.held_out[: memory.extent], tested = outcomes, ~np.isnan(outcomes)
        self._fitted_votes = outcomes.astype(np.float32)  # which later examples do not erase
        self._novelty = RangeNovelty(memory, self.columns)
        errors = np.abs(outcomes - self._targets)[tested]
        self._confidence: ClassConfidence | NumberConfidence
        if self._classification:
            thinning = memory.frames_offered() / memory.class_sizes().clip(min=1)
            tested_classes = self._targets[tested].astype(np.int64)
            self._confidence = ClassConfidence(
                agreements[tested], errors == 0, thinning[tested_classes]
            )
            self.certain_share = self._confidence.certain_share
        else:
            targets = memory.targets[~np.isnan(memory.targets)]
            self._confidence = NumberConfidence(
                agreements[tested], errors, targets, int(self._runs.sum())
            )
            self.tolerance = 2 * self._confidence.usual_margin

    def _tally_frames(self, values: Readings) -> Tally:
        return self._tally(self.member_outputs(values).__getitem__, len(values))

    def _tally_held_out(self) -> Tally:
        """A member's out-of-fold prediction counts as certain: probability 1, or no spread."""
        rows, task = len(self._targets), (self._classification, self.classes)
        answers = [member.held_out[:rows, None] for member in self.members]
        return self._tally(lambda index: summarise(answers[index], *task), rows)

    def _tally(self, ask: Callable[[int], Reals], rows: int) -> Tally:
        """Average the outputs that `ask` gives for each member's index."""
        voters, weights = np.zeros(rows, np.int64), self.weights.tolist()
        if not self._classification:
            return self._tally_numbers(ask, rows)
        # A member may never have seen some classes, or be unable to, and must not vote against
        # them. It gives those the share that better-informed members did, so they are asked first.
        totals, unseen = np.zeros((rows, self.classes)), self._unseen
        counts = unseen.sum(axis=1)
        for count in sorted(set(counts.tolist())):
            others = totals.copy()
            for index in np.flatnonzero(counts == count).tolist():
                add_probabilities(ask(index), weights[index], unseen[index], others, totals, voters)
        winners, shares = np.empty((2, rows))
        pick_winners(totals, self._class_weights, winners, shares)
        return Tally(winners, shares, voters, totals)

    def _tally_numbers(self, ask: Callable[[int], Reals], rows: int) -> Tally:
        """Trees stop at the end of the taught range. Beyond it, they follow the linear members,
        in full if those have at least half of the vote."""
        totals, voters = np.zeros((rows, 3)), np.zeros(rows, np.int64)
        is_linear = np.array([member.model.is_linear for member in self.members], np.bool_)
        for index in np.flatnonzero(is_linear).tolist():
            add_numbers(ask(index), self.weights[index], totals, voters)
        linear_weights, linear_means, _ = totals.T.copy()
        for index in np.flatnonzero(~is_linear).tolist():
            add_numbers(ask(index), self.weights[index], totals, voters)
        weights, means, variances = totals.T
        shares = linear_weights / np.where(voters, weights, np.nan)
        beyond = linear_means - linear_means.clip(*self._taught_range)
        outcomes = means + beyond * (1 - shares) * np.minimum(2 * shares, 1)
        return Tally(outcomes, np.sqrt(variances), voters, totals)

    def _beliefs(
        self, values: Readings, outcomes: Reals, agreements: Reals, trust: float
    ) -> tuple[Reals, Reals, Reals, Reals]:
        """Each frame's confidence, margin, familiarity and belief."""
        zeros = np.zeros(len(values))
        if not self.members or not len(values):
            return zeros, zeros, zeros, zeros
        familiarities = self._novelty.of(values, outcomes * self._classification)
        # When members have been lost, the rest agree more than the calibration assumes.
        belief = familiarities * (0.5 + 0.5 * self.weights.sum() / self._full_weight)
        belief *= trust * self._experience.factor
        if isinstance(self._confidence, ClassConfidence):
            return self._confidence.of(agreements) * belief, zeros, familiarities, belief
        margins = self._confidence.margins(outcomes, agreements) / np.sqrt(belief.clip(min=0.01))
        return self._confidence.of(margins) * belief, margins, familiarities, belief
