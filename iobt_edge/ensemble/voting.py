"""The members of one task, and their vote."""

import copy
import itertools
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from iobt_edge.ensemble.calibration import ClassConfidence, NumberConfidence, RangeNovelty
from iobt_edge.ensemble.members.trees import TREES, Member
from iobt_edge.features.frames import Frames
from iobt_edge.kernels import Indices, Mask, Readings, Reals
from iobt_edge.kernels.vote import count_voters, count_votes, mean_and_spread
from iobt_edge.labels.examples import ExampleBatch
from iobt_edge.memory.reservoir import Memory
from iobt_edge.numeric import pad_columns

MIN_WEIGHT = 0.05
# Where classes overlap, the one with more frames wins more trees, so a rare class's votes count
# for more. The limit keeps one stray label from claiming its neighbourhood.
MAX_BOOST = 4
DOUBTED = 0.6  # what is left of familiarity while the sensors themselves are in doubt


class Votes(NamedTuple):
    """By frame."""

    outcomes: Reals  # a class's code or a number; NaN if no member could vote
    confidences: Reals
    margins: Reals  # half the width of a number's interval
    familiarities: Reals
    members: Indices
    answers: Readings  # by member, frame and tree


class Ensemble:
    """A fixed set of members. They go on learning, but weights and confidence are settled here."""

    def __init__(self, members: Sequence[Member], memory: Memory) -> None:
        self.members = list(members)
        self.weights = np.array([max(member.skill, MIN_WEIGHT) for member in members])
        self.columns = np.array(sorted({c for member in members for c in member.subset}), np.int64)
        self.held_out = np.full_like(memory.targets, np.nan)  # the vote by trees that lack a slot
        self.tolerance = 0.0  # beyond this, a label contradicts a prediction
        self._classification, sizes = memory.classification, memory.class_sizes()
        self._boosts = np.sqrt(sizes.max(initial=1) / np.maximum(sizes, 1))
        self._boosts = np.minimum(self._boosts, MAX_BOOST)
        seen = np.array([member.class_sizes[: len(sizes)] for member in members])
        self._unseen = (sizes > 0) & (seen.reshape(len(members), len(sizes)) == 0)
        self._full_weight = self.weights.sum()
        if members:
            self._calibrate(memory)

    def predict_and_learn(
        self,
        values: Readings,
        examples: ExampleBatch,
        slots: Indices,
        after: Indices,
        classes: int,
        doubted: bool,
    ) -> tuple[Votes, Reals]:
        """The vote on each frame, and what the members as first grown made of each example."""
        frames = len(values)
        answers = np.full((len(self.members), frames + len(examples), TREES), np.nan, np.float32)
        for member, own in zip(self.members, answers, strict=True):
            member.predict_and_learn(values, examples, slots, after, classes, own)
        self.held_out[slots] = np.nan
        outcomes, agreements = self._count(answers, classes)
        count_voters(answers, voters := np.zeros(frames, np.int64))
        doubts = self._doubt(values, outcomes[:frames], agreements[:frames], doubted)
        return Votes(outcomes[:frames], *doubts, voters, answers[:, :frames]), outcomes[frames:]

    def predict(self, values: Readings, classes: int) -> Reals:
        """By frame, a class's code or a number; NaN if no member could vote."""
        return self._count(self._answers(values, classes), classes)[0]

    def shares(self, values: Readings, classes: int) -> Reals:
        """By frame, each class's share of the boosted vote; NaN if no member could vote."""
        shares = self._poll(self._answers(values, classes), classes)[1].clip(min=0)  # rounding
        shares *= pad_columns(self._boosts, classes, MAX_BOOST)
        totals = shares.sum(axis=1, keepdims=True)
        return np.asarray(shares / np.where(totals, totals, np.nan))

    def only(self, kept: Mask) -> Self:
        """The same ensemble with fewer members."""
        rest = copy.copy(self)
        rest.members = list(itertools.compress(self.members, kept))
        rest.weights, rest._unseen = self.weights[kept], self._unseen[kept]
        return rest

    def score(self) -> float | None:
        """Balanced accuracy or R², on the frames that were held out when the members were grown."""
        if not self.members:
            return None
        outcomes = self._count(self._held_out_answers(), len(self._boosts))[0]
        tested = ~np.isnan(outcomes)
        outcomes, targets = outcomes[tested], self._targets[tested]
        if not tested.any():
            return None
        if not self._classification:
            return float(1 - np.mean((outcomes - targets) ** 2) / (targets.var() or np.inf))
        return float(
            np.mean([np.mean(outcomes[targets == own] == own) for own in np.unique(targets)])
        )

    def _answers(self, values: Readings, classes: int) -> Readings:
        none = np.empty(0, np.int64)
        nothing = ExampleBatch.of(Frames(none, none, np.empty(0), values[:0]), 0, none)
        answers = np.full((len(self.members), len(values), TREES), np.nan, np.float32)
        for member, own in zip(self.members, answers, strict=True):
            member.predict_and_learn(values, nothing, none, none, classes, own)
        return answers

    def _held_out_answers(self) -> Readings:
        used = slice(len(self._targets))
        return np.array([member.held_out[used] for member in self.members])[:, :, None]

    def _calibrate(self, memory: Memory) -> None:
        used = slice(memory.extent)
        self._targets = memory.targets[used].copy()
        outcomes, agreements = self._count(self._held_out_answers(), len(self._boosts))
        self.held_out[used], tested = outcomes, ~np.isnan(outcomes)
        self._familiarity = RangeNovelty(memory, self.columns)
        errors = np.abs(outcomes - self._targets)[tested]
        self._confidence: ClassConfidence | NumberConfidence
        if self._classification:
            self._confidence = ClassConfidence(agreements[tested], errors == 0)
        else:
            targets = memory.targets[~np.isnan(memory.targets)]
            self._confidence = NumberConfidence(agreements[tested], errors, targets)
            self.tolerance = 2 * self._confidence.usual_margin

    def _count(self, answers: Readings, classes: int) -> tuple[Reals, Reals]:
        """Each frame's outcome, with the winner's share of the vote or the spread of numbers."""
        if self._classification:
            out = self._poll(answers, classes or 1)[0]
        else:
            mean_and_spread(answers, self.weights, out := np.empty((2, answers.shape[1])))
        return out[0], out[1]

    def _poll(self, answers: Readings, classes: int) -> tuple[Reals, Reals]:
        """The winners with their shares, and the votes by frame and class."""
        frames = answers.shape[1]
        unseen = pad_columns(self._unseen, classes, False)
        boosts = pad_columns(self._boosts, classes, MAX_BOOST)
        out, votes = np.empty((2, frames)), np.zeros((frames + 1, classes))
        count_votes(answers, self.weights, unseen, unseen.sum(axis=1), boosts, votes, out)
        return out, votes[:frames]

    def _doubt(
        self, values: Readings, outcomes: Reals, agreements: Reals, doubted: bool
    ) -> tuple[Reals, Reals, Reals]:
        """Confidences, margins and familiarities."""
        nothing = np.zeros(len(values))
        if not self.members or not len(values):
            return nothing, nothing, nothing
        familiarities = self._familiarity.of(values, outcomes * self._classification)
        # Until the next review, those left of a full ensemble agree more than they should.
        belief = familiarities * (0.5 + 0.5 * self.weights.sum() / self._full_weight)
        belief *= DOUBTED if doubted else 1.0
        if isinstance(self._confidence, ClassConfidence):
            return self._confidence.of(agreements) * belief, nothing, familiarities
        margins = self._confidence.margins(agreements) / np.sqrt(belief.clip(min=0.01))
        return self._confidence.of(margins) * belief, margins, familiarities
