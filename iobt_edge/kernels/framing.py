"""Putting readings into the columns of a frame."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from iobt_edge.kernels import (
    Indices,
    Mask,
    Readings,
    Reals,
    brief_kernel,
    inlined_kernel,
    lean_kernel,
)

# The changes of one channel within a frame, which itself holds only the last reading.
PULSES = np.dtype([("first", np.float32), ("last", np.float32), ("count", np.int64)])
CHANGED, VOIDED = 1, 2  # bits of what `take_readings` returns


@inlined_kernel
def with_owner(column: int, owners: Indices) -> tuple[Any, Any]:
    """A column and its sensor, unsigned: Numba tests a signed index at each use, to wrap it."""
    return np.uint64(column), np.uint64(owners[np.uint64(column)])


@brief_kernel
def take_readings(
    limit: float,
    owners: Indices,
    max_silence: Reals,
    latest: Reals,
    pulses: NDArray[Any],
    voided: Mask,
    messages: Reals,
    closing: Readings,
) -> int:
    """Update `latest`, `pulses` and `voided`, which are by column, with messages in turn.

    A message is the count of its readings, their columns, and then their values. A value beyond the
    limit is missing. From a sensor that reports on change, it voids the last one, which would
    otherwise be held. If `closing` has a frame, the latest readings are then moved into it.

    Returns whether any channel has CHANGED or been VOIDED.
    """
    found = start = 0
    while start < len(messages):
        count = int(messages[start])
        for place in range(start + 1, start + 1 + count):
            column, value = np.uint64(messages[place]), messages[place + count]
            if abs(value) <= limit:
                before, pulse = latest[column], pulses[column]
                latest[column], voided[column] = value, False
                if before != value and not np.isnan(before):
                    pulse["first"] = pulse["first"] if pulse["count"] else before
                    pulse["last"], pulse["count"] = value, pulse["count"] + 1
                    found |= CHANGED
            elif max_silence[owners[column]]:
                voided[column], found = True, found | VOIDED
        start += 1 + 2 * count
    for frame in closing:
        for place in range(len(latest)):
            frame[place], latest[place] = latest[place], np.nan
    return found


@lean_kernel
def scatter(values: Reals, columns: Indices, limit: float, readings: Readings) -> None:
    """Put the `values` that are within the limit into their `columns`, skipping any that is -1."""
    for frame in range(len(values)):
        for place, column in enumerate(columns):
            if column >= 0 and abs(values[frame, place]) <= limit:
                readings[frame, np.uint64(column)] = values[frame, place]


@lean_kernel
def mask_orphans(values: Readings, columns: Indices, parents: Indices) -> None:
    """Make each of these derived features missing in the frames where its parent is."""
    for row in values:
        for column in columns:
            if np.isnan(row[np.uint64(parents[np.uint64(column)])]):
                row[column] = np.nan
