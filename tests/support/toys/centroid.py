"""A toy member, which shows all that a new kind takes: this file and a line in `MEMBER_KINDS`."""

import numpy as np

from iobt_edge.ensemble.members.base import FOLDS, Member
from iobt_edge.kernels.vote import summarise


class CentroidMember(Member):
    """Predicts the target of the nearest centroid. Numbers have one for each whole number."""

    def fit(self, values, targets, slots, folds):
        rows, held_out = values[slots][:, self.columns], np.full_like(targets, np.nan)
        for fold in range(FOLDS):
            others = centroids(rows[folds != fold], targets[slots[folds != fold]])
            held_out[slots[folds == fold]] = [nearest(others, row) for row in rows[folds == fold]]
        self.fitted = centroids(rows, targets[slots])
        self.sums = dict(self.fitted)
        return held_out

    def predict_and_learn(self, values, updates, classes):
        rows, taught = values[:, self.columns], updates.values[:, self.columns]
        answers = []
        for frame in range(-1, len(rows)):
            if frame >= 0:
                answers.append(nearest(self.sums, rows[frame]))
            due = (updates.after == frame) & ~np.isnan(taught).any(axis=1)
            for key, more in centroids(taught[due], updates.targets[due]).items():
                self.sums[key] = self.sums.get(key, 0) + more
        answers += [nearest(self.fitted, row) for row in taught]
        outputs = np.empty((len(answers), 1, classes if self.classification else 2))
        summarise(np.array(answers, np.float32).reshape(-1, 1, 1), self.classification, outputs)
        return outputs[:, 0]

    @property
    def size(self):
        return sum(sums.nbytes for sums in self.sums.values())


def centroids(rows, targets):
    """By rounded target: the count, the sum of the targets, and the sum of the rows."""
    table = np.column_stack([np.ones(len(rows)), targets, rows])
    return {key: table[targets.round() == key].sum(axis=0) for key in np.unique(targets.round())}


def nearest(centroids, row):
    means = np.array([sums[1:] / sums[0] for sums in centroids.values()])
    distances = ((means[:, 1:] - row) ** 2).sum(axis=1)
    return np.nan if np.isnan(row).any() else means[distances.argmin(), 0]
