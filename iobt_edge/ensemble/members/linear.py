"""A member that is a ridge regression. Unlike a tree, it goes on beyond the taught range."""

import numpy as np

from iobt_edge.ensemble.members.base import FOLDS, Member, Updates
from iobt_edge.kernels import Indices, Readings, Reals
from iobt_edge.kernels.linear import predict_linear

RIDGE = 0.02  # of each feature's variance
PRIOR_FRAMES = 1  # and this many frames' worth, so that a few labels give little slope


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
        scores, held_out = (rows - self._centres) * self._scales, np.full_like(targets, np.nan)
        fits = [_ridge(scores, numbers)]
        for fold in range(FOLDS):
            if (out := folds == fold).any() and not out.all():
                fits.append(fit := _ridge(scores[~out], numbers[~out]))
                held_out[slots[out]] = scores[out] @ fit[:-1] + fit[-1]
        self._fits = np.array(fits)  # of all the frames, and then without each fold
        return held_out

    def predict_and_learn(self, values: Readings, updates: Updates, classes: int) -> Reals:
        """The spread is the jackknife's standard error, which grows away from what was taught."""
        out = np.empty((len(values) + len(updates.targets), 2))
        model = self.columns, self._centres, self._scales, self._fits
        predict_linear(values, *model, out[: len(values)])
        predict_linear(updates.values, *model, out[len(values) :])
        return out

    @property
    def size(self) -> int:
        return self._fits.nbytes + self._centres.nbytes + self._scales.nbytes


def _ridge(scores: Reals, numbers: Readings) -> Reals:
    """The weights, and then the intercept."""
    centres, mean = scores.mean(axis=0), numbers.mean(dtype=float)
    centred = scores - centres
    penalty = (RIDGE * len(scores) + PRIOR_FRAMES) * np.eye(len(centres))
    weights = np.linalg.solve(centred.T @ centred + penalty, centred.T @ (numbers - mean))
    return np.append(weights, mean - centres @ weights)
