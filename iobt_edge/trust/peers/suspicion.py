"""The first level of trust: is a sensor, given the others, unlike what was taught?"""

import numpy as np

from iobt_edge.features.registry import FeatureRegistry
from iobt_edge.kernels import Indices, Mask, Readings, Reals
from iobt_edge.trust.peers.neighbours import NeighbourModel
from iobt_edge.trust.peers.scaling import RESOLUTION, mean_of_known, moving_means

SPAN = 128  # rounds over which errors are averaged
# The rest are in the log of the error, so 0.4 is half as much again.
MARGIN, HYSTERESIS = 0.45, 0.4  # so a suspect stays one until its errors are about as usual
PREDICTABLE = 0.4  # by which the peers usually beat frames taken at random
SITE_QUANTILE, SITE_MARGIN = 0.9, 0.6  # beyond which a sensor shows an unfamiliar state
CLASS_FACTOR, MIN_CLASS_FRAMES = 2, 4  # times its mean in a class of at least so many frames
MAX_EXCESS = 2.0  # beyond the bar, that one error can add, so that suspicion soon ends


class Suspicion:
    """Tracks each sensor's log error, less its usual one. What most sensors share is left out."""

    def __init__(self, registry: FeatureRegistry) -> None:
        self.model: NeighbourModel | None = None
        self._excess = registry.by_sensor(0.0)

    def use(self, model: NeighbourModel, classes: Indices | None) -> None:
        """A sensor that its peers predict is held to its usual error, and any other to its worst.

        So is every sensor if the model's frames were not taught, and so have no `classes`. A sensor
        that alone shows some class has large errors in it, and its bar is above those.
        """
        taught = classes is not None
        self.model, logs = model, np.log(model.held_out.by_sensor + RESOLUTION)
        self._usual, counts = mean_of_known(logs)
        self._checked = counts > 0
        by_chance = mean_of_known(np.log(model.chance_errors() + RESOLUTION))[0]
        predictable = taught & (by_chance - self._usual >= PREDICTABLE)
        means = moving_means(logs - self._usual, max(SPAN / model.spacing, 4))
        worst = (means - self._shared(means)).max(axis=0)
        self._bar = np.where(predictable, 0, worst.clip(min=0)) + MARGIN
        if classes is not None:
            self._bar = np.maximum(self._bar, CLASS_FACTOR * self._worst_class(model, classes))
        # A switch has no size of error, and what is odd in it is usually what is to be predicted.
        self._bar[model.scaling.worst_by_sensor(model.scaling.measured) == 0] = np.inf
        self._site_bar = np.quantile(means, SITE_QUANTILE if taught else 1, axis=0) + SITE_MARGIN

    def add(self, errors: Readings, rounds_each: int) -> None:
        excess = self._excess.array[: len(self._bar)]
        logs = np.log(errors + RESOLUTION) - self._usual
        mean, counts = mean_of_known(np.minimum(logs, self._bar + MAX_EXCESS))
        excess += (mean - excess) * (1 - (1 - rounds_each / SPAN) ** counts)

    def suspects(self, already: Mask, peers: Mask) -> Mask:
        """Those that are suspect `already` stay so until they are well under the bar."""
        excess = self._excess.array[: len(self._bar)]
        shared = self._shared(excess, peers)
        return np.asarray(excess - shared > self._bar - already * HYSTERESIS)

    def unusual(self) -> Mask:
        """The sensors that are off, whether or not the others are."""
        return np.asarray(self._excess.array[: len(self._bar)] > self._site_bar)

    def explains(self, errors: Readings) -> Mask:
        """The sensors whose latest errors are no larger than usual."""
        mean, counts = mean_of_known(np.log(errors + RESOLUTION) - self._usual)
        return np.asarray((mean < self._bar) & (counts > 0))

    def reset(self, sensors: int | Mask) -> None:
        self._excess.array[sensors] = 0

    def _worst_class(self, model: NeighbourModel, classes: Indices) -> Reals:
        """By sensor, its greatest mean excess in the very frames of any class."""
        places, errors = model.leave_one_out()
        excess, worst = np.log(errors + RESOLUTION) - self._usual, np.zeros(len(self._usual))
        for code in np.unique(classes):
            mean, counts = mean_of_known(excess[classes[places] == code])
            worst = np.maximum(worst, (mean - self._shared(mean)) * (counts >= MIN_CLASS_FRAMES))
        return worst

    def _shared(self, excess: Reals, among: Mask | bool = True) -> Reals:
        if not (among := self._checked & among).any():
            return np.zeros(1)
        return np.asarray(np.median(excess[..., among], axis=-1, keepdims=True).clip(min=0))
