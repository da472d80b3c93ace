"""The members of one task, and their vote."""

import copy
import itertools
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from iobt_edge.ensemble.member import TREES, Member
from iobt_edge.kernels import Indices, Mask, Readings, Reals, widened
from iobt_edge.kernels.vote import class_shares, mean_and_spread
from iobt_edge.memory.lessons import Lessons
from iobt_edge.memory.memory import Memory

LEAST_WEIGHT = 0.05
# Where classes overlap, the one with more frames wins more trees, so a rare class's votes count
# for more. The limit keeps one stray label from claiming its neighbourhood.
MOST_BOOST = 4
COVERAGE = 0.9  # of a number's interval


class Votes(NamedTuple):
    """By frame."""

    outcomes: Reals  # a class's code or a number; NaN if no member could vote
    confidences: Reals
    margins: Reals  # half the width of a number's interval
    members: Indices


class Ensemble:
    """A fixed set of members. They go on learning, but their weights are settled here."""

    def __init__(self, members: Sequence[Member], memory: Memory) -> None:
        self.members = list(members)
        self._classification = memory.classification
        self.weights = np.array([max(member.skill, LEAST_WEIGHT) for member in members])
        sizes = memory.class_sizes()
        self._boosts = np.sqrt(sizes.max(initial=1) / sizes.clip(1)).clip(max=MOST_BOOST)
        seen = np.array([member.class_sizes[: len(sizes)] > 0 for member in members], np.bool_)
        self._unseen = (sizes > 0) & ~seen.reshape(len(members), len(sizes))
        self.tolerance = self._margin = self._scale = 0.0
        answers = np.array([member.held_out for member in members], np.float32)
        votes = self._vote(answers.reshape(len(members), len(memory.targets), 1), len(sizes))
        self.held_out = votes.outcomes.astype(np.float32)  # by slot
        if members and not self._classification:
            errors = np.abs(self.held_out - memory.targets)
            errors = errors[~np.isnan(errors)]
            self._margin = float(np.quantile(errors, COVERAGE)) if len(errors) else 0.0
            self.tolerance = 2 * self._margin  # beyond this, a label contradicts a prediction
            self._scale = float(np.nanstd(memory.targets, dtype=np.float64))

    def predict_and_learn(
        self, values: Readings, lessons: Lessons, slots: Indices, after: Indices, classes: int
    ) -> tuple[Votes, Reals]:
        """The vote on each frame, and what the members as first grown made of each lesson."""
        answers = np.full(
            (len(self.members), len(values) + len(lessons), TREES), np.nan, np.float32
        )
        for member, own in zip(self.members, answers, strict=True):
            member.predict_and_learn(
                values, lessons, slots, after, classes, own[: len(values)], own[len(values) :]
            )
        self.held_out[slots] = np.nan
        votes = self._vote(answers, classes)
        return Votes._make(part[: len(values)] for part in votes), votes.outcomes[len(values) :]

    def _vote(self, answers: Readings, classes: int) -> Votes:
        voters = np.count_nonzero(~np.isnan(answers[:, :, 0]), axis=0)
        if self._classification:
            shares = class_shares(answers, self.weights, widened(self._unseen, classes or 1, False))
            winners = (shares * widened(self._boosts, classes or 1, MOST_BOOST)).argmax(axis=1)
            confidences = shares[np.arange(len(shares)), winners].clip(max=1)
            return Votes(np.where(voters, winners, np.nan), confidences, 0 * confidences, voters)
        means, spreads = mean_and_spread(answers, self.weights)
        margins = np.maximum(self._margin, 1.645 * spreads)
        confidences = 1 / (1 + (margins / 1.645 / (self._scale or 1)) ** 2)
        return Votes(means, confidences, margins, voters)

    def only(self, kept: Mask) -> Self:
        """The same ensemble with fewer members."""
        rest = copy.copy(self)
        rest.members = list(itertools.compress(self.members, kept))
        rest.weights, rest._unseen = self.weights[kept], self._unseen[kept]
        return rest
