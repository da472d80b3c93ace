"""Asking a list of members, and averaging their outputs by weight."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from iobt_edge.ensemble.members.base import Member, MemberGroup, Updates
from iobt_edge.kernels import Mask, Readings, Reals
from iobt_edge.kernels.binding import bind
from iobt_edge.kernels.vote import Votes, new_votes, tally_classes, tally_numbers

_NO_PROBABILITIES = np.empty((0, 1))


@dataclass(slots=True)
class Tally:
    """The arrays of a vote, all by row first. Members write `outputs`, and `count` the rest."""

    votes: Votes
    probabilities: Reals  # by class, with rare ones weighted up; NaN if no member could vote
    outputs: Reals  # by member: class probabilities, or a number and its spread
    count: Callable[[], None]


def group_of(members: Sequence[Member]) -> MemberGroup:
    kinds = list({type(member) for member in members})
    return kinds[0].group(members) if len(kinds) == 1 else _MixedGroup(members)


class _MixedGroup(MemberGroup):
    """Members of several kinds, or none. Each kind is asked as a group."""

    def __init__(self, members: Sequence[Member]) -> None:
        super().__init__(members)
        kinds = [type(member) for member in members]
        self._groups = [
            (
                kind.group([m for m in members if type(m) is kind]),
                np.flatnonzero([k is kind for k in kinds]),
            )
            for kind in dict.fromkeys(kinds)
        ]

    def predict_and_learn(
        self, values: Readings, updates: Updates, classes: int, outputs: Reals
    ) -> None:
        rows, _, width = outputs.shape
        for group, places in self._groups:
            its_outputs = np.empty((rows, len(places), width))
            group.predict_and_learn(values, updates, classes, its_outputs)
            outputs[:, places] = its_outputs


class ClassAverage:
    def __init__(self, weights: Reals, unseen: Mask, class_weights: Reals) -> None:
        """`unseen` is by member and class."""
        self._shape, counts = unseen.shape, unseen.sum(axis=1)
        self._arguments = weights, unseen, counts, np.argsort(counts, kind="stable"), class_weights

    def new_tally(self, rows: int) -> Tally:
        outputs, scratch = np.empty((rows, *self._shape)), np.zeros(self._shape[1])
        results = new_votes(rows), np.empty((rows, self._shape[1]))
        count = bind(tally_classes, outputs, *self._arguments, scratch, *results)
        return Tally(*results, outputs, count)


class NumberAverage:
    def __init__(self, weights: Reals, is_linear: Mask, lowest: float, highest: float) -> None:
        """The last two are the range of the labels."""
        self._members, self._arguments = len(weights), (weights, is_linear, lowest, highest)

    def new_tally(self, rows: int) -> Tally:
        outputs, votes = np.empty((rows, self._members, 2)), new_votes(rows)
        count = bind(tally_numbers, outputs, *self._arguments, votes)
        return Tally(votes, _NO_PROBABILITIES, outputs, count)
