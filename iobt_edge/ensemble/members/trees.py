"""A member that is a small forest of extremely randomised trees (Geurts et al., 2006)."""

import numpy as np

from iobt_edge.ensemble.members.base import FOLDS, Member, Updates
from iobt_edge.kernels import Indices, Readings, Reals
from iobt_edge.kernels.trees.fit import fit_forest, predict_and_learn
from iobt_edge.kernels.trees.layout import new_forest
from iobt_edge.kernels.vote import summarise

# By tree, the axis-aligned and oblique cuts to try at each split. Few cuts give smooth boundaries,
# many find sharp thresholds, and oblique ones find differences between correlated features.
SPLIT_SETTINGS = np.array([(3, 0), (16, 0), (16, 0), (3, 3), (8, 6)])


class TreeMember(Member):
    """One tree for each fold, grown without that fold, so cross-validation needs no extra trees.

    A tree learns online by regrowing the leaf that a mispredicted example falls in. A class's
    probability is its share of the trees' answers.
    """

    def fit(self, values: Readings, targets: Readings, slots: Indices, folds: Indices) -> Readings:
        self._forest = new_forest(targets, len(self.columns), SPLIT_SETTINGS, self.seed)
        held_out = np.full_like(targets, np.nan)
        fit_forest(self._forest, values, self.columns, slots, folds, self.classification, held_out)
        return held_out

    def predict_and_learn(self, values: Readings, updates: Updates, classes: int) -> Reals:
        answers = np.full((len(values) + len(updates.targets), FOLDS), np.nan, np.float32)
        forest, classification = self._forest, self.classification
        predict_and_learn(forest, self.columns, classification, values, *updates, answers)
        return summarise(answers, classification, classes)

    @property
    def size(self) -> int:
        forest = self._forest
        nodes, directions = forest.used.sum(axis=0)
        return int(nodes * forest.nodes.itemsize + directions * forest.directions[0, 0].nbytes)
