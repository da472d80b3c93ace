"""Predicts each channel from the other sensors' channels, by ridge regression."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from iobt_edge import blas
from iobt_edge.features.registry import FeatureRegistry
from iobt_edge.kernels import Mask, Readings, Reals
from iobt_edge.kernels.trust.errors import linear_residuals
from iobt_edge.kernels.trust.past import regress
from iobt_edge.numeric import inverse_of_covariance
from iobt_edge.trust.peers.reference import Sample
from iobt_edge.trust.peers.scaling import scale

MAX_CHANNELS = 256  # a fit costs the cube of this
RIDGE = 0.01  # of a channel's variance
FOLDS = 4  # blocks of time
IMPUTATIONS = 6  # rounds of filling each missing reading with its prediction
# `lru_cache` would make a reference cycle, and old models would wait for the garbage collector.
MAX_CACHED_FITS = 4


class LinearFit(NamedTuple):
    weights: Readings  # z-scores times these are the residuals
    held_out: Readings  # the residuals of the past, by channel and frame; 0 where it had no reading


class LinearModel:
    """It is sharp where physics ties the sensors together, but one faulty peer misleads it."""

    @blas.single_threaded()
    def __init__(self, sample: Sample, registry: FeatureRegistry) -> None:
        self.scaling, self.past = scale(sample, registry, MAX_CHANNELS, MAX_CHANNELS)
        self.spacing, self.everyone = sample.spacing, np.ones(len(self.past), np.bool_)
        self._missing = np.isnan(self.past)
        filled = self._imputed() if self._missing.any() else self.past
        self._folds = np.array_split(filled, FOLDS, axis=1)
        products = [fold @ fold.T for fold in self._folds]
        total, size = sum(products[1:], products[0].astype(np.float64)), filled.shape[1]
        # Of the whole past, and of the past without each fold. Every fit is derived from these.
        self._precision = _precision(total, size)
        self._precisions_without = [
            _precision(total - product, size - fold.shape[1])
            for fold, product in zip(self._folds, products, strict=True)
        ]
        self._fits: dict[bytes, LinearFit] = {}  # by peers, least recently used first

    def fit(self, peers: Mask) -> LinearFit:
        """With only these channels as predictors."""
        key = peers.tobytes()
        self._fits[key] = fit = self._fits.pop(key, None) or self._fit(peers)
        if len(self._fits) > MAX_CACHED_FITS:
            del self._fits[next(iter(self._fits))]
        return fit

    def residuals(self, scores: Readings, peers: Mask) -> Readings:
        """By frame and channel, in deviations. NaN if the channel or any of `peers` is missing."""
        residuals = np.empty(scores.shape, np.float32)
        linear_residuals(scores, peers, self.fit(peers).weights, residuals)
        return residuals

    def past_of(self, channel: int) -> Readings:
        """Its z-scores in the sample, oldest first."""
        return np.asarray(self.past[channel])

    def _imputed(self) -> Readings:
        past = np.where(self._missing, np.float32(0), self.past)
        gappy = self._missing.any(axis=0)  # by frame
        complete, filled, missing = past[:, ~gappy], past[:, gappy], self._missing[:, gappy]
        precision_with = _precision_adding(complete @ complete.T, past.shape[1], filled.shape[1])
        for _ in range(IMPUTATIONS):
            filled -= self._coefficients(precision_with(filled), self.everyone) @ filled * missing
        past[:, gappy] = filled
        return past

    @blas.single_threaded()
    def _fit(self, peers: Mask) -> LinearFit:
        held_out = np.hstack(
            [
                self._coefficients(precision, peers) @ fold
                for fold, precision in zip(self._folds, self._precisions_without, strict=True)
            ]
        )
        held_out[self._missing] = 0
        return LinearFit(self._coefficients(self._precision, peers).T.copy(), held_out)

    def _coefficients(self, precision: Reals, peers: Mask) -> Readings:
        """Each row, times the z-scores, is a channel's residual."""
        regress(coefficients := precision.copy(), self.scaling.starts, peers)
        return coefficients.astype(np.float32)


def _precision(products: Readings | Reals, frames: int) -> Reals:
    """The inverse of the covariance, with the ridge, from sums of products over so many frames."""
    covariance = np.multiply(products, 1 / frames, dtype=np.float64)
    np.fill_diagonal(covariance, covariance.diagonal() + RIDGE)
    return inverse_of_covariance(covariance)


def _precision_adding(products: Readings, frames: int, added: int) -> Callable[[Readings], Reals]:
    """The `_precision` once so many more frames are `added`, as a function of their z-scores.

    If they are few, Woodbury's identity needs only a smaller inverse.
    """
    if 2 * added > len(products):
        return lambda scores: _precision(products + scores @ scores.T, frames)
    without = _precision(products, frames)

    def precision_with(scores: Readings) -> Reals:
        projected = without @ scores
        inner = np.linalg.inv(frames * np.eye(added) + scores.T @ projected)
        return np.asarray(without - projected @ inner @ projected.T)

    return precision_with
