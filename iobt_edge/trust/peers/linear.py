"""Predicts each channel from the other sensors' channels, by ridge regression."""

from typing import NamedTuple

import numpy as np

from iobt_edge.features.registry import FeatureRegistry
from iobt_edge.kernels import Mask, Readings, Reals
from iobt_edge.trust.peers.reference import Sample
from iobt_edge.trust.peers.scaling import Scaling

MAX_CHANNELS = 256  # a fit costs the cube of this
RIDGE = 0.01  # of a channel's variance
FOLDS = 4  # blocks of time
IMPUTATIONS = 6  # rounds of filling each missing reading with its prediction
# `lru_cache` would make a reference cycle, and old models would wait for the garbage collector.
MAX_CACHED_FITS = 4


class LinearFit(NamedTuple):
    weights: Reals  # z-scores times these are the residuals
    held_out: Reals  # the residuals of the past, by frame and channel; 0 where it had no reading


class LinearModel:
    """It is sharp where physics ties the sensors together, but one faulty peer misleads it."""

    def __init__(self, sample: Sample, registry: FeatureRegistry) -> None:
        self.scaling = scaling = Scaling(sample, registry, MAX_CHANNELS, MAX_CHANNELS)
        self.spacing = sample.spacing
        self._same_sensor = scaling.owners[:, None] == scaling.owners
        self._known, past = ~np.isnan(scaling.past), np.nan_to_num(scaling.past).astype(np.float64)
        everyone = np.ones(len(scaling.columns), np.bool_)
        for _ in range(0 if self._known.all() else IMPUTATIONS):
            weights = self._weights(past.T @ past / len(past), everyone)
            past = np.where(self._known, past, past - past @ weights)
        self._folds = np.array_split(past, FOLDS)
        self._products = np.array([fold.T @ fold for fold in self._folds])
        self._fits: dict[bytes, LinearFit] = {}  # by peers, least recently used first

    def fit(self, peers: Mask) -> LinearFit:
        """With only these channels as predictors."""
        key = peers.tobytes()
        self._fits[key] = fit = self._fits.pop(key, None) or self._fit(peers)
        if len(self._fits) > MAX_CACHED_FITS:
            del self._fits[next(iter(self._fits))]
        return fit

    def residuals(self, values: Readings, peers: Mask) -> Reals:
        """By frame and channel, in deviations. NaN if the channel or any of `peers` is missing."""
        scores = self.scaling.z_scores(values)
        missing = np.isnan(scores)
        residuals = np.where(missing, 0, scores) @ self.fit(peers).weights
        return np.where(missing | missing[:, peers].any(axis=1, keepdims=True), np.nan, residuals)

    def _fit(self, peers: Mask) -> LinearFit:
        total, size = self._products.sum(axis=0), len(self._known)
        held_out = [
            fold @ self._weights((total - products) / (size - len(fold)), peers)
            for fold, products in zip(self._folds, self._products, strict=True)
        ]
        return LinearFit(self._weights(total / size, peers), np.vstack(held_out) * self._known)

    def _weights(self, covariance: Reals, peers: Mask) -> Reals:
        """One inverse gives every regression: a sensor's residual is P_ss⁻¹ (P z)_s."""
        among, weights = np.ix_(peers, peers), np.eye(len(peers))
        precision = np.linalg.inv(covariance[among] + RIDGE * weights[among])
        weights[among] = np.linalg.solve(precision * self._same_sensor[among], precision).T
        weights[np.ix_(peers, ~peers)] = -precision @ covariance[np.ix_(peers, ~peers)]
        return weights
