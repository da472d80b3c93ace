"""Leave-one-sensor-out nearest neighbours.

The past frames are kept in four parts, and each part gives one neighbour. A part is searched for
every row before the next part is read, so that it stays in the processor's cache.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from iobt_edge.kernels import Indices, Mask, Readings, inlined_kernel, lean_kernel

NEIGHBOURS = 4  # and parts
MAX_FRAMES = 2**10
PART = MAX_FRAMES // NEIGHBOURS  # frames; a part with fewer is padded with NaN
# A sensor's distance levels off at WHOLE, so that no faulty sensor can choose the neighbours.
WHOLE, HALF_DISTANCE = np.float32(2**10 - 1), np.float32(0.5)  # the latter in deviations

# A *key* is a distance times PART, plus a frame's place in its part. The least key thus names the
# nearest frame, and a minimum vectorises where a search for its place would not.
Keys = NDArray[np.int32]
FAR = 2**20 * PART  # beyond the key of a thousand sensors' distances


@inlined_kernel
def _sum_differences(part: Readings, row: Readings, first: int, last: int, sums: Readings) -> int:
    """Sum each frame's absolute differences in these channels. Returns how many the row has."""
    present = 0
    for channel in range(first, last):
        value, past = row[channel], part[channel]
        if np.isnan(value):
            continue
        if present:
            for frame in range(PART):
                sums[frame] += abs(past[frame] - value)
        else:
            for frame in range(PART):
                sums[frame] = abs(past[frame] - value)
        present += 1
    return present


@inlined_kernel
def _add_distances(sums: Readings, half: Any, weight: Any, own: Keys, total: Keys) -> None:
    """Add a sensor's distances to the total. Subtracting `own` undoes that, and rules out the
    frames that lack the sensor."""
    for frame in range(PART):
        share = sums[frame] / (sums[frame] + half)
        missing = np.isnan(share)
        key = np.int32(np.int32(weight * (np.float32(0.5) if missing else share)) * PART)
        total[frame] += key
        own[frame] = np.int32(key - FAR) if missing else key


@inlined_kernel
def _least_key(own: Keys, total: Keys) -> Any:
    least = np.int32(FAR)
    for frame in range(PART):
        least = min(least, np.int32(total[frame] - own[frame]))
    return least


@inlined_kernel
def _mean_difference(part: Readings, frame: int, row: Readings, first: int, last: int) -> Any:
    total, present = np.float32(0), 0
    for channel in range(first, last):
        if not np.isnan(row[channel]):
            total, present = total + abs(part[channel, frame] - row[channel]), present + 1
    return total / present


@lean_kernel
def find_neighbours(
    parts: Readings,
    places: Keys,
    starts: Indices,
    rows: Readings,
    row_places: Indices,
    gap: int,
    peers: Mask,
    wanted: Mask,
    sums: Readings,
    keys: Keys,
    errors: Readings,
    expected: Readings,
) -> None:
    """For each `wanted` row and sensor, find the frames in which its `peers` read most as now.

    Of those, take the one in which the sensor's own readings are closest. Write them to `expected`,
    and their mean absolute difference to `errors`; or NaN, if there is no such frame.

    `parts` is by part, channel and frame, and a sensor's channels run from its entry in `starts`
    to the next. `places` gives each frame's place in time, and a row may not use a frame within
    `gap` of its own place. `sums` and `keys` are working space: PART long, and the latter with a
    row for each sensor and one more.
    """
    sensors, total = len(starts) - 1, keys[len(keys) - 1]
    errors.fill(np.nan)
    expected.fill(np.nan)
    for number in range(NEIGHBOURS):
        part, its_places = parts[number], places[number]
        for index in range(len(rows)):
            row, place = rows[index], np.int32(row_places[index])
            for frame in range(PART):
                barred = abs(np.int32(its_places[frame] - place)) <= np.int32(gap)
                total[frame] = frame + FAR * barred
            for sensor in range(sensors):
                own = keys[sensor]
                present = _sum_differences(part, row, starts[sensor], starts[sensor + 1], sums)
                if present:
                    weight = WHOLE * np.float32(peers[sensor])
                    _add_distances(sums, np.float32(present) * HALF_DISTANCE, weight, own, total)

            for sensor in range(sensors):
                first, last = starts[sensor], starts[sensor + 1]
                key = _least_key(keys[sensor], total)
                if wanted[index, sensor] and key < FAR:
                    # This is NaN if the row lacks the sensor, whose keys are then left over.
                    error = _mean_difference(part, key % PART, row, first, last)
                    if not (np.isnan(error) or error >= errors[index, sensor]):
                        errors[index, sensor] = error
                        for channel in range(first, last):
                            expected[index, channel] = part[channel, key % PART]
