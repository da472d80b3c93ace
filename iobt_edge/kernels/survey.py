"""Passes over the whole of the reference, for its survey."""

import numpy as np

from iobt_edge.kernels import Indices, Mask, Readings, lean_kernel

PROBES = 12  # columns of a sensor that distances are measured on


@lean_kernel
def standardise(rows: Readings, scales: Readings) -> None:
    """Turn each row into deviations from its mean, 0 where missing. A scale is one over one."""
    for place, row in enumerate(rows):
        count, origin, total, squares = 0, np.nan, 0.0, 0.0
        for value in row:
            if not np.isnan(value):
                origin = origin if count else value  # so that a constant leaves exactly 0
                count, total, squares = (
                    count + 1,
                    total + (value - origin),
                    squares + (value - origin) ** 2,
                )
        mean = total / max(count, 1)
        deviation = np.sqrt(max(squares / max(count, 1) - mean**2, 0.0))
        scale = scales[place] = 1 / deviation if deviation > 1e-30 else 0.0
        for frame in range(len(row)):
            row[frame] = 0 if np.isnan(row[frame]) else (row[frame] - origin - mean) * scale


@lean_kernel
def choose_probes(
    columns: Indices,
    starts: Indices,
    counts: Indices,
    scales: Readings,
    probes: Mask,
    tie_probes: Indices,
) -> None:
    """Spread each sensor's probes over its columns that are seldom missing and, if any do, vary.

    `columns` is sorted by sensor and then most often present first. It is overwritten.
    """
    for sensor in range(len(starts) - 1):
        own = columns[starts[sensor] : starts[sensor + 1]]
        if not len(own) or counts[own[0]] < 4:  # it has expired, or is hardly known
            continue
        most, common, varied = counts[own[0]], 0, 0
        for column in own:
            common += 2 * counts[column] >= most
            if 2 * counts[column] >= most and scales[column] > 0:
                own[varied], varied = column, varied + 1
        size = varied or common
        for place in range(0, size, -(-size // PROBES)):
            probes[own[place]] = True
        for place in range(tie_probes.shape[1]):
            tie_probes[sensor, place] = own[place * size // tie_probes.shape[1]]
