"""A member that is a ridge regression. Unlike a tree, it goes on beyond the taught range."""

import numpy as np

from iobt_edge.ensemble.members.base import FOLDS, Member, Updates
from iobt_edge.kernels import Indices, Readings, Reals

RIDGE = 0.01  # of each feature's variance
PRIOR_FRAMES = 1  # more of it for each frame that is lacking, so that a few labels give no slope
MAX_Z = 8  # deviations from the taught mean, beyond which a reading counts no further


class LinearMember(Member):
    """It changes only at refits. Between them, the task's correction follows new labels."""

    is_linear = True

    @classmethod
    def supports(cls, classification: bool) -> bool:
        return not classification

    def fit(self, values: Readings, targets: Readings, slots: Indices, folds: Indices) -> Readings:
        rows, numbers = values[slots[:, None], self.columns].astype(float), targets[slots]
        self._centres, deviations = rows.mean(axis=0), rows.std(axis=0)
        self._scales = np.divide(1, deviations, np.zeros_like(deviations), where=deviations > 0)
        scores, held_out = self._scores(rows), np.full_like(targets, np.nan)
        for fold in range(FOLDS):
            if (out := folds == fold).any() and not out.all():
                weights, intercept = _ridge(scores[~out], numbers[~out])
                held_out[slots[out]] = scores[out] @ weights + intercept
        self._weights, self._intercept = _ridge(scores, numbers)
        return held_out

    def predict_and_learn(self, values: Readings, updates: Updates, classes: int) -> Reals:
        parts = [part[:, self.columns] for part in (values, updates.values) if len(part)]
        scores = self._scores(np.vstack(parts or [np.empty((0, len(self.columns)))]))
        # A cumulative sum has one order of addition, however many frames there are.
        numbers = np.cumsum(scores * self._weights, axis=1)[:, -1] + self._intercept
        return np.column_stack([numbers, 0 * numbers])

    @property
    def size(self) -> int:
        return 3 * self._weights.nbytes

    def _scores(self, rows: Reals) -> Reals:
        return np.asarray(((rows - self._centres) * self._scales).clip(-MAX_Z, MAX_Z))


def _ridge(scores: Reals, numbers: Readings) -> tuple[Reals, float]:
    centres, mean = scores.mean(axis=0), numbers.mean(dtype=float)
    centred = scores - centres
    penalty = (RIDGE * len(scores) + PRIOR_FRAMES) * np.eye(len(centres))
    weights = np.linalg.solve(centred.T @ centred + penalty, centred.T @ (numbers - mean))
    return weights, float(mean - centres @ weights)
