"""The interface that every kind of member implements."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from iobt_edge.kernels import Indices, Readings, Reals

FOLDS = 5  # of the cross-validation that scores a member
NO_FOLD = FOLDS  # for a frame that is never held out, being the only one of its class


class Updates(NamedTuple):
    """Examples that have just entered memory, in order of arrival."""

    values: Readings  # by example and column
    targets: Readings
    slots: Indices  # in memory; whatever was in the slot before has been evicted
    after: Indices  # the index of the frame that was predicted just before each; -1 for none


NO_UPDATES = Updates(
    np.empty((0, 0), np.float32), np.empty(0, np.float32), *np.empty((2, 0), np.int64)
)


class Member(ABC):
    """A small model on a few columns, fitted once from memory and then updated online.

    A target is a class's code or a number. Results may depend only on the seed and the data,
    not on how frames are divided among calls.
    """

    is_linear = False  # its features are chosen for a linear fit, not by mutual information

    def __init__(self, columns: Indices, classification: bool, seed: int) -> None:
        self.columns, self.classification, self.seed = columns, classification, seed

    @classmethod
    def supports(cls, classification: bool) -> bool:
        """Whether it can predict classes or, if `classification` is false, numbers."""
        return True

    @abstractmethod
    def fit(self, values: Readings, targets: Readings, slots: Indices, folds: Indices) -> Readings:
        """Learn `slots` of memory's `values` and `targets`, which it must not keep or change.

        `slots` are in time order, are not empty, and lack none of the member's columns. `folds`
        has the fold of each. Returns, by slot, the target predicted without that slot's fold;
        and NaN for every slot that was not held out.
        """

    @abstractmethod
    def predict_and_learn(self, values: Readings, updates: Updates, classes: int) -> Reals:
        """Predict each frame in turn, and learn each update once its `after` frame is predicted.

        Returns a row for each frame, then a row for each update. Updates are predicted by the
        model as `fit` left it, so that drift shows. A row holds the probability of each of
        `classes`, or a number and its standard deviation. It is NaN if a column is missing, and
        such an update is not learned.
        """

    @classmethod
    def group(cls, members: Sequence[Self]) -> "MemberGroup":
        """Override it if members of this kind can be asked faster together than one by one."""
        return MemberGroup(members)

    @property
    @abstractmethod
    def size(self) -> int:
        """The model's size in bytes, without the frames that it remembers."""


class MemberGroup:
    """An ensemble's fitted members of one kind."""

    def __init__(self, members: Sequence[Member]) -> None:
        self.members = members

    def predict_and_learn(
        self, values: Readings, updates: Updates, classes: int, outputs: Reals
    ) -> None:
        """Write what each member's method of this name returns, by row and then by member."""
        if not len(updates.targets):
            updates = updates._replace(values=values[:0])  # so that it has the columns
        for place, member in enumerate(self.members):
            outputs[:, place] = member.predict_and_learn(values, updates, classes)
