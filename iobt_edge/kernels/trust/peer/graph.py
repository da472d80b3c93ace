"""Which sensors are each other's peers, and on which columns they are compared."""

from typing import NamedTuple

from iobt_edge.kernels import Indices, Mask, Readings, lean_kernel

MAX_COMPARED = 12  # columns of a sensor on which distances are measured


class PeerGraph(NamedTuple):
    """What was last measured of the reference as a whole."""

    scales: Readings  # by column, one over its deviation; 0 if it has never varied
    counts: Indices  # by column, the reference frames that have it
    compared: Mask  # the columns on which distances are measured
    slow: Mask  # the columns that move too slowly for their correlations to be more than chance
    peers: Indices  # by sensor, closest first, padded with -1
    correlations: Readings  # with each of those
    weights: Readings  # of each of those in a vote
    is_peer: Mask  # by sensor: it is a peer of some other
    daily: Mask  # by sensor: it follows the time of day
    label_scales: Readings  # by task; 0 for classes
    columns: Indices  # sorted by sensor, and then most often present first
    starts: Indices  # by sensor, where its part of `columns` starts; and then the end


@lean_kernel
def choose_compared(
    columns: Indices,
    starts: Indices,
    counts: Indices,
    scales: Readings,
    compared: Mask,
    correlated: Indices,
) -> None:
    """Choose evenly among each sensor's columns that are seldom missing and, if any do, vary.

    `correlated` gets the few by which its peers are found. `columns` is overwritten.
    """
    for sensor in range(len(starts) - 1):
        candidates = columns[starts[sensor] : starts[sensor + 1]]
        if not len(candidates) or counts[candidates[0]] < 4:  # it has expired, or is hardly known
            continue
        most, common, varied = counts[candidates[0]], 0, 0
        for column in candidates:
            common += 2 * counts[column] >= most
            if 2 * counts[column] >= most and scales[column] > 0:
                candidates[varied], varied = column, varied + 1
        size = varied or common
        for place in range(0, size, -(-size // MAX_COMPARED)):
            compared[candidates[place]] = True
        for place in range(correlated.shape[1]):
            correlated[sensor, place] = candidates[place * size // correlated.shape[1]]
