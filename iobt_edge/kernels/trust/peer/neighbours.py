"""Nearest-neighbour search: the reference frames in which a sensor's peers read as they do now."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from iobt_edge.kernels import Indices, Readings, inlined_kernel, inner_kernel
from iobt_edge.kernels.simd import LANES, above, add_rows, equal, first_of, size_of
from iobt_edge.kernels.trust.peer.graph import PeerGraph

# Distances are small integers, so that twice as many fit in a vector and in the cache. A sensor
# adds up to WHOLE, and all its peers and a label together stay short of FAR.
Distances = NDArray[np.uint16]
WHOLE, FAR = 2**10, 2**16 - 1
ZERO = np.float32(0)
NEIGHBOURS = 4
LEEWAY = 1.5
HALF_DISTANCE = np.float32(0.5)  # deviations; distance flattens beyond it, to bound a liar's pull
UNKNOWN = np.float32(0.5)  # the distance to a reading or a label that a reference frame lacks


@inlined_kernel
def measure(
    reference: Readings,
    graph: PeerGraph,
    sensor: int,
    row: Readings,
    sums: Readings,
    distances: Distances,
) -> bool:
    """One sensor's distance to each reference frame. False if it has no reading.

    `sums` is scratch, and as long as the part of the reference that is to be measured.
    """
    used = np.float32(0)
    for column in graph.columns[graph.starts[sensor] : graph.starts[sensor + 1]]:
        if graph.compared[column] and not np.isnan(row[column]):
            value, scale, past = row[column], graph.scales[column], reference[column]
            for frame in range(len(sums)):
                sums[frame] = abs(past[frame] - value) * scale + (sums[frame] if used else ZERO)
            used += np.float32(1)
    for frame in range(len(sums) if used else 0):
        distances[frame] = _steps(sums[frame] / (sums[frame] + used * HALF_DISTANCE), UNKNOWN)
    return bool(used > 0)


@inner_kernel
def _steps(bounded: Any, if_missing: Any) -> Any:
    return np.int32(np.float32(WHOLE) * (if_missing if np.isnan(bounded) else bounded))


@inner_kernel
def add_up(
    distances: Distances,
    healthy_peers: Indices,
    unusable: Distances,
    past: Readings,
    total: Distances,
) -> None:
    """The sum of the peers' distances; FAR for a frame that is unusable, or NaN in `past`."""
    for start in range(0, len(total), LANES):
        add_rows(distances, healthy_peers, start, total)
    for frame in range(len(total)):
        total[frame] = total[frame] | unusable[frame] | np.uint16(FAR * np.isnan(past[frame]))


@inner_kernel
def add_label(
    total: Distances, labels: Readings, label: float, scale: float, weight: int, out: Distances
) -> None:
    """`total`, plus the distance between a label and each reference frame's."""
    one = np.float32(1)
    for frame in range(len(total)):
        apart = abs(labels[frame] - label)
        bounded = apart * scale / (apart * scale + HALF_DISTANCE) if scale else min(apart, one)
        extra = np.uint16(np.uint16(weight) * np.uint16(_steps(bounded, one)))
        out[frame] = min(np.uint32(np.uint32(total[frame]) + extra), np.uint32(FAR))


@inner_kernel
def same_hour(total: Distances, hours: Readings, hour: float, out: Distances) -> None:
    """`total` for the frames within an hour of this time of day, and FAR for the rest."""
    for frame in range(len(total)):
        apart = abs(hours[frame] - hour)
        out[frame] = total[frame] if min(apart, 24 - apart) < 1 else np.uint16(FAR)


@inner_kernel
def nearest(total: Distances, found: Indices) -> int:
    """Fill `found` with the nearest frames that are not FAR, nearest first, and say how many.

    A few passes in vectors cost less than one that has to branch on each frame.
    """
    size, floor = 0, np.uint16(0)
    while size < len(found):
        rise = np.uint16(FAR)
        for frame in range(len(total)):  # what is below the floor wraps round, to beyond FAR
            rise = min(rise, np.uint16(total[frame] - floor))
        least = np.int64(floor) + rise
        if least >= FAR:
            break
        for start in range(0, len(total), LANES):
            ties = equal(total, start, least)
            while ties and size < len(found):
                found[size] = start + first_of(ties)
                ties, size = ties & (ties - np.uint64(1)), size + 1
        floor = np.uint16(least + 1)
    return size


@inner_kernel
def nearest_of_class(
    total: Distances, labels: Readings, name: int, scratch: Distances, found: Indices
) -> int:
    """As `nearest`, within one class; or 0 if the peers rule that class out.

    If they cannot tell the class from the rest, the nearest of its n frames is expected among the
    nearest 1/n of all frames.
    """
    for frame in range(len(total)):
        scratch[frame] = total[frame] if labels[frame] == np.float32(name) else np.uint16(FAR)
    size = nearest(scratch, found)
    if size == 0:
        return 0
    members = frames = nearer = len(total)
    for start in range(0, len(total), LANES):
        members -= size_of(equal(scratch, start, FAR))
        frames -= size_of(equal(total, start, FAR))
        nearer -= size_of(
            above(total, start, total[found[0]]) | equal(total, start, total[found[0]])
        )
    return size if nearer * members <= LEEWAY * frames else 0
