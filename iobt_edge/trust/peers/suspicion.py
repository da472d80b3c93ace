"""The first level of trust: is a sensor, given the others, unlike what was taught?"""

from typing import NamedTuple

import numpy as np

from iobt_edge.features.registry import FeatureRegistry
from iobt_edge.kernels import Indices, Mask, Readings, Reals
from iobt_edge.kernels.trust.errors import RESOLUTION, follow_excess
from iobt_edge.trust.peers.neighbours import NeighbourModel
from iobt_edge.trust.peers.scaling import mean_of_known, window_length

SPAN = 128  # rounds over which errors are averaged
# The rest are in the log of the error, so 0.4 is half as much again.
MARGIN, HYSTERESIS = 0.45, 0.4  # so a suspect stays one until its errors are about as usual
PREDICTABLE = 0.4  # by which the peers usually beat frames taken at random
SITE_QUANTILE, SITE_MARGIN = 0.9, 0.6  # beyond which a sensor shows an unfamiliar state
CLASS_FACTOR, MIN_CLASS_FRAMES = 2, 4  # times its mean in a class of at least so many frames
MAX_EXCESS = 2.0  # beyond the bar, that one error can add, so that suspicion soon ends


class Classes(NamedTuple):
    """What is known of a model's tested frames if they were taught."""

    codes: Indices  # by frame, its class
    errors: Readings  # by frame and sensor, if any other frame may predict it


class Baseline:
    """Each sensor's usual log error, and the bars for its *excess* over that."""

    def __init__(self, model: NeighbourModel, held_out: Readings, classes: Classes | None) -> None:
        """A sensor that its peers predict is held to its usual error, and any other to its worst.

        So is every sensor if the model's frames were not taught, and so have no `classes`. A sensor
        that alone shows some class has large errors in it, and its bar is above those. `held_out`
        are the model's errors by sensor.
        """
        self.model, logs = model, np.log(held_out + RESOLUTION)
        self.usual, counts = mean_of_known(logs)
        self._checked = counts > 0
        means = _moving_means(logs - self.usual, max(SPAN / model.spacing, 4))
        worst = (means - self.shared(means)).max(axis=0).clip(min=0)
        if classes is None:
            self.bar, self.site_bar = worst + MARGIN, means.max(axis=0) + SITE_MARGIN
        else:
            by_chance = mean_of_known(np.log(model.chance_errors() + RESOLUTION))[0]
            bar = np.where(by_chance - self.usual >= PREDICTABLE, 0, worst) + MARGIN
            self.bar = np.maximum(bar, CLASS_FACTOR * self._worst_class(classes))
            self.site_bar = np.quantile(means, SITE_QUANTILE, axis=0) + SITE_MARGIN
        # A switch has no size of error, and what is odd in it is usually what is to be predicted.
        self.bar[model.scaling.worst_by_sensor(model.scaling.measured) == 0] = np.inf

    def excess(self, errors: Readings) -> Reals:
        return np.asarray(np.log(errors + RESOLUTION) - self.usual)

    def shared(self, excess: Reals, among: Mask | bool = True) -> Reals:
        """The median sensor's excess, if it is positive."""
        ordered = np.sort(excess[..., self._checked & among])
        if not (count := ordered.shape[-1]):
            return np.zeros(1)
        return np.maximum((ordered[..., [(count - 1) // 2]] + ordered[..., [count // 2]]) / 2, 0)

    def _worst_class(self, classes: Classes) -> Reals:
        """By sensor, its greatest mean excess in the very frames of any class."""
        excess, worst = self.excess(classes.errors), np.zeros(len(self.usual))
        for code in np.unique(classes.codes):
            mean, counts = mean_of_known(excess[classes.codes == code])
            worst = np.maximum(worst, (mean - self.shared(mean)) * (counts >= MIN_CLASS_FRAMES))
        return worst


class Suspicion:
    """Tracks each sensor's log error, less its usual one. What most sensors share is left out."""

    def __init__(self, registry: FeatureRegistry) -> None:
        self._excess = registry.by_sensor(0.0)

    def use(self, baseline: Baseline) -> None:
        self.model, self._baseline = baseline.model, baseline
        self._ceilings = baseline.bar + MAX_EXCESS
        self._lower_bar = np.minimum(baseline.bar, baseline.site_bar)

    def add(self, errors: Readings, rounds_each: int) -> bool:
        """Says whether any sensor may now be unusual, or a new suspect."""
        usual, rate, excess = self._baseline.usual, rounds_each / SPAN, self._excess.array
        return follow_excess(errors, usual, self._ceilings, rate, self._lower_bar, excess)

    def suspects(self, already: Mask, peers: Mask) -> Mask:
        """Those that are suspect `already` stay so until they are well under the bar."""
        excess, baseline = self._excess.array[: len(peers)], self._baseline
        shared = baseline.shared(excess, peers)
        return np.asarray(excess - shared > baseline.bar - already * HYSTERESIS)

    def unusual(self) -> Mask:
        """The sensors that are off, whether or not the others are."""
        site_bar = self._baseline.site_bar
        return np.asarray(self._excess.array[: len(site_bar)] > site_bar)

    def explains(self, errors: Readings) -> Mask:
        """The sensors whose latest errors are no larger than usual."""
        mean, counts = mean_of_known(self._baseline.excess(errors))
        return np.asarray((mean < self._baseline.bar) & (counts > 0))

    def reset(self, sensors: int | Mask) -> None:
        self._excess.array[sensors] = 0


def _moving_means(series: Reals, length: float) -> Reals:
    """Of each column. A missing value counts as 0."""
    sums, length = np.nancumsum(series, axis=0), window_length(length, len(series))
    return np.asarray((sums[length:] - sums[:-length]) / length)
