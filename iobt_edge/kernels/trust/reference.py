"""Finds the rounds among a window's frames, and adds them to the sample of the site's past."""

import numpy as np
from numpy.typing import NDArray

from iobt_edge.kernels import (
    Indices,
    Mask,
    Readings,
    Reals,
    brief_kernel,
    inner_kernel,
    lean_kernel,
)


@inner_kernel
def _count(mask: Mask) -> int:
    count = 0
    for place in range(len(mask)):
        count += mask[place]
    return count


@inner_kernel
def _count_periodic(row: Readings, owners: Indices, on_change: Mask, present: Mask) -> int:
    """How many sensors that report periodically have a value. `present` is working space."""
    for sensor in range(len(present)):
        present[sensor] = False
    for column in range(len(row)):
        sensor = owners[column]
        if sensor >= 0 and not np.isnan(row[column]):
            present[sensor] = not on_change[sensor]
    return _count(present)


@brief_kernel
def add_rounds(
    seqs: Indices,
    times: Reals,
    values: Readings,
    reported: Mask,
    labelled: Mask,
    owners: Indices,
    on_change: Mask,
    pending: Mask,
    round_seqs: Indices,
    round_times: Reals,
    round_values: Readings,
    round_reported: Mask,
    round_labelled: Mask,
    start: int,
    last_row: Readings,
) -> int:
    """Copy the rounds among one `Window`'s frames to another from `start`, and return their count.

    A frame is a round if half of the periodic sensors report in it. If none is, the last one is
    when that many are `pending`: they have reported since the last round. A sensor that
    reports on change counts as reported in every round. `last_row` gets the last round's values.
    """
    end, width = start, min(values.shape[1], round_values.shape[1])
    periodic = _count_periodic(values[-1, :width], owners, on_change, round_reported[start])
    enough = max(periodic / 2, 1.0)
    for frame in range(len(reported)):
        for sensor in range(len(pending)):
            pending[sensor] |= reported[frame, sensor]
        completes = end == start and frame == len(reported) - 1
        fresh = reported[frame]
        if completes and _count(fresh) < enough:
            fresh = pending
        if _count(fresh) >= enough:
            for sensor in range(len(pending)):
                round_reported[end, sensor] = fresh[sensor] | on_change[sensor]
            for column in range(width):
                round_values[end, column] = last_row[column] = values[frame, column]
            round_seqs[end], round_times[end] = seqs[frame], times[frame]
            round_labelled[end], end = labelled[frame], end + 1
    for sensor in range(len(pending)):
        pending[sensor] &= end == start
    return end - start


@brief_kernel
def choose_slots(
    seqs: Indices,
    free: int,
    age: int,
    bits: NDArray[np.uint32],
    sample_seqs: Indices,
    kept: Indices,
) -> tuple[int, int]:
    """Reservoir sampling: a frame takes a slot whose seq is `free`, or else a random slot with the
    chance that the sample's size is of `age`.

    Write each frame that is `kept` with its slot. Returns how many those are, and how many of the
    random `bits` were used.
    """
    size, count, used, vacant = len(sample_seqs), 0, 0, 0
    for frame in range(len(seqs)):
        while vacant < size and sample_seqs[vacant] != free:
            vacant += 1
        slot = vacant
        if vacant == size:
            slot, used = int(np.int64(bits[used]) * max(age, size) >> 32), used + 1
        if slot < size:
            sample_seqs[slot], kept[count, 0], kept[count, 1] = seqs[frame], frame, slot
            count += 1
    return count, used


@lean_kernel
def add_to_sample(
    values: Readings, kept: Indices, owners: Indices, faulty: Mask, rows: Indices, sample: Readings
) -> None:
    """Put each frame that is `kept` in its slot, without the `faulty` sensors.

    `rows` gives each column's row of the sample, or 0 if it has none.
    """
    for column in range(values.shape[1]):
        if rows[column]:
            past, is_faulty = sample[rows[column]], faulty[owners[column]]
            for place in range(len(kept)):
                frame, slot = np.uint64(kept[place, 0]), np.uint64(kept[place, 1])
                past[slot] = np.float32(np.nan) if is_faulty else values[frame, column]
