"""Leave-one-sensor-out nearest neighbours."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from iobt_edge.kernels import Indices, Mask, Readings, inner_kernel, kernel

NEIGHBOURS = 4  # one from each quarter of the frames
MAX_FRAMES = 2**10
# A sensor's distance levels off at WHOLE, so that no faulty sensor can choose the neighbours.
WHOLE, HALF_DISTANCE = np.float32(2**10 - 1), np.float32(0.5)  # the latter in deviations
FAR = 2**20  # beyond the distance of a thousand sensors
Distances = NDArray[np.int32]


@inner_kernel
def _compare(frames: Readings, values: Readings, differences: Readings) -> int:
    """Sum the absolute differences from each frame. Returns how many of `values` are there."""
    present = 0
    for frame in range(len(differences)):
        differences[frame] = 0
    for column, value in enumerate(values):
        if not np.isnan(value):
            present, past = present + 1, frames[column]
            for frame in range(len(differences)):
                differences[frame] += abs(past[frame] - value)
    return present


@inner_kernel
def _add_distances(
    differences: Readings, present: int, weight: Any, own: Distances, total: Distances
) -> None:
    half = np.float32(present) * HALF_DISTANCE
    for frame in range(len(total)):
        share = differences[frame] / (differences[frame] + half)
        own[frame] = np.int32(weight * (np.float32(0.5) if np.isnan(share) else share))
        total[frame] += own[frame]


@inner_kernel
def _nearest(differences: Readings, own: Distances, total: Distances) -> int:
    """The frame nearest by all but `own` distances, of those that have the sensor; or -1."""
    key = np.int32(FAR * MAX_FRAMES)  # the distance and the frame in one number, which vectorises
    for frame in range(len(total)):
        others = min(np.int32(total[frame] - own[frame]), np.int32(FAR))
        others = np.int32(FAR) if np.isnan(differences[frame]) else others
        key = min(key, np.int32(others * MAX_FRAMES + frame))
    return int(key % MAX_FRAMES) if key < FAR * MAX_FRAMES else -1


@kernel
def find_neighbours(
    frames: Readings, starts: Indices, rows: Readings, peers: Mask, barred: Mask
) -> tuple[Readings, Indices]:
    """For each row and sensor, find the frames in which its `peers` read most as in the row.

    Of those, return the one in which the sensor's own readings are closest, with their mean
    absolute difference, or NaN if there is none. `frames` is by column and frame, and a sensor's
    columns run from its entry in `starts` to the next. `barred` is by row and frame.
    """
    sensors, size = len(starts) - 1, frames.shape[1]
    errors = np.full((len(rows), sensors), np.nan, np.float32)
    closest, present = np.zeros(errors.shape, np.int64), np.empty(sensors, np.int64)
    differences, total = np.empty((sensors, size), np.float32), np.empty(size, np.int32)
    distances = np.empty((sensors, size), np.int32)
    for place, row in enumerate(rows):
        for frame in range(size):
            total[frame] = FAR * barred[place, frame]
        for sensor in range(sensors):
            first, last, count = starts[sensor], starts[sensor + 1], 0
            if first < last:
                count = _compare(frames[first:last], row[first:last], differences[sensor])
            if count:
                weight = WHOLE * np.float32(peers[sensor])
                _add_distances(differences[sensor], count, weight, distances[sensor], total)
            present[sensor] = count

        for sensor in range(sensors):
            for part in range(NEIGHBOURS * (present[sensor] > 0)):
                first, last = part * size // NEIGHBOURS, (part + 1) * size // NEIGHBOURS
                own = differences[sensor, first:last]
                found = _nearest(own, distances[sensor, first:last], total[first:last])
                if found >= 0 and not own[found] / present[sensor] >= errors[place, sensor]:
                    errors[place, sensor] = own[found] / present[sensor]
                    closest[place, sensor] = first + found
    return errors, closest
