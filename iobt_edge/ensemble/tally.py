"""Asking a list of members, and averaging their outputs by weight."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from iobt_edge.ensemble.members.base import Member, MemberGroup, Updates
from iobt_edge.kernels import Mask, Readings, Reals
from iobt_edge.kernels.vote import Votes, new_votes, tally_classes, tally_numbers

_NO_PROBABILITIES = np.empty((0, 1))


@dataclass(slots=True)
class Tally:
    """All by row first."""

    votes: Votes
    probabilities: Reals  # by class, with rare ones weighted up; NaN if no member could vote
    outputs: Reals  # by member: class probabilities, or a number and its spread


def group_of(members: Sequence[Member], classification: bool) -> MemberGroup:
    kinds = list({type(member) for member in members})
    return kinds[0].group(members) if len(kinds) == 1 else _MixedGroup(members, classification)


class _MixedGroup(MemberGroup):
    """Members of several kinds, or none. Each kind is asked as a group."""

    def __init__(self, members: Sequence[Member], classification: bool) -> None:
        super().__init__(members)
        self._classification, kinds = classification, [type(member) for member in members]
        self._groups = [
            (
                kind.group([m for m in members if type(m) is kind]),
                np.array([k is kind for k in kinds]),
            )
            for kind in dict.fromkeys(kinds)
        ]

    def predict_and_learn(self, values: Readings, updates: Updates, classes: int) -> Reals:
        rows, width = len(values) + len(updates.targets), classes if self._classification else 2
        outputs = np.empty((rows, len(self.members), width))
        for group, places in self._groups:
            outputs[:, places] = group.predict_and_learn(values, updates, classes)
        return outputs


class ClassAverage:
    def __init__(self, weights: Reals, unseen: Mask, class_weights: Reals) -> None:
        """`unseen` is by member and class."""
        counts, scratch = unseen.sum(axis=1), np.zeros_like(class_weights)
        order = np.argsort(counts, kind="stable")
        self._arguments = weights, unseen, counts, order, class_weights, scratch

    def of(self, outputs: Reals) -> Tally:
        rows, _, classes = outputs.shape
        votes, probabilities = new_votes(rows), np.zeros((rows, classes))
        tally_classes(outputs, *self._arguments, votes, probabilities)
        return Tally(votes, probabilities, outputs)


class NumberAverage:
    def __init__(self, weights: Reals, is_linear: Mask, lowest: float, highest: float) -> None:
        """The last two are the range of the labels."""
        self._arguments = weights, is_linear, lowest, highest

    def of(self, outputs: Reals) -> Tally:
        tally_numbers(outputs, *self._arguments, votes := new_votes(len(outputs)))
        return Tally(votes, _NO_PROBABILITIES, outputs)
