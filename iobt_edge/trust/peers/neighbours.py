"""Predicts each sensor from the past frames in which the others read as they do now."""

from typing import NamedTuple

import numpy as np

from iobt_edge.features.registry import FeatureRegistry
from iobt_edge.kernels import Indices, Mask, Readings
from iobt_edge.kernels.trust.neighbours import NEIGHBOURS, find_neighbours
from iobt_edge.trust.peers.reference import Sample
from iobt_edge.trust.peers.scaling import Scaling

MAX_CHANNELS, MAX_CHANNELS_EACH = 1000, 8  # of the site, and of a sensor
HELD_OUT = 256  # frames that are cross-validated
HELD_OUT_GAP = 1 / 16  # of the sample on each side of a held-out frame, that may not predict it


class Errors(NamedTuple):
    """Absolute errors in deviations, by frame first. NaN where nothing could be checked."""

    by_sensor: Readings  # the mean of its channels'
    by_channel: Readings


class NeighbourModel:
    """It assumes no form of relation, and a minority of faulty sensors hardly misleads it."""

    def __init__(self, sample: Sample, registry: FeatureRegistry) -> None:
        self.scaling = scaling = Scaling(sample, registry, MAX_CHANNELS, MAX_CHANNELS_EACH)
        self._starts = np.searchsorted(scaling.owners, np.arange(scaling.sensors + 1))
        size, stride = len(scaling.past), -(-len(scaling.past) // HELD_OUT)
        self._order = np.random.default_rng(0).permutation(size)  # so each quarter spans all times
        self._frames = np.ascontiguousarray(scaling.past[self._order].T)
        self._places = np.arange(0, size, stride)
        # The errors of the past, and the rounds from one of their frames to the next.
        self.held_out = self._past_errors(HELD_OUT_GAP * size)
        self.spacing = sample.spacing * stride

    def leave_one_out(self) -> tuple[Indices, Readings]:
        """Some frames of the sample, and each sensor's errors if any other may predict them."""
        return self._places, self._past_errors(gap=0).by_sensor

    def chance_errors(self) -> Readings:
        """What the errors of the past would be if the neighbours were taken at random."""
        rng, past = np.random.default_rng(0), self.scaling.past
        rows = past[self._places]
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

    def errors(self, values: Readings, peers: Mask) -> Errors:
        return self._errors(self.scaling.z_scores(values), peers)

    def expected(self, values: Readings, peers: Mask) -> Readings:
        """By frame and channel of the scaling, as z-scores."""
        return self._find(self.scaling.z_scores(values), peers)[1]

    def _past_errors(self, gap: float) -> Errors:
        barred = abs(self._places[:, None] - self._order) <= gap
        everyone = np.ones(self.scaling.sensors, np.bool_)
        return self._errors(self.scaling.past[self._places], everyone, barred)

    def _errors(self, rows: Readings, peers: Mask, barred: Mask | None = None) -> Errors:
        by_sensor, expected = self._find(rows, peers, barred)
        return Errors(by_sensor, abs(rows - expected))

    def _find(
        self, rows: Readings, peers: Mask, barred: Mask | None = None
    ) -> tuple[Readings, Readings]:
        """Each sensor's errors, and what is expected of each channel."""
        if barred is None:
            barred = np.zeros((len(rows), self._frames.shape[1]), np.bool_)
        errors, closest = find_neighbours(self._frames, self._starts, rows, peers, barred)
        owners = self.scaling.owners
        expected = self._frames[np.arange(len(owners)), closest[:, owners]]
        expected[np.isnan(errors)[:, owners]] = np.nan
        return errors, expected
