"""Cutting a block of frames where trust has to look, and collecting them for the next check."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from iobt_edge.kernels import (
    Indices,
    Mask,
    Readings,
    Reals,
    brief_kernel,
    inner_kernel,
)


@inner_kernel
def _differs(row: Readings, present: Mask) -> bool:
    differences = 0
    for column in range(len(row)):
        differences += np.isnan(row[column]) == present[column]
    return differences > 0


@inner_kernel
def _find_cut(
    shown: Readings, outage: Mask, start: int, stop: int, present: Mask
) -> tuple[int, bool]:
    """The end of the frames from `start` that have the same columns; and whether those are new.

    `present` is set to them. Our own outage drops no member, so it leaves them as they were.
    """
    is_new = not outage[start] and _differs(shown[start], present)
    for column in range(len(present) if is_new else 0):
        present[column] = not np.isnan(shown[start, column])
    for frame in range(start + 1, stop):
        if outage[frame] != outage[start] or (
            not outage[frame] and _differs(shown[frame], present)
        ):
            return frame, is_new
    return stop, is_new


@brief_kernel
def collect(
    present: Mask,
    owners: Indices,
    shown: Readings,
    outage: Mask,
    faults: NDArray[Any],
    seqs: Indices,
    times: Reals,
    values: Readings,
    reported: Mask,
    labelled: Mask,
    window_seqs: Indices,
    window_times: Reals,
    window_values: Readings,
    window_reported: Mask,
    window_labelled: Mask,
    start: int,
) -> tuple[int, bool]:
    """Copy frames from `start` into a `Window`, up to its end or a change in the `present` columns.

    The readings of sensors with channel `faults` are left out. Returns what `_find_cut` does.
    """
    stop = min(start + len(window_seqs) - seqs[start] % len(window_seqs), len(seqs))
    stop, is_new = _find_cut(shown, outage, start, stop, present)
    for frame in range(start, stop):
        place, any_fault = seqs[frame] % len(window_seqs), False
        window_seqs[place], window_times[place] = seqs[frame], times[frame]
        window_labelled[place] = labelled[frame]
        for sensor in range(reported.shape[1]):
            window_reported[place, sensor] = reported[frame, sensor]
            any_fault |= faults[frame, sensor]["kind"] > 0
        for column in range(values.shape[1]):
            window_values[place, column] = values[frame, column]
        for column in range(values.shape[1] if any_fault else 0):
            if faults[frame, owners[column]]["kind"]:
                window_values[place, column] = np.nan
    return stop, is_new
