"""Predicts each sensor from the past frames in which the others read as they do now."""

import numpy as np

from iobt_edge.features.registry import FeatureRegistry
from iobt_edge.kernels import Indices, Mask, Readings
from iobt_edge.kernels.trust.neighbours import NEIGHBOURS, find_neighbours
from iobt_edge.trust.peers.reference import Sample
from iobt_edge.trust.peers.scaling import Scaling

MAX_CHANNELS, MAX_CHANNELS_EACH = 1000, 8  # of the site, and of a sensor
HELD_OUT = 256  # frames that are cross-validated
HELD_OUT_GAP = 1 / 16  # of the sample on each side of a held-out frame, that may not predict it


class NeighbourModel:
    """It assumes no form of relation, and a minority of faulty sensors hardly misleads it."""

    def __init__(self, sample: Sample, registry: FeatureRegistry) -> None:
        self.scaling = scaling = Scaling(sample, registry, MAX_CHANNELS, MAX_CHANNELS_EACH)
        self._starts = np.searchsorted(scaling.owners, np.arange(scaling.sensors + 1))
        size, stride = len(scaling.past), -(-len(scaling.past) // HELD_OUT)
        order = np.random.default_rng(0).permutation(size)  # so that each quarter spans all times
        self._frames = np.ascontiguousarray(scaling.past[order].T)
        barred = abs(np.arange(0, size, stride)[:, None] - order) <= HELD_OUT_GAP * size
        rows, everyone = scaling.past[::stride].copy(), np.ones(scaling.sensors, np.bool_)
        # By frame and sensor, its errors in the past; and the rounds from one to the next.
        self.held_out = find_neighbours(self._frames, self._starts, rows, everyone, barred)[0]
        self.spacing = sample.spacing * stride

    def chance_errors(self) -> Readings:
        """What the errors of the past would be if the neighbours were taken at random."""
        rng, past = np.random.default_rng(0), self.scaling.past
        rows = past[:: -(-len(past) // HELD_OUT)]
        differences = abs(
            rows[:, None] - past[rng.integers(len(past), size=(len(rows), NEIGHBOURS))]
        )
        errors = np.full((len(rows), self.scaling.sensors), np.nan, np.float32)
        sensors, firsts, sizes = np.unique(
            self.scaling.owners, return_index=True, return_counts=True
        )
        if len(sensors):
            errors[:, sensors] = np.fmin.reduce(np.add.reduceat(differences, firsts, 2), 1) / sizes
        return errors

    def errors(self, values: Readings, peers: Mask) -> Readings:
        """By frame and sensor, its mean error in deviations; NaN if it cannot be checked."""
        return self._find(values, peers)[0]

    def expected(self, values: Readings, peers: Mask) -> Readings:
        """By frame and channel of the scaling, as z-scores."""
        closest = self._find(values, peers)[1][:, self.scaling.owners]
        return self._frames[np.arange(len(self._frames)), closest]

    def _find(self, values: Readings, peers: Mask) -> tuple[Readings, Indices]:
        barred = np.zeros((len(values), self._frames.shape[1]), np.bool_)
        rows = self.scaling.z_scores(values)
        return find_neighbours(self._frames, self._starts, rows, peers, barred)
