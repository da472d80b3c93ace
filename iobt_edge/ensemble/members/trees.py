"""A member that is a small forest of extremely randomised trees (Geurts et al., 2006)."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from iobt_edge.ensemble.members.base import Member, MemberGroup, Updates
from iobt_edge.kernels import Indices, Readings, Reals
from iobt_edge.kernels.references import WORDS
from iobt_edge.kernels.trees.fit import fit_forest, predict_and_learn, refer_to_forest
from iobt_edge.kernels.trees.layout import cleaned, new_forest

# By tree, the axis-aligned and oblique cuts to try at each split. Few cuts give smooth boundaries,
# many find sharp thresholds, and oblique ones find differences between correlated features.
SPLIT_SETTINGS = np.array([(3, 0), (16, 0), (16, 0), (3, 3), (8, 6)])


class TreeMember(Member):
    """One tree for each fold, grown without that fold, so cross-validation needs no extra trees.

    A tree learns online by regrowing the leaf that a mispredicted example falls in. A class's
    probability is its share of the trees' answers.
    """

    def fit(self, values: Readings, targets: Readings, slots: Indices, folds: Indices) -> Readings:
        self.forest = new_forest(targets, self.columns, SPLIT_SETTINGS, self.seed)
        held_out = np.full_like(targets, np.nan)
        fit_forest(self.forest, values, slots, folds, self.classification, held_out)
        return held_out

    def predict_and_learn(self, values: Readings, updates: Updates, classes: int) -> Reals:
        return self.group([self]).predict_and_learn(values, updates, classes)[:, 0]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"forest": cleaned(self.forest)}

    @classmethod
    def group(cls, members: Sequence[Self]) -> MemberGroup:
        return _TreeGroup(members)

    @property
    def size(self) -> int:
        forest = self.forest
        nodes, directions = forest.used.sum(axis=0)
        return int(nodes * forest.nodes.itemsize + directions * forest.directions[0, 0].nbytes)


class _TreeGroup(MemberGroup):
    """One kernel call serves all the members."""

    def __init__(self, members: Sequence[TreeMember]) -> None:
        super().__init__(members)
        self._forests = [member.forest for member in members]  # which keeps the references valid
        self._classify = members[0].classification

    @cached_property
    def _references(self) -> Indices:
        references = np.empty((len(self._forests), WORDS), np.int64)
        for forest, reference in zip(self._forests, references, strict=True):
            refer_to_forest(forest, reference)
        return references

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy makes references of its own."""
        return type(self), (self.members,)

    def predict_and_learn(self, values: Readings, updates: Updates, classes: int) -> Reals:
        rows, width = len(values) + len(updates.targets), classes if self._classify else 2
        outputs = np.empty((rows, len(self._forests), width))
        predict_and_learn(self._references, self._classify, values, *updates, outputs)
        return outputs
