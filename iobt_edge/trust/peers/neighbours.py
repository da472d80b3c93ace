"""Predicts each sensor from the past frames in which the others read as they do now."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from iobt_edge.features.registry import FeatureRegistry
from iobt_edge.kernels import Indices, Mask, Readings
from iobt_edge.kernels.trust.neighbours import NEIGHBOURS, PART, find_neighbours
from iobt_edge.trust.peers.reference import Sample
from iobt_edge.trust.peers.scaling import scale

MAX_CHANNELS, MAX_CHANNELS_EACH = 1000, 8  # of the site, and of a sensor
HELD_OUT = 256  # frames that are cross-validated
NO_GAP = -1  # every frame may be a neighbour
CACHE_LINE = 64  # bytes


class Errors(NamedTuple):
    """In deviations, by frame first. NaN where nothing could be checked."""

    by_sensor: Readings  # the mean of its channels' absolute errors
    residuals: Readings  # by channel, its reading less the expected one


class NeighbourModel:
    """It assumes no form of relation, and a minority of faulty sensors hardly misleads it."""

    def __init__(self, sample: Sample, registry: FeatureRegistry) -> None:
        self.scaling, past = scale(sample, registry, MAX_CHANNELS, MAX_CHANNELS_EACH)
        channels, self._size = past.shape
        self._parts = _aligned((NEIGHBOURS, channels, PART), np.float32, np.nan)
        self._places = _aligned((NEIGHBOURS, PART), np.int32, 0)
        self._part_of, self._frame_of = np.empty((2, self._size), np.int64)  # by place in time
        order = np.random.default_rng(0).permutation(self._size)  # so each part spans all times
        for part in range(NEIGHBOURS):
            places = order[part * self._size // NEIGHBOURS : (part + 1) * self._size // NEIGHBOURS]
            self._parts[part, :, : len(places)] = past.take(places, axis=1)
            self._places[part, : len(places)] = places
            self._part_of[places], self._frame_of[places] = part, np.arange(len(places))
        self._sums = _aligned((PART,), np.float32, 0)
        self._keys = _aligned((self.scaling.sensors + 1, PART), np.int32, 0)

        stride = -(-self._size // HELD_OUT)
        self.tested = np.arange(0, self._size, stride)  # the places of the held-out frames
        self.spacing = sample.spacing * stride  # the rounds from one of those to the next

    def errors(self, values: Readings, peers: Mask, wanted: Mask | None = None) -> Errors:
        """With these sensors as predictors. `wanted` is by frame and sensor."""
        by_sensor, expected = self._find(scores := self.scaling.z_scores(values), peers, wanted)
        return Errors(by_sensor, scores - expected)

    def expected(self, values: Readings, peers: Mask) -> Readings:
        """By frame and channel, as z-scores."""
        return self._find(self.scaling.z_scores(values), peers)[1]

    def past_errors(self, places: Indices, gap: float) -> Errors:
        """Of the frames at these places, unaided by those within this share of the sample."""
        scores, everyone = self._frames_at(places), np.ones(self.scaling.sensors, np.bool_)
        by_sensor, expected = self._find(scores, everyone, None, places, int(gap * self._size))
        return Errors(by_sensor, scores - expected)

    def chance_errors(self) -> Readings:
        """What each sensor's errors in the `tested` frames would be with neighbours at random."""
        rows, starts = self._frames_at(self.tested), self.scaling.starts
        errors = np.full((len(rows), self.scaling.sensors), np.nan, np.float32)
        drawn = np.random.default_rng(0).integers(self._size, size=(len(rows), NEIGHBOURS))
        if len(sensors := np.flatnonzero(sizes := np.diff(starts))):
            sums = [
                np.add.reduceat(abs(rows - self._frames_at(places)), starts[sensors], axis=1)
                for places in drawn.T
            ]
            errors[:, sensors] = np.fmin.reduce(sums) / sizes[sensors]
        return errors

    def past_of(self, channel: int) -> Readings:
        """Its z-scores in the sample, oldest first."""
        return np.asarray(self._parts[self._part_of, channel, self._frame_of])

    def _frames_at(self, places: Indices) -> Readings:
        return np.ascontiguousarray(self._parts[self._part_of[places], :, self._frame_of[places]])

    def _find(
        self,
        scores: Readings,
        peers: Mask,
        wanted: Mask | None = None,
        places: Indices | None = None,
        gap: int = NO_GAP,
    ) -> tuple[Readings, Readings]:
        """Each sensor's errors, and what is expected of each channel."""
        errors, expected = np.empty((len(scores), len(peers)), np.float32), np.empty_like(scores)
        if wanted is None:
            wanted = np.ones(errors.shape, np.bool_)
        rows = scores, np.zeros(len(scores), np.int64) if places is None else places
        past, space = (self._parts, self._places, self.scaling.starts), (self._sums, self._keys)
        find_neighbours(*past, *rows, gap, peers, wanted, *space, errors, expected)
        return errors, expected


def _aligned(shape: tuple[int, ...], dtype: DTypeLike, fill: float) -> NDArray[Any]:
    """An array that starts on a cache line. A vector that straddles two costs two loads."""
    size = math.prod(shape)
    padded = np.full(size + CACHE_LINE, fill, dtype)
    start = -padded.ctypes.data % CACHE_LINE // padded.itemsize
    return padded[start : start + size].reshape(shape)
