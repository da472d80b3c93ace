"""The reference frames in which a sensor's peers read as they do now."""

from typing import NamedTuple

import numpy as np

from iobt_edge.kernels import Indices, Mask, Readings, inner_kernel

NEIGHBOURS = 4
LEEWAY = 1.5
HALF_DISTANCE = np.float32(0.5)  # deviations; beyond it a sensor's pull flattens, so no liar rules
UNKNOWN = np.float32(0.5)  # the distance to a reading or a label that a reference frame lacks


class Survey(NamedTuple):
    """What was last measured of the reference as a whole."""

    scales: Readings  # by column, one over its deviation; 0 if it has never varied
    probes: Mask  # the columns that distances are measured on
    adrift: Mask  # the columns that move too slowly for their ties to be more than chance
    columns: Indices  # sorted by sensor
    starts: Indices  # by sensor, where its columns start, and then their end
    peers: Indices  # by sensor, best first, padded with -1
    ties: Readings  # how closely it correlates with each
    daily: Mask  # by sensor: it follows the time of day
    label_scales: Readings  # by task; 0 for classes


@inner_kernel
def measure(
    reference: Readings, survey: Survey, sensor: int, row: Readings, distances: Readings
) -> bool:
    """One sensor's distance, from 0 to 1, to each reference frame. False if it has no reading."""
    distances[:] = 0
    used = np.float32(0)
    for column in survey.columns[survey.starts[sensor] : survey.starts[sensor + 1]]:
        if survey.probes[column] and not np.isnan(row[column]):
            used += np.float32(1)
            value, scale, past = row[column], survey.scales[column], reference[column]
            for frame in range(len(distances)):
                distances[frame] += abs(past[frame] - value) * scale
    for frame in range(len(distances)):
        bounded = distances[frame] / (distances[frame] + used * HALF_DISTANCE)
        distances[frame] = UNKNOWN if np.isnan(bounded) else bounded
    return bool(used > 0)


@inner_kernel
def add(total: Readings, distances: Readings) -> None:
    for frame in range(len(total)):
        total[frame] += distances[frame]


@inner_kernel
def add_label(
    total: Readings, labels: Readings, label: float, scale: float, weight: float, out: Readings
) -> None:
    """`total`, plus the distance between a label and each reference frame's."""
    for frame in range(len(total)):
        apart = abs(labels[frame] - label)
        bounded = apart * scale / (apart * scale + HALF_DISTANCE) if scale else min(apart, 1.0)
        out[frame] = total[frame] + weight * (1.0 if np.isnan(apart) else bounded)


@inner_kernel
def same_hour(total: Readings, hours: Readings, hour: float, out: Readings) -> None:
    """`total` for the frames within an hour of this time of day, and infinity for the rest."""
    for frame in range(len(total)):
        apart = abs(hours[frame] - hour)
        out[frame] = total[frame] if min(apart, 24 - apart) < 1 else np.inf


@inner_kernel
def nearest(total: Readings, found: Indices) -> int:
    """Fill `found` with the frames of least finite distance, nearest first, and say how many."""
    size, furthest = 0, np.float32(np.inf)
    for frame in range(len(total)):
        if total[frame] < furthest:
            size = min(size + 1, len(found))
            place = size - 1
            while place and total[found[place - 1]] > total[frame]:
                found[place] = found[place - 1]
                place -= 1
            found[place] = frame
            if size == len(found):
                furthest = total[found[size - 1]]
    return size


@inner_kernel
def nearest_of_class(
    total: Readings, labels: Readings, name: int, scratch: Readings, found: Indices
) -> int:
    """As `nearest`, within one class; or 0 if the peers rule that class out.

    If they cannot tell it from the rest, its nearest of n frames ranks about one in n.
    """
    members = frames = 0
    for frame in range(len(total)):
        scratch[frame] = total[frame] if labels[frame] == name else np.inf
        members += scratch[frame] < np.inf
        frames += total[frame] < np.inf
    size = nearest(scratch, found)
    if size == 0:
        return 0
    nearer, best = 0, total[found[0]]
    for frame in range(len(total)):
        nearer += total[frame] < best
    return size if nearer * members <= LEEWAY * frames else 0
